"""What the run shows, in plain sentences."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_commitarena.contestants.controls import GOLD
from pytest_commitarena.report import fairness, statistics
from pytest_commitarena.report.leaderboard import Comparison, Leaderboard, Row, differences
from pytest_commitarena.runs.explain import headline
from pytest_commitarena.util.text import count, some, usd

# Where the leaders are level, the advice is for a gap that would matter.
_GAP_THAT_MATTERS = 0.1
_CAUTIONS = {
    "error": ("error", "errors"),
    "skipped": ("skipped", "skipped"),
    "patch_failed": ("unusable diff", "unusable diffs"),
    "tampered": ("tampered", "tampered"),
    "cut off": ("reply cut off", "replies cut off"),
    "prompt cut": ("prompt cut by Ollama", "prompts cut by Ollama"),
    "worth a look": ("pass worth a look", "passes worth a look"),
    "verbatim": ("long verbatim match", "long verbatim matches"),
}


def winner(models: Sequence[Row], comparisons: Sequence[Comparison]) -> Row | None:
    """The leader, if it is clearly ahead of every other."""
    beaten = [one for one in comparisons if one.first == models[0].contestant and one.is_clear and one.gap > 0]
    return models[0] if len(models) > 1 and len(beaten) == len(models) - 1 else None


def sentences(leaderboard: Leaderboard) -> list[str]:
    """Return the finding. If a limit may have changed the order, that comes first."""
    return [*filter(None, [fairness.on_limits(leaderboard)]), *_on_results(leaderboard)]


def _on_results(leaderboard: Leaderboard) -> list[str]:
    models = leaderboard.models
    if not models:
        return list(_without_models(leaderboard))
    leader = models[0]
    if not any(row.overall.passes for row in models):
        who = f"{leader.contestant} fixed nothing" if len(models) == 1 else "No model fixed anything"
        return [f"{who} in {count(leader.overall.tasks, 'task')}.", _commonest_cause(models)]
    if len(models) == 1:
        first = [f"{leader.contestant} {_record(leader)}; on tasks like these its true rate is {_range(leader)}."]
    elif winner(models, leaderboard.comparisons):
        first = [
            f"{leader.contestant} is the clear winner: it {_record(leader)}, against "
            f"{percent(models[1].overall.rate)} for {models[1].contestant}."
        ]
    else:
        first = list(_no_winner(leaderboard))
    return [*first, *filter(None, [_cost(leaderboard), _memory(leader)])][:3]


def cautions(row: Row) -> list[str]:
    return [f"{times:,} {_CAUTIONS[name][times != 1]}" for name, times in row.cautions.items()]


def params(row: Row) -> str:
    """Return a row's parameters as one line, such as "reasoning_effort=high"."""
    return ", ".join(f"{name}={one if isinstance(one, str) else json.dumps(one)}" for name, one in row.params.items())


def warnings(leaderboard: Leaderboard) -> list[str]:
    """What a reader must know before trusting the figures."""
    found = [manifest.note for manifest in leaderboard.run.manifests if manifest.note]
    found += fairness.warnings(leaderboard)
    results = [stored.result for stored in leaderboard.run.attempts]
    if any(result.sandbox == "unconfined" for result in results):
        found.append("The sandbox was unconfined: code could reach the network and this machine's files.")
    resumable = [result for result in results if result.contestant not in leaderboard.run.replaced]
    if errors := Counter(headline(result)[:300] for result in resumable if result.verdict == "error"):
        found.append(
            f"{count(errors.total(), 'attempt')} ended in an error, which counts in no rate and is retried on resume. "
            f"{'Most often' if len(errors) > 1 else 'The error'}: {errors.most_common(1)[0][0]}"
        )
    if (more := leaderboard.run.unaccounted_usd) > 0.0001:
        found.append(
            f"Up to {usd(more)} more was spent than the results show, on calls that were lost, killed or not metered."
        )
    if skipped := sum(result.verdict == "skipped" for result in resumable):
        aside = (
            f" To favour nobody, the rates leave out {count(leaderboard.set_aside, 'attempt')} on the same tasks."
            * bool(leaderboard.set_aside)
        )
        found.append(
            f"The cap left {count(skipped, 'attempt')} unfinished.{aside} Raise max-cost and resume to finish."
        )
    if cut := [
        row.contestant
        for row in leaderboard.models
        if row.cautions.get("cut off", 0) * 10 > row.mean_steps * row.overall.attempts
    ]:
        found.append(f"Many replies of {some(cut)} were cut off, which lowers the rate. Raise max-tokens.")
    if cut := [row.contestant for row in leaderboard.models if "prompt cut" in row.cautions]:
        found.append(f"Ollama cut prompts of {some(cut)}, which lowers the rate. Raise context_window.")
    for row in leaderboard.rows:
        wrong = row.overall.attempts - row.overall.passes if row.model == GOLD else row.overall.passes
        if row.is_control and wrong:
            found.append(f"The control {row.model} went wrong on {count(wrong, 'attempt')}. Run `commitarena verify`.")
    return list(dict.fromkeys(found))


def percent(share: float | None) -> str:
    """Only all is 100% and only none is 0%."""
    if share is None:
        return "-"
    return f"{round(100 * share) if share in (0, 1) else min(max(round(100 * share), 1), 99)}%"


def _without_models(leaderboard: Leaderboard) -> Iterator[str]:
    controls = [row for row in leaderboard.rows if row.is_control and row.scores]
    if controls and len(controls) == len(leaderboard.rows):
        yield f"Only the controls ran: {' and '.join(f'{row.contestant} passed {row.overall}' for row in controls)}."
    else:
        yield "No model has a result that counts, so there is nothing to compare yet."


def _no_winner(leaderboard: Leaderboard) -> Iterator[str]:
    leader = leaderboard.models[0]
    beaten = {
        one.second for one in leaderboard.comparisons if one.first == leader.contestant and one.is_clear and one.gap > 0
    }
    rival = next(row for row in leaderboard.models[1:] if row.contestant not in beaten)
    gaps = differences(leader.scores, rival.scores)
    if not gaps:
        yield f"No clear winner: {leader.contestant} and {rival.contestant} have no task in common."
        return
    gap = abs(float(sum(gaps) / len(gaps)))
    yield (
        f"No clear winner: {leader.contestant} {_record(leader)} and {rival.contestant} {percent(rival.overall.rate)}"
        + (", a gap that chance could explain." if leader.overall.rate != rival.overall.rate else " too.")
    )
    needed = statistics.tasks_needed(gaps, max(gap, _GAP_THAT_MATTERS), len(leaderboard.comparisons))
    size = "this size" if gap >= _GAP_THAT_MATTERS else f"{_GAP_THAT_MATTERS * 100:.0f} points"
    if needed > len(gaps):
        yield f"About {statistics.rounded_up(needed):,} tasks would settle a gap of {size}."
    else:
        yield f"The run was large enough to show a gap of {size}, so the true gap is probably smaller than that."


def _record(row: Row) -> str:
    tally = row.overall
    if tally.attempts == tally.tasks:
        return f"fixed {tally.passes} of {count(tally.tasks, 'task')} ({percent(tally.rate)})"
    return f"averaged {percent(tally.rate)} over {count(tally.tasks, 'task')}"


def _range(row: Row) -> str:
    return f"probably between {percent(row.overall.low)} and {percent(row.overall.high)}"


def _cost(leaderboard: Leaderboard) -> str | None:
    leader = leaderboard.models[0]
    priced = [(row.cost_per_fix, row.contestant) for row in leaderboard.models if row.cost_per_fix is not None]
    if not any(cost for cost, _ in priced) or leader.cost_per_fix is None:
        return None
    cost, cheapest = min(priced)
    own = f"A fix costs {usd(leader.cost_per_fix)} with {leader.contestant}"
    if len(priced) > 1 and cost < leader.cost_per_fix:
        return f"{own}; {cheapest} is the cheapest, at {usd(cost)}."
    return f"{own}, and no other is cheaper." if len(priced) > 1 else f"{own}."


def _memory(row: Row) -> str:
    if not (row.before and row.after):
        return f"The cutoff of {row.contestant} is unknown, so it may have seen these fixes in training."
    if not row.after.own.attempts:
        return f"No task is dated after the cutoff of {row.contestant}, so it may have seen these fixes in training."
    if not row.before.own.attempts:
        return f"Every dated task is newer than the cutoff of {row.contestant}, so it cannot have seen those fixes."
    return f"{row.contestant} passed {row.after.own} after its cutoff and {row.before.own} before it."


def _commonest_cause(models: Sequence[Row]) -> str:
    totals = {name: sum(row.causes.get(name, 0) for row in models) for row in models for name in row.causes}
    return f"The commonest cause was: {max(totals, key=totals.__getitem__)}."
