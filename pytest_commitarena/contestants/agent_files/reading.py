"""Read the agents' files of a folder, or of a revision of a repository. Only the controller does so."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from pathlib import Path

import pygit2

from pytest_commitarena.contestants.agent_files import is_agent_file
from pytest_commitarena.errors import InputError, TooLarge
from pytest_commitarena.tasks.repos import credentials, disk
from pytest_commitarena.tasks.repos.git import git
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util import private_paths, trees, userfiles
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.trees import File

MAX_FILES, MAX_BYTES = 2000, 16 << 20
_TEXT_ENDINGS = (".md", ".mdc", ".json", ".toml", ".yaml", ".yml", ".sh")


def read(source: Path) -> dict[str, File]:
    """Return the files that `source` names, which is `FOLDER` or `REPOSITORY@REV`. Raises `InputError`.

    Text is in UTF-8 with LF line ends, so that a checkout and its revision are the same set-up on any machine.
    """
    files = _read_folder(source) if source.is_dir() else _read_revision(str(source))
    if sum(len(file.data) for file in files.values()) > MAX_BYTES:
        raise TooLarge(f"The agents' files of {source} are larger than {MAX_BYTES >> 20} MB. Name a folder with fewer.")
    for path, file in files.items():
        if path.endswith(_TEXT_ENDINGS) and file.mode != trees.LINK:
            text = userfiles.decode(file.data, errors="replace").replace("\r\n", "\n")
            files[path] = File(text.encode(), file.mode)
        elif b"\0" not in file.data:  # git may have converted the line ends of any such file.
            files[path] = File(file.data.replace(b"\r\n", b"\n"), file.mode)
    return files


def _read_folder(folder: Path) -> dict[str, File]:
    """In a work tree, what git ignores is left out: that is one person's, and not the team's."""
    private_paths.add(folder)
    paths: Iterable[str] = disk.walk(folder)
    if (folder / ".git").exists():
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        paths = map(decode_path, listed.split(b"\0"))
    return disk.read(folder, _wanted(paths, folder))


def _read_revision(source: str) -> dict[str, File]:
    splits = [(source[:at] or ".", source[at + 1 :]) for at, character in enumerate(source) if character == "@"]
    folder, revision = next((one for one in splits if Path(one[0]).is_dir()), (None, ""))
    if folder is None:
        raise InputError(f"`agent-files` takes a folder, or REPOSITORY@REV. {source} is neither.")
    repository = Repository(folder)
    try:
        tree = repository.git.revparse_single(revision).peel(pygit2.Tree)
    except (KeyError, ValueError, pygit2.GitError):
        raise InputError(
            f"{repository.location} has no revision `{revision}`. Check the name, or fetch it: git fetch origin"
        ) from None
    view, prefix = repository.view(str(tree.id)), posixpath.join(repository.subfolder, "")
    inside = (path.removeprefix(prefix) for path in view if path.startswith(prefix))
    return {path: view[prefix + path] for path in _wanted(inside, source)}


def _wanted(paths: Iterable[str], source: object) -> list[str]:
    """Return the paths of the agents' files, without log-ins and without the checkouts that agents keep among them."""
    found = set()
    for path in filter(is_agent_file, paths):
        is_login = credentials.is_credentials_file(path) or posixpath.basename(path) == "auth.json"
        if not is_login and "/worktrees/" not in path:
            found.add(path)
        if len(found) > MAX_FILES:
            raise TooLarge(f"{source} has more than {MAX_FILES:,} files for agents. Name a folder with fewer.")
    return sorted(found)
