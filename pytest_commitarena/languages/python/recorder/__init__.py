"""Records a test run from inside the scoring sandbox, on Python 3.7 or later and pytest 4.6 or later.

`supervisor` is a process that never imports the project. It starts the test command. In that, `plugin` listens to
pytest or `listener` to Django's runner, `reporting` sends each outcome over a socket, and `watch` looks for tampering.
In the sandbox, these modules share one package with those of `scoring/supervisor/`, and import them from there.
PYTEST_DONT_REWRITE
"""
