"""Find and replace the tests inside a Rust source file, such as its `#[cfg(test)]` modules."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_commitarena.languages.rust.syntax import Block, Item, Key, parse

# Few files match, which spares parsing the others for each commit.
_MAY_DECLARE_TEST_FILES = re.compile(rb"#!\[\s*cfg\([^\]]*\btest\b|\btest\b[^;]{0,400}?\bmod\s+(?:r#)?\w+\s*;")


class _Edit(NamedTuple):
    """A span of bytes, and the text that takes its place."""

    start: int
    end: int
    text: bytes


def tests_in(code: bytes) -> list[tuple[tuple[Key, ...], bytes]]:
    """Return the text of each test item, with the modules and `impl` blocks around it."""
    return [(place, code[start:end]) for place, start, end in _test_spans(parse(code), ())]


@functools.lru_cache(maxsize=16)
def test_lines(code: bytes) -> list[range]:
    """Return the line numbers of each test item, counted from 1."""
    spans = _test_spans(parse(code), ())
    return [range(code.count(b"\n", 0, start) + 1, code.count(b"\n", 0, end) + 2) for _, start, end in spans]


def without_tests(code: bytes) -> list[bytes]:
    """Return the lines of a file that are outside its tests and not blank."""
    spans = [_Edit(start, end, b"") for _, start, end in _test_spans(parse(code), ())]
    return [line for line in _apply(code, spans).splitlines() if line.strip()]


def with_tests_of(code: bytes, other: bytes) -> bytes:
    """Return `code` with its tests replaced by those of `other`.

    A test is left out if `code` lacks the module or `impl` block that holds it. An import or a helper that has moved
    between the tests and the code is kept once.
    """
    return _apply(code, list(_edits(code, parse(code), other, parse(other))))


def test_paths(path: str, code: bytes) -> Iterator[str]:
    """Yield the files and folders that the file at `path` declares to be tests, as `#[cfg(test)] mod name;` does."""
    if not (b"test" in code and _MAY_DECLARE_TEST_FILES.search(code)):
        return
    folder, name = posixpath.split(path)
    own_folder = folder if name in ("lib.rs", "main.rs", "mod.rs") else path.removesuffix(".rs")
    block = parse(code)
    if block.is_test:
        yield path
    yield from map(posixpath.normpath, _module_paths(block, own_folder, folder, is_test=block.is_test))


def _module_paths(block: Block, folder: str, base: str, *, is_test: bool) -> Iterator[str]:
    """Yield the paths of a block's test modules, whose files are in `folder`. A `#[path]` starts from `base`."""
    for item in block.items:
        if item.key.kind != "mod_item":
            continue
        name = item.key.name.decode(errors="replace").removeprefix("r#")
        inner = posixpath.join(base, item.path) if item.path else posixpath.join(folder, name)
        if item.body:
            yield from _module_paths(item.body, inner, inner, is_test=is_test or item.key.is_test)
        elif is_test or item.key.is_test:
            yield from [inner] if item.path else [inner, f"{inner}.rs"]


def _test_spans(block: Block, place: tuple[Key, ...]) -> Iterator[tuple[tuple[Key, ...], int, int]]:
    """Yield the place, start and end of each outermost test item."""
    for item in block.items:
        if item.key.is_test:
            yield place, item.start, item.end
        elif item.body:
            yield from _test_spans(item.body, (*place, item.key))


def _edits(code: bytes, own: Block, other: bytes, wanted: Block) -> Iterator[_Edit]:
    """Yield the edits that give the block `own` of `code` the tests of the block `wanted` of `other`."""
    own_items, wanted_items = ({item.key: item for item in block.items} for block in (own, wanted))
    texts = _imports_to_keep(own, other, wanted)
    waiting = [text for key, text in texts.items() if key not in own_items]
    texts |= {item.key: _still_needed(item, other, own, wanted) for item in wanted.items if item.key.is_test}
    # A new test goes before the item that follows it in `other`, as a macro must be defined above its uses.
    for key in wanted_items:
        if key not in own_items and texts.get(key):
            waiting.append(texts[key])
        elif key in own_items and waiting:
            start = own_items[key].start
            gap = b"\n\n" + _indentation(code, start)
            yield _Edit(start, start, gap.join([*waiting, b""]))
            waiting = []
    if waiting:
        yield _Edit(own.end, own.end, b"".join(b"\n" + text + b"\n" for text in waiting))
    for key, item in own_items.items():
        if key.is_test:
            yield _Edit(item.start, item.end, texts.get(key, b""))
        elif item.body:
            counterpart = wanted_items[key].body if key in wanted_items else None
            yield from _edits(code, item.body, other, counterpart or Block([], 0, is_test=False))


def _still_needed(test: Item, other: bytes, own: Block, wanted: Block) -> bytes:
    """Return the text of a test item of `wanted`, less what `own` now has in its code and would then have twice."""
    own_code, wanted_code = ([item for item in block.items if not item.key.is_test] for block in (own, wanted))
    moved = {path for item in own_code for path in item.imports.values()}
    moved -= {path for item in wanted_code for path in item.imports.values()}
    if not moved.isdisjoint(test.imports.values()):
        return b"\n".join(_test_import(path) for path in test.imports.values() if path not in moved)
    has_it = [any(item.definition == test.definition for item in items) for items in (own_code, wanted_code)]
    return b"" if has_it == [True, False] else other[test.start : test.end]


def _imports_to_keep(own: Block, other: bytes, wanted: Block) -> dict[Key, bytes]:
    """Return, as test items, the imports in the code of `wanted` that its tests may need and the code of `own` lacks.

    A test module gets them through `use super::*`.
    """
    bound = {name for item in own.items if not item.key.is_test for name in (item.key.name, *item.imports)}
    tests = [item for item in wanted.items if item.key.is_test]
    bound |= _test_imports(wanted).keys()
    words = {word for item in tests for word in re.findall(rb"\w+", other[item.start : item.end])}
    moved_to_tests, found = _test_imports(own), {}
    for name, path in (pair for item in wanted.items if not item.key.is_test for pair in item.imports.items()):
        # A path into the project may no longer exist, or may give away where the human fix put its code.
        is_needed = name in words and path.startswith((b"std::", b"core::", b"alloc::"))
        if tests and name not in bound and (is_needed or moved_to_tests.get(name) == path):
            text = _test_import(path)
            found[parse(text).items[0].key] = text
    return found


def _test_imports(block: Block) -> dict[bytes, bytes]:
    """Return the names that a block imports for its tests, itself or directly in a test module, with their paths."""
    tests = [item for item in block.items if item.key.is_test]
    inside = [inner for item in tests if item.body for inner in item.body.items]
    return {name: path for item in [*tests, *inside] for name, path in item.imports.items()}


def _test_import(path: bytes) -> bytes:
    return b"#[cfg(test)]\nuse " + path + b";"


def _indentation(code: bytes, position: int) -> bytes:
    """Return the white space between the start of a line and `position`, if there is nothing else."""
    before = code[code.rfind(b"\n", 0, position) + 1 : position]
    return before if before.isspace() else b""


def _apply(code: bytes, edits: list[_Edit]) -> bytes:
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts += [code[position : edit.start], edit.text]
        position = edit.end
    return b"".join([*parts, code[position:]])
