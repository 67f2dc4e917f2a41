"""Every agent has `rg`, or the report says which did not."""

import shutil

import pytest

from pytest_commitarena.contestants import ripgrep
from pytest_commitarena.report.text.warnings import all_warnings
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.util import cache
from tests.support.project import address
from tests.support.reports import leaderboard_of
from tests.support.results import write_run
from tests.support.sample import FIX


def test_the_agent_searches_with_rg_and_it_is_no_part_of_the_change(attempt, server, each_options):
    result = attempt("rg --files-with-matches 'def clamp' .", FIX, **each_options)
    assert server.told("m")[0] == "./gauge/limits.py\n[exit code 0]"
    assert (result.verdict, result.lacked_ripgrep, result.passed_over) == ("pass", False, [])


@pytest.fixture
def without_ripgrep(monkeypatch, server):
    """Neither the cache nor the channel has it."""
    if shutil.which("rg", path="/usr/local/bin:/usr/bin"):
        pytest.skip("This machine has its own `rg`.")
    monkeypatch.setattr(ripgrep, "_VERSION", "0.0.1")
    monkeypatch.setenv("COMMITARENA_CONDA_MIRROR", f"{address(server)}/channel")


def test_an_attempt_runs_without_it(attempt, without_ripgrep):
    result = attempt(FIX)
    assert (result.verdict, result.lacked_ripgrep) == ("pass", True)


def test_a_run_keeps_to_its_first_answer(backend, without_ripgrep, monkeypatch):
    with backend.start(Platform(interpreters.RUNNING), None, Limits()) as sandbox, cache.temporary_memo() as memo:
        sandbox.variables["PATH"] += f":{sandbox.root}/project/bin"
        monkeypatch.setattr(ripgrep, "_VERSION", "0.0.2")  # Other tests share the cache.
        assert not ripgrep.provide(sandbox, memo)
        monkeypatch.setattr(ripgrep, "_download", lambda subdir: b"#!/bin/sh\n")
        assert not ripgrep.provide(sandbox, memo)
        assert ripgrep.provide(sandbox, None)


def test_the_report_says_once_who_lacked_it(tmp_path):
    had = write_run(tmp_path / "a", {"a": "++"})
    lacked = write_run(tmp_path / "b", {"b": "+-", "c": "--"}, lacked_ripgrep=True)
    [warning] = [one for one in all_warnings(leaderboard_of(had, lacked)) if "`rg`" in one]
    assert "no `rg` in 2 of 2 attempts of b, 2 of 2 attempts of c, as" in warning
