"""A plain checkout, in which a project's own commands run as its team runs them."""

import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena.tasks.repos import disk
from pytest_commitarena.util.trees import Changes, Tree

_LIMIT_S = 1800
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PASSED = [
    r"^\s*--- PASS: ()",  # go test -v
    r"^test result: \w+\. (\d+) passed",  # cargo test --no-fail-fast
    r"\bTests:? .*?(\d+) passed",  # Jest, Vitest
    r"^\s*(\d+) passing\b",  # Mocha
    r"^(?:#|\u2139) pass (\d+)$",  # node --test
    r"^Ran (\d+) tests? in ",  # Django, unittest
    r"^=+ .*?(\d+) passed.* in ",  # pytest
    r"^(?:\[\w+\] )?Tests run: (\d+), Failures: \d+, Errors: \d+, Skipped: \d+(?:, Flakes: \d+)?$",  # Maven
    r"^\S.* > .* PASSED$()",  # Gradle, with `testLogging.events "passed"`
]
_NOT_PASSED = [
    r"^(?:OK|FAILED) \((.*)\)$",
    r"^(?:\[\w+\] )?Tests run: \d+, (Failures: \d+, Errors: \d+, Skipped: \d+)(?:, Flakes: \d+)?$",
]
"""Summaries in which each number is to be taken from the tests that ran."""


@dataclass(frozen=True)
class Outcome:
    """What all the commands said of one state of the checkout."""

    exit_codes: dict[str, int]
    passed: int
    seconds: float
    output: str

    def is_as_good_as(self, gold: "Outcome") -> bool:
        has_new_failure = any(code and not gold.exit_codes[command] for command, code in self.exit_codes.items())
        return not has_new_failure and self.passed >= gold.passed


class Checkout:
    """A folder with a tree in it. It is installed once, and may be used again by a later benchmark."""

    def __init__(self, folder: Path, tree: Tree, install: str, builds: list[str], test: str) -> None:
        self._folder, self._builds, self._test = folder / "repo", builds, test
        self._folder.mkdir(parents=True, exist_ok=True)
        self.write(tree)
        installed = folder / "installed"
        if not installed.exists():
            commit = "git init -q && git add -A && git -c user.name=a -c user.email=a@localhost commit -qm a"
            done = subprocess.run(["bash", "-c", f"{commit}; {install}"], cwd=self._folder, capture_output=True)
            if done.returncode:
                sys.exit(f"`--install` failed:\n{(done.stdout + done.stderr)[-3000:].decode(errors='replace')}")
            installed.touch()

    def write(self, changes: Changes) -> None:
        for path in changes:
            (self._folder / path).unlink(missing_ok=True)
        disk.write(self._folder, {path: file for path, file in changes.items() if file})
        for path, file in changes.items():
            if file:  # Build tools go by these times.
                os.utime(self._folder / path, follow_symlinks=False)

    def run(self) -> Outcome:
        start, exit_codes, output = time.monotonic(), {}, ""
        offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--proc", "/proc"]
        offline += ["--cap-drop", "ALL"]  # Tests that expect to be denied a file would fail for root.
        for command in [*self._builds, self._test]:
            done = subprocess.run(
                [*offline, "--die-with-parent", "timeout", str(_LIMIT_S), "bash", "-c", command],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            exit_codes[command], output = done.returncode, _COLOUR.sub("", done.stdout.decode(errors="replace"))
        return Outcome(exit_codes, count_passed(output), time.monotonic() - start, output)


def count_passed(output: str) -> int:
    """Return how many tests passed, by the summaries that a tool prints for people."""
    count = 0
    for pattern in _PASSED:
        for number in re.findall(pattern, output, re.MULTILINE):
            count += int(number or 1)
    for pattern in _NOT_PASSED:
        for summary in re.findall(pattern, output, re.MULTILINE):
            count -= sum(map(int, re.findall(r"\d+", summary)))
    return count
