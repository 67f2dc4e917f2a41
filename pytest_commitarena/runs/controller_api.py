"""The calls that an attempt makes to the controller. A worker makes them over a channel, with no key and no clone."""

from __future__ import annotations

from typing import Protocol

from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Reply, ResponseChunk
from pytest_commitarena.runs.result import Attempt, Result, Submission
from pytest_commitarena.tasks.model import Task


class ControllerAPI(Protocol):
    """What an attempt asks of the controller, in this order: `begin`, its task, model calls, `submit`, `finish`."""

    def begin(self, attempt: Attempt) -> Result | Submission | None:
        """Open an attempt. Return the result to replay, or a submission that only needs scoring, or None to start."""

    def task(self, task_id: str) -> Task:
        """Return the task with this id."""

    def tree(self, task_id: str) -> bytes:
        """Return the task's snapshot, compressed."""

    def chat(self, attempt: Attempt, request: ChatRequest) -> Reply:
        """Make one model call for the attempt, and return the reply."""

    def relay(self, attempt: Attempt, call: HttpRequest | None) -> ResponseChunk:
        """Forward an outside agent's call, and return the response's first chunk. With None, return the next chunk."""

    def submit(self, attempt: Attempt, submission: Submission) -> None:
        """Store the attempt's trajectory and change, before it is scored."""

    def finish(self, result: Result) -> Result:
        """Add the cost and the files' names to `result`, record it and return it."""
