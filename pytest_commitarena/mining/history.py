"""Walk a history, and tell from its diffs alone which commits could be tasks."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pygit2
from pygit2.enums import DeltaStatus, DescribeStrategy, SortMode

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.errors import InputError
from pytest_commitarena.mining import build_systems, outcomes
from pytest_commitarena.mining.outcomes import Rejected
from pytest_commitarena.scoring.runner import Runner
from pytest_commitarena.scoring.runner_extras import embedding_runner, sharing_runner
from pytest_commitarena.settings import Settings
from pytest_commitarena.tasks import conventions, copies, data_files, diffs
from pytest_commitarena.tasks.conventions import ALL
from pytest_commitarena.tasks.data_files import DataFile, Finder
from pytest_commitarena.tasks.embedded_tests import before_fix, may_hold_tests
from pytest_commitarena.tasks.model import TestPaths
from pytest_commitarena.tasks.recipe import Environment, Recipe, recipe_from
from pytest_commitarena.tasks.repository import SUBMODULE, Repository
from pytest_commitarena.tasks.splits import by_paths, is_documentation, is_source
from pytest_commitarena.util import cache, trees
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.text import count, printable, some
from pytest_commitarena.util.trees import Changes, File, Tree

_LONGEST_BRANCH = 20
_MAX_PATHS, _MAX_BYTES = 200, 8 << 20
_MIGHT_BE_TEST = re.compile(r"test|spec|(?:^|/)t/|snap", re.IGNORECASE)


@dataclass(frozen=True)
class Candidate:
    """A commit whose diff suits a task, split into tests and fix. Its tests have not been run yet."""

    commit: str
    parent: str
    tree: str
    fixed_tree: str
    title: str
    message: str
    date: datetime.datetime
    public_date: datetime.datetime
    runner: Runner
    root: str
    split: TestPaths
    tests: Changes
    fix: Changes
    data: dict[str, DataFile]
    """The files of `tests` that are there because only tests read them."""
    branch: Sequence[str]
    """For a merge, the commits that it brings in."""
    lines: Sequence[tuple[str, str, str]]
    """The source lines that the fix adds and removes, each as (path, "+" or "-", text)."""
    patch: str
    """A hash of the fix, equal for fixes that add and remove the same lines."""
    reverse_patch: str
    """The `patch` that a revert of this fix would have."""


class History:
    """Lists a repository's commits, and turns each into a `Candidate` or rejects it, without running any test."""

    def __init__(self, repository: Repository, settings: Settings, runners: Sequence[Runner]) -> None:
        self.repository, self._settings, self._runners = repository, settings, runners
        self._git = repository.git
        self._root = repository.subfolder if settings.root is None else settings.root
        if any(entry.name.endswith((".promisor", ".partialclone")) for entry in self._git.config):
            raise InputError(
                f"{repository.location} is a partial clone, which lacks the contents of old files. Mine its URL "
                "instead, or clone it without `--filter` (in GitHub Actions: `fetch-depth: 0` and no `filter`)."
            )

    @property
    def is_shallow(self) -> bool:
        """Whether the repository is a shallow clone, which lacks older commits."""
        return self._git.is_shallow

    @functools.cached_property
    def tip(self) -> Tree:
        """The tree of the commit that `rev` names."""
        with self.repository.lock:
            return self.repository.view(str(self._git[self.resolve(self._settings.rev)].peel(pygit2.Commit).tree_id))

    def commits(self) -> Iterator[str]:
        """Yield the ids of the commits to examine, newest first, within `rev`, `since`, `until` and `scan`.

        The history is read only as far as they are asked for.
        """
        return itertools.islice(self._commits_in_range(), self._settings.scan)

    def is_cut_by_scan(self) -> bool:
        """Return whether `scan` keeps out a commit that is otherwise in the range."""
        scan = self._settings.scan
        return scan is not None and any(itertools.islice(self._commits_in_range(), scan, scan + 1))

    def _commits_in_range(self) -> Iterator[str]:
        """Yield the ids of the commits within `rev`, `since` and `until`, newest first."""
        settings, too_old = self._settings, 0
        with self.repository.lock:
            walker = self._git.walk(self.resolve(settings.rev), SortMode.NONE)
        while too_old <= 100:  # Clocks are sometimes wrong, but not for long.
            with self.repository.lock:
                if (commit := next(walker, None)) is None:
                    return
                name, day = str(commit.id), _utc(commit.commit_time).date()
            if settings.since and day < settings.since:
                too_old += 1
            elif not (settings.until and day > settings.until):
                yield name

    def rejection_at_tip(self) -> Rejected | None:
        """Return why no runner can run tests at the commit that `rev` names, or None if one can."""
        tree = self.tip
        try:
            self._choose_project(tree, list(tree))
        except Rejected as rejection:
            if rejection.reason != outcomes.ELSEWHERE:
                return rejection
        return None

    def resolve(self, revision: str) -> pygit2.Oid:
        """Return the id of the commit that a branch, tag or hash names. Raises `InputError` if there is none."""
        for name in (revision, f"origin/{revision}"):
            with suppress(KeyError, ValueError, pygit2.GitError):
                return self._git.revparse_single(name).peel(pygit2.Commit).id
        if self._git.head_is_unborn and revision == "HEAD":
            raise InputError(f"{self.repository.location} has no commits yet, so there is nothing to mine.")
        remedy = "run `git fetch --unshallow`" if self.is_shallow else "fetch it first"
        raise InputError(
            f"{self.repository.location} has no branch, tag or commit `{revision}`. Check `rev`, or {remedy}."
        )

    def last_tag(self, commit: str) -> str | None:
        """Return the nearest tag at or before `commit` that has a digit in its name, or None."""
        with self.repository.lock, suppress(KeyError, pygit2.GitError):
            tag = self._git.describe(
                commit, describe_strategy=DescribeStrategy.TAGS, pattern="*[0-9]*", abbreviated_size=0
            )
            return None if tag.startswith("-") else tag
        return None

    def commit_messages(self, name: str) -> dict[str, str]:
        """Return the messages of a commit and of the branch that it merges, by commit id.

        The result is empty if the clone lacks the commit.
        """
        with self.repository.lock, suppress(KeyError, Rejected):
            commit = self._git[name].peel(pygit2.Commit)
            return {str(one.id): printable(one.raw_message) for one in (commit, *self._merged_commits(commit))}
        return {}

    def examine(self, name: str) -> Candidate:
        """Split the commit `name` into tests and fix, and return it as a candidate, or raise `Rejected`."""
        try:
            return self._candidate(name)
        except KeyError as error:
            if not isinstance(error.args[0], pygit2.Oid):
                raise
            raise Rejected(outcomes.NO_FILE, f"git object {error.args[0]}", lasting=False) from None

    def _candidate(self, name: str) -> Candidate:
        with self.repository.lock:
            commit = self._git[name].peel(pygit2.Commit)
            if not commit.parents:
                raise Rejected(outcomes.FIRST)
            branch = self._merged_commits(commit)
            parent = commit.parents[0]
            changes = self._changes(parent, commit)
            after, recipe = self.repository.view(str(commit.tree_id)), recipe_from(self._settings)
            before = functools.cache(lambda: self.repository.view(str(parent.tree_id)))
            try:
                written = [path for path, file in changes.items() if file]
                runner, root, split = self._choose_project(after, written, lambda path: before().get(path))
                needs_data = False
            except Rejected as rejection:
                if rejection.reason != outcomes.NO_TESTS:
                    raise
                # No test code changed, so the tests that read the changed data choose the runner.
                any_language = by_paths(after, [*ALL.test_files, *ALL.possible_test_files])
                found = Finder(after, any_language, recipe, self._root).find(changes)
                runner, root, split = self._choose_project_of_readers(after, found)
                needs_data = True
            tests, fix = split_tests_from_fix(runner, ProjectTree("", before(), root), split, changes, recipe)
            finder = Finder(after, split, recipe, root)
            data = finder.in_fix(fix)
            if needs_data and not data:
                raise Rejected(outcomes.NO_TESTS)
            if sum(len(file.data) for file in changes.values() if file) > _MAX_BYTES:
                raise Rejected(outcomes.TOO_LARGE, f"its files are larger than {_MAX_BYTES >> 20} MB")
            split = dataclasses.replace(split, data=sorted(data))
            tests = {path: tests.get(path, file) for path, file in changes.items() if path in tests or path in data}
            for path in finder.notes(tests):
                del tests[path]
            if not tests:
                raise Rejected(outcomes.NO_TESTS)
            fix = {path: file for path, file in fix.items() if path not in data}
            lines = self._source_lines(before_fix(before(), tests, fix), fix)
            if leaks := copies.find(before(), tests, fix):
                raise Rejected(outcomes.LEAK, some(leaks))
            stamps = [stamp for one in (commit, *branch) for stamp in (one.author.time, one.commit_time)]
            message = printable(commit.raw_message)
            return Candidate(
                commit=name,
                parent=str(parent.id),
                tree=str(parent.tree_id),
                fixed_tree=str(commit.tree_id),
                title=message.strip().partition("\n")[0][:200],
                message="\n".join([message, *(printable(one.raw_message) for one in branch)]),
                date=_utc(commit.commit_time),
                public_date=_utc(min(stamps)),
                runner=runner,
                root=root,
                split=split,
                tests=tests,
                fix=fix,
                data=data,
                branch=[str(one.id) for one in branch],
                lines=lines,
                patch=cache.digest(sorted(lines)),
                reverse_patch=cache.digest(
                    sorted((path, "+" if sign == "-" else "-", text) for path, sign, text in lines)
                ),
            )

    def _merged_commits(self, commit: pygit2.Commit) -> list[pygit2.Commit]:
        """Return the commits that a merge brings in; none for other commits. Rejects a merge of too few or too many."""
        if len(commit.parents) == 1:
            return []
        walker = self._git.walk(commit.parent_ids[1], SortMode.NONE)
        walker.hide(commit.parent_ids[0])
        branch = list(itertools.islice(walker, _LONGEST_BRANCH + 1))
        if len(commit.parents) > 2 or not 2 <= len(branch) <= _LONGEST_BRANCH:
            raise Rejected(outcomes.MERGE)
        return branch

    def _changes(self, parent: pygit2.Commit, commit: pygit2.Commit) -> dict[str, File | None]:
        """Return the files that a commit changes. Raises `Rejected` if they are too many, or none can be a test."""
        deltas = [(decode_path(d.new_file.raw_path), d) for d in parent.tree.diff_to_tree(commit.tree).deltas]
        has_tests = any(_MIGHT_BE_TEST.search(path) or may_hold_tests(path) for path, _ in deltas)
        if not (has_tests or self._might_change_data(deltas)):
            raise Rejected(outcomes.NO_TESTS)
        if len(deltas) > _MAX_PATHS:
            raise Rejected(outcomes.TOO_LARGE, count(len(deltas), "file"))
        changes: dict[str, File | None] = {}
        for path, delta in deltas:
            if SUBMODULE not in (delta.old_file.mode, delta.new_file.mode) and trees.is_safe_path(path):
                if delta.status == DeltaStatus.DELETED:
                    changes.setdefault(path, None)  # A change of type is a deletion and an addition.
                elif delta.new_file.id not in self._git:
                    raise Rejected(outcomes.NO_FILE, path, lasting=False)
                else:
                    changes[path] = self.repository.file(delta.new_file.id, delta.new_file.mode)
        return changes

    def _might_change_data(self, deltas: Sequence[tuple[str, pygit2.DiffDelta]]) -> bool:
        """Return whether a commit could hold both test data and a fix.

        This spares most commits the slow search for the tests that read each file.
        """
        if not 2 <= len(deltas) <= _MAX_PATHS or not any(is_source(path) for path, _ in deltas):
            return False
        for path, delta in deltas:
            new = delta.new_file
            if delta.status == DeltaStatus.DELETED or new.mode == SUBMODULE or not data_files.might_be_data(path):
                continue
            if not is_documentation(path) or data_files.has_examples(self.repository.file(new.id, new.mode).data):
                return True
        return False

    def _choose_project_of_readers(self, after: Tree, data: dict[str, DataFile]) -> tuple[Runner, str, TestPaths]:
        """Return the runner, root and test paths of the tests that read `data`, or else of any tests in the tree."""
        readers = sorted({reader for file in data.values() for reader in file.readers})
        try:
            return self._choose_project(after, readers)
        except Rejected as rejection:
            if not readers or rejection.reason != outcomes.NO_TESTS:
                raise
        # A text file of examples, or a script, is not named like a test, so no runner claims it.
        has_example_tests = any(path in readers for path in data)
        languages = [
            one for one in conventions.by_language().values() if one.example_test_files or not has_example_tests
        ]
        tests = TestPaths(names=[name for language in languages for name in language.test_files])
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
        written = [path for path in paths if _MIGHT_BE_TEST.search(path) or may_hold_tests(path)]
        for runner, path in itertools.product(self._runners, written):
            embedding = embedding_runner(runner, path)
            has_new_tests = embedding is not None and (
                embedding.embedded_tests(after[path]) != embedding.embedded_tests(old_file(path))
            )
            if (has_new_tests or _MIGHT_BE_TEST.search(path)) and (root := runner.root_of(after, path)) is not None:
                if runner not in splits:
                    splits[runner] = runner.split(after)
                if (is_test_file := splits[runner].is_test(path)) or has_new_tests:
                    is_in_chosen_root = not self._root or path.startswith(f"{self._root}/")
                    (votes if is_test_file else embedded_votes)[runner, root] += 1 if is_in_chosen_root else 0
        if not votes.total():
            votes.update(embedded_votes)
        if not votes:
            tests = list(filter(by_paths(written, ALL.test_files).is_test, written))
            possible = filter(TestPaths(names=list(ALL.possible_test_files)).is_test, written)
            system = build_systems.describe(after, [*tests, *possible])
            is_code = system or any(path.endswith(ALL.test_command_endings) for path in tests)
            raise Rejected(outcomes.NO_RUNNER, system) if is_code else Rejected(outcomes.NO_TESTS)
        (runner, root), weight = votes.most_common(1)[0]
        if not weight:
            raise Rejected(outcomes.ELSEWHERE)
        return runner, root if self._settings.root is None else self._settings.root, splits[runner]

    def _source_lines(self, before: Tree, fix: Changes) -> list[tuple[str, str, str]]:
        """Return the source lines that the fix adds and removes.

        Raises `Rejected` if it changes no source, or too much.
        """
        source = {path: file for path, file in fix.items() if is_source(path)}
        if not source:
            raise Rejected(outcomes.NO_SOURCE)
        if len(source) > self._settings.max_files:
            raise Rejected(outcomes.TOO_LARGE, count(len(source), "source file"))
        lines = list(diffs.changed_lines(before, source))
        if len(lines) > self._settings.max_lines:
            raise Rejected(outcomes.TOO_LARGE, count(len(lines), "source line"))
        return lines or [(path, "+", cache.digest(file)) for path, file in source.items()]


def split_tests_from_fix(
    runner: Runner, source: ProjectTree, split: TestPaths, changes: Changes, recipe: Recipe
) -> tuple[Changes, Changes]:
    """Split `changes` into those to the tests and the rest, which are the fix.

    Files that configure the test run go with the tests, as no model may change them. A source file whose code and
    tests both change is in both parts: see `tasks/embedded_tests.py`.
    """
    bare = Environment(recipe)
    tests = {p: file for p, file in changes.items() if split.is_test(p) or runner.is_test_config(source, bare, p, file)}
    fix = {path: file for path, file in changes.items() if path not in tests}
    for path, new in list(tests.items()):
        old = source.tree.get(path)
        if old and new and not split.is_test(path) and (sharing := sharing_runner(runner, path)):
            # Of a file such as pyproject.toml, only the tests' settings go with the tests.
            unfixed = sharing.with_test_settings_of(path, old, new)
            if unfixed != new:
                tests[path], fix[path] = unfixed, new
    for path, new in list(fix.items()):
        if new and (embedding := embedding_runner(runner, path)):
            # Tests inside a new file or module are dropped, as they depend on where the human chose to put the code.
            old = source.tree.get(path)
            unfixed = old and embedding.with_tests_of(old, new)
            other = embedding.other_path(path)
            moved = source.tree.get(other) if changes.get(other, new) is None else None
            fix[path] = embedding.with_tests_of(new, unfixed or moved)
            if unfixed != old:
                tests[path] = unfixed
                if unfixed and embedding.without_tests(unfixed) == embedding.without_tests(new):
                    del fix[path]
    return tests, fix


def has_commit(repository: Repository, commit: str | None) -> bool:
    """Return whether the repository holds the commit with this full id."""
    with repository.lock:
        return bool(commit and re.fullmatch("[0-9a-f]{40}", commit) and commit in repository.git)


def _utc(seconds: int) -> datetime.datetime:
    """Convert a git timestamp to a UTC datetime, clamped to a valid range."""
    return datetime.datetime.fromtimestamp(min(max(seconds, 0), 1 << 34), datetime.UTC)
