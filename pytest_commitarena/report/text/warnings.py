"""Collect the warnings that a reader must see before trusting the report's figures."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from pytest_commitarena.contestants.controls import GOLD
from pytest_commitarena.report.analysis import fairness
from pytest_commitarena.report.analysis.attempts import CUT_OFF, PROMPT_CUT
from pytest_commitarena.report.analysis.leaderboard import Leaderboard, Row
from pytest_commitarena.report.analysis.provenance import PromptWriters, competing_test_writers
from pytest_commitarena.runs import identity
from pytest_commitarena.runs.result import CAUSES, Result, headline
from pytest_commitarena.runs.stored import StoredRun
from pytest_commitarena.util.text import count, some, usd


def all_warnings(leaderboard: Leaderboard) -> list[str]:
    """Return every warning about the run, each once, in the order in which they are shown."""
    run = leaderboard.run
    found = [
        *(manifest.note for manifest in run.manifests if manifest.note),
        *(row.note for name, row in run.contestants.items() if row.note and name not in run.replaced),
        *_same_label_warnings(leaderboard),
        *_never_loaded_warnings(leaderboard),
        *_prompt_change_warnings(leaderboard),
        *_environment_warnings(leaderboard),
        *_ripgrep_warnings(leaderboard),
        *_provider_warnings(leaderboard),
        *_failed_alike_warnings(leaderboard),
        *_bug_report_warnings(leaderboard.prompt_writers),
        *_competing_writer_warnings(leaderboard),
        *_sandbox_warnings(run),
        *_error_warnings(run),
        *_spending_warnings(leaderboard),
        *_truncation_warnings(leaderboard),
        *_control_warnings(leaderboard),
    ]
    return list(dict.fromkeys(found))


def _same_label_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    run = leaderboard.run
    for row in leaderboard.rows:
        if (newer := run.newest[row.contestant]) != row.contestant:
            changes = "; ".join(identity.between_rows(run.contestants[row.contestant], run.contestants[newer]))
            text = f"{newer} is a later row than {row.contestant}, with a change of {changes}."
            yield f"{text} The earlier one is unfinished, so it does not compete." if row.is_left_behind else text


def _never_loaded_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    for name, titles in leaderboard.never_loaded.items():
        yield (
            f"{name} does not compete: it differs from another row only in {some(titles)}, which never reached the "
            "model. Does its harness read these files?"
        )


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


def _failed_alike_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    if tasks := fairness.tasks_failed_alike(leaderboard):
        listed = some(f"{task} ({CAUSES[cause].title.lower()})" for task, cause in tasks.items())
        yield f"Every model failed {count(len(tasks), 'task')} in the same way, so the task may be at fault: {listed}."


def _bug_report_warnings(writers: PromptWriters) -> Iterator[str]:
    if mixed := sorted(task for task, by_row in writers.texts.items() if len(set().union(*by_row.values())) > 1):
        yield (
            f"The run folders have different bug reports for {count(len(mixed), 'task')} ({some(mixed)}), so "
            "their attempts did not get the same prompt. For a fair comparison, run them from one tasks file."
        )


def _competing_writer_warnings(leaderboard: Leaderboard) -> Iterator[str]:
    prompts = leaderboard.prompt_writers
    of_prompts = {writer: (prompts.tasks[writer], rows) for writer, rows in prompts.own_rows.items()}
    of_tests = competing_test_writers(leaderboard.run)
    for what, setting, writers in (("prompts", "describe-with", of_prompts), ("tests", "write-tests-with", of_tests)):
        for writer, (tasks, rows) in sorted(writers.items()):
            names = "" if rows == {writer} else f", as {some(sorted(rows))}"
            yield (
                f"{writer} wrote the {what} of {count(len(tasks), 'task')} and also competes{names}. "
                f"They may favour it. To rule that out, give `{setting}` a model that does not compete."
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
        if wrong := control_faults(row):
            yield f"The control {row.model} went wrong on {count(wrong, 'attempt')}. Run `commitarena verify`."


def control_faults(row: Row) -> int:
    """Count a control's wrong verdicts: gold must fix every task, and the others pass none. A model has none."""
    if row.model == GOLD:
        return row.overall.attempts - row.overall.passes
    return row.overall.passes + row.doubted_passes if row.is_control else 0


def _many_replies_were_cut_off(row: Row) -> bool:
    replies = row.mean_steps * row.overall.attempts
    return row.cautions.get(CUT_OFF.key, 0) * 10 > replies


def _resumable_results(run: StoredRun) -> list[Result]:
    """Return the results of the rows that a resume can add to, which are those that were not replaced."""
    return [stored.result for stored in run.attempts if stored.result.contestant not in run.replaced]
