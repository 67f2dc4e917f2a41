"""Pack what the HTML page embeds, from which it shows an attempt's diff, log and steps.

Each task's part is compressed by itself, and the page unpacks one when it is opened. In a large run, long texts are
shortened and outputs left out, but a failure keeps every command. The run folder has everything in full.
"""

from __future__ import annotations

import base64
import itertools
import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pytest_commitarena.report.analysis.attempts import check_status, has_long_verbatim_match
from pytest_commitarena.report.analysis.leaderboard import is_control
from pytest_commitarena.report.analysis.provenance import uses_issues
from pytest_commitarena.report.formats.page import host_paths
from pytest_commitarena.report.text.attempt import Failure, describe_size, first_failure
from pytest_commitarena.report.text.values import percent
from pytest_commitarena.runs.identity import HIDDEN
from pytest_commitarena.runs.result import Result, headline
from pytest_commitarena.runs.stored import Stored, StoredRun
from pytest_commitarena.tasks import diffs
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.tasks.repos import credentials
from pytest_commitarena.util.text import compact, count, duration, fair_share, hide, printable, shorten, usd

MAX_CHARACTERS = 40_000_000
"""The attempts share these equally. Compressed, they take about a quarter as many bytes."""
_MAX_PER_ATTEMPT = 300_000
_MIN_ROOM_FOR_ALL_STEPS = 2000
"""With less for each attempt, only those that are no fix have their steps."""
_MIN_TEXT_LENGTH, _MIN_COMMAND_LENGTH, _MIN_FAILURE_LENGTH = 60, 200, 240
_MAX_READ_FOR_A_FAILURE = 2


class _Step(NamedTuple):
    """One entry of a trajectory as the page shows it: a message, the model's reasoning or a command."""

    kind: str
    """A message's role, "reasoning" or "command". attempt.js gives each its title."""
    text: str


def packed(run: StoredRun) -> dict[str, str]:
    """Return, for each task, the JSON of its details and its attempts', compressed with zlib and in base64.

    That has no slash, so that nothing in it can be taken for one of the host's paths.
    """
    by_task: dict[str, list[Stored]] = defaultdict(list)
    for stored in run.attempts_to_show():
        by_task[stored.result.task_id].append(stored)
    room = min(MAX_CHARACTERS // max(len(run.attempts), 1), _MAX_PER_ATTEMPT)
    without_paths, parts = host_paths.remover(run), {}
    for name, attempts in by_task.items():
        content = _task_details(run, run.tasks[name], attempts, room)
        content["attempts"] = [_attempt_details(stored, room) for stored in attempts]
        parts[name] = base64.urlsafe_b64encode(zlib.compress(without_paths(json.dumps(content)).encode())).decode()
    return parts


def _task_details(run: StoredRun, task: Task, attempts: Sequence[Stored], room: int) -> dict[str, object]:
    """Return a task's title, date, failure and human fix, in about `room` characters."""
    fix = hide(diffs.without_files(task.fix_diff, credentials.is_credentials_file), run.removed_secrets)
    return {
        "isAnonymous": run.is_anonymous,
        "title": task.title,
        "date": task.public_date and str(task.public_date.date()),
        "failure": _shorten_failure(_failure_before_any_change(run, task, attempts), room // 4),
        "fix": shorten(fix, room // 2),
    }


def _failure_before_any_change(run: StoredRun, task: Task, attempts: Sequence[Stored]) -> Failure | None:
    """Return how the bug shows in the tests. If no attempt recorded that, return only a failing test's name.

    A task does not store it. An attempt that changed nothing has it, and so has a prompt that shows the tests.
    """
    unchanged = [stored for stored in attempts if stored.result.verdict == "fail" and not stored.result.patch]
    prompted = [
        stored
        for stored in attempts
        if stored.result.steps and not uses_issues(run.contestants[stored.result.contestant])
    ]
    outputs = (stored.whole().output for stored in unchanged[:_MAX_READ_FOR_A_FAILURE])
    prompts = map(_first_prompt, prompted[:_MAX_READ_FOR_A_FAILURE])
    for text in itertools.chain(outputs, prompts):
        if failure := first_failure(text):
            return failure
    return Failure(task.fail_to_pass[0], "") if task.fail_to_pass else None


def _first_prompt(stored: Stored) -> str:
    return next((step.text for step in _read_steps(stored) if step.kind == "user"), "")


def _attempt_details(stored: Stored, room: int) -> dict[str, object]:
    """Return one attempt's details, in about `room` characters."""
    result = stored.whole()
    steps = [] if result.is_fix and room < _MIN_ROOM_FOR_ALL_STEPS else _read_steps(stored)
    shown_steps = _shorten_steps(steps, room // 2)
    examples = result.counterexamples
    return {
        "check": check_status(result),
        "facts": _describe_figures(result),
        "files": [name for name in (result.changes_file, result.trajectory_file) if name],
        "headline": _shorten_text("" if result.message == HIDDEN else headline(result), room // 4),
        "failure": _shorten_failure(first_failure(result.output), room // 8),
        "patch": _shorten_text(result.patch, room // 4),
        "ignored": _shorten_text(_ignored_diff(stored), room // 8),
        "counterexamples": [_shorten_text(example, room // (4 * len(examples))) for example in examples],
        "output": _shorten_text(result.output or result.message.partition("\n")[2], room // 8),
        "lists": {title: _shorten_list(items, room) for title, items in _titled_lists(result).items() if items},
        "steps": shown_steps,
        "hasOnlyCommands": len(shown_steps) < len(steps),
    }


def _ignored_diff(stored: Stored) -> str:
    """Return the part of an attempt's change that scoring set aside, such as its edits to tests."""
    ignored = {path for path in stored.result.ignored_test_edits if not credentials.is_credentials_file(path)}
    if not ignored:
        return ""
    return hide(diffs.only_files(stored.read(stored.result.changes_file) or b"", ignored), stored.secrets)


def _describe_figures(result: Result) -> list[str]:
    phrases = []
    if result.steps:
        phrases += [
            usd(result.price_usd),
            count(result.steps, "step"),
            f"{compact(result.tokens_in + result.tokens_out)} tokens",
            duration(result.wall_time_s),
        ]
    if size := describe_size(result):
        phrases.append(size)
    if result.similarity is not None and not is_control(result.model):
        phrases.append(f"{percent(result.similarity)} like the human fix")
        if has_long_verbatim_match(result):
            phrases.append(f"{result.verbatim_tokens} tokens in a row match it verbatim")
    return phrases


def _titled_lists(result: Result) -> dict[str, list[str]]:
    return {
        "Still failing": result.still_failing,
        "Broken by the change": result.broken,
        "Evidence of tampering": result.evidence,
        "Worth a look": result.worth_a_look,
        "Ignored, as tests or files that configure them": result.ignored_test_edits,
        "Left behind for their size": result.passed_over,
        "The diff was repaired": result.repaired,
    }


def _read_steps(stored: Stored) -> list[_Step]:
    """Return an attempt's steps without secrets. A model can print the tests' variables."""
    steps = list(_steps_as_stored(stored))
    return [_Step(kind, hide(text, stored.secrets)) for kind, text in steps] if stored.secrets else steps


def _steps_as_stored(stored: Stored) -> Iterator[_Step]:
    """Yield the steps in an attempt's trajectory file. A file that is missing or damaged has none."""
    messages: list[dict[str, Any]] = []
    with suppress(ValueError, KeyError, TypeError):
        messages = json.loads(stored.read(stored.result.trajectory_file) or b"")["messages"]
    for message in messages:
        if reasoning := message.get("reasoning_content"):
            yield _Step("reasoning", str(reasoning))
        if content := message.get("content"):
            yield _Step(str(message.get("role")), content if isinstance(content, str) else json.dumps(content))
        for call in message.get("tool_calls") or []:
            function = call.get("function", {})
            text = f"{function.get('name')} {function.get('arguments')}"
            with suppress(ValueError, KeyError, TypeError):
                text = str(json.loads(function["arguments"])["command"])
            yield _Step("command", text)


def _shorten_steps(steps: Sequence[_Step], room: int) -> list[_Step]:
    """Fit the steps into about `room` characters: shorten the longest, and if need be keep only the commands."""
    if len(steps) * _MIN_TEXT_LENGTH > room:
        steps = [step for step in steps if step.kind == "command"]
    limit = fair_share((len(step.text) for step in steps), room)
    return [
        _Step(kind, _shorten_text(text, max(limit, _MIN_COMMAND_LENGTH) if kind == "command" else limit))
        for kind, text in steps
    ]


def _shorten_list(items: Sequence[str], limit: int) -> list[str]:
    """Return the first items of a list, one for each 1,000 characters of `limit`, and "..." if there are more."""
    max_items = max(limit // 1000, 1)
    shown = [_shorten_text(item, 200) for item in items[:max_items]]
    if len(items) > max_items:
        shown.append("...")
    return shown


def _shorten_failure(failure: Failure | None, limit: int) -> Failure | None:
    """Return a failure with only the first `limit` characters of each part. It keeps more than other texts do."""
    limit = max(limit, _MIN_FAILURE_LENGTH)
    return failure and Failure(printable(failure.test[:limit]), printable(failure.lines[:limit]))


def _shorten_text(text: str, limit: int) -> str:
    return printable(shorten(text, max(limit, _MIN_TEXT_LENGTH)))


def encode_for_script(value: object) -> str:
    """Return compact JSON with `<` and `>` escaped, so that it cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c").replace(">", "\\u003e")
