"""Tell from an outside agent's model calls that it is stuck: its replies are all cut off, or it repeats itself."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from pytest_commitarena.models.chat import Message, Reply
from pytest_commitarena.util import cache

MAX_CUT_REPLIES = 4
MAX_REPEATS = 10
# Hexadecimal numbers too, as Codex gives each output a random id.
_NUMBER = re.compile(r"\b[0-9a-f]{6,}\b|0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?")
# An agent that polls a slow command gets the same result each time, and is not stuck.
_WAITING_TOOLS = ("write_stdin", "wait", "wait_agent", "TaskOutput", "BashOutput")
_WAITING_ARGUMENTS = re.compile(r"sleep|write_stdin")


class Progress:
    """Detects when an outside agent is stuck in one attempt. Give it each request before it is sent, and each reply."""

    def __init__(self) -> None:
        self.is_last_reply_cut = False
        self._cut_replies = self._repeats = 0
        self._unanswered: list[Message] = []
        self._latest_call: dict[str, str] = {}
        """For the digest of a tool call with its result, the id of the latest such call."""

    @property
    def stop_reason(self) -> str | None:
        """Why the agent should be stopped, `cut_off` or `no_progress`. None if it may go on."""
        if self._cut_replies >= MAX_CUT_REPLIES:
            return "cut_off"
        return "no_progress" if self._repeats >= MAX_REPEATS else None

    def add_reply(self, reply: Reply) -> None:
        """Record a model's reply: count it if it was cut off, and remember its tool calls until their results come."""
        calls = reply.message.get("tool_calls", [])
        self.is_last_reply_cut = reply.kind == "cut off"
        if self.is_last_reply_cut and not any(map(_is_complete, calls)):
            self._cut_replies += 1
        else:
            self._cut_replies = 0
        if self._unanswered or not calls:
            self._repeats = 0
        self._unanswered = calls

    def add_request(self, messages: Sequence[Message]) -> None:
        """Count the last reply as a repeat if this conversation already holds each of its calls, with the same result.

        A sub-agent, or an agent that has summarised its history, may need to read the same files again.
        """
        results = {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"}
        calls = self._unanswered
        if not calls or any(call["id"] not in results for call in calls):
            return
        ids = {cache.digest(call["function"], _NUMBER.sub("0", results[call["id"]])): call["id"] for call in calls}
        if all(self._latest_call.get(digest) in results for digest in ids) and not any(map(_is_polling, calls)):
            self._repeats += 1
        else:
            self._repeats = 0
        self._latest_call |= ids
        self._unanswered = []


def _is_complete(call: Message) -> bool:
    """Return whether a tool call in a cut-off reply is whole.

    Arguments that are not a JSON object are stored under `input`.
    """
    return bool(json.loads(call["function"]["arguments"]).keys() - {"input"})


def _is_polling(call: Message) -> bool:
    """Return whether a tool call only waits for a running command, so that repeating it is no sign of being stuck."""
    function = call["function"]
    return function["name"] in _WAITING_TOOLS or bool(_WAITING_ARGUMENTS.search(function["arguments"]))
