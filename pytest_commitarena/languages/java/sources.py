"""Tell which source file a test's class comes from, and turn a listener's key for a test into its id, and back."""

from __future__ import annotations

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from pytest_commitarena.environments.base import ProjectTree
from pytest_commitarena.languages.java.build_tools import CODE_ENDINGS

_COMMENT = re.compile(r"(?s)/\*.*?\*/|//[^\n]*")
_PACKAGE = re.compile(r"(?:^|[;)\s])package\s+([\w.]+)")
_DECLARED = re.compile(r"\b(?:class|object|record)\s+(\w+)")


class Sources:
    """The code files of a project. Their paths are from its root."""

    def __init__(self, source: ProjectTree) -> None:
        self._text = functools.cache(source.text)
        self._declared = functools.cache(lambda path: set(_DECLARED.findall(self._text(path))))
        self.paths = [path for path in source.paths() if path.endswith(CODE_ENDINGS)]
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[stem(path)].append(path)
        self._units: dict[tuple[str, str], str] = {}

    def package(self, path: str) -> str:
        """Return the package that a file declares, as the start of its classes' names."""
        found = _PACKAGE.search(_COMMENT.sub(" ", self._text(path)).partition("{")[0])
        return f"{found[1]}." if found else ""

    def unit(self, top: str, module: str) -> str:
        """Return the file of a class, preferably in the folder `module`. A generated class stands for itself."""
        if (top, module) not in self._units:
            name = top.rpartition(".")[2].partition("$")[0]
            found = [path for path in self._by_stem[name] if self.package(path) == _package_of(top)]
            if not found:
                found = [path for path in self.paths if name in self._declared(path)]
                found = [path for path in found if self.package(path) == _package_of(top)]
            inside = "" if module == "." else f"{module}/"
            found.sort(key=lambda path: (not path.startswith(inside), "src/main/" in path, path.count("/")))
            self._units[top, module] = found[0] if found else top
        return self._units[top, module]

    def test_id(self, key: str, module: str) -> str:
        """Return a test's id. It names the test's class, unless the file is named after that."""
        top, owner, name = key.split(" ", 2)
        unit = self.unit(top, module)
        classes = f"{owner.removeprefix(_package_of(top)).replace('$', '.')}."
        return f"{unit}::{classes.removeprefix(f'{stem(unit)}.')}{name}"

    def methods(self, test: str) -> list[str]:
        """Return each `CLASS#METHOD` that an id may stand for."""
        unit, _, name = test.partition("::")
        *classes, method = name.partition("[")[0].split(".")
        owners = ["$".join([stem(unit), *classes]), "$".join(classes)]
        return [f"{self.package(unit)}{owner}#{method}" for owner in owners if owner]

    def is_named_in(self, path: str, others: Iterable[str]) -> bool:
        """Return whether one of the files `others` may use the class of the file `path`."""
        return any(stem(path) in self._text(other) for other in others)

    def takes_by_star(self, path: str, own: str, other: str) -> bool:
        """Return whether the file imports the class `other` with `*`, so that `own`, in its package, wins over that."""
        text, name = self._text(path), other.rpartition(".")[2]
        is_imported = f"import {_package_of(other)}*" in text and name in re.findall(r"\w+", text)
        return is_imported and self.package(path) == _package_of(own)


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _package_of(name: str) -> str:
    return name[: name.rfind(".") + 1]
