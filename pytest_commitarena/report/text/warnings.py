"""Collect the warnings that a reader must see before trusting the report's figures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from pytest_commitarena.contestants.controls import GOLD
from pytest_commitarena.report.analysis import fairness
from pytest_commitarena.report.analysis.attempts import CUT_OFF, PROMPT_CUT
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.provenance import PromptWriters, competing_test_writers
from pytest_commitarena.report.text.values import count_passes
from pytest_commitarena.runs import identity
from pytest_commitarena.runs.result import Result, headline
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util.text import count, some, usd

VERIFY_ADVICE = "`commitarena verify RUN` checks the passes of Python tasks, at no model cost."


def caveats(leaderboard: Leaderboard) -> list[str]:
    """Return what must be read before the recommendation: that a limit or uneven checks may decide the order."""
    return [*_limit_caveats(leaderboard), *_uneven_check_caveats(leaderboard)]


def all_warnings(leaderboard: Leaderboard) -> list[str]:
    """Return every other warning about the run, each once, in the order in which they are shown."""
    run = leaderboard.run
    found = [
        *(manifest.note for manifest in run.manifests if manifest.note),
        *(row.note for name, row in run.contestants.items() if row.note and name not in run.replaced),
        *_same_label_warnings(leaderboard),
        *_prompt_change_warnings(leaderboard),
        *_environment_warnings(leaderboard),
        *_ripgrep_warnings(leaderboard),
        *_provider_warnings(leaderboard),
        *_uneven_check_warnings(leaderboard),
        *_bug_report_warnings(leaderboard.prompt_writers),
        *_written_test_warnings(run),
        *_sandbox_warnings(run),
        *_error_warnings(run),
        *_spending_warnings(leaderboard),
        *_truncation_warnings(leaderboard),
        *_control_warnings(leaderboard),
    ]
    return list(dict.fromkeys(found))


def _limit_caveats(leaderboard: Leaderboard) -> Iterator[str]:
    parts, settings = [], set[str]()
    for row in leaderboard.models:
        if row.contestant in leaderboard.run.replaced:
            continue  # Its limits have been changed already.
        if limits := fairness.decisive_limits(leaderboard, row):
            failures = " and ".join(f"{count(times, 'attempt')} at {setting}" for setting, times in limits.items())
            parts.append(f"{row.contestant} failed {failures}")
            settings.update(limits)
    if parts:
        yield (
            f"A limit may have decided this order: {some(parts)}, which is enough to change it. "
            f"Raise {' and '.join(sorted(settings))} before you choose."
        )


def _uneven_check_caveats(leaderboard: Leaderboard) -> Iterator[str]:
    choice = leaderboard.recommendation
    if choice and leaderboard.has_doubts and (unchecked := fairness.missed_checks(leaderboard).get(choice.best)):
        yield (
            f"The recommendation may be wrong: {count_passes(unchecked)} of {choice.best} went unchecked, while other "
            f"models lost passes to the checks. {VERIFY_ADVICE}"
        )


def _same_label_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    run = leaderboard.run
    for row in leaderboard.rows:
        if (newer := run.newest[row.contestant]) != row.contestant:
            changes = "; ".join(identity.between_rows(run.contestants[row.contestant], run.contestants[newer]))
            text = f"{newer} is a later row than {row.contestant}, with a change of {changes}."
            yield f"{text} The earlier one is unfinished, so it does not compete." if row.is_left_behind else text


def _prompt_change_warnings(leaderboard: Leaderboard) -> Iterator[str]:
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


def _environment_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    counted = (result for results in leaderboard.counted.values() for result in results)
    if mixed := fairness.tasks_in_several_environments(counted):
        yield (
            f"The results for {count(len(mixed), 'task')} ({some(mixed)}) come from different environments, such as "
            "other pins or another `setup`, so they may not be comparable. To be sure, run them in a new folder."
        )


def _ripgrep_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    shares = []
    for name, results in leaderboard.counted.items():
        if times := sum(result.lacked_ripgrep for result in results):
            shares.append(f"{times:,} of {count(len(results), 'attempt')} of {name}")
    if shares:
        yield (
            f"The agent had no `rg` in {', '.join(shares)}, as it could not be downloaded from conda-forge, or does "
            "not run in the sandbox. Add ripgrep to this machine's system or to `base-image`, or set "
            "COMMITARENA_CONDA_MIRROR."
        )


def _provider_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    for row in leaderboard.models:
        if times := sum(result.stop_reason == "provider_error" for result in leaderboard.counted[row.contestant]):
            yield (
                f"The provider of {row.contestant} failed in {count(times, 'attempt')} whose change passed already. "
                "These count as passes, and other attempts that it failed in do not count, so the rate may be too high."
            )


def _uneven_check_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    if missed := fairness.missed_checks(leaderboard):
        parts = some(f"{count_passes(times)} of {name}" for name, times in missed.items())
        yield (
            f"The confirmed rates may not be comparable: other passes were checked, but not {parts}. "
            f"Only a checked pass can get a counterexample. {VERIFY_ADVICE}"
        )


def _bug_report_warnings(writers: PromptWriters) -> Iterator[str]:
    if mixed := sorted(task for task, by_row in writers.texts.items() if len(set().union(*by_row.values())) > 1):
        yield (
            f"The run folders have different bug reports for {count(len(mixed), 'task')} ({some(mixed)}), so "
            "their attempts did not get the same prompt. For a fair comparison, run them from one tasks file."
        )
    for writer, rows in sorted(writers.own_rows.items()):
        names = "" if rows == {writer} else f", as {some(sorted(rows))}"
        yield (
            f"{writer} wrote the prompts of {count(len(writers.tasks[writer]), 'task')} and also competes{names}. "
            "Its own wording may favour it. To rule that out, give `describe-with` a model that does not compete."
        )


def _written_test_warnings(run: StoredRun) -> Iterator[str]:
    for writer, (tasks, rows) in sorted(competing_test_writers(run).items()):
        names = "" if rows == {writer} else f", as {some(sorted(rows))}"
        yield (
            f"{writer} wrote the tests of {count(len(tasks), 'task')} and also competes{names}. They may suit its own "
            "way of fixing. To rule that out, give `write-tests-with` a model that does not compete."
        )


def _sandbox_warnings(run: StoredRun) -> Iterator[str]:
    if any(stored.result.sandbox == "unconfined" for stored in run.attempts):
        yield "The sandbox was unconfined: code could reach the network and this machine's files."


def _error_warnings(run: StoredRun) -> Iterator[str]:
    if errors := Counter(headline(result)[:300] for result in _resumable_results(run) if result.verdict == "error"):
        yield (
            f"{count(errors.total(), 'attempt')} ended in an error, which counts in no rate and is retried on resume. "
            f"{'Most often' if len(errors) > 1 else 'The error'}: {errors.most_common(1)[0][0]}"
        )


def _spending_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    if (more := leaderboard.run.unaccounted_usd) > 0.0001:
        text = f"Up to {usd(more)} more was spent than the results show, on calls that were lost, killed or not metered"
        mined_here = any(
            one.settings.get("describe_with") and not one.settings.get("tasks") for one in leaderboard.run.manifests
        )
        yield f"{text}, or that wrote bug reports." if mined_here else f"{text}."
    if skipped := sum(result.is_capped for result in _resumable_results(leaderboard.run)):
        text = f"The cap left {count(skipped, 'attempt')} unfinished."
        if uncounted := leaderboard.uncounted_attempts:
            text += f" To favour nobody, the rates leave out {count(uncounted, 'attempt')} on the same tasks."
        yield f"{text} Raise max-cost and resume to finish."


def _truncation_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    if names := [row.contestant for row in leaderboard.models if _many_replies_were_cut_off(row)]:
        yield f"Many replies of {some(names)} were cut off, which lowers the rate. Raise max-tokens."
    if names := [row.contestant for row in leaderboard.models if PROMPT_CUT.key in row.cautions]:
        yield f"Ollama cut prompts of {some(names)}, which lowers the rate. Raise context_window."


def _control_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    for row in leaderboard.rows:
        not_fixed = row.overall.attempts - row.overall.passes + row.doubted_passes
        wrong = not_fixed if row.model == GOLD else row.overall.passes
        if row.is_control and wrong:
            yield f"The control {row.model} went wrong on {count(wrong, 'attempt')}. Run `commitarena verify`."


def _many_replies_were_cut_off(row: Row) -> bool:
    replies = row.mean_steps * row.overall.attempts
    return row.cautions.get(CUT_OFF.key, 0) * 10 > replies


def _resumable_results(run: StoredRun) -> list[Result]:
    """Return the results of the rows that a resume can add to, which are those that were not replaced."""
    return [stored.result for stored in run.attempts if stored.result.contestant not in run.replaced]
