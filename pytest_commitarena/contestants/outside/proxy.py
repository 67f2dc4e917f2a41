"""Answer an agent's HTTP requests from the controller, and keep the attempt's steps, time and trajectory."""

from __future__ import annotations

import json
import threading
import time
from collections import Counter
from contextlib import suppress

import h11

from pytest_commitarena.contestants.base import AttemptContext
from pytest_commitarena.contestants.conversation import with_usage
from pytest_commitarena.contestants.outside.progress import Progress
from pytest_commitarena.models.chat import HttpRequest, Message, Reply, ResponseChunk
from pytest_commitarena.models.relay import formats
from pytest_commitarena.sandbox.base import RelayConnection
from pytest_commitarena.util import cache

MAX_REQUEST = 16 << 20
_MAX_REFUSALS_NOTED = 20
_MAX_TRAJECTORY = 16 << 20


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
        self.progress = Progress()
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
                model, messages = _model_and_messages(call)
                is_main_model = model == self._ctx.spec.model_name
                if is_main_model:
                    self.progress.add_request(messages)
                if call.path in formats.BY_PATH and (reason := self._reason_to_stop()):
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
        """Return why the agent gets no further call: it is stuck, or has used all its steps. Otherwise None."""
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
        if call.path in formats.BY_PATH:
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


def _model_and_messages(call: HttpRequest) -> tuple[object, list[Message]]:
    """Return the model that a call names, and its messages without the model's own. The relay refuses a bad call."""
    with suppress(ValueError, RecursionError):
        if call.path in formats.BY_PATH and isinstance(request := json.loads(call.body), dict):
            return request.get("model"), formats.BY_PATH[call.path].input_messages(request)
    return None, []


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
