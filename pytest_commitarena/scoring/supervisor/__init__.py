"""The supervisor: a process in the scoring sandbox that runs a test command, and outlives whatever the tests do.

It reads a job as JSON on its standard input, and prints one JSON document. These modules run on Python 3.7 or later,
with the standard library only. `scoring/supervision.py` copies them into a sandbox under another package name, so
they import each other relatively.
"""
