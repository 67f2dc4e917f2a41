"""The host's side of the observer: its job, how it is started in a sandbox, and what it reports."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pytest_commitarena.languages.python.confirm.choosing import TwinHints
from pytest_commitarena.languages.python.recorder import observer
from pytest_commitarena.languages.python.recorder.observer.twins import Twin
from pytest_commitarena.languages.python.run import Launch, recorder_files, selection
from pytest_commitarena.scoring import supervision
from pytest_commitarena.scoring.runner import SuiteRequest
from pytest_commitarena.util import records
from pytest_commitarena.util.trees import File

_MAX_REPLY_BYTES = 64 << 20
_MAX_SECONDS = 600


@dataclass(frozen=True)
class ObservedTest:
    """What the observer does with one test."""

    seconds: float
    """The time limit of each run."""
    twins: list[Twin] = field(default_factory=list)
    most_twins: int = 0
    """How many twins the observer may choose itself, if the job has hints."""


@dataclass(frozen=True)
class ObserverJob:
    """One run of the observer."""

    tests: dict[str, ObservedTest]
    hints: TwinHints | None = None
    """With these the observer chooses the twins. They are taken from the human fix, so only its own run gets them."""
    expects_failure: bool = False
    """Whether the code has the bug. A test then goes on after a failure, and its twins run though it fails."""
    hash_seed: int = 0


@dataclass(frozen=True)
class Call:
    """One call that a test made of a function of the project."""

    code: str
    variables: dict[str, str]
    """The values of the arguments that `code` only names."""
    value: Any
    """The result, as `recorder/observer/values.py` describes it."""


@dataclass(frozen=True)
class Observation:
    """What one run of a test, or of a twin, saw."""

    test: str
    twin: Twin | None
    outcome: Literal["passed", "failed", "timeout", "skipped", "not loaded"]
    seconds: float
    calls: dict[str, list[Call]]
    """By their place in the tests."""
    effects: list[str]
    failure: str = ""

    def failed_with(self, exception: str) -> bool:
        return self.outcome == "failed" and self.failure.startswith(exception)


Observations = dict[tuple[str, Twin | None], Observation]


def run(launch: Launch, request: SuiteRequest, job: ObserverJob, test_paths: Sequence[str]) -> bytes:
    """Run the test command with the observer in it, and return its report, or the output if there is none.

    `test_paths` are the tests and their data.
    """
    workspace = launch.workspace
    sandbox, folder = workspace.sandbox, f"{launch.home}/{supervision.PACKAGE}"
    whole_job = {
        **asdict(job),
        **selection(launch, request),
        "output": f"{folder}/observations",
        "test_files": [f"{workspace.folder}/{path}" for path in test_paths]
        + [f"{launch.cwd}/{edit.path}" for edit in request.task.check],
    }
    files = {f"observer/{name}": file for name, file in supervision.modules_of(observer.__name__).items()}
    sandbox.put(folder, {**recorder_files(), **files, "job.json": File(records.dumps(whole_job).encode())})
    plugins = [sandbox.variables.get("PYTEST_PLUGINS"), f"{supervision.PACKAGE}.observer.plugin"]
    options = [sandbox.variables.get("PYTEST_ADDOPTS"), "--assert=plain"]  # Rewriting a large file takes a second.
    sandbox.variables |= {
        "COMMITARENA_OBSERVER": f"{folder}/job.json",
        "PYTEST_PLUGINS": ",".join(filter(None, plugins)),
        "PYTEST_ADDOPTS": " ".join(filter(None, options)),
        "PYTHONHASHSEED": str(job.hash_seed),
    }
    done = sandbox.run(
        shlex.join(launch.command), timeout=min(request.task.suite_timeout, _MAX_SECONDS), cwd=launch.cwd
    )
    report = sandbox.run("cat observations", timeout=60, cwd=folder, keep=_MAX_REPLY_BYTES).output
    return report if report.startswith(b"{") else done.output


def parse(report: bytes) -> Observations:
    """Return the observations in the observer's report, by test and twin. A line that is damaged is left out."""
    found: Observations = {}
    for line in report.splitlines():
        with suppress(ValueError):
            observation = records.loads(Observation, line)
            key = observation.test, observation.twin
            if key not in found or found[key].outcome == "not loaded":  # A script may start pytest several times.
                found[key] = observation
    return found
