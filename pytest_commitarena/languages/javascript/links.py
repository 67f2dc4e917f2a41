"""Runs in build mode: mirror each `node_modules` under argv[1] as a folder of links under argv[2].

A workspace gets a copy of the links, so its `node_modules` can be written while the packages cannot. A package of
the repository itself is linked by a relative path, which then leads into the workspace.
"""

from __future__ import annotations

import os
import shutil
import sys

# Records of the installation, in which a registry's address may stand with its credentials.
_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".cache")


def mirror(folder: str, installed: str, links: str) -> None:
    """Make a link under `links` for each package in one `node_modules`, and delete the installer's records."""
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        real = os.path.realpath(path)
        if name in _RECORDS:
            shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)
        elif name.startswith("@"):
            mirror(path, installed, links)
        else:
            link = links + path[len(installed) :]
            os.makedirs(os.path.dirname(link), exist_ok=True)
            is_own = f"{real}/".startswith(f"{installed}/") and "/node_modules/" not in real[len(installed) :]
            os.symlink(os.path.relpath(real, folder) if is_own else path, link)


def main(installed: str, links: str) -> None:
    shutil.rmtree(links, ignore_errors=True)
    os.makedirs(links)
    for top, folders, _ in os.walk(installed):
        if "node_modules" in folders:
            folders.remove("node_modules")
            mirror(os.path.join(top, "node_modules"), installed, links)


if __name__ == "__main__":
    main(*map(os.path.realpath, sys.argv[1:]))
