"""`commitarena mine`: find tasks in histories, or say why one commit was left out."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.errors import ArenaError, InputError
from pytest_commitarena.mining import destinations, outcome_cache
from pytest_commitarena.mining.console import mine_all
from pytest_commitarena.mining.console.dry_run import dry_run
from pytest_commitarena.mining.miner import Miner, MiningRequest
from pytest_commitarena.mining.rejections import Outcome, Reason
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import OPTIONS, Settings, flag, loader, read_flags
from pytest_commitarena.tasks import sources
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.util import terminal
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import count, printable

if TYPE_CHECKING:
    from pytest_commitarena.mining.prompts.bug_reports.writing import ReportWriting


@dataclass(frozen=True)
class Mined:
    """What mining gave, and what its models cost."""

    miners: list[Miner]
    spent_usd: float
    status: int


def command(arguments: argparse.Namespace) -> int:
    """Mine the repositories and write their tasks files, or explain one commit for `--why`. Return the exit status."""
    if (settings := _settings(arguments)).why:
        terminal.console().print(_explain_commit(settings), soft_wrap=True)
        return 0
    return mine(arguments, is_whole_command=True).status


def _settings(arguments: argparse.Namespace) -> Settings:
    settings = settings_of(arguments)[0]
    if not arguments.out:  # The file's `out` is for runs, as is its `dry-run`.
        settings.out = None
    return settings


def mine(arguments: argparse.Namespace, *, is_whole_command: bool) -> Mined:
    """Mine the repositories. Unless `is_whole_command`, a run follows, which has its own use for the flags."""
    console, settings = terminal.console(), _settings(arguments)
    named = [str(OPTIONS["repo"].read([text], "REPO")) for text in arguments.repos]
    configs = loader.load_repos(read_flags(vars(arguments), "--"), named)
    has_model = any(config.writer or config.test_writer or config.setup_model for config in configs)
    ledger = Ledger(settings.max_cost) if has_model and not arguments.dry_run else None
    requests = []
    for config in configs:
        registry = Registry(config.settings)
        runners = registry.runners_for_mining()
        requests.append(
            MiningRequest(config, runners, registry.sandbox_config, registry.runner, registry.conventions, ledger)
        )
    has_writer = any(request.config.writer for request in requests)
    for name in ("max_cost", "max_tokens", "price"):
        if is_whole_command and getattr(arguments, name) and not has_model:
            helpers = ", ".join(f"--{flag(helper)}" for helper in loader.HELPERS)
            warn(f"--{flag(name)} has no effect, as `mine` calls a model only with one of {helpers}.")
    if arguments.dry_run:
        miners: list[Miner] = []
        errors = dry_run(console, settings, requests)
        if has_writer:
            console.print("A dry run calls no model, so no bug report was written.")
    else:
        writing = _open_writing(requests, ledger) if has_writer and ledger else None
        miners, errors = mine_all(console, settings, requests, keep=True, writing=writing)
        if is_whole_command:
            _print_next_step(console, miners, is_several=len(requests) > 1)
    return Mined(miners, ledger.spent if ledger else 0, _report_errors(errors, is_several=len(requests) > 1))


def _open_writing(requests: Sequence[MiningRequest], ledger: Ledger) -> ReportWriting:
    """Return the writers of bug reports. They are imported only here, so that plain mining starts fast."""
    from pytest_commitarena.mining.prompts.bug_reports.writing import ReportWriting

    return ReportWriting(requests, ledger)


def _report_errors(errors: Mapping[str, Exception], *, is_several: bool) -> int:
    """Print each failed repository's error, and return the exit status. A single repository's error is raised."""
    for name, error in errors.items():
        if not is_several:
            raise error
        text = str(error) if isinstance(error, ArenaError | OSError) else f"{error!r}. Mine it alone for a traceback."
        print(printable(f"\nerror: {name}: {text}"), file=sys.stderr)
    return 1 if errors else 0


def _print_next_step(console: Console, miners: Sequence[Miner], *, is_several: bool) -> None:
    """Print where the tasks are, and the one command that runs them all."""
    miners = [miner for miner in miners if miner.tasks and miner.path.exists()]
    if not miners:
        return
    lines = [""]
    total, place = count(sum(len(miner.tasks) for miner in miners), "task"), f"in {miners[0].path}"
    if is_several:
        lines += [f"{count(len(miner.tasks), 'task'):>11} in {miner.path}" for miner in miners]
        commits = Counter(task.commit for miner in miners for task in miner.tasks if task.commit)
        if repeated := sum(times > 1 for times in commits.values()):
            lines.append(f"These repositories share history: {count(repeated, 'commit')} would count more than once.")
        place = "in all"
    words = ["commitarena", "run", *(f"--tasks={shlex.quote(path)}" for path in _task_paths(miners, is_several))]
    words.append("--models=builtin/gold,builtin/noop")
    if any(miner.request.config.writer and task.issue for miner in miners for task in miner.tasks):
        words.append("--prompt=issue")
    if unwanted := sum(not miner.selection.wants(task.labels) for miner in miners for task in miner.tasks):
        lines.append(f"Kept from before, though `labels` does not select them: {count(unwanted, 'task')}.")
        if len({miner.selection.text for miner in miners}) == 1:
            words += ["-m", shlex.quote(miners[0].selection.text)]
    lines += [f"{total} {place}. Try them with the free controls, then with models:", f"  {' '.join(words)}"]
    console.print(printable("\n".join(lines)), soft_wrap=True)


def _task_paths(miners: Sequence[Miner], is_several: bool) -> list[str]:
    """Return the paths for `tasks`: the folder of all the files if it holds no other tasks, or else each file."""
    folder, own = miners[0].path.parent.parent, {miner.path.parent for miner in miners}
    if is_several and not (folder / tasks_file.NAME).exists():
        visible = set(folder.glob("[!.]*/"))
        others = (one for one in visible - own if sources.holds_tasks(one) and not _is_empty(one / tasks_file.NAME))
        if own <= visible and not any(others):
            return [str(folder)]
    return [str(miner.path) for miner in miners]


def _is_empty(path: Path) -> bool:
    """Return whether `path` is a valid tasks file with no task, as a repository that gave none leaves."""
    try:
        return not tasks_file.read(path).tasks
    except InputError:
        return False


def _explain_commit(settings: Settings) -> str:
    """Return why the commit that `--why` names was left out, with its log and a remedy, or that it is a task."""
    prefix = settings.why or ""
    paths = [destinations.file_for(settings.out)] if settings.out else []
    paths += sorted((settings.out or destinations.DEFAULT_FOLDER).glob(f"*/{tasks_file.NAME}"))
    files = [tasks_file.read(path) for path in paths if path.is_file()]
    for task in (task for file in files for task in file.tasks):
        if task.commit and task.commit.startswith(prefix):
            return f"{task.commit[:8]} is a task."
    rejected = [one for file in files for one in file.meta.get("rejected", [])]
    matching = [
        Outcome(one["commit"], None, one["reason"], one["detail"], remedy=one.get("remedy"))
        for one in rejected
        if one["commit"].startswith(prefix)
    ]
    outcome = outcome_cache.latest(prefix)
    cached_reason = outcome.reason if outcome else None
    matching.sort(key=lambda one: (one.reason == Reason.ELSEWHERE, one.reason != cached_reason))
    if matching and (outcome is None or outcome.reason != matching[0].reason):
        outcome = matching[0]
    if outcome is None:
        raise InputError(
            f"No commit that starts with {prefix} was looked at. Mine first, or name the tasks file with `out`."
        )
    if outcome.task:
        return f"{outcome.commit[:8]} is a task."
    summary = f"{outcome.commit[:8]} {outcome.reason}{': ' if outcome.detail else '.'}{outcome.detail}"
    advice = outcome.advice(Registry(settings).conventions)
    return printable("\n\n".join(filter(None, [summary, outcome.log.strip(), advice])))
