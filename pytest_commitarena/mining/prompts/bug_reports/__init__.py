"""Have a model write a bug report for each task that has no issue: `mine --describe-with`.

`report.py` holds the two conversations about one task, and `writing.py` runs those of many tasks at once. The model
has the starting code and the new tests, and never the fix or the commit's message.
"""
