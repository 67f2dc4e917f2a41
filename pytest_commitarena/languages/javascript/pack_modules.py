"""Runs in build mode: pack the `node_modules` folders that a package manager made, for each workspace to unpack.

Arguments: the folder of the install, the folder for the results, and how many bytes a workspace may get as copies.
Tools treat a package outside the project differently, so packages are copied. But a workspace lives in memory, so in a
large install the heaviest are links to the environment. The manager's relative links lead to the workspace's source.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MODULES = "node_modules"
# Records of the install, in which a registry's address may stand with its credentials.
RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".cache")
BYTES_FOR_A_FILE = 8 << 10
SMALL_PACKAGE = 8 << 20


class Package:
    """An installed package's folder, with the packages nested in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.as_posix().rpartition(f"/{MODULES}/")[2]
        self.needs: set[str] = set()
        self.weight = 0
        for path in folder.rglob("*"):
            self.weight += BYTES_FOR_A_FILE + path.lstat().st_size
            if path.name == "package.json" and MODULES in (path.parent.parent.name, path.parent.parent.parent.name):
                self.needs |= needs_of(path.parent, "dependencies", "optionalDependencies", "peerDependencies")


def needs_of(folder: Path, *keys: str) -> set[str]:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        manifest = json.loads((folder / "package.json").read_bytes())
        return {name for key in keys for name in manifest.get(key) or ()}
    return set()


def entries(modules: Path) -> Iterator[Path]:
    """Yield the packages and the links to packages in a `node_modules`, with those in a store such as `.pnpm`."""
    for path in sorted(modules.iterdir()):
        if path.name.startswith("@") and path.is_dir():
            yield from entries(path)
        elif path.name.startswith("."):
            for inner in [*path.glob(MODULES), *path.glob(f"*/{MODULES}")]:
                yield from entries(inner)
        elif path.is_dir() or path.is_symlink():
            yield path


def choose_links(packages: list[Package], direct: set[str], own_names: set[str], budget: int) -> set[Path]:
    """Return the folders of the packages to link. Small ones that the project names itself are the last to be linked.

    A linked package finds its dependencies in the environment, so they are linked too, or they would be loaded twice.
    For the same reason, one that needs a package of the repository is always copied.
    """
    by_name: dict[str, list[Package]] = {}
    for package in packages:
        by_name.setdefault(package.name, []).append(package)
    linked: set[str] = set()
    weight = sum(package.weight for package in packages)
    for package in sorted(packages, key=lambda one: (one.name in direct and one.weight < SMALL_PACKAGE, -one.weight)):
        if weight <= budget:
            break
        names, waiting = set(), [package.name]
        while waiting:
            name = waiting.pop()
            if name not in names and name not in linked:
                names.add(name)
                waiting += [need for one in by_name.get(name, []) for need in one.needs]
        if names.isdisjoint(own_names):
            linked |= names
            weight -= sum(one.weight for name in names for one in by_name.get(name, []))
    return {package.folder for package in packages if package.name in linked}


def survey(top: Path) -> tuple[list[Path], list[Path]]:
    """Return the `node_modules` folders of the repository's packages, and the folders of those packages."""
    module_folders, own_folders = [], []
    for folder, folders, names in os.walk(top):
        if "package.json" in names:
            own_folders.append(Path(folder))
        if MODULES in folders:
            folders.remove(MODULES)
            module_folders.append(Path(folder, MODULES))
    return module_folders, own_folders


def main(top: Path, out: Path, budget: int) -> None:
    module_folders, own_folders = survey(top)
    packages, own_names = [], set()
    uses: dict[str, list[str]] = {}
    for modules in module_folders:
        subprocess.run(["rm", "-rf", *RECORDS], cwd=modules, check=True)
        for path in entries(modules):
            if not path.is_symlink():
                packages.append(Package(path))
            elif path.resolve() in own_folders:
                own_names.add(path.as_posix().rpartition(f"/{MODULES}/")[2])
                if not path.relative_to(modules).parts[0].startswith("."):
                    uses.setdefault(str(modules.relative_to(top)), []).append(str(path.resolve().relative_to(top)))
    direct = {name for own in own_folders for name in needs_of(own, "dependencies", "devDependencies")}
    links = choose_links(packages, direct, own_names, budget)

    def copy_or_link(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.mode |= 0o644
        if top / member.name in links:
            member.type, member.linkname = tarfile.SYMTYPE, str(top / member.name)
        return member

    with tarfile.open(out / "modules.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for modules in module_folders:
            archive.add(modules, str(modules.relative_to(top)), filter=copy_or_link)
    (out / "own-packages.json").write_text(json.dumps(uses))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), int(sys.argv[3]))
