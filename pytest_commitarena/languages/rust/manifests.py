"""What is read from manifests and lock files before Cargo can be asked, and what of a manifest steers the tests."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import tomli_w
from packaging.version import Version

from pytest_commitarena.environments.base import ProjectTree, read_text
from pytest_commitarena.environments.parsers import parse_toml, tables
from pytest_commitarena.tasks import splits
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.util import trees
from pytest_commitarena.util.trees import Changes, File, Tree
from pytest_commitarena.util.untrusted import table

NAME, LOCK = "Cargo.toml", "Cargo.lock"
SETTINGS = re.compile(r"(?:^|/)(?:Cargo\.(?:toml|lock)|\.cargo/config(?:\.toml)?|rust-toolchain(?:\.toml)?)$")
"""Matches the paths of the files that tell Cargo what to build."""

# Cargo's name for crates.io in every lock file, whichever mirror is used.
DEFAULT_SOURCE = "registry+https://github.com/rust-lang/crates.io-index"
_TARGETS = ("bin", "test", "bench", "example")
_TEST_FOLDERS = {"test": "tests", "bench": "benches"}
_PACKAGE_KEYS = ("name", "version", "edition", "rust-version", "resolver", "workspace", "links")
_FREE_TABLES = ("lints", "badges")
_PROGRAMS = ("bin", "example")
_STEERING_PACKAGE_KEYS = (*_PACKAGE_KEYS, "build", "autolib", "autotests", "autobenches")


def read(tree: Tree, folder: str) -> dict[str, Any]:
    """Return the manifest in `folder`. It is empty if there is none, or if it is not valid."""
    return parse_toml(read_text(tree, posixpath.join(folder, NAME)))


def folders(tree: Tree) -> list[str]:
    """Return the folders that hold a manifest, other than those of vendored crates."""
    found = (posixpath.dirname(path) for path in tree if posixpath.basename(path) == NAME)
    return sorted(folder for folder in found if posixpath.join(folder, ".cargo-checksum.json") not in tree)


def package_of(tree: Tree, path: str) -> str | None:
    """Return the folder of the nearest package above `path`, if there is one."""
    above = (folder for folder in [*trees.parents(path), ""] if posixpath.join(folder, NAME) in tree)
    return next((folder for folder in above if table(read(tree, folder), "package")), None)


def workspace_of(tree: Tree, package: str) -> str:
    """Return the folder of the workspace that a package belongs to, or its own if it stands alone."""
    if isinstance(named := table(read(tree, package), "package").get("workspace"), str):
        return posixpath.normpath(posixpath.join(package, named)).removesuffix(".")
    for folder in [package, *trees.parents(package), ""]:
        manifest = read(tree, folder)
        excluded = (
            posixpath.normpath(posixpath.join(folder, one)) for one in table(manifest, "workspace").get("exclude", [])
        )
        if "workspace" in manifest and {package, *trees.parents(package)}.isdisjoint(excluded):
            return folder
    return package


def members_without_manifest(source: ProjectTree, new_paths: Collection[str]) -> set[str]:
    """Return the folders that fit a pattern of members, such as `crates/*`, and hold only `new_paths` and no manifest.

    Cargo refuses a whole workspace that has one. A model's scratch package becomes one, as its manifest is not scored.
    """
    members = table(read(source.tree, source.root), "workspace").get("members", [])
    patterns = [posixpath.normpath(posixpath.join(source.root, str(member))) for member in members]
    old_folders = trees.folders(source.tree.keys() - set(new_paths))
    new_folders = trees.folders(new_paths) - old_folders
    return {
        folder
        for folder in new_folders
        if f"{folder}/{NAME}" not in source.tree
        and any(folder.count("/") == pattern.count("/") and fnmatchcase(folder, pattern) for pattern in patterns)
    }


def declared_targets(manifest: dict[str, Any], kind: str) -> list[dict[str, Any]]:
    """Return the tables of the targets of one kind, such as `test` or `lib`, that a manifest spells out."""
    return tables(manifest.get(kind))


def split(manifest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the part of a manifest that steers the tests or chooses dependencies, and the part that a fix may edit.

    The latter has programs, examples, lints, kinds of library, and what describes the package.
    """
    steering: dict[str, Any] = {}
    free: dict[str, Any] = {}
    for name, value in manifest.items():
        if name in _PROGRAMS and isinstance(value, list):
            for target in value:
                part = free if isinstance(target, dict) and "harness" not in target else steering
                part.setdefault(name, []).append(target)
        elif name in ("package", "lib") and isinstance(value, dict):
            for key, setting in value.items():
                is_free = key == "crate-type" if name == "lib" else key not in _STEERING_PACKAGE_KEYS
                (free if is_free else steering).setdefault(name, {})[key] = setting
        else:
            (free if name in _FREE_TABLES else steering)[name] = value
    return steering, free


def join(steering: dict[str, Any], free: dict[str, Any]) -> dict[str, Any]:
    """Return the manifest of two parts that `split` has made, perhaps of different versions."""
    manifest = steering | free
    for name in steering.keys() & free.keys():
        if isinstance(steering[name], dict) and isinstance(free[name], dict):
            manifest[name] = steering[name] | free[name]
        else:
            targets = tables(steering[name])
            taken = [target.get("name") for target in targets]
            manifest[name] = [*targets, *(one for one in tables(free[name]) if one.get("name") not in taken)]
    return manifest


def without_new_tests(parent: Tree, tests: Changes) -> Changes:
    """Return the manifests and settings among `tests`, without what names a test that `parent` lacks."""
    found: dict[str, File | None] = {}
    for path, file in tests.items():
        if not SETTINGS.search(path):
            continue
        if splits.outermost_test_folder(path) and path not in parent:
            found[path] = None
        elif file and posixpath.basename(path) == NAME:
            manifest = parse_toml(read_text({path: file}, path))
            kept = manifest | {
                kind: [one for one in declared_targets(manifest, kind) if _exists(parent, path, kind, one)]
                for kind in _TEST_FOLDERS
                if kind in manifest
            }
            found[path] = file if kept == manifest else File(tomli_w.dumps(kept).encode())
        else:
            found[path] = file
    return found


def _exists(tree: Tree, manifest_path: str, kind: str, target: dict[str, Any]) -> bool:
    """Return whether `tree` has the first source file of a test or a benchmark that a manifest declares."""
    usual = f"{_TEST_FOLDERS[kind]}/{target.get('name')}"
    paths = [str(target["path"])] if "path" in target else [f"{usual}.rs", f"{usual}/main.rs"]
    return any(posixpath.normpath(posixpath.join(posixpath.dirname(manifest_path), path)) in tree for path in paths)


def own_versions(source: ProjectTree) -> dict[str, str]:
    """Return the version of each of the repository's packages, by its name."""
    shared = table(read(source.tree, source.root), "workspace", "package").get("version", "0.0.0")
    packages = (
        table(read(source.tree, folder), "package")
        for folder in folders(source.tree)
        if not splits.outermost_test_folder(f"{folder}/")
    )
    return {
        str(package["name"]): str(version if isinstance(version := package.get("version"), str) else shared)
        for package in packages
        if "name" in package
    }


def later_releases(source: ProjectTree, pins: Sequence[str]) -> list[str]:
    """Return the pins that are later releases of the repository's own packages, and so may hold the fix."""

    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)[:3]]

    own, parts = own_versions(source), (pin.partition(" ")[0].partition("@") for pin in pins)
    return [f"{name}@{version}" for name, _, version in parts if name in own and numbers(version) > numbers(own[name])]


def least_rust(source: ProjectTree) -> Version:
    """Return the oldest Rust that the project's root manifest, its toolchain file and its editions allow."""
    manifest = read(source.tree, source.root)
    packages = [table(manifest, "package"), table(manifest, "workspace", "package")]
    texts = [str(package.get("rust-version")) for package in packages]
    packages += [table(read(source.tree, folder), "package") for folder in folders(source.tree)]
    if any(package.get("edition") == "2024" for package in packages):
        texts.append("1.85")
    return max(map(Version, re.findall(r"\b1\.\d+(?:\.\d+)?", " ".join([*texts, channel(source), "1.0"]))))


def channel(source: ProjectTree) -> str:
    """Return the channel in the project's toolchain file, such as "nightly" or "1.80", or ""."""
    text = source.text("rust-toolchain.toml") or source.text("rust-toolchain")
    return str(table(parse_toml(text), "toolchain").get("channel", "")) if "[toolchain]" in text else text.strip()


def pins_in(lock: str) -> list[str]:
    """Return the outside packages of a lock file, each as `name@version`, with its source if that is not the usual."""
    packages = (package for package in declared_targets(parse_toml(lock), "package") if "source" in package)
    pins = (f"{one.get('name')}@{one.get('version')} {_public_source(one['source'])}" for one in packages)
    return sorted(pin.removesuffix(f" {DEFAULT_SOURCE}") for pin in pins)


def _public_source(source: str) -> str:
    """Return a package's source, such as `git+URL`, without a password or token."""
    kind, plus, url = source.partition("+")
    return kind + plus + git.public_url(url)


def lock_with(pins: Sequence[str]) -> File:
    """Return a lock file that lists only the pins. Cargo fills in the rest, and keeps these versions."""
    packages = []
    for pin in pins:
        package, _, source = pin.partition(" ")
        name, _, version = package.partition("@")
        packages.append({"name": name, "version": version, "source": source or DEFAULT_SOURCE})
    return File(tomli_w.dumps({"version": 3, "package": packages}).encode())


def without_source(tree: Tree) -> dict[str, File]:
    """Return a project that has the same dependencies, and whose own packages are empty libraries.

    What is built from it holds no code of any commit, so commits can share it.
    """
    vendored = tuple(
        path.removesuffix(".cargo-checksum.json") for path in tree if path.endswith("/.cargo-checksum.json")
    )
    found = {path: tree[path] for path in tree if path.startswith(vendored) or re.search(r"(?:^|/)\.cargo/", path)}
    for folder in folders(tree):
        found |= {
            posixpath.join(folder, name): File(text.encode()) for name, text in _empty_package(read(tree, folder))
        }
    return found


def dependency_settings(tree: Tree) -> object:
    """Return what decides how the dependencies are built. Unlike the manifests, it outlasts a release."""
    found: dict[str, object] = {path: tree[path].data for path in tree if SETTINGS.search(path) and ".cargo/" in path}
    for folder in folders(tree):
        manifest = read(tree, folder)
        package = {key: table(manifest, "package").get(key) for key in ("name", "edition", "resolver")}
        kept = {key: value for key, value in manifest.items() if key not in ("lints", "badges", *_TARGETS)}
        found[folder] = kept | {"package": package}
    return found


def _empty_package(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the files of a package with no code, and with the dependencies and features of `manifest`."""
    kept = {key: value for key, value in manifest.items() if key not in ("lints", *_TARGETS)}
    if package := table(manifest, "package"):
        kept["package"] = {key: package[key] for key in _PACKAGE_KEYS if key in package}
        kept["lib"] = {key: value for key, value in table(manifest, "lib").items() if key.startswith("proc")}
        yield from {"src/lib.rs": "", "build.rs": "fn main() {}\n"}.items()
    yield NAME, tomli_w.dumps(kept)
