"""Whether bubblewrap is found to work on this machine."""

import os
import shutil

import pytest

from pytest_commitarena.sandbox import bubblewrap


@pytest.mark.parametrize(("refused", "fault"), [(" --ro-bind / ", ""), (" --unshare-net ", "refused")])
def test_the_probe_needs_namespaces_but_not_all_the_hosts_mounts(refused, fault, get_backend, tmp_path, monkeypatch):
    get_backend("bubblewrap")
    script = f'case " $* " in *"{refused}"*) echo refused >&2; exit 1;; esac; exec {shutil.which("bwrap")} "$@"'
    (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert bubblewrap._why_unusable.__wrapped__() == fault
