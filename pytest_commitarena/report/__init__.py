"""Turn a run's results into a decision, and show it in the terminal, on an HTML page and in files.

`analysis/` computes the figures, `text/` puts them into sentences, and `formats/` lays both out. `gates.py` checks a
run for CI, and `anonymous.py` makes the copy of a run from which an anonymous report is written.

A new cause of failure goes into `runs/result.py`, a column into `formats/columns.py`, and a warning into
`text/warnings.py`.
"""
