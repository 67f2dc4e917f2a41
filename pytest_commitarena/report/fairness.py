"""Find where the harness, and not the models, may have decided the order of the leaderboard."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from pytest_commitarena.report.leaderboard import Leaderboard, Row, tally
from pytest_commitarena.runs import identity
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.result import Result
from pytest_commitarena.util.text import count, some

_MOST_NAMED = 3


def limit_that_ended(result: Result, row: StoredRow) -> str | None:
    """Return the setting whose limit ended a failed attempt. A model's own window is no setting of ours."""
    if result.passed or result.verdict == "tampered":
        return None
    if result.stop_reason == "cut_off" or (result.cut_off_replies and result.cut_off_replies * 2 >= result.steps):
        return "max-tokens"
    if result.stop_reason == "context_overflow":
        return "context_window" if "context_window" in row.identity or row.model.startswith("ollama") else None
    return {"max_steps": "max-steps", "max_time": "max-time"}.get(result.stop_reason)


def on_limits(leaderboard: Leaderboard) -> str | None:
    """Say so if a model would catch up with, or pull away from, one above it, had its limited attempts passed."""
    found: dict[str, Counter[str]] = {}
    for row in leaderboard.models:
        if row.contestant in leaderboard.run.replaced:  # Its limits have been changed already.
            continue
        results, stored = leaderboard.counted[row.contestant], leaderboard.run.contestants[row.contestant]
        settings = [limit_that_ended(result, stored) for result in results]
        at_best = tally(
            [
                dataclasses.replace(one, passed=True) if name else one
                for one, name in zip(results, settings, strict=True)
            ]
        )
        if any(settings) and any(_lies_between(other, row, at_best.rate or 0) for other in leaderboard.models):
            found[row.contestant] = Counter(filter(None, settings))
    if not found:
        return None
    parts = [
        f"{name} failed " + " and ".join(f"{count(times, 'attempt')} at {setting}" for setting, times in limits.items())
        for name, limits in found.items()
    ]
    settings_named = " and ".join(sorted({setting for limits in found.values() for setting in limits}))
    return (
        f"A limit may have decided this order: {some(parts, _MOST_NAMED)}, which is enough to change it. "
        f"Raise {settings_named} before you choose."
    )


def warnings(leaderboard: Leaderboard) -> Iterator[str]:
    """Yield what else makes the rows less alike than they seem."""
    run = leaderboard.run
    yield from (row.note for name, row in run.contestants.items() if row.note and name not in run.replaced)
    yield from _on_namesakes(leaderboard)
    yield from _on_prompts(leaderboard)
    if mixed := tasks_in_several_environments(result for results in leaderboard.counted.values() for result in results):
        yield (
            f"The results for {count(len(mixed), 'task')} ({some(mixed)}) come from different environments, such as "
            "other pins or another `setup`, so they may not be comparable. To be sure, run them in a new folder."
        )
    for row in leaderboard.models:
        if times := sum(result.stop_reason == "provider_error" for result in leaderboard.counted[row.contestant]):
            yield (
                f"The provider of {row.contestant} failed in {count(times, 'attempt')} whose change passed already. "
                "These count as passes, and other attempts that it failed in do not count, so the rate may be too high."
            )


def tasks_in_several_environments(results: Iterable[Result]) -> list[str]:
    """Return the ids of the tasks that `results` scored in more than one environment."""
    declared, resolved = defaultdict(set), defaultdict(set)
    for result in results:
        declared[result.task_id].add(result.environment_hash)
        if result.pins_hash:
            resolved[result.task_id].add(result.pins_hash)
    return sorted(task for task in declared if len(declared[task]) > 1 or len(resolved[task]) > 1)


def _lies_between(other: Row, row: Row, best_rate: float) -> bool:
    return other is not row and (row.overall.rate or 0) <= (other.overall.rate or 0) <= best_rate


def _on_namesakes(leaderboard: Leaderboard) -> Iterator[str]:
    run = leaderboard.run
    for row in leaderboard.rows:
        if (newer := run.newest[row.contestant]) != row.contestant:
            changes = "; ".join(identity.between_rows(run.contestants[row.contestant], run.contestants[newer]))
            text = f"{newer} is a later row than {row.contestant}, with a change of {changes}."
            yield f"{text} The earlier one is unfinished, so it does not compete." if row.is_left_behind else text


def _on_prompts(leaderboard: Leaderboard) -> Iterator[str]:
    prompts = {
        row.contestant: {one.prompt_hash for one in leaderboard.counted[row.contestant]} for row in leaderboard.models
    }
    if mixed := [name for name, hashes in prompts.items() if len(hashes) > 1]:
        yield f"The prompt changed with a release, part of the way through {some(mixed)}."
        return
    by_harness = defaultdict(list)
    for row in leaderboard.models:
        if row.harness in ("agent", "diff"):  # An outside agent's hash also covers its version.
            by_harness[row.harness].append(row.contestant)
    for first, *rest in by_harness.values():
        if others := [name for name in rest if prompts[name] != prompts[first]]:
            yield f"The prompt changed with a release, so {first} had another than {some(others)}."
