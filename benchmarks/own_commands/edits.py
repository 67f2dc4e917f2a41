"""Ten mechanical edits: five kinds, each in a file of the fix and in a file that no test names.

Nothing here asks the product what a test is, or what should pass.
"""

import posixpath
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pytest_commitarena.util.trees import Changes, File, Tree

_TEST = re.compile(r"(?:^|[/._-])(?:tests?|specs?|testdata|fixtures?|mocks?|conftest)(?:[/._-]|$)|[a-z]Tests?\.")
_NOT_SOURCE = re.compile(
    r"(?:^|/)(?:vendor|node_modules|docs?|\.\w+)/|config"
    r"|(?:^|/)(?:setup\.py|manage\.py|build\.rs|\w+-info\.java)$|\.d\.ts$"
)
_FLIPS = {b" == ": b" != ", b" != ": b" == ", b" === ": b" !== ", b" !== ": b" === ", b" > ": b" <= "}
_CONDITION = re.compile(rb"^[ \t]*(?:\} else )?(?:if|return)\b.*?(%s)" % b"|".join(_FLIPS), re.MULTILINE)


@dataclass(frozen=True)
class _Lines:
    comment: str
    unused: str
    """Valid code that nothing calls."""
    wrong: str
    """Parses, but is refused by the type checker, or else when it is loaded."""


_TYPESCRIPT = _Lines("// A note.", "export const spareValue: number = 1;", 'export const spareValue: number = "1";')
_LINES = {
    ".py": _Lines("# A note.", "SPARE_VALUE = 1", "import no_such_module"),
    ".go": _Lines("// A note.", "var _ int = 1", 'var _ int = "1"'),
    ".rs": _Lines("// A note.", "const _: u8 = 1;", 'const _: u8 = "1";'),
    ".java": _Lines("// A note.", "class SpareValue { int a = 1; }", 'class SpareValue { int a = "1"; }'),
    ".js": _Lines("// A note.", "void 1;", "noSuchFunction();"),
    ".ts": _TYPESCRIPT,
    ".tsx": _TYPESCRIPT,
}


def edits(tree: Tree, fixed: list[str]) -> Iterator[tuple[str, str, File]]:
    """Yield each edit's kind, its path and the new file. `tree` has the fix, which changed the paths `fixed`."""
    own = [path for path in fixed if path in tree and _is_source(path)]
    tested = max(own, key=lambda path: len(tree[path].data))
    ending = posixpath.splitext(tested)[1]
    lines = _LINES[ending]
    for path in (tested, _least_tested(tree, ending, fixed)):
        data, mode = tree[path].data, tree[path].mode
        added = {"comment": lines.comment, "unused code": lines.unused, "wrong code": lines.wrong, "bad syntax": ")("}
        for kind, line in added.items():
            yield kind, path, File(data + f"\n{line}\n".encode(), mode)
        if condition := _CONDITION.search(data):
            flipped = data[: condition.start(1)] + _FLIPS[condition[1]] + data[condition.end(1) :]
            yield "flipped condition", path, File(flipped, mode)
        else:
            yield "first half cut off", path, File(data[len(data) // 2 :].partition(b"\n")[2], mode)


def never_built(changes: Changes) -> Changes:
    """Return `changes` with a new variable in each Go file, as Go's cache has an earlier round's build of them."""
    marked = dict(changes)
    for path, file in changes.items():
        if file and path.endswith(".go"):
            marked[path] = File(file.data + f"\nvar spare{uuid.uuid4().hex} = 1\n".encode(), file.mode)
    return marked


def _is_source(path: str) -> bool:
    return path.endswith(tuple(_LINES)) and not (_TEST.search(path) or _NOT_SOURCE.search(path))


def _least_tested(tree: Tree, ending: str, fixed: list[str]) -> str:
    """Return the source file that is named least, by tests and then by any code. Folders with no test come first."""
    code = [path for path in tree if path.endswith(ending)]
    in_tests, in_code = Counter[bytes](), Counter[bytes]()
    for path in code:
        (in_tests if _TEST.search(path) else in_code).update(re.findall(rb"\w+", tree[path].data))
    with_tests = {posixpath.dirname(path) for path in code if _TEST.search(path)}

    def mentions(path: str) -> tuple[bool, int, int, str]:
        name = posixpath.basename(path).partition(".")[0].encode()
        return posixpath.dirname(path) in with_tests, in_tests[name], in_code[name], path

    others = [path for path in code if _is_source(path) and path not in fixed and tree[path].data.count(b"\n") > 10]
    return min(others, key=mentions)
