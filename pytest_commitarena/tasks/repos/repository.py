"""Read a git repository's trees as bytes. Only the controller imports this module, and with it pygit2."""

from __future__ import annotations

import configparser
import functools
import posixpath
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pygit2

from pytest_commitarena.errors import InputError, TooLarge
from pytest_commitarena.tasks.repos import git
from pytest_commitarena.util import private_paths, trees
from pytest_commitarena.util.files import decode_path
from pytest_commitarena.util.trees import MAX_TREE_BYTES, MAX_TREE_FILES, File, Tree

SUBMODULE = 0o160000
_unreachable_urls: set[str] = set()
_missing_commits: set[tuple[str, str]] = set()


class Repository:
    """A git repository whose trees can be read. `source` is a path, or a bundle or a URL that is cloned first."""

    def __init__(self, source: str, *, refresh: bool = False) -> None:
        local = Path(source).expanduser()
        self.is_remote = git.is_url(source)
        if not self.is_remote and not local.exists():
            raise InputError(f"{source} does not exist. Give the path or the URL of a git repository.")
        cloned = self.is_remote or local.is_file()
        folder = git.clone(source if self.is_remote else str(local.resolve()), refresh=refresh) if cloned else local
        try:
            self.git = pygit2.Repository(str(folder))
        except pygit2.GitError as error:
            if "not owned" in str(error):
                raise InputError(
                    f"{source} belongs to another user. If you trust it, run "
                    f"`git config --global --add safe.directory {local.resolve()}`."
                ) from None
            if "not found" not in str(error):
                raise InputError(f"{source} cannot be read ({error}). Give it as a file:// URL.") from None
            raise InputError(
                f"{source} is not a git repository. Give the folder that holds `.git`, or a URL."
            ) from None
        self.folder = Path(self.git.workdir or self.git.path)
        private_paths.add(self.folder, None if self.is_remote else local)
        if self.is_remote:
            self.location = git.public_url(source)
        else:
            self.location = str((local if cloned else self.folder).resolve())
        self.subfolder = ""
        """Where in the work tree `source` pointed."""
        if not cloned and self.git.workdir and ".git" not in local.resolve().parts:
            self.subfolder = "/".join(local.resolve().relative_to(self.location).parts)
        self.lock = threading.RLock()
        """libgit2's objects are not for several threads at once."""
        self._later_view = functools.lru_cache(4)(self.view)  # Most tasks ask for the same one.

    @property
    def name(self) -> str:
        """The repository's short name: the last part of its path or URL, without `.git` or `.bundle`."""
        last = self.location.removesuffix("/").removesuffix("/.git").replace(":", "/").rpartition("/")[2]
        return last.removesuffix(".git").removesuffix(".bundle") or "repo"

    @property
    def origin(self) -> str | None:
        """A URL from which others can clone the repository, without credentials. None if it has none."""
        if self.is_remote:
            return self.location
        url = self.git.remotes["origin"].url if "origin" in list(self.git.remotes.names()) else None
        return git.public_url(url) if url and git.is_url(url) else None

    def read(self, tree: str, submodules: Mapping[str, str] | None = None) -> dict[str, File]:
        """Return all files of the tree with this hash, and of its `submodules`.

        Raises `KeyError` if the repository lacks the tree or a part of it.
        """
        files: dict[str, File] = {}
        room = MAX_TREE_BYTES
        with self.lock:
            for path, entry in self._walk(tree):
                if entry.filemode != SUBMODULE:
                    files[path] = self.file(entry.id, entry.filemode)
                    room -= len(files[path].data)
                elif url := (submodules or {}).get(path):
                    inner = self._read_submodule(path, url, str(entry.id))
                    files |= {f"{path}/{name}": file for name, file in inner.items()}
                if room < 0 or len(files) > MAX_TREE_FILES:
                    raise TooLarge(f"The tree has more than {MAX_TREE_FILES:,} files or {MAX_TREE_BYTES >> 30} GB.")
        return files

    def view(self, tree: str) -> Tree:
        """Return the tree with this hash, without submodules. Each file is read only when it is asked for."""
        with self.lock:
            entries = {path: (entry.id, entry.filemode) for path, entry in self._walk(tree)}
        return _LazyTree(self, {path: entry for path, entry in entries.items() if entry[1] != SUBMODULE})

    def later_trees(self, commit: str, *, of_branch: bool = False) -> list[Tree]:
        """Return the tree of HEAD if that holds `commit`, and with `of_branch` that of the newest branch which does."""
        found = []
        with self.lock, suppress(KeyError, ValueError, pygit2.GitError):
            head = self.git.head.peel(pygit2.Commit)
            if str(head.id) == commit or self.git.descendant_of(head.id, commit):
                found.append(str(head.tree_id))
        if of_branch:
            newest = ["--count=1", "--sort=-committerdate", f"--contains={commit}", "--format=%(tree)"]
            with suppress(git.GitFailed):
                found += git.git(self.folder, "for-each-ref", *newest, "refs/heads", "refs/remotes").decode().split()
        return [self._later_view(tree) for tree in dict.fromkeys(found)]

    def file(self, blob: pygit2.Oid, mode: int) -> File:
        with self.lock:
            data = self.git[blob].read_raw()
        return File(data, int(mode) if mode in (trees.LINK, trees.EXECUTABLE) else trees.REGULAR)

    def submodules(self, tree: str) -> dict[str, str]:
        """Return the URL of each of the tree's submodules that can be read or fetched, by its path."""
        found = {}
        listing = configparser.ConfigParser(interpolation=None, strict=False)
        with self.lock, suppress(KeyError, configparser.Error):
            top = self.git[tree].peel(pygit2.Tree)
            lines = top[".gitmodules"].read_raw().decode(errors="replace").splitlines()
            listing.read_file(line.strip() for line in lines)
            for section in listing.values():
                with suppress(KeyError, InputError):
                    path, url = section["path"], self._absolute_url(section["url"])
                    self._read_submodule(path, url, str(top[path].id))
                    found[path] = url
        return found

    def _walk(self, tree: str) -> Iterator[tuple[str, pygit2.Object]]:
        """Yield the path and entry of each file and submodule in a tree, at any depth. Unsafe paths are skipped."""
        pending = [("", self.git[tree].peel(pygit2.Tree))]
        while pending:
            prefix, folder = pending.pop()
            for entry in folder:
                path = prefix + decode_path(entry.raw_name or b"")
                if not trees.is_safe_path(path):
                    continue
                if isinstance(entry, pygit2.Tree):
                    pending.append((f"{path}/", self.git[entry.id].peel(pygit2.Tree)))
                else:
                    yield path, entry

    def _absolute_url(self, url: str) -> str:
        """Return a submodule's URL, resolved against `origin` if it is relative, and without credentials."""
        if url.startswith(("./", "../")) and self.origin:
            scheme, separator, rest = self.origin.rpartition("://")
            return scheme + separator + posixpath.normpath(f"{rest}/{url}")
        return git.public_url(url)

    def _read_submodule(self, path: str, url: str, commit: str) -> dict[str, File]:
        """Return a submodule's files at `commit`, from the user's own checkout or else from its URL.

        A URL that names a folder of the host is not used.
        """
        for folder in (self.folder / path, Path(self.git.path, "modules", path)):
            with suppress(KeyError, InputError):
                return Repository(str(folder)).read(commit)
        if git.is_url(url) and not url.startswith("file:"):
            with suppress(KeyError):
                return _read_remote(url, commit)
        raise InputError(f"The submodule {path} cannot be had. Run `git submodule update --init` in the clone.")


def _read_remote(url: str, commit: str) -> dict[str, File]:
    """Return the files of `commit` at `url`, or raise `KeyError`. A process does not repeat a fetch that failed."""
    if url in _unreachable_urls or (url, commit) in _missing_commits:
        raise KeyError(commit)
    try:
        cached = Repository(url)
    except InputError:
        _unreachable_urls.add(url)
        raise KeyError(commit) from None
    with suppress(KeyError):
        return cached.read(commit)
    with suppress(KeyError, InputError):
        return Repository(url, refresh=True).read(commit)
    _missing_commits.add((url, commit))
    raise KeyError(commit)


class _LazyTree(Mapping[str, File]):
    def __init__(self, repository: Repository, entries: Mapping[str, tuple[pygit2.Oid, int]]) -> None:
        self._repository, self._entries = repository, entries

    def __getitem__(self, path: str) -> File:
        return self._repository.file(*self._entries[path])

    def __contains__(self, path: object) -> bool:
        return path in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
