"""The number of usable cores respects a cgroup's CPU quota."""

import os

import pytest

from pytest_commitarena.scoring import slots


def v1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": f"{quota}\n", f"cpu/{group}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/a/b:c", {"a/cpu.max": "175000 50000", "a/b:c/cpu.max": "800000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "max 100000", "a/b/cpu.max": "400000 100000", "c/cpu.max": "1 9"}, 4),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/", v1("a", 300000) | v1("a/b", -1) | v1("x", 100000), 3),
        ("2:cpu,cpuacct:/docker/id", v1(".", 200000), 2),
        ("not a cgroup file", {}, 16),
        (None, {}, 16),
    ],
)
def test_cores_keep_to_the_smallest_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(text)
    if membership:
        (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(slots, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(slots, "_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert slots.cores() == expected
