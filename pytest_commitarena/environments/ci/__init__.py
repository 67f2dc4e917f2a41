"""Find the job of a project's CI that runs its tests, on GitHub Actions or GitLab CI. Nothing is run here."""

from __future__ import annotations

import posixpath
import re

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.environments.ci import github, gitlab
from pytest_commitarena.environments.ci.job import Job
from pytest_commitarena.tasks.conventions import Conventions, any_of

MAKE = re.compile(r"^\s*(?:\w+=\S* +)*make(?: +(?:-\S+|\w+=\S*))*(?: +(?:all|ci|check|\S*test|cover).*)? *$")
"""Matches a call of `make` that may run the tests."""
_OTHER_TEST_COMMAND = r"^\s*(?:(?:ba)?sh\s+|python3?\s+)?[\w.-]*/[\w./-]*test[\w.-]*(?:\s|$)|\b(?:just|task)\s+\S*test"
_OTHER_SUITES = re.compile(
    r"e2e|end-to-end|integration|browser|fuzz|bench|nightly|release|publish|deploy|docs|lint|mypy|type"
)


def test_job(source: ProjectTree, test_command_regex: str) -> Job | None:
    """Return the job that most likely runs the project's usual tests on Linux, without its steps after those.

    `test_command_regex` finds the language's own command. A call of `make` or of a script may stand for it.
    """
    ranked = []
    for job in [*github.jobs(source.tree), *gitlab.jobs(source.tree)]:
        for regex in (test_command_regex, MAKE.pattern, _OTHER_TEST_COMMAND):
            lines = [test_line(step.script, regex or "(?!)", source.conventions) for step in job.steps]
            places = [place for place, line in enumerate(lines) if line >= 0]
            own = [place for place in places if _concerns(job.steps[place].folder, job.steps[place].script, source)]
            if places:
                place = [*own, *places][0]
                cut = job.up_to(place, lines[place])
                signs_of_other = len(_OTHER_SUITES.findall(f"{job.source} {job.name} {cut.test_command}".lower()))
                is_named = "test" in job.source.lower()
                ranked.append(((not own, signs_of_other, regex != test_command_regex, not is_named), cut))
                break
    return min(ranked, key=lambda pair: pair[0])[1] if ranked else None


def test_line(script: str, regex: str, conventions: Conventions) -> int:
    """Return the index of the first line of `script` that runs tests, or -1."""
    for index, line in enumerate(for_sandbox(script, conventions).splitlines()):
        if re.search(regex, line) and not line.lstrip().startswith(("#", "echo ")):
            return index
    return -1


def for_sandbox(script: str, conventions: Conventions) -> str:
    """Return `script` with the command `:` for each line that installs packages or only lints."""
    script = re.sub(rf"\b(?:sudo (?:-E )?(?!-)|{any_of(conventions.command_wrapper_regexes)})", "", script)
    needless = any_of(["apt(?:-get)?", *conventions.needless_command_regexes])
    return re.sub(rf"(?m)^([ \t]*)(?:\w+=\S* )*(?:\S+ -m |\S*/)?{needless}(?![\w.-]).*", r"\1:", script)


def _concerns(folder: str, script: str, source: ProjectTree) -> bool:
    """Return whether a step runs in the project's folder or names it."""
    return posixpath.normpath(folder) == (source.root or ".") or bool(source.root and source.root in script)
