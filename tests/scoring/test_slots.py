"""The number of usable cores respects a cgroup's CPU quota."""

import os

import pytest

from pytest_commitarena.scoring import slots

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
    monkeypatch.setattr(slots, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert slots.cores() == expected
