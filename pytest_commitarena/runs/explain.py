"""A result in words, as a failed item shows it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_commitarena.runs.result import Result
from pytest_commitarena.util.text import count, printable, shorten

_MAX_LISTED = 10
_STOPS = {
    "max_steps": "It ran out of steps.",
    "max_time": "It ran out of time.",
    "no_progress": "It was ended for making no progress.",
    "cut_off": "Its replies were cut off at `max-tokens`.",
    "agent_failed": "The agent's program ended with an error.",
    "context_overflow": "The conversation no longer fitted its window.",
}


def headline(result: Result) -> str:
    if result.message or result.passed:
        return result.message.partition("\n")[0] or "Every test passed."
    if result.verdict == "tampered":
        return "The change interfered with the test run."
    parts = [f"{count(result.still_failing_count, 'test')} still failing"] * bool(result.still_failing_count)
    parts += [f"{count(result.broken_count, 'test')} broken"] * bool(result.broken_count)
    unchanged = "" if result.patch else "; no change to the source"
    return f"{', '.join(parts)}{unchanged}. {_STOPS.get(result.stop_reason, '')}".strip()


def explain(result: Result) -> str:
    return printable("\n".join(_lines(result)))


def _lines(result: Result) -> Iterator[str]:
    yield f"{result.verdict}: {result.message or headline(result)}"
    yield from _listed("Still failing", result.still_failing, result.still_failing_count)
    yield from _listed("Broken by the change", result.broken, result.broken_count)
    yield from _listed("Evidence", result.evidence)
    yield from _listed("Ignored, as tests or files that steer them", result.ignored_test_edits)
    yield from _listed("Left behind for their size", result.passed_over)
    if result.patch:
        yield f"\n{shorten(result.patch, 4000).rstrip()}"


def _listed(title: str, names: Sequence[str], total: int = 0) -> Iterator[str]:
    if names:
        yield f"\n{title}:"
        yield from (f"  {name[:200]}" for name in names[:_MAX_LISTED])
        if (more := max(total, len(names)) - _MAX_LISTED) > 0:
            yield f"  and {more:,} more"
