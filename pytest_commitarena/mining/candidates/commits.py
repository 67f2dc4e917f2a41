"""Split a commit into tests and a fix, or tell from its diff alone why it cannot be a task."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Sequence

import pygit2
from pygit2.enums import DeltaStatus

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import InputError
from pytest_commitarena.mining.candidates import Candidate, untested
from pytest_commitarena.mining.candidates.history import LONGEST_BRANCH, History, joins_separate_work, utc
from pytest_commitarena.mining.rejections import Outcome, Reason, Rejected
from pytest_commitarena.scoring.ownership import Owners
from pytest_commitarena.scoring.runner import Runner, mixed_file
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe, recipe_from
from pytest_commitarena.tasks.repos.repository import SUBMODULE
from pytest_commitarena.tasks.splits import before_fix, by_paths, copies, data_files, is_documentation, is_source
from pytest_commitarena.tasks.splits.data_files import Finder
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import count, printable, some
from pytest_commitarena.util.trees import Changes, File, Tree

_MAX_PATHS, _MAX_BYTES = 500, 16 << 20
_ROOM_FOR_LARGE_CHANGES = 10
_MIGHT_BE_TEST = re.compile(r"test|spec|(?:^|/)t/|snap", re.IGNORECASE)


class CommitReader:
    """Makes candidates of the commits of one history."""

    def __init__(self, history: History, runners: Sequence[Runner], conventions: Conventions) -> None:
        self.history, self._runners, self._conventions = history, runners, conventions
        self._repository, self._settings = history.repository, history.settings
        self._recipe = recipe_from(self._settings)
        self._root = self._repository.subfolder if self._settings.root is None else self._settings.root
        self._min_lines, self._max_lines, self._max_files = _size_limits(self._settings)
        self.takes_untested = bool(self._settings.write_tests_with)
        """Whether a fix that came without a test is a candidate."""
        self._examined: dict[str, Candidate | Outcome] = {}

    def examine(self, commit: str) -> Candidate | Outcome:
        """Return the commit as a candidate, or its rejection. Raises `KeyError` if the clone lacks the commit."""
        if commit not in self._examined:
            try:
                with self._repository.lock:
                    self._examined[commit] = self._candidate(self._repository.git[commit].peel(pygit2.Commit))
            except Rejected as rejection:
                self._examined[commit] = rejection.outcome(commit)
            except KeyError as error:
                if not isinstance(error.args[0], pygit2.Oid):
                    raise
                detail = f"git object {error.args[0]}"
                self._examined[commit] = Outcome(commit, None, Reason.NO_FILE, detail, lasting=False)
        return self._examined[commit]

    def rejection_at_tip(self) -> Outcome | None:
        """Return why no runner can run tests at the commit that `rev` names, or None if one can."""
        tree = self.history.tip
        try:
            self._choose_project(tree, list(tree))
        except Rejected as rejection:
            if rejection.reason != Reason.ELSEWHERE:
                return rejection.outcome(self._settings.rev)
        return None

    def _candidate(self, commit: pygit2.Commit) -> Candidate:
        if not commit.parents:
            raise Rejected(Reason.FIRST)
        parent, branch = commit.parents[0], self.history.merged_commits(commit)
        is_merge = len(commit.parents) > 1
        if is_merge and (len(commit.parents) > 2 or not 2 <= len(branch) <= LONGEST_BRANCH):
            raise Rejected(Reason.MERGE)
        if is_merge and joins_separate_work(commit, branch):
            raise Rejected(Reason.JOINS)
        try:
            return self._split(commit, branch, self._changes(parent, commit, needs_tests=True))
        except Rejected as rejection:
            if rejection.reason != Reason.NO_TESTS or not self.takes_untested:
                raise
        changes, before = self._changes(parent, commit, needs_tests=False), self._repository.view(str(parent.tree_id))
        message = "\n".join(printable(one.raw_message) for one in (commit, *branch))
        return self._split(commit, branch, changes, untested.nearest_tests(message, before, changes, self._conventions))

    def _split(
        self, commit: pygit2.Commit, branch: Sequence[pygit2.Commit], changes: Changes, nearest: Sequence[str] = ()
    ) -> Candidate:
        """Return the candidate. Given the `nearest` tests, those choose the project, and it needs none of its own."""
        parent, after = commit.parents[0], self._repository.view(str(commit.tree_id))
        before = functools.cache(lambda: self._repository.view(str(parent.tree_id)))
        try:
            written = nearest or [path for path, file in changes.items() if file]
            runner, root, split = self._choose_project(after, written, lambda path: before().get(path))
            needs_data = False
        except Rejected as rejection:
            if rejection.reason != Reason.NO_TESTS or nearest:
                raise
            runner, root, split = self._choose_project_of_readers(after, changes)
            needs_data = True

        source = ProjectTree("", before(), root, conventions=self._conventions)
        owners = Owners(runner, source, after, split, Environment(self._recipe))
        split = owners.with_source(changes)
        tests, fix = split_tests_from_fix(runner, source, split, changes, self._recipe)
        support = owners.support(fix, fix)
        finder = Finder(after, dataclasses.replace(split, data=support), self._recipe, root, self._conventions)
        data = {path: list[str]() for path in support} | finder.in_fix(fix.keys() - support)
        if needs_data and not data:
            raise Rejected(Reason.NO_TESTS)
        if sum(len(file.data) for file in changes.values() if file) > _MAX_BYTES:
            raise Rejected(Reason.TOO_LARGE, f"its files are larger than {_MAX_BYTES >> 20} MB")
        tests = {
            path: file if path in data else tests[path]
            for path, file in changes.items()
            if path in tests or path in data
        }
        for path in finder.notes(tests):
            del tests[path]
        neighbours = [path for path in nearest if split.is_test(path) and runner.root_of(after, path) == root]
        if not (tests or neighbours):
            raise Rejected(Reason.NO_TESTS)
        fix = {path: file for path, file in fix.items() if path not in data}
        lines = self._source_lines(before_fix(before(), tests, fix), fix)
        if leaks := copies.find(before(), tests, fix, self._conventions):
            raise Rejected(Reason.LEAK, some(leaks))

        messages = [printable(one.raw_message) for one in (commit, *branch)]
        return Candidate(
            tree=str(parent.tree_id),
            tests=tests,
            fix=fix,
            fixed_tree=str(commit.tree_id),
            data=data,
            lines=lines,
            neighbours=[posixpath.relpath(path, root or ".") for path in neighbours],
            runner=runner,
            root=root,
            split=dataclasses.replace(split, data=sorted(data)),
            conventions=self._conventions,
            commit=str(commit.id),
            parent=str(parent.id),
            branch=[str(one.id) for one in branch],
            is_request=bool(branch) and self._is_request(branch, split),
            title=messages[0].strip().partition("\n")[0][:200],
            message="\n".join(messages),
            date=utc(commit.commit_time),
            public_date=utc(min(min(one.author.time, one.commit_time) for one in (commit, *branch))),
        )

    def _is_request(self, branch: Sequence[pygit2.Commit], split: TestPaths) -> bool:
        """Return whether a merged branch has no single commit with all its changes to source, and a test."""
        has_tests = []
        for commit in branch:
            if len(commit.parents) == 1:
                deltas = commit.parents[0].tree.diff_to_tree(commit.tree).deltas
                paths = [decode_path(delta.new_file.raw_path) for delta in deltas]
                if any(is_source(path, self._conventions) and not split.is_test(path) for path in paths):
                    has_tests.append(any(map(split.is_test, paths)))
        return has_tests != [True]

    def _changes(self, parent: pygit2.Commit, commit: pygit2.Commit, *, needs_tests: bool) -> dict[str, File | None]:
        """Return the files that a commit changes. Raises `Rejected` if they are too many, or none can be a test."""
        deltas = [(decode_path(d.new_file.raw_path), d) for d in parent.tree.diff_to_tree(commit.tree).deltas]
        has_tests = any(self._might_be_test(path) for path, _ in deltas)
        if needs_tests and not (has_tests or self._might_change_data(deltas)):
            raise Rejected(Reason.NO_TESTS)
        if len(deltas) > _MAX_PATHS:
            raise Rejected(Reason.TOO_LARGE, count(len(deltas), "file"))
        changes: dict[str, File | None] = {}
        for path, delta in deltas:
            if SUBMODULE not in (delta.old_file.mode, delta.new_file.mode) and trees.is_safe_path(path):
                if delta.status == DeltaStatus.DELETED:
                    changes.setdefault(path, None)  # A change of type is a deletion and an addition.
                elif delta.new_file.id not in self._repository.git:
                    raise Rejected(Reason.NO_FILE, path, lasting=False)
                else:
                    changes[path] = self._repository.file(delta.new_file.id, delta.new_file.mode)
        return changes

    def _might_be_test(self, path: str) -> bool:
        return bool(_MIGHT_BE_TEST.search(path)) or self._conventions.may_hold_tests(path)

    def _might_change_data(self, deltas: Sequence[tuple[str, pygit2.DiffDelta]]) -> bool:
        """Return whether a commit could hold both test data and a fix.

        This spares most commits the slow search for the tests that read each file.
        """
        if not 2 <= len(deltas) <= _MAX_PATHS or not any(is_source(path, self._conventions) for path, _ in deltas):
            return False
        for path, delta in deltas:
            new = delta.new_file
            if delta.status == DeltaStatus.DELETED or new.mode == SUBMODULE:
                continue
            if data_files.might_be_data(path, self._conventions) and (
                not is_documentation(path)
                or data_files.has_examples(self._repository.file(new.id, new.mode).data, self._conventions)
            ):
                return True
        return False

    def _choose_project_of_readers(self, after: Tree, changes: Changes) -> tuple[Runner, str, TestPaths]:
        """Where no test code changed, choose by the tests that read the changed data, or else by any in the tree."""
        conventions = self._conventions
        any_language = by_paths(after, [*conventions.test_files, *conventions.possible_test_files], conventions)
        data = Finder(after, any_language, self._recipe, self._root, conventions).find(changes)
        readers = sorted({reader for tests in data.values() for reader in tests})
        try:
            return self._choose_project(after, readers)
        except Rejected as rejection:
            if not readers or rejection.reason != Reason.NO_TESTS:
                raise
        # A text file of examples, or a script, is not named like a test, so no runner claims it.
        has_example_tests = any(path in readers for path in data)
        names = conventions.example_runner_test_files if has_example_tests else conventions.test_files
        tests = TestPaths(names=list(names))
        return self._choose_project(after, list(filter(tests.is_test, after)))

    def _choose_project(
        self, after: Tree, paths: Sequence[str], old_file: Callable[[str], File | None] = lambda _: None
    ) -> tuple[Runner, str, TestPaths]:
        """Return the runner, root and test paths that most of the tests among `paths` belong to.

        If no test file is among them, a source file counts if its own tests differ from those of its `old_file`.
        """
        votes: Counter[tuple[Runner, str]] = Counter()
        embedded_votes: Counter[tuple[Runner, str]] = Counter()
        splits: dict[Runner, TestPaths] = {}
        written = list(filter(self._might_be_test, paths))
        for runner, path in itertools.product(self._runners, written):
            mixed = mixed_file(runner, path)
            has_new_tests = mixed and mixed.is_source and mixed.tests_in(after[path]) != mixed.tests_in(old_file(path))
            if (has_new_tests or _MIGHT_BE_TEST.search(path)) and (root := runner.root_of(after, path)) is not None:
                if runner not in splits:
                    splits[runner] = runner.split(after)
                if (is_test_file := splits[runner].is_test(path)) or has_new_tests:
                    is_in_chosen_root = not self._root or path.startswith(f"{self._root}/")
                    (votes if is_test_file else embedded_votes)[runner, root] += 1 if is_in_chosen_root else 0
        if not votes.total():
            votes.update(embedded_votes)
        if not votes:
            raise _no_runner(written, self._conventions)
        (runner, root), weight = votes.most_common(1)[0]
        if not weight:
            raise Rejected(Reason.ELSEWHERE)
        return runner, root if self._settings.root is None else self._settings.root, splits[runner]

    def _source_lines(self, before: Tree, fix: Changes) -> list[tuple[str, str, str]]:
        source = {path: file for path, file in fix.items() if is_source(path, self._conventions)}
        if not source:
            raise Rejected(Reason.NO_SOURCE)
        if len(source) > self._max_files:
            raise Rejected(Reason.TOO_LARGE, count(len(source), "source file"))
        lines = list(diffs.changed_lines(before, source))
        if len(lines) > self._max_lines:
            raise Rejected(Reason.TOO_LARGE, count(len(lines), "source line"))
        if len(lines) < self._min_lines:
            raise Rejected(Reason.TOO_SMALL, count(len(lines), "source line"))
        return lines or [(path, "+", cache.digest(file)) for path, file in source.items()]


def _size_limits(settings: Settings) -> tuple[int, int, int]:
    """Return the fewest lines, the most lines and the most files of a fix. Raises `InputError` if none can fit."""
    fewest, lines, files = settings.min_lines or 0, settings.max_lines, settings.max_files
    if fewest and "max_lines" not in settings.given:
        lines *= _ROOM_FOR_LARGE_CHANGES
    if fewest and "max_files" not in settings.given:
        files *= _ROOM_FOR_LARGE_CHANGES
    if fewest > lines:
        raise InputError(f"`min-lines` is {fewest:,}, but `max-lines` is {lines:,}. Raise `max-lines`.")
    return fewest, lines, files


def split_tests_from_fix(
    runner: Runner, source: ProjectTree, split: TestPaths, changes: Changes, recipe: Recipe
) -> tuple[Changes, Changes]:
    """Split `changes` into those to the tests and the rest, which are the fix.

    Files that configure the test run go with the tests, as no model may change them. A source file whose code and
    tests both change is in both parts: see `MixedFile`.
    """
    bare = Environment(recipe)
    tests = {p: file for p, file in changes.items() if split.is_test(p) or runner.is_test_config(source, bare, p, file)}
    fix = {path: file for path, file in changes.items() if path not in tests}
    for path, new in list(tests.items()):
        old = source.tree.get(path)
        if old and new and not split.is_test(path) and (mixed := mixed_file(runner, path)) and not mixed.is_source:
            # Of a file such as pyproject.toml, only the tests' settings go with the tests.
            unfixed = mixed.with_tests_of(old, new)
            if unfixed != new:
                tests[path], fix[path] = unfixed, new
    for path, new in list(fix.items()):
        if new and (mixed := mixed_file(runner, path)) and mixed.is_source:
            # Tests inside a new file or module are dropped, as they depend on where the human chose to put the code.
            old = source.tree.get(path)
            unfixed = old and mixed.with_tests_of(old, new)
            moved = source.tree.get(mixed.other_path) if changes.get(mixed.other_path, new) is None else None
            fix[path] = mixed.with_tests_of(new, unfixed or moved)
            if unfixed != old:
                tests[path] = unfixed
                if unfixed and mixed.without_tests(unfixed) == mixed.without_tests(new):
                    del fix[path]
    return tests, fix


def _no_runner(paths: Sequence[str], conventions: Conventions) -> Rejected:
    """Return the rejection of a commit that writes `paths`, none of which a runner takes for a test."""
    split = by_paths(paths, [*conventions.test_files, *conventions.possible_test_files], conventions)
    for path in paths:
        if split.is_test(path) and path.endswith(conventions.test_command_endings):
            return Rejected(Reason.NO_RUNNER, f"such as {printable(path)}")
    return Rejected(Reason.NO_TESTS)
