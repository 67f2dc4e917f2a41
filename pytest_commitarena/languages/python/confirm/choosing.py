"""Choose which of a task's failing tests are observed, and find the hints from which their twins are chosen."""

from __future__ import annotations

import ast
import itertools
import posixpath
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pytest_commitarena.languages.python.recorder.observer.twins import NUMBER, WORD
from pytest_commitarena.scoring.runner import function_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import diffs, splits
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File

MAX_TESTS = 20
_WORD_OR_NUMBER = re.compile(f"{WORD.pattern}|{NUMBER.pattern}")
# Parsing a large project would take longer than running its tests.
_TOKEN = re.compile(
    r"""#.*|(?P<raw>[rR]?)(?:"{3}(?P<long>[\s\S]*?)"{3}|'{3}(?P<long_too>[\s\S]*?)'{3})"""
    r"""|(?P<short>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
)
_PLACEHOLDER_OR_ESCAPE = re.compile(r"\\[a-zA-Z]|\{[^{}]*\}|%(?:\(\w+\))?[a-z]")
_SENTENCE = re.compile(r"[A-Za-z]+,? [a-z]+,? [a-z]+")
_REGEX_GROUP = re.compile(r"\((?:\?:|\?P<\w+>)?((?:[^()\\]|\\.)*)\)")
_PLAIN_ALTERNATIVE = re.compile(r"(?:[^\\\[\]()*+?{}.^$]|\\\W)+")
_MAX_FILE_BYTES, _MAX_LITERAL, _MAX_ALTERNATIVES = 1 << 20, 30, 2000


def choose_tests(task_env: TaskEnv, failing: Sequence[str]) -> list[str]:
    """Return up to `MAX_TESTS` of `failing`: the first case of every test function, then the second, and so on.

    If there are too many, only those that the commit adds or edits are taken. The rest mostly fail because their file
    cannot be imported, and say nothing of the fix.
    """
    if len(failing) > MAX_TESTS:
        edited = _edited_functions(task_env)
        failing = [
            test for test in failing if function_of(test, task_env.conventions).rpartition("::")[2] in edited
        ] or failing
    seen: Counter[str] = Counter()
    ranks = {}
    for test in failing:
        function = function_of(test, task_env.conventions)
        seen[function] += 1
        ranks[test] = seen[function]
    return sorted(failing, key=ranks.__getitem__)[:MAX_TESTS]


def _edited_functions(task_env: TaskEnv) -> set[str]:
    """Return the names of the functions that the commit adds to its test files or edits there."""
    edits = [edit for edit in task_env.task.tests if edit.path.endswith(".py")]
    new = (_functions(edit.file()) - _functions(task_env.parent.tree.get(edit.path)) for edit in edits)
    return {name for functions in new for name, _ in functions}


def _functions(file: File | None) -> set[tuple[str, str]]:
    """Return the name and the syntax of each function in a file."""
    nodes = ast.walk(_parse(file))
    return {(node.name, ast.dump(node)) for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}


@dataclass(frozen=True)
class TwinHints:
    """What the observer needs to know in order to choose twins."""

    keywords: list[str]
    """The words that mean something to the project: those in its strings, other than messages and documentation."""
    new_words: list[str]
    """The words and numbers in the lines that the commit adds to its tests."""
    alternatives: list[tuple[str, str]]
    """Pairs of literals that the human fix adds side by side, such as two new members of one tuple."""


def hints_for(task_env: TaskEnv) -> TwinHints:
    """Return the hints for a task's twins."""
    fixed = trees.apply(task_env.tree, task_env.fix)
    # Examples and scripts lie outside packages, and their strings are data.
    folders = {posixpath.dirname(path) for path in fixed if path.endswith("/__init__.py")}
    folders |= {posixpath.dirname(path) for path in task_env.fix if path.endswith(".py")}
    code = (path for path in fixed if path.endswith(".py") and posixpath.dirname(path) in folders)
    paths = [path for path in code if splits.is_source(path, task_env.conventions) and not task_env.is_test(path)]
    keywords = {word for path in paths for word in keywords_in(fixed[path].data[:_MAX_FILE_BYTES])}
    added = diffs.lines_with("+", task_env.parent.tree, to_changes(task_env.task.tests))
    new_words = {word for line in added for word in _WORD_OR_NUMBER.findall(line.lower())}
    changed = [path for path in paths if path in task_env.fix]
    pairs = (pair for path in changed for pair in alternatives(task_env.tree.get(path), fixed[path]))
    return TwinHints(sorted(keywords), sorted(new_words), list(itertools.islice(pairs, _MAX_ALTERNATIVES)))


def keywords_in(source: bytes) -> set[str]:
    """Return the words, in lower case, of those strings in Python code that are no messages or documentation."""
    words: set[str] = set()
    for token in _TOKEN.finditer(source.decode(errors="replace")):
        text = token["short"] or (token["raw"] and (token["long"] or token["long_too"]))
        if text and not _SENTENCE.search(text):
            words.update(WORD.findall(_PLACEHOLDER_OR_ESCAPE.sub(" ", text).lower()))
    return words


def alternatives(before: File | None, after: File) -> Iterator[tuple[str, str]]:
    """Yield each pair of literals that `after` adds to one group."""
    old_groups = {frozenset(group) for group in _groups(before)}
    for group in _groups(after):
        if frozenset(group) in old_groups:
            continue
        known: frozenset[str] = max(
            (old & set(group) for old in old_groups), key=lambda old: (len(old), sorted(old)), default=frozenset()
        )
        added = [literal for literal in group if literal not in known]
        for old, new in itertools.permutations(added, 2):
            if old.lower() != new.lower() and old.isdigit() == new.isdigit():
                yield old, new


def _parse(file: File | None) -> ast.Module:
    """Return a file's syntax tree. It is empty if there is no file, or if that needs a later Python than this one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.data if file else b"")
    except (SyntaxError, ValueError, RecursionError):
        return ast.parse("")


def _groups(file: File | None) -> Iterator[list[str]]:
    """Yield each group of literals that the code treats alike.

    These are the members of a collection, a dict's keys for one value, the values to which one condition compares an
    expression, and the branches of a regular expression.
    """
    for node in ast.walk(_parse(file)):
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            yield _short_literals(node.elts)
        elif isinstance(node, ast.Dict):
            yield from _grouped((value, key) for key, value in zip(node.keys, node.values, strict=True) if key)
        elif isinstance(node, ast.Compare):  # A fix may extend it to a longer condition.
            yield _short_literals(node.comparators[:1])
        elif isinstance(node, ast.BoolOp):
            compared = (one for one in node.values if isinstance(one, ast.Compare))
            yield from _grouped((one.left, one.comparators[0]) for one in compared)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "|" in node.value:
            yield from map(_plain_branches, [node.value, *_REGEX_GROUP.findall(node.value)])


def _short_literals(nodes: list[ast.expr]) -> list[str]:
    """Return the text of those `nodes` that are whole numbers, or strings too short to be messages."""
    texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant) and type(node.value) in (str, int))
    return list(dict.fromkeys(text for text in texts if 0 < len(text) <= _MAX_LITERAL and not _SENTENCE.search(text)))


def _grouped(pairs: Iterable[tuple[ast.expr, ast.expr]]) -> Iterator[list[str]]:
    """Yield the literals among the pairs' second members, grouped by their first."""
    groups: dict[str, list[ast.expr]] = {}
    for first, second in pairs:
        groups.setdefault(ast.dump(first), []).append(second)
    return map(_short_literals, groups.values())


def _plain_branches(pattern: str) -> list[str]:
    """Return those branches of a regular expression that match one fixed text."""
    branches = (re.sub(r"\\s[+*]?", " ", branch).replace(r"\b", "") for branch in re.split(r"(?<!\\)\|", pattern))
    texts = (re.sub(r"\\(.)", r"\1", branch).strip() for branch in branches if _PLAIN_ALTERNATIVE.fullmatch(branch))
    return _short_literals([ast.Constant(text) for text in texts])
