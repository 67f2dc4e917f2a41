"""Decide which data belongs to the tests besides the files that are named like tests.

A file is test data if test code names it and the source does not. Programs and the files of a shipped package are
source, unless they are named like expected output or are its input. Documentation is test data only if a test runs it.
If that would leave a fix with no source, its files stay in the fix.

Code names a file by a string that spells its path, a pattern for it, or a folder above it that holds no source code.
A path that no string spells, such as one from a list in YAML, is not found, and stays source.
"""

from __future__ import annotations

import dataclasses
import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import Task, TestPaths, to_changes, to_edits
from pytest_commitarena.tasks.recipe import Recipe
from pytest_commitarena.tasks.splits import mentions
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, Tree

_FOR_TOOLS = re.compile(r"\.lock$|(?:^|/)\.[^/]*$|^\.(?:git\w+|circleci)/")
SETTINGS_ENDINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties")
_EXPECTED = re.compile(r"(?<![a-z])(?:expected|golden|want|approved)(?![a-z])|\.(?:out(?:put)?|stdout|snap)\b")


class Finder:
    """Finds the test data in one tree. Code is read only when a file might be data."""

    def __init__(self, tree: Tree, split: TestPaths, recipe: Recipe, root: str, conventions: Conventions) -> None:
        self._tree, self._split, self._recipe, self._root = tree, split, recipe, root
        self._conventions = conventions

    def find(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Return the test data among `paths`, which may include deleted files, each with the tests that use it."""
        found = {}
        for path in paths:
            if not self._split.is_test(path) and (readers := self._owners(path)):
                found[path] = readers
        return found

    def in_fix(self, fix: Collection[str]) -> dict[str, list[str]]:
        """Return the files of a fix that go with the tests instead."""
        found = self.find(fix)
        source = {path for path in fix if splits.is_source(path, self._conventions)}
        if source - found.keys():
            return found
        return {path: readers for path, readers in found.items() if path not in source}

    def notes(self, tests: Iterable[str]) -> list[str]:
        """Return the documentation among `tests` that is about the tests: it lies in their own folder, unused."""
        in_folder = (path for path in tests if posixpath.dirname(path) in self._split.folders)
        return [path for path in in_folder if splits.is_documentation(path) and not self.tests_that_name(path)]

    def tests_that_name(self, path: str) -> list[str]:
        """Return the test code that names `path`, from a folder above that code or from one that tests name."""
        found = set()
        for folder, name in self._names(path):
            is_folder_named = any(end in self._named_by_tests for _, end in _cuts(folder))
            for reader in self._named_by_tests.get(name, ()):
                if not folder or is_folder_named or reader.startswith(f"{folder}/"):
                    found.add(reader)
        return sorted(found)

    def may_be_used_by_source(self, path: str) -> bool:
        """Return whether the program may be made of `path`, or may read it."""
        if self.is_program(path) or self._is_shipped(path) or self._conventions.is_manifest(path):
            return True
        if "/." in f"/{path}":  # Source that names a folder such as `.config` means its own files there.
            return any(name in self._named_by_source for _, name in _cuts(path))
        return self._is_named_by_source(path)

    def _owners(self, path: str) -> list[str]:
        """Return the tests to which `path` belongs, or none if it is source. This is the rule."""
        if _is_ignored(path, self._conventions):
            return []
        if splits.is_documentation(path) and not is_expected(path):
            return self._tests_that_run(path)
        is_program = self.is_program(path)
        if (is_program or self._is_shipped(path)) and not self._is_case(path):
            return []
        readers = self.tests_that_name(path)
        if not readers or (is_expected(path) and not is_program):
            return readers
        return [] if self._is_named_by_source(path) else readers

    def _is_named_by_source(self, path: str) -> bool:
        return any(name in self._named_by_source for _, name in self._names(path))

    def _tests_that_run(self, path: str) -> list[str]:
        """Return the tests that run the examples in a document: the document itself, if the runner collects it."""
        if path not in self._tree or not has_examples(self._tree[path].data, self._conventions):
            return []
        if any(fnmatchcase(posixpath.basename(path), pattern) for pattern in self._example_test_patterns):
            return [path]
        words = [word.encode() for word in self._conventions.example_test_words]
        return [test for test in self.tests_that_name(path) if any(word in self._tree[test].data for word in words)]

    def _names(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield each name by which code may reach `path`, after the folder from which it does.

        A name is an end of the path, of a folder above it that has no source code, or of a pattern for its ending.
        """
        ending = posixpath.splitext(path)[1]
        places = [path, posixpath.join(posixpath.dirname(path), f"*{ending}")]
        if ending in self._conventions.implied_import_endings:
            places.append(path.removesuffix(ending))
        for folder in trees.parents(path):
            if is_expected(path) or folder not in self._source_folders:
                places += [folder, f"{folder}/*{ending}"]
        for place in places:
            yield from _cuts(place)

    def _paths_in(self, path: str) -> frozenset[str]:
        return mentions.paths_in(path, self._tree[path].data, self._conventions)

    def is_program(self, path: str) -> bool:
        """Return whether `path` is code, a script, SQL or a template."""
        if self._conventions.is_code(path) or path.endswith(self._conventions.other_program_endings):
            return True
        return path in self._tree and self._tree[path].data.startswith(b"#!")

    def _is_shipped(self, path: str) -> bool:
        """Return whether `path` lies in a package, where frameworks find files that no code names."""
        if not self._test_stems.isdisjoint(trees.parents(path)):
            return False
        is_in_package = any(splits.is_package(folder, self._tree, self._conventions) for folder in trees.parents(path))
        return is_in_package or any(f"{folder}/" in path for folder in self._conventions.shipped_folders)

    def _is_case(self, path: str) -> bool:
        """Return whether `path` is expected output, or its input as `a.sql` is beside `a.out`."""
        is_compiled = path.endswith(self._conventions.always_compiled_endings)
        if self._conventions.is_code(path) and (is_compiled or self._is_shipped(path)):
            return False
        return _case_name(path) in self._case_names

    @functools.cached_property
    def _case_names(self) -> set[str]:
        return {_case_name(path) for path in self._tree if is_expected(path)}

    @functools.cached_property
    def _code(self) -> list[str]:
        code = filter(self._conventions.is_code, self._tree)
        return [path for path in code if not _is_ignored(path, self._conventions)]

    @functools.cached_property
    def _test_code(self) -> set[str]:
        """The code that is named like a test, and the shell scripts that the user's test command names."""
        scripts = set()
        for word in re.findall(r"[\w./-]+", self._recipe.command):
            if word.endswith(self._conventions.shell_endings):
                scripts.add(posixpath.normpath(posixpath.join(self._root, word)))
        return {path for path in self._code if self._split.is_test(path) or path in scripts}

    @functools.cached_property
    def _test_stems(self) -> set[str]:
        return {posixpath.splitext(path)[0] for path in self._test_code}

    @functools.cached_property
    def _source_code(self) -> list[str]:
        others = (path for path in self._code if path not in self._test_code)
        return [path for path in others if splits.is_source(path, self._conventions) and not self._is_case(path)]

    @functools.cached_property
    def _source_folders(self) -> set[str]:
        return trees.folders(self._source_code)

    @functools.cached_property
    def _named_by_tests(self) -> dict[str, list[str]]:
        """The test code that spells each path. A test also names the folders in which tools keep its snapshots."""
        found = defaultdict(list)
        for path in self._test_code:
            snapshots = [posixpath.splitext(path)[0], posixpath.join(posixpath.dirname(path), ".snapshots")]
            for name in {*snapshots, *self._paths_in(path)}:
                found[name].append(path)
        return found

    @functools.cached_property
    def _named_by_source(self) -> set[str]:
        """The paths that source code spells, or settings that the tests do not name."""
        readers = list(self._source_code)
        for path in self._tree:
            if not path.endswith(SETTINGS_ENDINGS) or _is_ignored(path, self._conventions):
                continue
            is_of_tests = self._split.is_test(path) or self.tests_that_name(path)
            if splits.is_source(path, self._conventions) and not is_of_tests:
                readers.append(path)
        return {name for path in readers for name in self._paths_in(path)}

    @functools.cached_property
    def _example_test_patterns(self) -> list[str]:
        """The name patterns of documents that run as tests: those that the project configures, or the defaults."""
        options = " ".join(self._recipe.test_args)
        for name in self._conventions.example_test_settings:
            if file := self._tree.get(posixpath.join(self._root, name)):
                options += "\n" + re.sub(r"#.*", "", file.data.decode(errors="replace"))
        named = []
        for regex in self._conventions.example_test_option_regexes:
            named += re.findall(regex, options)
        return named or list(self._conventions.example_test_files)


def might_be_data(path: str, conventions: Conventions) -> bool:
    """Return whether a changed file is worth a look at its tree. Most code is not."""
    return (is_expected(path) or not conventions.is_code(path)) and not _is_ignored(path, conventions)


def has_examples(data: bytes, conventions: Conventions) -> bool:
    """Return whether a text holds examples that can run as tests."""
    return any(prompt.encode() in data for prompt in conventions.example_test_prompts)


def with_unchanged_data(
    split: TestPaths, fixed: Tree, fix: Changes, recipe: Recipe, root: str, conventions: Conventions
) -> TestPaths:
    """Return `split` with the data that the commit leaves alone added. A folder of only data is named whole."""
    found = Finder(fixed, split, recipe, root, conventions).find(path for path in fixed if path not in fix)
    data = {*(split.data or ()), *found}
    mixed = trees.folders(path for path in (*fixed, *fix) if path not in data)
    outermost = set()
    for path in data:
        data_folders = [folder for folder in trees.parents(path) if folder not in mixed]
        outermost.add(data_folders[-1] if data_folders else path)
    return dataclasses.replace(split, data=sorted(outermost))


def with_data(task: Task, parent: Tree, conventions: Conventions, *, from_fix: bool = True) -> Task:
    """Return a task that has no `split.data` with its test data found. With `from_fix`, some may leave the fix."""
    fix, recipe = to_changes(task.fix), task.environment.recipe
    fixed = trees.apply(parent, to_changes([*task.tests, *task.fix]))
    moved = Finder(fixed, task.split, recipe, task.root, conventions).in_fix(fix) if from_fix else {}
    tests = [*task.tests, *(edit for edit in task.fix if edit.path in moved)]
    fix = {path: file for path, file in fix.items() if path not in moved}
    split = dataclasses.replace(task.split, data=list(moved))
    split = with_unchanged_data(split, fixed, fix, recipe, task.root, conventions)
    return dataclasses.replace(task, tests=tests, fix=to_edits(fix), split=split)


def documents_in_tests(task: Task) -> list[str]:
    """Return the documentation that a mined task changes along with its tests."""
    paths = [edit.path for edit in task.tests] if task.kind == "commit" and task.fail_to_pass else []
    return [path for path in paths if splits.is_documentation(path) and not is_expected(path)]


def without_documentation(task: Task, parent: Tree, conventions: Conventions, *, even_if_named: bool = False) -> Task:
    """Return `task` without the documentation in its tests and prompt that its lists of tests show to be unused.

    Such a file may tell how the bug was fixed. One that test code names stays, as a test may need it, unless
    `even_if_named`. Only a run of the tests can tell which of the two is right.
    """
    if not (documents := documents_in_tests(task)):
        return task
    by_name = dataclasses.replace(task.split, data=None)
    tree = trees.apply(parent, to_changes(task.tests))
    finder = Finder(tree, by_name, task.environment.recipe, task.root, conventions)
    run = {posixpath.join(task.root, test.partition("::")[0]) for test in [*task.fail_to_pass, *task.pass_to_pass]}
    found = finder.find(documents)
    to_fix = set()
    for path in documents:
        named_by = [] if even_if_named else finder.tests_that_name(path)
        readers = found.get(path, named_by)
        if not by_name.is_test(path) and set(readers) <= {path} and path not in run:
            to_fix.add(path)
    gone = to_fix.union(finder.notes(documents)) - run
    return dataclasses.replace(
        task,
        prompt=diffs.without_files(task.prompt, gone.__contains__),
        tests=[edit for edit in task.tests if edit.path not in gone],
        fix=[*task.fix, *(edit for edit in task.tests if edit.path in to_fix)],
        split=dataclasses.replace(task.split, data=task.split.data and [p for p in task.split.data if p not in gone]),
    )


def _is_ignored(path: str, conventions: Conventions) -> bool:
    """Manifests, tools' settings and other people's code are neither data, nor a sign of who uses a file."""
    if _FOR_TOOLS.search(path) or conventions.is_manifest(path):
        return True
    return splits.is_inside(path, conventions.third_party_folders)


def is_expected(path: str) -> bool:
    """Return whether `path` is named like expected output."""
    return bool(_EXPECTED.search(path.lower()))


def _case_name(path: str) -> str:
    """Return `path` without any ending, which is what a case's input and output have in common."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.partition(".")[0])


def _cuts(path: str) -> Iterator[tuple[str, str]]:
    """Yield each way to cut `path` into a folder, which may be empty, and the rest."""
    yield "", path
    for folder in trees.parents(path):
        yield folder, path.removeprefix(f"{folder}/")
