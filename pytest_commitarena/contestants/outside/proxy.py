"""Answer an outside agent's HTTP requests from the controller, keep its steps and time, and stop it when it is stuck.

The agent's only way out is a port on the sandbox's loopback, which leads here. `models/relay/` checks each request,
adds the real key and settles the cost. Calls to side models are steps, but never show that the agent is stuck.
"""

from __future__ import annotations

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import h11

from pytest_commitarena.agent.conversation import with_usage
from pytest_commitarena.contestants.base import AttemptContext
from pytest_commitarena.models.chat import HttpRequest, Message, Reply, ResponseChunk
from pytest_commitarena.models.relay import api_formats
from pytest_commitarena.sandbox.base import RelayConnection
from pytest_commitarena.util import cache
from pytest_commitarena.util.untrusted import table, tables_in

MAX_REQUEST = 16 << 20
_MAX_REFUSALS_NOTED, _MAX_TOOLS = 20, 2000
_MAX_TRAJECTORY = 16 << 20
MAX_CUT_REPLIES = 4
MAX_REPEATS = 10
# Hexadecimal numbers too, as Codex gives each output a random id.
_NUMBER = re.compile(r"\b[0-9a-f]{6,}\b|0x[0-9a-f]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?")
# An agent that polls a slow command gets the same result each time, and is not stuck.
_WAITING_TOOLS = ("write_stdin", "wait", "wait_agent", "TaskOutput", "BashOutput")
_WAITING_ARGUMENTS = re.compile(r"sleep|write_stdin")


class AgentProxy:
    """Forwards an outside agent's model calls to the controller, and records its steps, time and trajectory.

    Calls go one at a time. Once `over` is set, no further one is made.
    """

    def __init__(self, ctx: AttemptContext) -> None:
        self._ctx = ctx
        self._lock = threading.Lock()
        self._started, self._waited = time.monotonic(), 0.0
        self._waiting_since: float | None = None
        self._recorded: Counter[str] = Counter()
        self._room = _MAX_TRAJECTORY
        self.over = threading.Event()
        self.steps = 0
        self.progress = StuckDetector()
        self.stop_reason: str | None = None
        """Why the agent was refused a further call."""
        self.error: Exception | None = None
        self.refusals: list[str] = []
        self.last: ResponseChunk | None = None
        """The end of the last model call."""

    @property
    def seconds(self) -> float:
        """The time that the agent has used, without the time that calls waited for their queue, budget or provider."""
        return (self._waiting_since or time.monotonic()) - self._started - self._waited

    def answer(self, caller: RelayConnection) -> None:
        """Read one HTTP request from the agent and forward it, unless the agent has met a limit or is stuck."""
        call = _read_request(caller)
        with self._lock:
            if call is None or self.over.is_set():
                return
            try:
                model, messages, tools = _read_call(call)
                self._ctx.trajectory.tools = sorted({*self._ctx.trajectory.tools, *tools})[:_MAX_TOOLS]
                is_main_model = model == self._ctx.spec.model_name
                if is_main_model:
                    self.progress.add_request(messages)
                if call.path in api_formats.BY_PATH and (reason := self._reason_to_stop()):
                    self.stop_reason = reason
                    self.over.set()
                elif reply := self._forward(call, caller):
                    self.steps += 1
                    self._record(messages, reply)
                    if is_main_model:
                        self.progress.add_reply(reply)
            except Exception as error:  # It is raised again on the attempt's own thread.
                self.error = error
                self.over.set()

    def close(self) -> None:
        """Refuse further calls, and wait until the call in progress is settled."""
        self.over.set()
        with self._lock:
            pass

    def _reason_to_stop(self) -> str | None:
        return self.progress.stop_reason or ("max_steps" if self.steps >= self._ctx.spec.max_steps else None)

    def _forward(self, call: HttpRequest, caller: RelayConnection) -> Reply | None:
        """Send a request to the controller, stream the response to the agent, and return the model's reply, if any."""
        self._waiting_since = since = time.monotonic()
        chunks = self._ctx.relay(call)
        chunk = next(chunks)
        self._waited += max(time.monotonic() - since - chunk.seconds, 0)
        self._waiting_since = None
        head = f"HTTP/1.1 {chunk.status} \r\nContent-Type: {chunk.content_type}\r\nConnection: close\r\n\r\n"
        caller.write(head.encode(errors="replace") + chunk.text.encode(errors="replace"))
        for chunk in chunks:
            caller.write(chunk.text.encode(errors="replace"))
        if call.path in api_formats.BY_PATH:
            self.last = chunk
        if chunk.refusal and chunk.refusal not in self.refusals and len(self.refusals) < _MAX_REFUSALS_NOTED:
            self.refusals.append(chunk.refusal)
        return chunk.reply

    def _record(self, messages: list[Message], reply: Reply) -> None:
        """Add a call's new messages and its reply to the trajectory. Each request repeats the earlier messages."""
        here: Counter[str] = Counter()
        for message in messages:
            here[key := cache.digest(message)] += 1
            if here[key] > self._recorded[key] and self._room > 0:
                self._room -= len(message["content"]) + 100
                self._ctx.trajectory.messages.append(message)
        self._recorded |= here
        self._ctx.trajectory.messages.append(with_usage(reply.message, reply))


def _read_call(call: HttpRequest) -> tuple[object, list[Message], list[str]]:
    """Return a call's model, its messages without the model's own, and its tools. The relay refuses a bad call."""
    with suppress(ValueError, RecursionError):
        if call.path in api_formats.BY_PATH and isinstance(request := json.loads(call.body), dict):
            tools = [name for holder in (request, *tables_in(request.get("input"))) for name in _tool_names(holder)]
            return request.get("model"), api_formats.BY_PATH[call.path].input_messages(request), tools
    return None, [], []


def _tool_names(holder: Message) -> list[str]:
    """Return the names under `tools`, at any depth. Codex may list a tool only in the description of another."""
    names = []
    for tool in tables_in(holder.get("tools")):
        function = table(tool, "function") or tool
        names += [str(function.get("name"))[:200], *_tool_names(tool)]
        names += re.findall(r"\bmcp__\w{1,200}", str(function.get("description")))
    return names


def _read_request(caller: RelayConnection) -> HttpRequest | None:
    """Read one HTTP request from the agent. Return None if none comes, or after refusing a bad or too large one."""
    connection, body = h11.Connection(h11.SERVER), bytearray()
    request = None
    with suppress(h11.RemoteProtocolError):
        while len(body) <= MAX_REQUEST:
            event = connection.next_event()
            if event is h11.NEED_DATA:
                if connection.they_are_waiting_for_100_continue:
                    caller.write(connection.send(h11.InformationalResponse(status_code=100, headers=[])) or b"")
                connection.receive_data(caller.read())
            elif isinstance(event, h11.Request):
                request = event
            elif isinstance(event, h11.Data):
                body += event.data
            elif request is None:
                return None
            else:
                headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
                path = request.target.decode("latin-1").partition("?")[0]
                return HttpRequest(request.method.decode(), path, headers, body.decode(errors="replace"))
    caller.write(b"HTTP/1.1 %d \r\nConnection: close\r\n\r\n" % (413 if len(body) > MAX_REQUEST else 400))
    return None


class StuckDetector:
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
    function = call["function"]
    return function["name"] in _WAITING_TOOLS or bool(_WAITING_ARGUMENTS.search(function["arguments"]))
