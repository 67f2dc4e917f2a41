"""What mining decided for each commit: a task, or a reason for rejecting it, with a remedy."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from pytest_commitarena.tasks.conventions import ALL, any_of
from pytest_commitarena.tasks.model import Task

# The reasons for rejecting a commit. Their text is stored in tasks files and in the cache, so it must not change.
NO_TESTS = "changes no test"
NO_RUNNER = "has tests that no runner knows"
NO_SOURCE = "changes no source"
FIRST = "has no parent here"
MERGE = "merges one commit, or a long branch"
TOO_LARGE = "is too large"
ELSEWHERE = "has no tests in the chosen project"
IN_BRANCH = "merges a commit that is a task"
REPEAT = "repeats a task's patch"
REVERT = "reverts a task"
NO_ENVIRONMENT = "got no environment"
NO_START = "has a suite that does not start"
NOT_RUN = "has changed tests that do not run"
PASSES_BEFORE = "has tests that pass without the fix"
FAILS_AFTER = "has tests that fail with the fix"
INSTALLED_COPY = "has tests that import an installed copy"
BREAKS = "breaks other tests"
UNSTABLE = "has only unstable failing tests"
TOO_SLOW = "has a suite that is too slow"
OUR_FAULT = "met a fault in commitarena"
LEAK = "has a fix that the sandbox shows"

REMEDIES = {
    NO_TESTS: "Only fixes that came with a test can be tasks. Look further back with `scan`.",
    NO_RUNNER: "Name the command that runs them and writes JUnit XML, with `test-command`.",
    NO_SOURCE: "Look further back with `scan`.",
    FIRST: "The history is too short. If the clone is shallow, run `git fetch --unshallow`.",
    MERGE: "Look further back with `scan`.",
    TOO_LARGE: "Raise `max-lines` and `max-files`.",
    ELSEWHERE: "Check `root` and `runner`.",
    NO_ENVIRONMENT: "Fix it with `python`, `system-packages` or `setup`.",
    NO_START: "Give the tests what they lack with `setup`, `test-env`, `services` or `test-args`.",
    NOT_RUN: "They are skipped, or are outside the suite. Check `test-args`, or add what they need with `setup`.",
    PASSES_BEFORE: "These commits fix nothing that a test sees. Look further back with `scan`.",
    FAILS_AFTER: "Tests have no network. Give them what they lack with `services`, `system-packages`, "
    "`test-env` or `setup`.",
    INSTALLED_COPY: "Remove that copy in `setup`.",
    BREAKS: "If those tests are unreliable, leave them out with `test-args`.",
    OUR_FAULT: "Please report it, with the log.",
    TOO_SLOW: "Narrow the suite with `test-args`, or raise `suite-timeout`.",
}
_REMEDIES_BY_ERROR = {
    any_of(ALL.missing_dependency_regexes): "Install what is missing with `setup`.",
    r"[Cc]onnection refused|could not connect|OperationalError": "If they need a database, start one with `services`.",
    r"name resolution|getaddrinfo|gaierror|unreachable|Max retries": (
        "Tests have no network. Leave such tests out with `test-args`."
    ),
    r"No such file|not found|cannot open shared": "If they need a program or a library, add it with `system-packages`.",
    r"KeyError: '[A-Z_]+'|environment variable|ImproperlyConfigured": (
        "If they need a variable, set it with `test-env`."
    ),
}


def remedy_for(error: str) -> str:
    """Return advice on which setting to change, for tests that fail with the message `error`."""
    usual = "If they need a program, a service or a variable, use `system-packages`, `services` or `test-env`."
    return next((remedy for pattern, remedy in _REMEDIES_BY_ERROR.items() if re.search(pattern, error)), usual)


@dataclass(frozen=True)
class SuiteHealth:
    """How many tests passed, failed or could not be loaded when the suite ran with the human fix."""

    passed: int
    failed: int
    unloadable: list[str] = field(default_factory=list)
    commonest_error: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class Outcome:
    """The result of mining one commit: its task, or else the reason for its rejection, with a detail and a log."""

    commit: str
    task: Task | None = None
    reason: str = ""
    detail: str = ""
    log: str = field(default="", repr=False)
    lasting: bool = True
    """Whether the outcome may be cached. False if this machine was at fault, so that the next run tries again."""
    health: SuiteHealth | None = None


class Rejected(Exception):
    """Raised when a commit cannot be a task. `reason` is one of this module's constants."""

    def __init__(self, reason: str, detail: str = "", log: str = "", *, lasting: bool = True) -> None:
        self.reason, self.detail, self.log, self.lasting = reason, detail, log, lasting

    def outcome(self, commit: str, health: SuiteHealth | None = None) -> Outcome:
        """Return this rejection as the `Outcome` of `commit`."""
        return Outcome(commit, None, self.reason, self.detail, self.log, self.lasting, health)
