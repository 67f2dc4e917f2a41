"""`dry-run`: what each model's attempts might cost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pytest
from rich import box
from rich.table import Table

from pytest_commitarena.contestants.conversation import prompt_room
from pytest_commitarena.contestants.oneshot import MAX_CODE
from pytest_commitarena.models.gateway import reply_limit
from pytest_commitarena.plugin.items import AttemptItem
from pytest_commitarena.plugin.preparation import Preparation
from pytest_commitarena.plugin.progress import open_console
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.lineup import Seat
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.text import printable, usd

# Steps, and tokens for each step's reply and output.
_SHORT, _LONG = (3, 100, 300), (10_000, 600, 1500)
_THEIR_PROMPT = 15_000
"""Tokens that an outside agent's own instructions and tools may take."""


class Estimate:
    def __init__(self, prepared: Preparation) -> None:
        self._prepared = prepared
        self._tasks: dict[str, list[Task]] = defaultdict(list)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        tasks, out = {task.id: task for task in self._prepared.tasks}, self._prepared.plan.settings.out
        done = {result.key for _, result in RunFolder(out).lines() if result.is_finished} if out else set()
        for item in session.items:
            if isinstance(item, AttemptItem) and item.attempt not in done:
                self._tasks[item.attempt.contestant].append(tasks[item.attempt.task_id])

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        terminalreporter.section("dry run: nothing was spent")
        terminalreporter.flush()
        table = Table(
            "contestant", "attempts", "from", "to", "price", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
        )
        table.columns[0].overflow = "fold"
        highest = 0.0
        for seat in self._prepared.seats:
            tasks = self._tasks[seat.entrant.label]
            low, high = (cost(seat, tasks, *shape) for shape in (_SHORT, _LONG))
            highest += high
            table.add_row(printable(seat.entrant.label), str(len(tasks)), usd(low), usd(high), seat.participant.price)
        console, cap = open_console(config), self._prepared.cap
        console.print(table)
        console.print(
            "\nThe low figure is for three short steps, the high one for every step used, with no cached prompts."
        )
        console.print(
            f"The cap is {usd(cap)}"
            + (", so the run may stop early. Raise it with `max-cost`." if highest > cap else ".")
        )


def cost(seat: Seat, tasks: Sequence[Task], steps: int, reply: int, output: int) -> float:
    entrant, endpoint = seat.entrant, seat.endpoint
    if endpoint is None:
        return 0
    if entrant.harness == "diff":  # The one step's "output" is the code that the prompt shows.
        steps, reply, output = 1, 4 * reply, min(15 * output, MAX_CODE // 4)
    reply = min(reply, reply_limit(endpoint, entrant.max_tokens, endpoint.window))
    room = prompt_room(entrant.window, entrant.max_tokens) or 10**9
    notes = len(entrant.context.text) if entrant.context and entrant.context.in_prompt else 0
    total = 0.0
    for task in tasks:
        problem = task.issue.body if task.issue and entrant.prompt == "issue" else task.prompt
        first = (len(problem) + notes) // 4 + output + (300 if entrant.harness in ("agent", "diff") else _THEIR_PROMPT)
        total += sum(
            endpoint.price.of(min(first + step * (reply + output), room), reply)
            for step in range(min(steps, entrant.max_steps))
        )
    return total
