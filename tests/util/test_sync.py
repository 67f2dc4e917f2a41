"""Files that must survive a power cut are synced to the disk, in the right order."""

import errno
import os
from pathlib import Path

import pytest

from pytest_commitarena.util import cache
from pytest_commitarena.util.records import write_atomically


@pytest.fixture
def synced(monkeypatch, tmp_path):
    """Record each sync as the inode, its size, and whether `new/file` existed by then."""
    seen = []

    def fsync(descriptor):
        info = os.fstat(descriptor)
        seen.append((info.st_ino, info.st_size, (tmp_path / "new/file").exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    return seen


def test_the_data_is_synced_before_the_rename_and_the_folders_after_it(tmp_path, synced):
    path = tmp_path / "new/file"
    write_atomically(path, b"data")
    assert synced[0] == (path.stat().st_ino, 4, False)
    assert {(inode, named) for inode, _, named in synced[1:]} == {
        (folder.stat().st_ino, True) for folder in (path.parent, tmp_path)
    }


def test_the_cache_syncs_only_what_outlives_a_run(synced):
    memo, kept = cache.for_run("sync-test") / "file", cache.folder("sync-test") / "file"
    assert (cache.once(memo, lambda: b"data"), synced) == (b"data", [])
    cache.once(kept, lambda: b"data")
    assert synced[0][0] == kept.stat().st_ino


def test_a_failed_sync_keeps_the_old_file_unless_the_file_system_has_no_sync(tmp_path, monkeypatch):
    def fsync(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    code = errno.EINVAL
    write_atomically(tmp_path / "file", b"old")
    code = errno.ENOSPC
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", b"new")
    assert list(map(Path.read_bytes, tmp_path.iterdir())) == [b"old"]
