"""Read `package.json` files out of a tree, and find the workspace that they make up."""

from __future__ import annotations

import posixpath
import re
from typing import Any

from pytest_commitarena.environments.base import read_text
from pytest_commitarena.environments.parsers import parse_json, parse_yaml
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Tree
from pytest_commitarena.util.untrusted import table

NAME = "package.json"
CODE = re.compile(r"\.[cm]?[jt]sx?(?:\.snap)?$")
LOCKS = {"pnpm-lock.yaml": "pnpm", "npm-shrinkwrap.json": "npm", "package-lock.json": "npm", "yarn.lock": "yarn"}
"""Each lock file, with its package manager."""
DEPENDENCIES = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
INSTALL_KEYS = (
    *DEPENDENCIES,
    *("name", "workspaces", "overrides", "resolutions", "pnpm", "packageManager", "peerDependenciesMeta"),
    *("dependenciesMeta", "devEngines", "allowScripts", "installConfig"),
)
INSTALL_FILES = re.compile(
    r"(?:^|/)(?:\.npmrc|\.yarnrc(?:\.yml)?|pnpm-workspace\.yaml|\.pnpmfile\.[cm]js|patches/.+\.patch|[^/]+\.tgz"
    rf"|\.yarn/(?:releases|plugins|patches)/.*|{'|'.join(map(re.escape, LOCKS))})$"
)
_MAX_YAML = 1 << 20


def read(tree: Tree, folder: str) -> dict[str, Any]:
    return parse_json(read_text(tree, posixpath.join(folder, NAME)))


def section(manifest: dict[str, Any], *keys: str) -> dict[str, str]:
    """Return the entries with text values from the manifest's tables `keys`, merged."""
    return {name: value for key in keys for name, value in table(manifest, key).items() if isinstance(value, str)}


def members(tree: Tree, top: str) -> list[str]:
    """Return the folders of the packages of the workspace at `top`."""
    from wcmatch import glob

    listed = parse_yaml(read_text(tree, posixpath.join(top, "pnpm-workspace.yaml")), _MAX_YAML).get("packages")
    listed = listed or read(tree, top).get("workspaces")
    if isinstance(listed, dict):
        listed = listed.get("packages")
    if not isinstance(listed, list):
        return []
    patterns = [posixpath.normpath(str(pattern)).replace("!./", "!") for pattern in listed]
    prefix, flags = f"{top}/".lstrip("/"), glob.GLOBSTAR | glob.BRACE | glob.NEGATE
    inside = [path.removeprefix(prefix) for path in tree if path.endswith(NAME) and path.startswith(prefix)]
    folders = [posixpath.dirname(path) for path in inside if path.endswith(f"/{NAME}")]
    return sorted(prefix + one for one in glob.globfilter(folders, [*patterns, "!**/node_modules/**"], flags=flags))


def install_folder(tree: Tree, root: str) -> str:
    """Return where packages are installed: the nearest folder with a lock file or workspaces, else `root`."""
    for folder in (root, *trees.parents(root), ""):
        names = (*LOCKS, "pnpm-workspace.yaml")
        if any(posixpath.join(folder, name) in tree for name in names) or "workspaces" in read(tree, folder):
            return folder
    return root
