"""Say what mining found in a repository, why it left the rest out, and what would give more tasks."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from pytest_commitarena.mining import known_recipes
from pytest_commitarena.mining.candidates.queue import MAX_FAILURES, MAX_GAP
from pytest_commitarena.mining.miner import Miner
from pytest_commitarena.mining.rejections import LIKELY_TO_RECUR, Outcome, Reason, remedy_for
from pytest_commitarena.scoring import hidden_tests
from pytest_commitarena.tasks.conventions import Conventions
from pytest_commitarena.tasks.model import LABELS, Task
from pytest_commitarena.util.text import count, printable, some

_NEVER_VALIDATED = (Reason.NO_TESTS, Reason.NO_SOURCE, Reason.FIRST, Reason.MERGE, Reason.JOINS)
_UNSHALLOW = "Run `git fetch --unshallow`, then mine again."


def show(console: Console, miner: Miner, *, is_several: bool) -> None:
    """Print how far a miner has read, why it left commits out, and what is wrong with its tasks."""
    queue = miner.queue
    start = f"{miner.name}: " if is_several else ""
    text = f"Candidates: {len(queue.tried):,} of {count(len(queue.outcomes), 'commit')}."
    console.print(printable(f"\n{start}{text}"), style="bold" if is_several else None, soft_wrap=True)
    _print_rejections(console, queue.outcomes)
    if warning := unscored_tests_warning(queue.outcomes, miner.request.conventions):
        console.print(printable(warning), style="yellow", soft_wrap=True)
    for text in _recipe_notes(miner):
        console.print(printable(f"\n{text}"), soft_wrap=True)
    if miner.tasks and queue.is_complete and not miner.error and queue.tasks < miner.settings.max_tasks:
        style = "yellow" if queue.gave_up_on else None
        console.print(printable(_why_too_few(miner)), style=style, soft_wrap=True)
    if miner.tasks and (miner.without_issue is not None or miner.request.config.writer):
        console.print(printable(_issue_summary(miner.tasks, miner.without_issue or {}, miner.request.conventions)))
        if not (miner.request.config.writer or all(task.issue for task in miner.tasks)):
            console.print("To have a model write bug reports for the others, add --describe-with MODEL.")


def _recipe_notes(miner: Miner) -> list[str]:
    """Return what came of the project's CI and of a model, and the newest task's settings beyond the user's."""
    notes = list(miner.recipes.followed_jobs.values())
    if miner.repair:
        notes.append(miner.repair.summary())
    elif any(outcome.needs_repair for outcome in miner.queue.tried) and not miner.tasks:
        notes.append("To have a model look for a recipe that works, add --setup-with MODEL.")
    if miner.test_writer:
        notes.append(miner.test_writer.summary())
    task = next((outcome.task for outcome in miner.queue.tried if outcome.task), None)
    if task and (lines := known_recipes.as_settings(task.environment.recipe, known_recipes.given_by(miner.settings))):
        heading = "The tests need these settings. The tasks file remembers them, and commitarena.yaml takes them:"
        if model := task.environment.recipe.setup_model:
            heading = f"{model} wrote a part of this recipe, so read it first. {heading}"
        notes.append(f"{heading}\n{textwrap.indent(lines, '  ')}")
    return notes


def _print_rejections(console: Console, found: Sequence[Outcome]) -> None:
    reasons = Counter(outcome.reason for outcome in found if not outcome.task)
    if reasons:
        table = Table("commits", "left out because it", "such as", box=box.SIMPLE_HEAD, pad_edge=False)
        table.columns[0].justify = "right"
        for reason, times in reasons.most_common():
            table.add_row(f"{times:,}", reason, next(one.commit[:8] for one in found if one.reason == reason))
        console.print(table)


def unscored_tests_warning(found: Sequence[Outcome], conventions: Conventions) -> str:
    """Return a warning if some of the tasks' tests fail even with the human fix, or else an empty text."""
    healths = [one.health for one in found if one.task and one.health]
    unhealthy = [health for health in healths if health.failed or health.unloadable]
    if not unhealthy:
        return ""
    worst = max(unhealthy, key=lambda health: (health.failed, len(health.unloadable)))
    problems = []
    if worst.failed:
        problems.append(f"{count(worst.failed, 'test')} {'fails' if worst.failed == 1 else 'fail'}")
    if worst.unloadable:
        problems.append(f"{some(worst.unloadable, 2)} cannot be loaded")
    return (
        f"\nIn {count(len(unhealthy), 'task')}, some tests do not work even with the human fix, and are not "
        f"scored. At worst, {' and '.join(problems)}, most often with:\n  {worst.commonest_error}\n"
        + remedy_for(Reason.FAILS_AFTER, worst.commonest_error, conventions)
    )


def _issue_summary(tasks: Sequence[Task], without: Mapping[str, str], conventions: Conventions) -> str:
    issues = [task.issue for task in tasks if task.issue]
    reasons = Counter(without[task.id] for task in tasks if task.id in without and not task.issue)
    flags = Counter(label for task in tasks for label in task.labels if label.startswith("issue_"))
    unfair = {task.id: reason for task in tasks if (reason := hidden_tests.why_unfair(task, conventions))}
    reasons.update(unfair.values())
    fair = [task for task in tasks if task.issue and task.id not in unfair and "issue_quotes_fix" not in task.labels]
    lines = [f"\n{len(fair):,} of {count(len(tasks), 'task')} can be run with --prompt=issue."]
    writers = Counter(issue.writer for issue in issues if issue.writer)
    lines += [f"  In {times:,}, the issue was written by {writer}." for writer, times in writers.most_common()]
    lines += [f"  In {times:,}, {reason}." for reason, times in reasons.most_common()]
    lines += [f"  In {times:,}, {LABELS[label]} (marker {label})." for label, times in flags.most_common()]
    if unknown := sum(issue.is_edited is None and "://" in issue.source for issue in issues):
        lines.append(f"  In {unknown:,}, it takes a token to tell whether the issue was edited after the fix.")
    return "\n".join(lines)


def why_no_tasks(miner: Miner) -> str:
    found, history = miner.queue.outcomes, miner.history
    conventions = miner.request.conventions
    if history.is_shallow and not miner.queue.tried and len(found) < 20 and not history.is_cut_by_scan():
        return f"No task was found, for this clone is shallow. {_UNSHALLOW}"
    if not found:
        return "No commit lies in that range. Check `rev`, `since` and `until`."
    if miner.queue.tried:
        parts = [f"No task was found. {_commonest_failure(miner)}", _where_it_ended(miner), _without_runner(miner)]
        return "\n".join(filter(None, parts))
    at_tip = miner.reader.rejection_at_tip()
    if at_tip and at_tip.reason != Reason.NO_RUNNER:
        return (
            f"No task was found, for there are no tests at {miner.settings.rev}, and only a fix that came with a test "
            "can be a task. Check `rev` and `runner`, or write a task with `commitarena capture --check COMMAND`."
        )
    if at_tip:
        cause = ", ".join(filter(None, ["no runner knows these tests", at_tip.detail]))
        return f"No task was found, for {cause}. {at_tip.advice(conventions)}"
    lines = [
        f"No task was found. Of {count(len(found), 'commit')}, none has a fix of the right size and tests "
        "that a runner knows.",
        _where_it_ended(miner),
    ]
    # While `scan` hides older commits, the tests that a runner does know are the better hope.
    passed_over = (*_NEVER_VALIDATED, Reason.NO_RUNNER) if history.is_cut_by_scan() else _NEVER_VALIDATED
    for reason, times in Counter(one.reason for one in found if one.reason not in passed_over).most_common(2):
        usual = f"To take a commit that {reason} ({times:,} here): {remedy_for(reason, '', conventions)}"
        lines.append(_without_runner(miner) if reason == Reason.NO_RUNNER else usual)
    if not miner.settings.write_tests_with and any(one.reason == Reason.NO_TESTS for one in found):
        lines.append(remedy_for(Reason.NO_TESTS, "", conventions))
    return "\n".join(lines)


def why_out_of_time(miner: Miner) -> str:
    """Return why the time budget gave no task. More time is advised only if nothing else is known to be wrong."""
    lines = ["No task was found within `time-budget`."]
    has_failed = any(outcome.reason in LIKELY_TO_RECUR for outcome in miner.queue.tried)
    if has_failed:
        lines.append(_commonest_failure(miner))
    for commit, progress in miner.cut_short.items():
        trouble = f" Its last try failed: {progress.trouble}" if progress.trouble else ""
        lines.append(f"{commit[:8]} was still {progress.stage}.{trouble}")
    if troubles := [progress.trouble for progress in miner.cut_short.values() if progress.trouble]:
        lines.append("" if has_failed else remedy_for(Reason.NO_START, troubles[0], miner.request.conventions))
    elif not has_failed:
        lines.append("Raise it: all that was built, and each run of the tests that was finished, is cached.")
    return "\n".join(filter(None, lines))


def _why_too_few(miner: Miner) -> str:
    parts = [f"Found {miner.queue.tasks:,} of {count(miner.settings.max_tasks, 'task')}. {_where_it_ended(miner)}"]
    if miner.queue.gave_up_on:
        parts.append(_commonest_failure(miner))
    return "\n".join(filter(None, [*parts, _without_runner(miner)]))


def _where_it_ended(miner: Miner) -> str:
    settings = miner.settings
    go_on = f"To go on regardless, set `scan` to more than {len(miner.queue.outcomes):,}."
    if miner.queue.gave_up_on:
        return f"Mining stopped after {MAX_FAILURES} failures of one kind with no task between them. {go_on}"
    if miner.queue.has_met_gap:
        return f"Mining stopped after {MAX_GAP:,} commits with no candidate. {go_on}"
    if miner.history.is_cut_by_scan():
        return f"`scan` ended the search at {count(settings.scan or 0, 'commit')}. Raise it, or leave it out."
    if miner.history.is_shallow:
        return f"This clone is shallow. {_UNSHALLOW}"
    if settings.since or settings.until:
        return "Every commit within `since` and `until` was read. Widen them for more."
    return "The whole history was read."


def _without_runner(miner: Miner) -> str:
    """Return how to take the commits whose tests no runner knows, or "" if there is none."""
    found = [one for one in miner.queue.outcomes if one.reason == Reason.NO_RUNNER]
    if not found:
        return ""
    seen = ", ".join(filter(None, [f"{len(found):,} here", found[0].detail]))
    return f"To take a commit that {Reason.NO_RUNNER} ({seen}): {found[0].advice(miner.request.conventions)}"


def _commonest_failure(miner: Miner) -> str:
    tried = [outcome for outcome in miner.queue.tried if not outcome.task]
    reason = miner.queue.gave_up_on or Counter(outcome.reason for outcome in tried).most_common(1)[0][0]
    alike = [outcome for outcome in tried if outcome.reason == reason]
    detail = Counter(outcome.detail for outcome in alike).most_common(1)[0][0]
    example = next(outcome for outcome in alike if outcome.detail == detail)
    lines = [f"Most often ({len(alike):,} of {len(tried):,}), a commit {reason}{f' ({detail})' if detail else ''}."]
    lines.append(example.advice(miner.request.conventions))
    if example.log:
        lines += [f"The log: commitarena mine --why {example.commit[:8]}", "After fixing this machine, add --retry."]
    return "\n".join(filter(None, lines))
