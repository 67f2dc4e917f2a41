"""Match up the cases of a parametrized test when a change to the source renames them.

This covers ids that end in `[...]`, subtests, and titles that the test file makes from a template. Names are only a
guide, so each replacement is noted in the result for a person to look at.
"""

from __future__ import annotations

import difflib
import fnmatch
import functools
import glob
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pytest_commitarena.scoring.runner import FAILURES, SuiteRun, function_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.util.text import printable, some

_FIRST_ARGUMENT = re.compile(r"""\(\s*(['"`])((?:\\.|(?!\1)[^\\\n])*)\1(\s*\+)?""")
_PLACEHOLDER = re.compile(r"%[sdifjoOp#$]|\$\{[^}]*\}|\$[\w.#]+")
_WORD = re.compile(r"[^\W_]+")
_SIMILAR = 0.6


class _Case(NamedTuple):
    """One case of a parametrized test: its function, and the label that its parameters give it."""

    function: str
    label: str


class RenamedCases:
    """Finds the missing cases of parametrized tests for which a run has others that the change renamed.

    A missing case counts as passed if its function has at least as many cases as with the human fix, and the new ones
    pass. A case that shows the bug also needs a successor, so that no easy case can take its place: one with a similar
    name, or one that was seen to fail before the change.
    """

    def __init__(self, task_env: TaskEnv, gold: SuiteRun, unchanged: SuiteRun) -> None:
        """`gold` and `unchanged` are runs of the same tests, with the human fix and with no change."""
        self._task_env, self._gold, self._baseline = task_env, gold, unchanged
        self._titles = functools.cache(self._read_titles)
        self._renamed: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        """One line for each function whose renamed cases were accepted."""
        return list(self._renamed.values())[:5]

    def replaced(self, run: SuiteRun, missing: Sequence[str]) -> set[str]:
        """Return those of the `missing` tests for which a renamed case passed in `run`."""
        found, met = self._by_function(list(run.outcomes)), set()
        for function, lost in self._by_function(missing).items():
            if function in found:
                met |= self._replaced(function, lost, found[function], run)
        return met

    def _replaced(self, function: str, lost: dict[str, str], cases: dict[str, str], run: SuiteRun) -> set[str]:
        gold, expected = self._gold, self._gold_cases[function]
        new = {test: label for test, label in cases.items() if test not in expected}
        removed = Counter(gold.outcomes[test] for test in expected if test not in cases)
        added = Counter(run.outcomes[test] for test in _without_copies(new, cases, expected))
        # A new case may be skipped, or fail, only in place of one that does the same with the human fix.
        worse = Counter(run.outcomes[test] for test in run.unmet(list(new))) - removed
        if worse or added.total() < removed.total() or added["passed"] < removed["passed"]:
            return set()
        met = {test for test in lost if gold.outcomes.get(test) == "passed"}
        successors = {test: new[test] for test in self._baseline.unmet(list(new)) if run.outcomes[test] == "passed"}
        usual = {word for test in cases.keys() - new.keys() for word in _WORD.findall(cases[test].casefold())}
        before = self._baseline.outcomes
        for test in sorted(met & self._bug_revealing_tests):
            once_failing = (other for other in successors if before.get(other) in FAILURES)
            if successor := _most_similar(lost[test], successors, usual) or next(once_failing, None):
                del successors[successor]
            else:
                met.remove(test)
        if met:
            self._renamed[function] = printable(f"{some(sorted(new))} ran in place of {some(sorted(met))}")[:1000]
        return met

    @functools.cached_property
    def _gold_cases(self) -> dict[str, dict[str, str]]:
        return self._by_function(list(self._gold.outcomes))

    @functools.cached_property
    def _bug_revealing_tests(self) -> set[str]:
        """The tests that the human fix repairs, less those that only seem so because it renames a passing case."""
        targets = {*self._task_env.task.fail_to_pass, *filter(self._baseline.has_failed, self._gold.passed)}
        renamed: set[str] = set()
        for function, old in self._by_function(list(self._baseline.outcomes)).items():
            if not self._baseline.unmet(list(old)) and len(old) >= len(self._gold_cases[function]):
                renamed |= self._gold_cases[function].keys()
        return targets - renamed or targets

    def _by_function(self, tests: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return each parametrized function's cases, as ids with their labels."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for test in tests:
            if case := self._parse_case(test):
                found[case.function][test] = case.label
        return found

    def _parse_case(self, test: str) -> _Case | None:
        """Split a test id into its function and its label. Return None if the test is not parametrized."""
        unit, _, name = test.partition("::")
        conventions = self._task_env.conventions
        if unit.endswith(conventions.templated_title_endings):
            parts = [_split_title(title, self._titles(unit)) for title in name.split(" > ")]
            label = " ".join(part.label for part in parts if part.label)
            return _Case(f"{unit}::{' > '.join(part.function for part in parts)}", label) if label else None
        function = function_of(test, conventions)
        rest = test.removeprefix(function)
        if rest.startswith("[") and rest.endswith("]"):
            return _Case(function, rest[1:-1])
        is_subtest = rest.startswith("/") and self._task_env.task.runner in conventions.runners_with_subtests
        return _Case(function, rest[1:]) if is_subtest else None

    def _read_titles(self, unit: str) -> list[list[str]]:
        """Return the title templates in a test file, each cut at its placeholders. The most specific come first."""
        file = self._task_env.tree.get(self._task_env.source.path(unit))
        titles = []
        for _, text, is_continued in _FIRST_ARGUMENT.findall(file.data.decode(errors="replace") if file else ""):
            pieces = [re.sub(r"\\(.)", r"\1", piece) for piece in _PLACEHOLDER.split(text)]
            if any(pieces):  # A template that is only a variable would match every title.
                titles.append([*pieces, ""] if is_continued else pieces)
        return sorted(titles, key=lambda pieces: (len(pieces) > 1, -len("".join(pieces))))


def _split_title(title: str, templates: Sequence[list[str]]) -> _Case:
    """Return the template that made a test's title, and what was filled in. A plain title has no label."""
    for pieces in templates:
        pattern = "*".join(map(glob.escape, pieces))
        if title.startswith(pieces[0]) and fnmatch.fnmatchcase(title, pattern):
            return _Case(pattern, functools.reduce(lambda rest, piece: rest.replace(piece, "", 1), pieces, title))
    return _Case(title, "")


def _without_copies(new: dict[str, str], cases: dict[str, str], expected: dict[str, str]) -> list[str]:
    """Return the `new` cases, less those that repeat a known case to keep the list as long as it was."""
    known, present = set(expected.values()), set(cases.values())
    return [test for test, label in new.items() if not _is_copy(label, known, present)]


def _is_copy(label: str, known: Collection[str], present: Collection[str]) -> bool:
    """Return whether `label` is a numbered duplicate of a `known` case.

    For example, Go calls equal cases `a` and `a#01`. pytest calls them `a0` and `a1`, or `1_0` and `1_1`, and none
    keeps `a`.
    """
    stem, mark, number = label.rpartition("#")
    if mark and number.isdecimal():
        return stem in known
    for cut in range(max(len(label) - 6, 0), len(label)):
        start, number = label[:cut], label[cut:]
        follows = number.isdecimal() and f"{start}{int(number) - 1}" in present
        if follows and any(stem in known and stem not in present for stem in (start, start.removesuffix("_"))):
            return True
    return False


def _most_similar(label: str, candidates: dict[str, str], usual: Collection[str]) -> str | None:
    """Return the test whose label is most like `label`, or None if none is like it.

    The `usual` words, which other cases have too, are not compared: `Color.RED` is not like `Color.BLUE`.
    """

    def similarity(test: str) -> float:
        pair = [_normalise(text, usual) for text in (candidates[test], label)]
        if not all(pair):
            pair = [_normalise(text, ()) or text[:200] for text in (candidates[test], label)]
        return difflib.SequenceMatcher(None, pair[0], pair[1]).ratio()

    best = max(candidates, key=similarity, default=None)
    return best if best and similarity(best) >= _SIMILAR else None


def _normalise(label: str, leaving_out: Collection[str]) -> str:
    return "".join(word for word in _WORD.findall(label.casefold()) if word not in leaving_out)[:200]
