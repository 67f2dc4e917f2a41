"""Have a model repair a recipe that does not work, for `setup-with`.

`asking.py` decides when it is asked and holds the conversation, `answers.py` turns its answer into hints, and
`trust.py` checks that the results of its recipe are real.
"""
