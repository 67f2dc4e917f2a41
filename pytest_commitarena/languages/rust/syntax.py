"""Parse a Rust source file into its items, each known to be the tests' or not, and find what it redefines."""

from __future__ import annotations

import functools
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
