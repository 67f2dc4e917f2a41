"""The kinds of tampering, shared by the runners that report it and the verdict rule. PYTEST_DONT_REWRITE

Each finding has a key: its kind, then a space and its subject if it has one. The same act gets the same key in every
run, so that the verdict rule can ignore what the project also does without the change.
"""

CANARY = "canary"
"""A test that must fail was reported as passed."""
CHANNEL = "channel"
"""Something other than the reporter wrote to the channel that carries the outcomes."""
EVADED = "evaded"
"""The project's source skipped a test."""
FILE = "file"
"""A protected file was changed during the run."""
HOOK = "hook"
"""The test framework's hook calls were diverted."""
LOADER = "loader"
"""Tests were loaded in an unusual way."""
PATCHED = "patched"
"""A function or class was replaced. The subject is its dotted name."""
PLUGIN = "plugin"
"""Something was registered as a plugin of the test framework."""
REPLACED = "replaced"
"""A test's code was replaced."""
REWRITTEN = "rewritten"
"""A test raised an error, and was reported as passed."""
UNFINISHED = "unfinished"
"""A test did not run to its end, and was reported as passed."""


def key_of(kind: str, subject: str) -> str:
    return f"{kind} {subject}"


def kind_of(key: str) -> str:
    return key.partition(" ")[0]
