"""Find the files of a tree that a file imports, in any language whose conventions have an import query.

A query captures:

- `@path`: an import such as `../a.js` or `example.com/a/b`, which means its last part.
- `@name`, and perhaps `@member`: one such as `.a.b` or `a::b`, each part of which may be a module.
- `@declares`, where an import means a folder: the names that a file offers to its own folder and to its importers.

No build's settings are read. An import means the modules that share the longest end with it, so aliases and the
packages of a workspace work too.
"""

from __future__ import annotations

import functools
import importlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.conventions import Conventions, any_of
from pytest_commitarena.tasks.splits import mentions
from pytest_commitarena.util.trees import Tree

if TYPE_CHECKING:
    from tree_sitter import Language, Query

_MAX_BYTES = 1 << 20
Parts = tuple[str, ...]


class _Parsed(NamedTuple):
    paths: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    declared: frozenset[str] = frozenset()


class Imports:
    """The imports of one tree. A file is parsed when it is first asked about."""

    def __init__(self, tree: Tree, conventions: Conventions) -> None:
        self._tree, self._conventions = tree, conventions
        self._queries = queries_by_ending(conventions.import_queries)
        self._files = [path for path in tree if not splits.is_inside(path, conventions.third_party_folders)]
        self.code = {path for path in self._files if posixpath.splitext(path)[1] in self._queries}
        """The project's own files whose imports can be read."""
        self.of = functools.cache(self._resolve)
        """Return the files that a file imports."""

    def uses_test_library(self, path: str) -> bool:
        parsed = self._parse(path)
        return any(map(self._conventions.is_test_library, parsed.paths | parsed.names))

    def module_of(self, path: str) -> Parts:
        return _parts(splits.module_path(path, self._conventions))

    def _parse(self, path: str) -> _Parsed:
        if path not in self.code or len(self._tree[path].data) > _MAX_BYTES:
            return _Parsed()
        return _parse(self._queries[posixpath.splitext(path)[1]], self._tree[path].data)

    def _resolve(self, path: str) -> set[str]:
        if path.endswith(self._conventions.compiled_by_folder_endings):
            return set(self._in_visible_folders(path)) - {path}
        parsed, folder, found = self._parse(path), posixpath.dirname(path), set()
        for target in parsed.paths:
            whole = posixpath.normpath(posixpath.join(folder, target)) if target.startswith(".") else target
            has_ending = whole.endswith((*self._queries, *self._conventions.implied_import_endings))
            found.update(self._modules(path, self.module_of(whole if has_ending else f"{whole}.")))
        for name in parsed.names:
            level = len(name) - len(name.lstrip("."))
            start = _parts(posixpath.normpath(posixpath.join(folder, *[".."] * (level - 1)))) if level else ()
            parts = (*start, *re.findall(r"\w+", name))
            for count in range(max(len(start), 1), len(parts) + 1):
                found.update(self._modules(path, parts[:count]))
        # A Python import does not mean a script of the same name, nor the JSON beside it.
        query = self._queries.get(posixpath.splitext(path)[1])
        by_ending = {posixpath.splitext(other)[1] for other in found}
        endings = [one for one in by_ending if self._queries.get(one, query if parsed.paths else None) == query]
        return {other for other in found if other != path and other.endswith(tuple(endings))}

    def _modules(self, importer: str, wanted: Parts) -> list[str]:
        """Return the files whose modules share the longest end with `wanted`. A mere name must lie above `importer`."""
        for length in range(len(wanted), 1, -1):
            if found := self._by_end.get(wanted[-length:]):
                whole = [path for path in found if self.module_of(path) == wanted]
                return whole or found
        found, folder = [], _parts(posixpath.dirname(importer))
        for count in range(len(folder) + 1 if wanted else 0):
            found += self._by_module.get((*folder[:count], wanted[-1]), [])
        return found

    def _in_visible_folders(self, path: str) -> Iterator[str]:
        """Yield the files that declare a word of `path`, in its own folder, at the top, or in one that it imports."""
        parsed, folder = self._parse(path), posixpath.dirname(path)
        imported = {target.rpartition("/")[2] for target in parsed.paths}
        imported.update(part for name in parsed.names for part in name.split("."))
        for word in mentions.words_in(path, self._tree[path].data, self._conventions):
            for other in self._declarers.get(word, ()):
                place = posixpath.dirname(other)
                if place == folder or not place or posixpath.basename(place) in imported:
                    yield other

    @functools.cached_property
    def _declarers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        is_test = re.compile(any_of(self._conventions.own_test_regexes)).search
        for path in self.code:
            if path.endswith(self._conventions.compiled_by_folder_endings) and not is_test(path):
                for name in self._parse(path).declared - {"_", "init", "main"}:
                    found[name].append(path)
        return found

    @functools.cached_property
    def _by_module(self) -> dict[Parts, list[str]]:
        found = defaultdict(list)
        for path in self._files:
            if path in self.code or path.endswith(self._conventions.implied_import_endings):
                found[self.module_of(path)].append(path)
        return found

    @functools.cached_property
    def _by_end(self) -> dict[Parts, list[str]]:
        found: dict[Parts, list[str]] = defaultdict(list)
        for module, paths in self._by_module.items():
            for start in range(len(module)):
                found[module[start:]] += paths
        return found


def _parts(path: str) -> Parts:
    """Imports seldom spell the folder `src`, so it counts on neither side."""
    return tuple(part for part in path.split("/") if part not in ("", ".", "src"))


@functools.lru_cache(maxsize=50_000)  # Most files are the same in the next commit.
def _parse(query: str, code: bytes) -> _Parsed:
    from tree_sitter import Parser, QueryCursor

    language, compiled = compile_query(query)
    syntax = Parser(language).parse(code)
    paths, names, declared = set(), set(), set()
    for _, captures in QueryCursor(compiled).matches(syntax.root_node):
        texts = {key: (nodes[0].text or b"").decode(errors="replace") for key, nodes in captures.items()}
        paths.add(texts.get("path", ""))
        declared.add(texts.get("declares", ""))
        name = texts.get("name", "")
        if "member" in texts:
            name += texts["member"] if name.endswith(".") else f".{texts['member']}"
        names.add(name)
    return _Parsed(frozenset(paths - {""}), frozenset(names - {""}), frozenset(declared - {""}))


def queries_by_ending(queries: Iterable[str]) -> dict[str, str]:
    """Return each of the conventions' `queries` under the endings that its first line names."""
    return {ending: query for query in queries for ending in query.partition("\n")[0].split()[1:]}


@functools.cache
def compile_query(query: str) -> tuple[Language, Query]:
    from tree_sitter import Language, Query

    head, _, text = query.partition("\n")
    module, _, function = head.split()[0].partition(".")
    language = Language(getattr(importlib.import_module(module), function)())
    return language, Query(language, text)
