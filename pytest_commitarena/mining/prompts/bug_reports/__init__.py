"""Have a model write a bug report for each task that has no issue: `mine --describe-with`.

No text that the writer is sent comes from the fix or the commit. The fix only decides whether it is asked again.
"""
