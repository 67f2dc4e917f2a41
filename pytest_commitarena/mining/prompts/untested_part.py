"""Find a part of the human fix that no test needs, by running the tests without it.

A part is a function, a method or an assignment outside them whose code the fix adds or changes, or a whole template
or file of SQL. Comments, annotations, imports, layout and deleted definitions are no parts. The part that is found may
be harmless tidying.
"""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_commitarena.errors import ArenaError
from pytest_commitarena.scoring.required import LARGE_SUITE_S
from pytest_commitarena.scoring.runner import units_of
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.tasks import code, diffs, splits
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import TestPaths, to_changes
from pytest_commitarena.util.trees import Changes, File, Tree

_TEST_S, _RUN_S = 10, 30


@dataclass(frozen=True)
class _Block:
    """A function, a method, or a statement outside them, with the comments that follow it."""

    text: str
    code: tuple[str, ...]
    """One text for each statement, equal for statements that differ only in layout, comments and annotations."""
    name: str
    """The name that it defines, or "" if it defines none."""


@dataclass(frozen=True)
class Part:
    """One part of a fix."""

    path: str
    name: str
    text: str
    """Its source after the fix."""
    earlier: str
    """Its source before the fix. Empty if it is new."""
    without: File | None
    """The fixed file with this part as it was before."""


def has_untested_part(task_env: TaskEnv, failures: str) -> bool:
    """Return whether the task's tests were seen to pass with one part of the fix left out.

    Only the part that is least like the new tests and their `failures` is tried: first on the files of the FAIL_TO_PASS
    tests, and if those pass, on the whole suite, or on the related files of a long one. So False does not mean that
    every part is tested.
    """
    task = task_env.task
    parent, tests = task_env.parent.tree, to_changes(task.tests)
    unfixed, new_tests = splits.before_fix(parent, tests, task_env.fix), "\n".join(diffs.lines_with("+", parent, tests))
    part = least_needed_part(unfixed, task_env.fix, new_tests, failures, task_env.conventions)
    if part is None:
        return False
    rest = {**task_env.fix, part.path: part.without}
    # Half a fix may hang, which must not cost much.
    hurried = task_env.with_task(test_timeout=min(task.test_timeout, _TEST_S), suite_timeout=_RUN_S)
    try:
        own = hurried.run(rest, units_of(task.fail_to_pass), max_stops=0)
        if own.unmet([*task.fail_to_pass, *(test for test in task.pass_to_pass if test in own.outcomes)]):
            return False
        is_short = task.suite_seconds is not None and task.suite_seconds < LARGE_SUITE_S
        only = None if is_short else _related_units(task_env, part)
        if only == []:
            return True
        listed = [*task.fail_to_pass, *task.pass_to_pass]
        run = hurried.run(rest, only, max_stops=0)
        return run.ended == "complete" and not run.unmet(listed if is_short else hurried.run(task_env.fix, only).passed)
    except ArenaError:  # Half a fix may also not build or start. The task itself is sound.
        return False


def least_needed_part(parent: Tree, fix: Changes, tests: str, failures: str, conventions: Conventions) -> Part | None:
    """Return the part of the fix that the new lines of the `tests` seem least to need, or None if none can go."""
    source = code.source_of(fix, conventions)
    parts = [part for path, file in source.items() for part in _parts_of(path, parent.get(path), file, conventions)]
    if len(parts) < 2:
        return None
    tested, failing = _name_words(tests), code.words([failures])

    everything = "\n".join([tests, *map(code.text_of, source.values())])

    def is_used(part: Part) -> bool:
        """Return whether the part is new, and other code names it."""
        name = re.compile(rf"\b{re.escape(part.name)}\b")
        return not part.earlier and len(name.findall(everything)) > len(name.findall(part.text))

    def likeness(part: Part) -> tuple[bool, float]:
        """Return whether the failures name the part, and how much of its name and its new lines the tests share."""
        added = "\n".join(set(part.text.splitlines()).difference(part.earlier.splitlines()))
        shares = (len(own & tested) / len(own) for own in (_name_words(part.name), _name_words(added)) if own)
        return part.name in failing, sum(shares)

    return min((part for part in parts if not is_used(part)), key=likeness, default=None)


def _related_units(task_env: TaskEnv, part: Part) -> list[str]:
    """Return the other test files whose path or text names the part or its file, and test packages in its folder."""
    stem = posixpath.basename(part.path).partition(".")[0].strip("_")
    named = re.compile(rf"(?<![^\W_])(?:{re.escape(part.name)}|{re.escape(stem)})(?![^\W_])")

    def is_related(unit: str) -> bool:
        path = task_env.source.path(unit)
        if path not in task_env.tree:
            return posixpath.normpath(path) == (posixpath.dirname(part.path) or ".")
        return bool(named.search(f"{unit}\n{code.text_of(task_env.tree[path])}"))

    by_name = TestPaths(names=task_env.task.split.names)
    files = [path for path in task_env.source.paths() if by_name.is_test(path) and task_env.conventions.is_code(path)]
    others = {*files, *units_of(task_env.task.pass_to_pass)} - set(units_of(task_env.task.fail_to_pass))
    return sorted(filter(is_related, others))


def _parts_of(path: str, before: File | None, after: File | None, conventions: Conventions) -> Iterator[Part]:
    """Yield the parts of the change to one file. Code that is only moved or deleted is no part."""
    if not (after and conventions.is_program(path)) or len(after.data) > code.MAX_BYTES:
        return
    if not conventions.is_code(path):
        if after.data.split() != (before.data.split() if before else []):
            yield Part(path, posixpath.basename(path), code.text_of(after), code.text_of(before), before)
        return
    old, new = _blocks(path, code.text_of(before), conventions), _blocks(path, code.text_of(after), conventions)
    unchanged = {block.code for block in old}
    matcher = difflib.SequenceMatcher(None, [one.code for one in old], [one.code for one in new], autojunk=False)
    for _, old_start, old_end, start, end in matcher.get_opcodes():
        replaced = {block.name: block.text for block in old[old_start:old_end]}
        for position in range(start, end):
            block = new[position]
            if block.code not in unchanged and _has_behaviour(block, conventions):
                earlier = replaced.get(block.name, "")
                texts = [one.text for one in new]
                texts[position] = earlier and earlier.removesuffix("\n") + "\n"
                without = File("".join(texts).encode(errors="surrogateescape"), after.mode)
                yield Part(path, block.name, block.text, earlier, without)


def _has_behaviour(block: _Block, conventions: Conventions) -> bool:
    """Return whether a block defines something, and is no stub, class header, type alias or fact such as a version."""
    first, last = block.code[0].strip(), block.code[-1]
    if not block.name or first.startswith("class ") or last.endswith(". . ."):
        return False
    if first.startswith(f"{block.name} ="):
        has_value = re.search(r'"|\b(?:\d|[Tt]rue|[Ff]alse)', first)
        return bool(has_value) and not re.fullmatch(r"__\w+__|_*version", block.name, re.IGNORECASE)
    has_keyword = not set(first.split()).isdisjoint(conventions.definition_keywords)
    return has_keyword or first.startswith("@") or "( )" in first


def _blocks(path: str, text: str, conventions: Conventions) -> list[_Block]:
    """Split a file into blocks, whose texts make up the whole of it. A class is split into its members."""
    groups: list[list[code.Statement]] = [[]]
    member_indent: int | None = 0  # None: a class has begun, and its first member is yet to come.
    for statement in code.statements(path, text, conventions):
        if statement.indent == 0:
            member_indent = None if statement.tokens[0] == "class" else 0
        elif member_indent is None:
            member_indent = statement.indent
        follows_decorator = bool(groups[-1]) and groups[-1][-1].tokens[0] == "@"
        if statement.indent in (0, member_indent) and not follows_decorator:
            groups.append([])
        groups[-1].append(statement)
    starts = [0, *(group[0].start for group in groups[1:]), len(text)]
    return [_block(text[starts[n] : starts[n + 1]], group, conventions) for n, group in enumerate(groups)]


def _block(text: str, statements: Sequence[code.Statement], conventions: Conventions) -> _Block:
    lines = (" " * one.indent + " ".join(one.tokens) for one in statements)
    without_imports = tuple(line for line in lines if not conventions.is_import(line)) or ("",)
    first = next((line for line in without_imports if not line.lstrip().startswith("@")), "")
    return _Block(text, without_imports, min(conventions.defined_names(first.strip()), default=""))


def _name_words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}", text)}
