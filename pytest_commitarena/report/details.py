"""What the page shows when a cell is opened. All of it together has a size limit; the run folder has the rest."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pytest_commitarena.contestants.controls import CONTROL
from pytest_commitarena.report.leaderboard import LONG_VERBATIM
from pytest_commitarena.runs.explain import headline
from pytest_commitarena.runs.stored import Stored, StoredRun
from pytest_commitarena.util.text import compact, count, duration, printable, shorten, usd

MAX_BYTES = 11 << 20
_MOST_FOR_ONE = 300_000
_LEAST_TEXT = 60


def as_json(run: StoredRun) -> str:
    """Safe inside a script element. What a small attempt leaves of its share goes to those after it."""
    task_ids = list(dict.fromkeys(stored.result.task_id for stored in run.attempts))
    share = MAX_BYTES // 8 // max(len(task_ids), 1)
    tasks = {
        name: {"title": run.tasks[name].title, "fix": shorten(run.tasks[name].fix_diff, share // 2)}
        for name in task_ids
    }
    head = _encode(tasks)
    room, parts = MAX_BYTES - len(head), []
    for number, stored in enumerate(run.attempts):
        parts.append(_fitted(stored, min(room // (len(run.attempts) - number), _MOST_FOR_ONE)))
        room -= len(parts[-1])
    return f'{{"tasks":{head},"attempts":[{",".join(parts)}]}}'


def _fitted(stored: Stored, room: int) -> str:
    result, steps = stored.whole(), list(_steps(stored))
    facts = [
        usd(result.price_usd),
        count(result.steps, "step"),
        f"{compact(result.tokens_in + result.tokens_out)} tokens",
        duration(result.wall_time_s),
    ]
    facts = facts if result.steps else []
    if result.similarity is not None and not result.model.startswith(CONTROL):
        facts.append(f"{result.similarity:.0%} like the human fix")
        if result.verbatim_tokens >= LONG_VERBATIM:
            facts.append(f"{result.verbatim_tokens} tokens in a row match it verbatim")
    lists = {
        "Still failing": result.still_failing,
        "Broken by the change": result.broken,
        "Evidence of tampering": result.evidence,
        "Worth a look": result.worth_a_look,
        "Ignored edits": result.ignored_test_edits,
        "Left behind for their size": result.passed_over,
        "The diff was repaired": result.repaired,
    }
    fixed = {
        "task": result.task_id,
        "contestant": result.contestant,
        "number": result.attempt,
        "verdict": result.verdict,
    }
    fixed |= {"facts": facts, "files": [name for name in (result.changes_file, result.trajectory_file) if name]}
    limit = room
    while True:
        each = max(limit // (2 * len(steps) or 1), _LEAST_TEXT)
        kept = max(limit // (4 * _LEAST_TEXT), 2)
        shown = (
            steps
            if len(steps) <= kept
            else [*steps[: kept // 2], ["gap", "More steps are in the run folder."], *steps[-(kept // 2) :]]
        )
        varying = {
            "headline": _cut(headline(result), limit),
            "patch": _cut(result.patch, limit // 2),
            "output": _cut(result.output or result.message.partition("\n")[2], limit // 6),
            "lists": {
                title: [_cut(name, 200) for name in names[: max(limit // 1000, 1)]]
                + ["..."] * (len(names) > max(limit // 1000, 1))
                for title, names in lists.items()
                if names
            },
            "steps": [[kind, _cut(text, each)] for kind, text in shown],
        }
        encoded = _encode(fixed | varying)
        if len(encoded) <= room or limit < _LEAST_TEXT:
            return encoded
        limit = limit * 2 // 3


def _steps(stored: Stored) -> Iterator[list[str]]:
    messages: list[dict[str, Any]] = []
    with suppress(ValueError, KeyError, TypeError):
        messages = json.loads(stored.folder.read(stored.result.trajectory_file) or b"")["messages"]
    for message in messages:
        role = message.get("role")
        if reasoning := message.get("reasoning_content"):
            yield ["reasoning", str(reasoning)]
        if content := message.get("content"):
            yield [str(role), content if isinstance(content, str) else json.dumps(content)]
        for call in message.get("tool_calls") or []:
            function = call.get("function", {})
            text = f"{function.get('name')} {function.get('arguments')}"
            with suppress(ValueError, KeyError, TypeError):
                text = str(json.loads(function["arguments"])["command"])
            yield ["command", text]


def _cut(text: str, limit: int) -> str:
    return printable(shorten(text, max(limit, _LEAST_TEXT)))


def _encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c").replace(">", "\\u003e")
