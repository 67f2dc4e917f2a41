"""Put a result into words, as a failed pytest item shows it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_commitarena.runs.result import Result
from pytest_commitarena.util.text import count, printable, shorten

_MAX_LISTED = 10
_STOP_REASONS = {
    "max_steps": "It ran out of steps.",
    "max_time": "It ran out of time.",
    "no_progress": "It was ended for making no progress.",
    "cut_off": "Its replies were cut off at `max-tokens`.",
    "agent_failed": "The agent's program ended with an error.",
    "context_overflow": "The conversation no longer fitted its window.",
}


def headline(result: Result) -> str:
    """Return one line that says why the attempt got its verdict."""
    if result.message or result.passed:
        return result.message.partition("\n")[0] or "Every test passed."
    if result.verdict == "tampered":
        return "The change interfered with the test run."
    parts = []
    if result.still_failing_count:
        parts.append(f"{count(result.still_failing_count, 'test')} still failing")
    if result.broken_count:
        parts.append(f"{count(result.broken_count, 'test')} broken")
    unchanged = "" if result.patch else "; no change to the source"
    return f"{', '.join(parts)}{unchanged}. {_STOP_REASONS.get(result.stop_reason, '')}".strip()


def explain(result: Result) -> str:
    """Return the full explanation of a result: its verdict, the tests and files concerned, and its patch."""
    return printable("\n".join(_explanation_lines(result)))


def _explanation_lines(result: Result) -> Iterator[str]:
    """Yield the lines of a result's explanation."""
    yield f"{result.verdict}: {result.message or headline(result)}"
    yield from _titled_list("Still failing", result.still_failing, result.still_failing_count)
    yield from _titled_list("Broken by the change", result.broken, result.broken_count)
    yield from _titled_list("Evidence", result.evidence)
    yield from _titled_list("Ignored, as tests or files that configure them", result.ignored_test_edits)
    yield from _titled_list("Left behind for their size", result.passed_over)
    if result.patch:
        yield f"\n{shorten(result.patch, 4000).rstrip()}"


def _titled_list(title: str, names: Sequence[str], total: int = 0) -> Iterator[str]:
    """Yield a title, the first few of `names`, and how many more of `total` there are. Nothing for no names."""
    if names:
        yield f"\n{title}:"
        yield from (f"  {name[:200]}" for name in names[:_MAX_LISTED])
        if (more := max(total, len(names)) - _MAX_LISTED) > 0:
            yield f"  and {more:,} more"
