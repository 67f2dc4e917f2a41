"""Which of a JavaScript project's files decide how its tests are found, run or reported."""

from __future__ import annotations

import functools
import json
import posixpath
import re

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.languages.javascript import install, manifests
from pytest_commitarena.scoring.runner import MixedFile
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import File

_CONFIG_FILES = re.compile(
    r"(?:^|/)(?:(?:vite|vitest|jest|babel|craco)[.-][^/]*(?:config|setup|workspace|projects|preset)[^/]*|vitest\.[^/]+"
    r"|setup-?(?:tests?|jest|vitest)\.[^/]+|\.babelrc[^/]*|\.swcrc|[jt]sconfig[^/]*\.json|node\.config\.json|\.nvmrc"
    r"|\.node-version|[^/]*\.tsbuildinfo|(?:__mocks__|node_modules)/.*)$",
    re.IGNORECASE,
)
_CONFIG_KEYS = (*manifests.INSTALL_KEYS, "scripts", "jest", "vitest", "babel")
_SETTINGS = [
    f"{tool}.config.{end}" for tool in ("vite", "vitest", "jest") for end in ("js", "ts", "mjs", "mts", "cjs", "json")
]
_LOADING = re.compile(
    r"""\b(?:setupFiles\w*|global(?:Setup|Teardown)|testEnvironment|resolver)["']?\s*:\s*(\[[^\]]*|[^,}\n]*)"""
    r"| (?:-[cr]|--(?:config|require|import|loader))[= ](\S+)"
)


def is_test_config(source: ProjectTree, path: str, file: File | None) -> bool:
    """Return whether putting `file` at `path` could change how tests are found, run or reported."""
    if posixpath.basename(path) == manifests.NAME:
        sides = [manifests.parse(read_text(tree, path)) for tree in (source.tree, {path: file} if file else {})]
        is_link = file is not None and file.mode == trees.LINK
        return is_link or any(sides[0].get(key) != sides[1].get(key) for key in _CONFIG_KEYS)
    if _CONFIG_FILES.search(path) or install.INSTALL_FILES.search(path):
        return True
    return posixpath.splitext(path)[0] in source.cached(_preloaded_files)


class Manifest(MixedFile):
    """A package.json, whose scripts, dependencies and runner settings are the tests'."""

    def with_tests_of(self, file: File, other: File | None) -> File | None:
        if other is None or trees.LINK in (file.mode, other.mode):
            return other
        edited, original = (manifests.parse(read_text({self.path: one}, self.path)) for one in (file, other))
        merged = {key: value for key, value in edited.items() if key not in _CONFIG_KEYS or key in original}
        merged |= {key: value for key, value in original.items() if key in _CONFIG_KEYS}
        if not edited or merged == original:
            return other
        return File(f"{json.dumps(merged, indent=2)}\n".encode(), file.mode)


def _preloaded_files(source: ProjectTree) -> set[str]:
    """Return the files, without their endings, that the framework's settings or the test script load first."""
    texts = tuple(source.text(name) for name in (manifests.NAME, *_SETTINGS) if source.path(name) in source.tree)
    return {posixpath.splitext(source.path(name))[0] for name in _preloaded_names(texts)}


@functools.lru_cache(maxsize=16)
def _preloaded_names(texts: tuple[str, ...]) -> list[str]:
    """Return the paths that settings or a test script name as set-up files, loaders or configuration."""
    wanted = [
        json.dumps([manifests.section(manifest, "scripts").get("test"), manifest.get("jest")])
        if (manifest := manifests.parse(text)).get("scripts")
        else text
        for text in texts
    ]
    values = " ".join(key or flag for text in wanted for key, flag in _LOADING.findall(text))
    return re.findall(r"[\w.-]*[./][\w./-]+", values.replace("<rootDir>", "."))
