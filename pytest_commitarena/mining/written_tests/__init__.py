"""Have a model write the test for a fix that came without one: `mine --write-tests-with`.

`writing.py` holds the conversation, and `checks.py` says whether its test counts, with the help of `disguises.py`. A
test that does is then validated as a human's is.
"""
