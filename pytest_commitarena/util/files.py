"""Move files in and out, and find what changed. Only regular files and links count as files.

This module also runs inside sandboxes, so it uses only the standard library of Python 3.7.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
import struct
from collections.abc import Iterable, Iterator
from typing import Any

REGULAR, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000
_ENTRY = struct.Struct(">IIQ")
_LONGEST_PATH = 3000


def encode_path(path: str) -> bytes:
    """Return `path` as bytes. Lone surrogates become the bytes, not valid in UTF-8, that they stand for."""
    return path.encode("utf-8", "surrogateescape")


def decode_path(path: bytes) -> str:
    """Return `path` as text. Bytes that are not UTF-8 become lone surrogates, so nothing is lost."""
    return path.decode("utf-8", "surrogateescape")


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pack(entries: Iterable[tuple[str, int, bytes]]) -> bytes:
    parts = []
    for path, mode, data in entries:
        name = encode_path(path)
        parts += [_ENTRY.pack(len(name), mode, len(data)), name, data]
    return b"".join(parts)


def unpack(archive: bytes) -> Iterator[tuple[str, int, bytes]]:
    """Yield the (path, mode, data) entries of an archive from `pack`. Raises `ValueError` if it is damaged."""
    position = 0
    while position < len(archive):
        name_start = position + _ENTRY.size
        if name_start > len(archive):
            raise ValueError("the archive is cut short")
        name_size, mode, size = _ENTRY.unpack_from(archive, position)
        data_start = name_start + name_size
        position = data_start + size
        if position > len(archive) or mode not in (REGULAR, EXECUTABLE, LINK):
            raise ValueError("the archive is damaged")
        yield decode_path(archive[name_start:data_start]), mode, archive[data_start:position]


def put(root: str, archive: bytes) -> None:
    """Write each entry of `archive` under `root`. Whatever is in its way, a link included, is removed first."""
    os.makedirs(root, exist_ok=True)
    made = {b""}
    base = encode_path(root) + b"/"
    for path, mode, data in unpack(archive):
        name = encode_path(path)
        folder = name.rpartition(b"/")[0]
        if folder not in made:
            _make_folder(base, folder, made)
        try:
            _create(base + name, mode, data)
        except FileExistsError:
            _remove(base + name)
            _create(base + name, mode, data)


def _create(target: bytes, mode: int, data: bytes) -> None:
    """Write a new file or link. Python's file objects would take three times as long as the system calls."""
    if mode == LINK:
        os.symlink(data, target)
        return
    descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def get(root: str, paths: list[str], limit: int) -> bytes:
    """Return an archive of those of `paths` under `root` that are files. Over `limit` bytes is a `ValueError`."""
    entries = []
    for path in paths:
        target = encode_path(root + "/" + path)
        if not os.path.lexists(target):
            continue
        info = os.lstat(target)
        mode = _git_mode(info)
        if mode:
            limit -= info.st_size
            if limit < 0:
                raise ValueError("the files are larger than the limit")
            entries.append((path, mode, _read(target, info)))
    return pack(entries)


def compare(root: str, known: dict[str, list[Any]], skip: list[str], limit: int) -> dict[str, Any]:
    """Return the files under `root` that are changed or deleted, compared with `known`, as the fields of a `Listing`.

    `known` maps a path to [mode, size, fingerprint]. With more than `limit` changes, none is listed.
    """
    changed: list[tuple[str, int]] = []
    deleted = set(known)
    for path, target, info in _walk(root, skip):
        mode = _git_mode(info)
        if not mode:
            continue
        deleted.discard(path)
        before = known.get(path)
        if not before or before[:2] != [mode, info.st_size] or before[2] != fingerprint(_read(target, info)):
            changed.append((path, info.st_size))
            if len(changed) > limit:
                return {"changed": [], "deleted": [], "complete": False}
    return {"changed": changed, "deleted": sorted(deleted), "complete": True}


def last_change(root: str, skip: list[str]) -> int:
    """Return when anything under `root` last changed, in nanoseconds of the sandbox's clock, or 0 if it is empty."""
    return max((info.st_ctime_ns for _, _, info in _walk(root, skip)), default=0)


def _walk(root: str, skip: list[str]) -> Iterator[tuple[str, bytes, os.stat_result]]:
    """Yield the relative path, full path and status of all under `root`, except names in `skip` and very long paths.

    Links are not followed. A folder that cannot be read is made readable.
    """
    base = encode_path(root) + b"/"
    skipped = {encode_path(name) for name in skip}
    folders = [b""] if os.path.isdir(root) else []
    while folders:
        folder = folders.pop()
        names = []
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # A background job may be at work.
            if not os.access(base + folder, os.R_OK | os.X_OK):
                os.chmod(base + folder, 0o755)
            names = os.listdir(base + folder)
        for name in names:
            path = folder + name
            if name.lower() in skipped or len(path) > _LONGEST_PATH:
                continue
            try:
                info = os.lstat(base + path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            if stat.S_ISDIR(info.st_mode):
                folders.append(path + b"/")
            yield decode_path(path), base + path, info


def _git_mode(info: os.stat_result) -> int:
    """Return `REGULAR`, `EXECUTABLE` or `LINK` for a file's status, or 0 for anything else, such as a folder."""
    if stat.S_ISLNK(info.st_mode):
        return LINK
    if stat.S_ISREG(info.st_mode):
        return EXECUTABLE if info.st_mode & stat.S_IXUSR else REGULAR
    return 0


def _read(target: bytes, info: os.stat_result) -> bytes:
    """Return a file's bytes or a link's target. A file that cannot be read is made readable first."""
    if stat.S_ISLNK(info.st_mode):
        return os.readlink(target)
    if not info.st_mode & stat.S_IRUSR and not os.access(target, os.R_OK):
        os.chmod(target, info.st_mode | stat.S_IRUSR)
    descriptor = os.open(target, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        return os.read(descriptor, info.st_size)  # It returns up to 2 GB of a file, which is above every limit.
    finally:
        os.close(descriptor)


def _make_folder(base: bytes, folder: bytes, made: set[bytes]) -> None:
    """Create `folder` and its parents under `base`, replacing files and links in the way. Add them to `made`."""
    missing = []
    while folder not in made:
        missing.append(folder)
        folder = os.path.dirname(folder)
    for folder in reversed(missing):
        target = base + folder
        if os.path.islink(target) or not os.path.isdir(target):
            _remove(target)
            os.mkdir(target)
        made.add(folder)


def _remove(target: bytes) -> None:
    if not os.path.lexists(target):
        return
    if stat.S_ISDIR(os.lstat(target).st_mode):
        shutil.rmtree(target)
    else:
        os.unlink(target)
