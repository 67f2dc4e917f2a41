"""`commitarena compare`: tell whether the working tree's set-up for agents is better than the base branch's.

Both are ordinary rows of one run folder. A row is known by its files' content, so the base's attempts are there
already if any earlier run had the same set-up.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from pytest_commitarena.cli import run
from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.contestants.agent_files import parts, reading
from pytest_commitarena.errors import InputError
from pytest_commitarena.report.formats import comment, markdown
from pytest_commitarena.runs.result import Result
from pytest_commitarena.tasks.repos.git import GitFailed, git
from pytest_commitarena.util import records

_USUAL_BASES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_PYTEST_FAILED = 1


def command(arguments: argparse.Namespace) -> int:
    settings, contestants = settings_of(arguments)
    if len(contestants) != 1 or "agent_files" in contestants[0].overrides:
        raise InputError("`compare` takes one model, whose entry has no `agent-files`. Name it with --models.")
    folder = settings.agent_files or Path(git(Path(), "rev-parse", "--show-toplevel").decode().strip())
    if not folder.is_dir():
        raise InputError(f"For `compare`, `agent-files` is the working tree's folder, and {folder} is none.")
    base = arguments.base or _usual_base(folder)
    sources = {base: Path(f"{folder.absolute()}@{_fork_point(folder, base)}"), "working tree": folder}
    old, new = (reading.read(source) for source in sources.values())
    out = settings.out or run.BENCHMARK_FOLDER
    if old == new:
        _publish(f"## The set-up for agents is the same as in {markdown.escape(base)}\n", out)
        return 0

    limit = run.cap_after(out, settings.max_cost)
    sides = []
    for (name, source), files in zip(sources.items(), (old, new), strict=True):
        collector = _ResultCollector()
        status = _run_quietly(arguments, collector, out=[str(out)], max_cost=[limit], agent_files=[str(source)])
        if status > _PYTEST_FAILED:
            return status
        titles = {part.title: part.digest for part in parts.parts_of(files)}
        sides.append(comment.Side(name, titles, list(collector.results.values()), collector.paid_usd))
    found = comment.write(contestants[0].label, *sides)
    _publish(found.markdown, out)
    return int(arguments.gate and (found.verdict == "worse" or found.unfinished > 0))


def _usual_base(folder: Path) -> str:
    for name in _USUAL_BASES:
        if git(folder, "rev-parse", "--revs-only", name).strip():
            return name
    raise InputError("This repository has no branch main or master. Name the base with --base.")


def _fork_point(folder: Path, base: str) -> str:
    """Return the commit at which this branch left `base`, so that what changed there since is no part of the change."""
    try:
        return git(folder, "merge-base", "--end-of-options", base, "HEAD").decode().strip()
    except GitFailed:
        raise InputError(
            f"This branch shares no commit with `{base}`. Check --base, and fetch the whole history."
        ) from None


def _run_quietly(arguments: argparse.Namespace, collector: _ResultCollector, **flags: list[str]) -> int:
    """Run one side, without its leaderboard in the terminal or in the job's summary."""
    summary = os.environ.pop("GITHUB_STEP_SUMMARY", None)
    try:
        own = argparse.Namespace(**{**vars(arguments), **flags, "rest": ["--no-summary", *arguments.rest]})
        return run.command(own, [collector])
    finally:
        if summary:
            os.environ["GITHUB_STEP_SUMMARY"] = summary


def _publish(text: str, out: Path) -> None:
    records.write_atomically(out / "comparison.md", text.encode())
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(text)
    print(f"\n{markdown.unescape(text)}\nFor a comment: {out / 'comparison.md'}")


class _ResultCollector:
    """A pytest plugin that keeps each attempt's result, whether it is new or stored."""

    def __init__(self) -> None:
        self.results: dict[object, Result] = {}
        self.paid_usd = 0.0

    def pytest_commitarena_result(self, result: Result, replayed: bool) -> None:
        self.results[result.key] = result
        if not replayed:
            self.paid_usd += result.cost_usd
