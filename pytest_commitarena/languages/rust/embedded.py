"""Find and replace the tests inside a Rust source file, such as its `#[cfg(test)]` modules."""

from __future__ import annotations

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_DEPTH = 32
"""Modules that are nested more deeply are not looked into."""

_COMMENTS = ("line_comment", "block_comment")
_CONTAINERS = ("mod_item", "impl_item", "trait_item")
_TEST_ATTRIBUTE = re.compile(
    rb"#\[(?:\w*::)*(?:test|bench|rstest|quickcheck|proptest|test_case|test_matrix|\w+_test)[(\]]|#\[cfg_attr\(.*,test\)\]"
)
_VISIBILITY = re.compile(rb"^pub\b(?:\([^)]*\))?")
_COMPARISONS = (b"assert_eq", b"assert_ne", b"assert_matches", b"debug_assert_eq", b"debug_assert_ne")
_FAILING_MACROS = (*_COMPARISONS, b"assert", b"debug_assert", b"panic", b"unreachable", b"matches")
# Few files match, which spares parsing the others for each commit.
_MAY_DECLARE_TEST_FILES = re.compile(rb"#!\[\s*cfg\([^\]]*\btest\b|\btest\b[^;]{0,400}?\bmod\s+(?:r#)?\w+\s*;")


class Key(NamedTuple):
    """Identifies an item among its siblings, in any version of the file."""

    is_test: bool
    kind: str
    name: bytes
    number: int
    """How many siblings before it have the same values."""


@dataclass(frozen=True)
class Item:
    """A function, module, `use` line or the like. Its span of bytes includes the attributes and comments above it."""

    key: Key
    start: int
    end: int
    body: Block | None
    """The items of an inline module, an `impl` or a trait. None for all else, as for `mod name;`."""
    path: str | None
    """The value of its `#[path]` attribute."""
    imports: Mapping[bytes, bytes]
    """For a `use`, each name that it binds, with a `use` path that binds only that name. `*` is left out."""
    definition: bytes
    """For any other item, its text without attributes, visibility and white space."""


@dataclass(frozen=True)
class Block:
    """The items of a file or of a pair of braces."""

    items: Sequence[Item]
    end: int
    """Where a last item would go."""
    is_test: bool
    """Whether it has an inner attribute that keeps it for tests, such as `#![cfg(test)]`."""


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


@functools.lru_cache(maxsize=256)
def parse(code: bytes) -> Block:
    """Return the items of a file. One with syntax errors gives those that can still be recognised."""
    root = _syntax_tree(code)
    test_macros = {_name(node) for node in _nodes(root, "macro_definition") if _only_makes_tests(node)}
    return _block(root, len(code), test_macros, 0)


def redefined_assertions(code: bytes) -> set[str]:
    """Return the macros such as `assert_eq!` for which a file defines a replacement, or has another macro do so."""
    if not (
        b"macro_rules" in code or re.search(rb"\bas\s+(?:r#)?(?:(?:debug_)?assert|panic|unreachable|matches)", code)
    ):
        return set()
    root = _syntax_tree(code)
    found = {_name(node) for node in _nodes(root, "macro_definition")}
    found |= {_text(node.child_by_field_name("alias")) for node in _nodes(root, "use_as_clause")}
    for arguments in _nodes(root, "token_tree"):
        tokens = [b"", b"", *(_text(token) if not token.child_count else b"(" for token in arguments.children), b""]
        for first, before, token, after in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
            is_defined = (first, before) == (b"macro_rules", b"!")
            is_passed = token in _COMPARISONS and before in (b"(", b"[", b"{", b",") and after not in (b"!", b"(")
            if is_defined or is_passed:
                found.add(token)
    return {name.decode() for name in _FAILING_MACROS if name in found or b"r#" + name in found}


def _syntax_tree(code: bytes) -> Node:
    import tree_sitter
    import tree_sitter_rust

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_rust.language())).parse(code).root_node


def _block(container: Node, end: int, test_macros: set[bytes], depth: int) -> Block:
    items: list[Item] = []
    above: list[Node] = []
    seen: Counter[tuple[bool, str, bytes]] = Counter()
    is_test_block, last_row = False, -1
    for node in _children(container):
        is_outer_comment = node.type in _COMMENTS and not _text(node).startswith((b"//!", b"/*!"))
        if node.type == "attribute_item" or (is_outer_comment and node.start_point.row != last_row):
            above.append(node)
            continue
        if node.type in (*_COMMENTS, "inner_attribute_item", "shebang"):
            is_test_block |= node.type == "inner_attribute_item" and _is_for_tests(node)
            above = []
            continue
        attributes = [one for one in above if one.type == "attribute_item"]
        inner = node.child_by_field_name("body") if node.type in _CONTAINERS and depth < MAX_DEPTH else None
        body = inner and _block(inner, inner.end_byte - 1, test_macros, depth + 1)
        is_test = (
            any(map(_is_for_tests, attributes)) or bool(body and body.is_test) or _is_test_macro(node, test_macros)
        )
        identity = is_test, node.type, _name(node)
        after = node.next_sibling
        last = after if after and after.type == "empty_statement" else node
        paths = (re.fullmatch(rb'#\[path="(.*)"\]', b"".join(_text(one).split())) for one in attributes)
        path = next((found[1].decode(errors="replace") for found in paths if found), None)
        imports = dict(_imports(node.child_by_field_name("argument"), b"")) if node.type == "use_declaration" else {}
        definition = b"".join(_VISIBILITY.sub(b"", _text(node)).split())
        key, start = Key(*identity, seen[identity]), (above or [node])[0].start_byte
        items.append(Item(key, start, last.end_byte, body, path, imports, definition))
        seen[identity] += 1
        above, last_row = [], last.end_point.row
    return Block(items, end, is_test_block)


def _children(container: Node) -> Iterator[Node]:
    """Yield a container's items, attributes and comments, with those inside a part that could not be parsed."""
    for node in container.named_children:
        if node.is_error:
            yield from node.named_children
        elif node.type != "empty_statement":
            yield node


def _name(node: Node) -> bytes:
    """Return an item's name, the trait and type of an `impl`, the macro that is called, or else its whole text."""
    if node.type == "expression_statement":
        node = node.children[0]
    fields = ("trait", "type") if node.type == "impl_item" else ("name", "macro")
    parts = [part for field in fields if (part := node.child_by_field_name(field))] or [node]
    return b" ".join(b"".join(_text(part).split()) for part in parts)


def _imports(node: Node | None, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield each name that a part of a `use` binds, with its whole path."""
    if node is None or node.type in ("use_wildcard", *_COMMENTS):
        return
    if node.type == "scoped_use_list":
        yield from _imports(node.child_by_field_name("list"), prefix + _text(node.child_by_field_name("path")) + b"::")
    elif node.type == "use_list":
        for child in node.named_children:
            yield from _imports(child, prefix)
    else:
        path = re.sub(rb"::self\b", b"", prefix + b" ".join(_text(node).split()))
        name = re.split(rb"::| ", path)[-1]
        yield path if name == b"_" else name, path


def _is_for_tests(attribute: Node) -> bool:
    """Return whether an attribute marks a test, or keeps its item out of all builds but the tests'."""
    text = b"".join(_text(attribute).split())
    if text.startswith((b"#[cfg(", b"#![cfg(")):
        inner = next(node for node in attribute.named_children if node.type == "attribute")
        condition = inner.child_by_field_name("arguments")
        return condition is not None and any(_terms_that_need_test(condition, 0))
    return bool(_TEST_ATTRIBUTE.match(text))


def _terms_that_need_test(arguments: Node, depth: int) -> Iterator[bool]:
    """Yield, for each term of a list such as `(unix, any(test, miri))`, whether it can hold only in a test build."""
    for node in arguments.named_children:
        after = node.next_named_sibling
        if node.type != "identifier":
            continue
        if after and after.type == "token_tree" and depth < MAX_DEPTH:
            terms = list(_terms_that_need_test(after, depth + 1))
            yield {b"all": any(terms), b"any": bool(terms) and all(terms)}.get(_text(node), False)
        else:
            yield _text(node) == b"test"


def _is_test_macro(node: Node, test_macros: set[bytes]) -> bool:
    """Return whether an item defines or calls a macro that makes nothing but tests, as `proptest!` does."""
    is_macro = node.type in ("macro_definition", "macro_invocation", "expression_statement")
    return is_macro and (_name(node) in test_macros or _only_makes_tests(node))


def _only_makes_tests(macro: Node) -> bool:
    """Return whether a macro's text has a test, and no sign of code that the library itself uses or exports."""
    above = macro.prev_named_sibling
    is_exported = above is not None and above.type == "attribute_item" and b"macro_export" in _text(above)
    text = _text(macro)
    has_only_tests = 0 < len(re.findall(rb"\bfn\b", text)) <= text.count(b"#[test]")
    return has_only_tests and not is_exported and not re.search(rb"\b(?:pub|impl)\b", text)


def _nodes(root: Node, kind: str) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type == kind:
            yield node
        pending += node.named_children


def _text(node: Node | None) -> bytes:
    return (node and node.text) or b""
