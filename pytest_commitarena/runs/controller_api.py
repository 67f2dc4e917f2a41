"""All that an attempt asks of the controller. A worker reaches it over a channel, with no key and no clone."""

from __future__ import annotations

from typing import Protocol

from pytest_commitarena.models.chat import ChatRequest, HttpRequest, Reply, ResponseChunk
from pytest_commitarena.runs.result import Attempt, Result, Submission
from pytest_commitarena.tasks.model import Task


class ControllerAPI(Protocol):
    def begin(self, attempt: Attempt) -> Result | Submission | None:
        """The result to replay, or a submission that only lacks its scoring, or None to start afresh."""

    def task(self, task_id: str) -> Task: ...

    def tree(self, task_id: str) -> bytes:
        """The task's snapshot, compressed."""

    def chat(self, attempt: Attempt, request: ChatRequest) -> Reply: ...

    def relay(self, attempt: Attempt, call: HttpRequest | None) -> ResponseChunk:
        """Send an outside agent's call on, and give the first piece of the response. With None, the next piece."""

    def submit(self, attempt: Attempt, submission: Submission) -> None: ...

    def finish(self, result: Result) -> Result:
        """Add the cost and the files' names, and record it."""
