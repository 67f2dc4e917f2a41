"""What is taken from the host's kernel: the count of cores, and files that survive a power cut."""

import errno
import os
from pathlib import Path

import pytest

from pytest_commitarena.scoring import cgroups, slots
from pytest_commitarena.util import cache
from pytest_commitarena.util.records import write_atomically

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw"


def v1(group, quota):
    return {f"{group}/cpu.cfs_quota_us": f"{quota}\n", f"{group}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "top", "kind", "files", "expected"),
    [
        ("0::/", "/", V2, {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", "/", V2, {"cpu.max": "max 100000\n"}, 16),
        ("0::/", "/", V2, {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", "/", V2, {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/a/b:c", "/", V2, {"a/cpu.max": "175000 50000", "a/b:c/cpu.max": "800000 100000"}, 3),
        ("0::/a/b", "/", V2, {"a/cpu.max": "max 100000", "a/b/cpu.max": "400000 100000", "c/cpu.max": "1 9"}, 4),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/", "/", V1, v1("a", 300000) | v1("a/b", -1) | v1("x", 100000), 3),
        ("2:cpu,cpuacct:/docker/id", "/docker/id", V1, v1(".", 200000), 2),
        ("2:cpu,cpuacct:/other", "/docker/id", V1, v1(".", 200000), 16),
        ("not a cgroup file", "/", V2, {}, 16),
        (None, "/", V2, {}, 16),
    ],
)
def test_cores_keep_to_the_smallest_quota(tmp_path, monkeypatch, membership, top, kind, files, expected):
    for name, text in files.items():
        (tmp_path / "c groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "c groups" / name).write_text(text)
    if membership:
        (tmp_path / "cgroup").write_text(membership)
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {top} {tmp_path}/c\\040groups rw shared:4 - {kind}\n"
    )
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert slots.cores() == expected


@pytest.fixture
def synced(monkeypatch, tmp_path):
    """Each sync, as the inode, its size and whether the file `new/file` had its name by then."""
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
