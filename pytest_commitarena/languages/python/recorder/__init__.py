"""Records a pytest run from inside the scoring sandbox, on Python 3.7 or later and pytest 4.6 or later.

`supervisor` is a process that never imports the project. It starts pytest, in which `plugin` reports each outcome
over a socket and `watch` looks for tampering. In the sandbox, these modules share one package with those of
`scoring/supervisor/`, and import them from there. PYTEST_DONT_REWRITE
"""
