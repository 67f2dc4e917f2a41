"""Why a commit is no task, and the one table of what the user can do about it.

A new reason needs a `Reason`, a stage that raises `Rejected` with it, and a row in `_remedies`.
"""

from __future__ import annotations

import enum
import re
import shlex
from dataclasses import dataclass, field

from pytest_commitarena.environments import services
from pytest_commitarena.environments.services import migrations, symptoms
from pytest_commitarena.tasks.conventions import Conventions, any_of
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.recipe import Recipe


class Reason(enum.StrEnum):
    """Why a commit was rejected. The texts are stored in tasks files and in the cache, so they must not change."""

    # From its diff.
    NO_TESTS = "changes no test"
    NO_RUNNER = "has tests that no runner knows"
    NO_SOURCE = "changes no source"
    FIRST = "has no parent here"
    MERGE = "merges one commit, or a long branch"
    JOINS = "merges a lasting branch, or several pull requests"
    TOO_LARGE = "is too large"
    TOO_SMALL = "is smaller than min-lines"
    ELSEWHERE = "has no tests in the chosen project"
    NO_FILE = "needs a file that this clone lacks"
    # From other tasks, or the user's choice.
    IN_BRANCH = "merges a commit that is a task"
    IN_REQUEST = "is part of a pull request that is a task"
    REPEAT = "repeats a task's patch"
    REVERT = "reverts a task"
    UNWANTED = "has labels that -m does not select"
    # From building its environment and running its tests.
    NO_ENVIRONMENT = "got no environment"
    NO_SUBMODULE = "needs a submodule that cannot be fetched"
    NO_START = "has a suite that does not start"
    NOT_RUN = "has changed tests that do not run"
    PASSES_BEFORE = "has tests that pass without the fix"
    FAILS_AFTER = "has tests that fail with the fix"
    NEEDS_DOCKER = "has tests that need Docker"
    INSTALLED_COPY = "has tests that import an installed copy"
    BREAKS = "breaks other tests"
    UNSTABLE = "has only unstable failing tests"
    TOO_SLOW = "has a suite that is too slow"
    LEAK = "has a fix that the sandbox shows"
    FALSE_RESULTS = "has a model's recipe that may forge results"
    NO_WRITTEN_TEST = "got no written test that counts"
    NO_WRITER = "needs a test, and its writer has stopped"
    OUR_FAULT = "met a fault in commitarena"


LIKELY_TO_RECUR = {
    Reason.NO_FILE,
    Reason.NO_ENVIRONMENT,
    Reason.NO_SUBMODULE,
    Reason.NO_START,
    Reason.NOT_RUN,
    Reason.FAILS_AFTER,
    Reason.NEEDS_DOCKER,
    Reason.INSTALLED_COPY,
    Reason.BREAKS,
    Reason.TOO_SLOW,
    Reason.LEAK,
    Reason.FALSE_RESULTS,
    Reason.NO_WRITTEN_TEST,
    Reason.OUR_FAULT,
}
"""The reasons that may lie in the settings and not in the commit. Mining gives up after many of one of them."""
FOR_WANT_OF_SOMETHING = (Reason.NO_ENVIRONMENT, Reason.NO_START, Reason.FAILS_AFTER, Reason.FALSE_RESULTS)
"""The reasons that another recipe or another machine may remove."""
_ENOUGH_PASSING = 0.9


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
    """A `Reason`. In a stored outcome, it may be one that only another release knows."""
    detail: str = ""
    log: str = field(default="", repr=False)
    lasting: bool = True
    """Whether a later run may reuse the outcome. False if this machine was at fault. It is stored in any case."""
    health: SuiteHealth | None = None
    remedy: str | None = None
    """Set where a stage knew more than the table can tell from the reason and the detail."""
    hints: Recipe = field(default_factory=Recipe, repr=False)
    """What it was tried with beyond the user's settings, from another task."""
    machine: str = ""
    """A hash of this machine's packages at that time."""
    setup_model: str = ""
    """The model that has had its chance to repair the recipe."""

    @property
    def needs_repair(self) -> bool:
        """Whether the recipe does not work: it gives no environment, or over a tenth of the tests fail in it."""
        if self.health and (self.task or self.reason == Reason.FAILS_AFTER):
            passed, lost = self.health.passed, self.health.failed + len(self.health.unloadable)
            return passed < _ENOUGH_PASSING * (passed + lost)
        return self.reason in FOR_WANT_OF_SOMETHING

    def advice(self, conventions: Conventions) -> str:
        """Return what the user can do about the rejection, or "" if it needs no remedy."""
        if self.remedy is None:
            return remedy_for(self.reason, self.detail, conventions)
        return self.remedy


@dataclass(eq=False)
class Rejected(Exception):
    """Raised by a stage when a commit cannot be a task. `Outcome` explains the fields."""

    reason: Reason
    detail: str = ""
    log: str = ""
    lasting: bool = True
    health: SuiteHealth | None = None
    remedy: str | None = None

    def outcome(self, commit: str) -> Outcome:
        return Outcome(commit, None, self.reason, self.detail, self.log, self.lasting, self.health, self.remedy)


def _remedies(conventions: Conventions) -> dict[str, dict[str, str]]:
    """Return each reason's remedies, by a pattern for what the project's tests printed. The first that fits applies."""
    no_docker = (
        "Tests cannot start containers in a sandbox. If they can use a running database instead, give them one with "
        "`services` and `test-env`. Otherwise leave them out with `test-args`."
    )
    no_network = "Tests have no network. Leave such tests out with `test-args`."
    by_error = {
        re.escape(migrations.FAILED): (
            "Correct the command with `migrate`. It runs in the project's folder, with no network."
        ),
        "No space left": "A sandbox's files count as its memory, so raise `memory`. If the disk is full, make room.",
        symptoms.NO_DOCKER.pattern: no_docker,
        any_of(conventions.missing_dependency_regexes): (
            "Install what is missing with `setup`, or list all that the tests need with `requirements`. "
            "Check that `leave-out` does not name it. Those two are for Python."
        ),
        symptoms.NO_TABLE.pattern: "The database has no tables yet. Name the command that creates them with `migrate`.",
        f"{symptoms.NO_ROLE.pattern}|{symptoms.NO_DATABASE.pattern}": (
            "Name the user and the database in `services`, as postgresql://USER@localhost/DATABASE."
        ),
        symptoms.NO_ACCESS.pattern: "Name the account in `services`, as mysql://USER:PASSWORD@localhost/DATABASE.",
        symptoms.NO_VARIABLE.pattern: "If they need a variable, set it with `test-env`.",
        symptoms.UNKNOWN_HOST.pattern: f"{no_network} If the host is a service, make it localhost with `test-env`.",
        symptoms.REFUSED.pattern: "If they need a server, such as a database, start one with `services`.",
        "unreachable|Max retries": no_network,
        "No such file|not found|cannot open shared": (
            "If they need a program or a library, add it with `system-packages`."
        ),
    }
    otherwise = ""  # This pattern fits any text.
    return {
        Reason.NO_TESTS: {
            otherwise: "To have a model write the test for a fix without one, add --write-tests-with MODEL."
        },
        Reason.NO_RUNNER: {
            otherwise: "Name the command that runs them and writes JUnit XML, with `test-command`, and install what it "
            'needs with `setup`. See "Anything else" in docs/languages.md.'
        },
        Reason.NO_SOURCE: {otherwise: "A task needs a fix as well as a test."},
        Reason.FIRST: {
            otherwise: "A first commit has no code to fix. If the clone is shallow, run `git fetch --unshallow`."
        },
        Reason.MERGE: {otherwise: "The commits that it merges are examined by themselves."},
        Reason.JOINS: {otherwise: "The commits that it merges are examined by themselves."},
        Reason.TOO_LARGE: {otherwise: "Raise `max-lines` and `max-files`."},
        Reason.TOO_SMALL: {otherwise: "Lower `min-lines`."},
        Reason.ELSEWHERE: {otherwise: "Check `root` and `runner`, or leave them unset."},
        Reason.NO_FILE: {
            otherwise: "The clone is incomplete, as `git fsck` will show. Clone it again, or mine its URL."
        },
        Reason.UNWANTED: {
            otherwise: "Change `labels` (-m) to take such commits. Those that were validated are cached."
        },
        Reason.NO_ENVIRONMENT: {
            "The dependenc|could not be built|The tests (?:need|cannot import)": (
                "If the build lacks a library or a program, add it with `system-packages`. Skip a dependency that the "
                "tests do not need with `leave-out`, or list those that they do with `requirements`."
            ),
            otherwise: "If the build lacks a library or a program, add it with `system-packages`.",
        },
        Reason.NO_SUBMODULE: {
            otherwise: "Run `git submodule update --init --recursive` in a clone, and mine that clone."
        },
        Reason.NO_START: {
            **by_error,
            otherwise: "Give the tests what they lack with `setup`, `test-env`, `services` or `migrate`.",
        },
        Reason.NOT_RUN: {
            r"(?i)\b(?:windows|win32|macos|darwin|osx|gpu|cuda)\b": (
                "If they are for another system or for hardware, they cannot run in a sandbox, and no setting helps."
            ),
            r"(?i)\bdocker\b": no_docker,
            r"(?i)\b(?:network|internet|online)\b": "Tests have no network, so these cannot be tasks.",
            r"(?i)python\W{0,4}\d|\bpy3\d|version_info|\b3\.\d+\+": "Choose a version on which they run with `python`.",
            r"(?i)could not import|not installed|No module named": "Install what they ask for with `setup`.",
            r"(?i)postgres|redis|mysql|mongo|database": (
                "Start what they ask for with `services`, and point the tests at it with `test-env`."
            ),
            r"--[a-z][\w-]+": "Pass the option that they ask for with `test-args`.",
            r"(?i:\benv(?:ironment)?[ _]?var)|\b[A-Z]+_[A-Z_]+\b": (
                "Set the variable that they ask for with `test-env`."
            ),
            otherwise: "If they are skipped, give them what the skip asks for, with `python`, `setup`, "
            "`system-packages`, `services` or `test-env`. If they are outside the suite, name them in `test-args`.",
        },
        Reason.PASSES_BEFORE: {otherwise: "These commits fix nothing that a test sees."},
        Reason.FAILS_AFTER: {
            **by_error,
            otherwise: "Tests have no network. Give them what they lack with `services`, `migrate`, "
            "`system-packages`, `test-env` or `setup`.",
        },
        Reason.NEEDS_DOCKER: {otherwise: no_docker},
        Reason.INSTALLED_COPY: {otherwise: "Leave that package out with `leave-out`, or remove it in `setup`."},
        Reason.BREAKS: {otherwise: "If those tests are unreliable, leave them out with `test-args`."},
        Reason.UNSTABLE: {
            otherwise: "Their outcome changes between runs, so they can decide no verdict. If this machine was busy, "
            "mine again with `retry` and fewer `jobs`."
        },
        Reason.TOO_SLOW: {otherwise: "Narrow the suite with `test-args`, or raise `suite-timeout`."},
        Reason.LEAK: {
            otherwise: "A model could read the fix there. If `setup` or the image puts it there, remove it from that, "
            "or give your Dockerfile as `image`, which is then built from the code before each fix."
        },
        Reason.FALSE_RESULTS: {otherwise: "Give the settings yourself, or name another model with `setup-with`."},
        Reason.NO_WRITTEN_TEST: {
            otherwise: "No test of the suite may be able to show such a fix. If one can, name a stronger model with "
            "`write-tests-with`, or ask again with `retry`."
        },
        Reason.NO_WRITER: {otherwise: "Run the command again, with a higher `max-cost` if the cap was why."},
        Reason.OUR_FAULT: {otherwise: "Please report it, with the log."},
    }


def remedy_for(reason: str, detail: str, conventions: Conventions) -> str:
    """Return the table's remedy for a rejection, or "" if it needs none."""
    if reason in (Reason.NO_START, Reason.FAILS_AFTER) and (service := symptoms.unreachable(detail)):
        return service_remedy(service)
    for pattern, remedy in _remedies(conventions).get(reason, {}).items():
        if re.search(pattern, detail):
            return remedy
    return ""


def service_remedy(service: symptoms.Unreachable) -> str:
    kind = service.kind
    if not (kind and kind.package):
        return (
            f"The tests need {service.title} on localhost, port {service.port}. Install it with `system-packages`, "
            "and start one with `services`, which takes a command. Or leave those tests out with `test-args`."
        )
    entry = services.Service(kind, service.port)
    return (
        f"The tests need {service.title}, so start one with `services`: --services {entry}. "
        "If the tests name another host, change that with `test-env`."
    )


def migration_remedy(command: str) -> str:
    return f"Name the command that creates the tables with `migrate`, such as --migrate {shlex.quote(command)}."
