"""A model that helps with mining: it repairs recipes, or writes tests or bug reports, as our agent in a sandbox."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path
from string import Template
from typing import TypeVar

from pytest_commitarena.agent import loop
from pytest_commitarena.agent.conversation import ChatModel, Conversation
from pytest_commitarena.environments.workspace import Workspace
from pytest_commitarena.errors import DiskFull, InputError
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest, Reply
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.settings import Settings
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.util import cache, records
from pytest_commitarena.util.text import printable, usd

T = TypeVar("T")
MAX_STEPS = 40
"""Model calls until one answer."""
_CONTENT = ("content", "tool_calls")


class HelperModel:
    """One model under a cap. Any number of threads may use it."""

    def __init__(self, entry: ContestantConfig, settings: Settings, ledger: Ledger) -> None:
        """Raises `InputError` if the model's key is missing or its price is unknown. It makes no paid call."""
        self.name, self.label = entry.model, entry.label
        self.settings = settings = dataclasses.replace(settings, **entry.overrides)
        self._endpoint = endpoint = endpoints.connect(entry, needs_tools=True)
        self.identity = entry.model, endpoints.canonical_address(entry.model, endpoint.api_base), entry.params
        self._gateway = Gateway(ledger, [endpoint])
        self._max_tokens = settings.max_tokens or endpoints.affordable_reply(
            endpoint, endpoints.default_reply(endpoint), ledger.cap
        )
        self._sessions: list[ModelSession] = []
        self.closed = threading.Event()
        """Once it is set, no further call is made."""

    def spending(self) -> str:
        """Return what its calls have cost, in words for the user."""
        spent = sum(session.usage.cost_usd for session in self._sessions)
        note = " (counted as free, for want of a price)" if self._endpoint.price.source == "free" else ""
        return f"{usd(spent)} of a cap of {usd(self._gateway.ledger.cap)}{note}"

    def open(self, purpose: str) -> ChatModel:
        """Return the model for one conversation."""
        return self._with_chat(functools.partial(self._gateway.chat, self._session(purpose)))

    @contextmanager
    def recorded(self, purpose: str, commit: str, key: object) -> Iterator[Recording]:
        """Hold the model for the conversations about one commit, whose replies are never paid for twice.

        Raises `BudgetExhausted` or `ProviderError` at once if none is recorded and no call could be made.
        """
        path = cache.folder("replies") / f"{commit[:8]}-{purpose}-{cache.digest(commit, key, self.identity)}.json"
        session = self._session(f"{purpose} for {commit[:8]}")
        with cache.lock(path.stem):  # Another process may be asking for the same.
            if not path.exists():
                self._gateway.require_ready(session)
            yield Recording(path, self._with_chat(functools.partial(self._gateway.chat, session)))

    def answer(self, conversation: Conversation, workspace: Workspace, read: Callable[[str], T]) -> T | None:
        """Let the model work until `read` accepts a reply, and return the result, or None if that never happens.

        `read` raises `InputError` with what the model is to be told.
        """
        found: list[T] = []

        def remind(_: Collection[str] = ()) -> str | None:
            try:
                found.append(read(str(conversation.trajectory.messages[-1].get("content") or "")))
            except InputError as error:
                return str(error)
            return None

        settings = self.settings
        limits = loop.LoopLimits(min(settings.max_steps, MAX_STEPS), settings.max_time, settings.command_timeout)
        if loop.run_loop(conversation, workspace, limits, remind) == "done" and not found:
            remind()  # The loop does not ask if it cannot read the workspace's files.
        return found[-1] if found else None

    def prompt(self, package: str, name: str, **fields: object) -> str:
        """Return the text file `name` of `package`, with `fields` and this model's limits filled in."""
        template = Template(resources.files(package).joinpath(name).read_text("utf-8"))
        limits = {"timeout": f"{self.settings.command_timeout:g}", "steps": min(self.settings.max_steps, MAX_STEPS)}
        return printable(template.substitute(limits, **fields)).strip()

    def _session(self, purpose: str) -> ModelSession:
        settings = self.settings
        session = ModelSession(
            purpose, self._endpoint.label, self._max_tokens, settings.temperature, settings.max_time, closed=self.closed
        )
        self._sessions.append(session)
        return session

    def _with_chat(self, chat: Callable[[ChatRequest], Reply]) -> ChatModel:
        return ChatModel(chat, self.name, self.label, self._max_tokens, self._endpoint.window)


class Recording:
    """Keeps each reply in the cache as it arrives. The next time, the replies are played back before any is asked for.

    Their commands run again, so work that the cap or Ctrl-C cut short goes on where it stopped.
    """

    def __init__(self, path: Path, paid: ChatModel) -> None:
        self._path, self._paid, self._played = path, paid, 0
        self._replies: list[Reply] = []
        with suppress(FileNotFoundError, ValueError):
            self._replies = records.loads(list[Reply], path.read_bytes())
        self._model = dataclasses.replace(paid, chat=self._chat)

    def run(self, converse: Callable[[ChatModel], T], failure: type[Exception], *, retry: bool) -> T:
        """Return `converse(model)`. With `retry`, earlier replies that lead to a `failure` are asked for anew."""
        if retry and self._replies:
            with suppress(failure):
                return converse(self._model)
            self._replies, self._played = [], 0
        return converse(self._model)

    def _chat(self, request: ChatRequest) -> Reply:
        if self._played == len(self._replies):
            reply = self._paid.chat(request)
            if reply.kind == "whole" and not (reply.tokens_out or any(map(reply.message.get, _CONTENT))):
                return reply  # The provider's fault, which may have passed the next time.
            self._replies.append(reply)
            try:
                records.write_atomically(self._path, records.dumps(self._replies).encode())
            except OSError as error:
                raise DiskFull.at(self._path, error) from None
        self._played += 1
        return self._replies[self._played - 1]
