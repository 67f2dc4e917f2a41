"""Hold the messages of one conversation with a model, and keep what is sent inside its context window."""

from __future__ import annotations

import json
import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from string import Template

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models import reasoning
from pytest_commitarena.models.chat import ChatRequest, Message, Reply
from pytest_commitarena.util.text import shorten

NOTICES = tomllib.loads(resources.files(__package__).joinpath("notices.toml").read_text("utf-8"))
"""The fixed texts with which the agent answers a model. They are part of the built-in harness's fingerprint."""
# Each elision spoils the provider's cache of the prompt, so one makes room for many steps.
_AFTER_ELIDING = 0.6
_SHORTEST = 1500
_MAX_OVERFLOWS = 4


@dataclass(frozen=True)
class ChatModel:
    """A model to talk to."""

    chat: Callable[[ChatRequest], Reply]
    name: str
    """Such as `openai/NAME`."""
    label: str
    """What messages call it."""
    max_tokens: int
    """The most tokens in one reply."""
    window: int | None = None
    """Its context window in tokens, if that is known."""


@dataclass
class Trajectory:
    """The record of one attempt, which the contestant fills in. It is saved even if the attempt fails."""

    messages: list[Message] = field(default_factory=list)
    """The whole conversation, as chat messages in OpenAI's format."""
    stop_reason: str = "done"
    """Why the contestant stopped, such as `done`, `max_steps`, `max_time` or `no_progress`."""
    seconds: float = 0
    """The time spent in model calls and commands, without queueing."""
    repeated_commands: int = 0
    """How many commands repeated an earlier one, with the same files and result."""
    repaired: list[str] = field(default_factory=list)
    """What had to be repaired in the model's diff so that it applied."""
    passed_over: list[str] = field(default_factory=list)
    """Changed paths that were left out of the change set for their size."""
    lacked_ripgrep: bool = False
    """Whether its workspace had no `rg`."""
    tools: list[str] = field(default_factory=list)
    """The names of the tools that an outside agent offered its model."""


class Conversation:
    """Sends messages to a model, and drops old command output when they outgrow its window.

    Only what is sent is cut. `trajectory` keeps every message whole.
    """

    def __init__(self, model: ChatModel, system: str, problem: str, trajectory: Trajectory) -> None:
        self.model, self.trajectory = model, trajectory
        self._sent: list[Message] = []
        self._window = model.window
        self._tokens_per_character = 1 / 3
        self.add({"role": "system", "content": system})
        self.add({"role": "user", "content": problem})

    def add(self, message: Message) -> None:
        self._sent.append(message)
        self.trajectory.messages.append(message)

    def add_reply(self, message: Message, reply: Reply) -> None:
        """Append the model's message. In the trajectory, it also gets the tokens, cost and time of `reply`."""
        self._sent.append(message)
        self.trajectory.messages.append(with_usage(message, reply))

    def ask(self, tools: Sequence[Message] = ()) -> Reply:
        """Send the conversation to the model and return its reply. If it is too long, shrink it and try again.

        An `overflow` reply means that shrinking did not help. If not even the first prompt fits, this raises
        `ProviderError`.
        """
        room = prompt_room(self._window, self.model.max_tokens)
        if room and self._estimate_tokens() > room:
            self._elide(room * _AFTER_ELIDING, at_most=room)
        for _ in range(_MAX_OVERFLOWS):
            reply = self.model.chat(ChatRequest(list(self._sent), list(tools)))
            self.trajectory.seconds += reply.seconds
            if reply.kind != "overflow":
                break
            # Once it has learnt the window, the gateway also asks for a shorter reply, which may be enough.
            is_new_window = reply.window not in (None, self._window)
            self._window = reply.window or self._window
            size = self._estimate_tokens()
            target = min(size, prompt_room(self._window, self.model.max_tokens) or size) * _AFTER_ELIDING
            has_shrunk = self._elide(target, at_most=math.inf if is_new_window else target)
            if not (has_shrunk or is_new_window):
                break
        if reply.kind == "overflow" and len(self._sent) == 2:
            raise ProviderError(
                "Not even the first prompt fits the model's window. Check `context_window` and `max-tokens`."
            )
        if reply.tokens_in:
            self._tokens_per_character = min(max(reply.tokens_in / len(json.dumps(self._sent)), 0.2), 1)
        return reply

    def _estimate_tokens(self) -> float:
        return len(json.dumps(self._sent)) * self._tokens_per_character

    def _elide(self, target: float, at_most: float) -> bool:
        """Replace old command output with a note until `target` tokens remain, and return whether anything shrank.

        The newest output, and then the problem, are shortened only if more than `at_most` tokens still remain.
        """
        before, earlier = self._estimate_tokens(), list(self._sent)
        last_reply = max((i for i, message in enumerate(self._sent) if message["role"] == "assistant"), default=0)
        outputs = [index for index, message in enumerate(self._sent) if message["role"] == "tool"]
        for index in outputs:
            if index < last_reply and self._estimate_tokens() > target and len(self._sent[index]["content"]) > 200:
                self._sent[index] = {**self._sent[index], "content": notice("elided")}
        for index in [*(index for index in outputs if index > last_reply), 1]:
            content = self._sent[index]["content"]
            excess = int(max(self._estimate_tokens() - at_most, 0) / self._tokens_per_character)
            if excess > 0 and len(content) > _SHORTEST + 100:
                shorter = shorten(content, max(len(content) - excess - 100, _SHORTEST))
                self._sent[index] = {**self._sent[index], "content": shorter}
        self._drop_stale_thinking(earlier)
        return self._estimate_tokens() < before

    def _drop_stale_thinking(self, earlier: list[Message]) -> None:
        """Remove the thinking that follows the first changed message, if the model would now refuse it."""
        changed = next((index for index, message in enumerate(earlier) if self._sent[index] is not message), None)
        if changed is not None and reasoning.binds_thinking(self.model.name):
            self._sent[changed:] = map(reasoning.without_thinking, self._sent[changed:])


def notice(name: str, **fields: object) -> str:
    return Template(NOTICES.get(name) or NOTICES["limits"][name]).substitute(fields)


def with_usage(message: Message, reply: Reply) -> Message:
    """Return `message` with the tokens, cost and time of its call added, for the trajectory."""
    names = ("kind", "tokens_in", "tokens_out", "tokens_cached", "cost_usd", "seconds")
    return {**message, "call": {name: getattr(reply, name) for name in names}}


def prompt_room(window: int | None, max_tokens: int) -> int | None:
    """Return how many tokens a prompt may have so that the reply fits too. None if the window is not known."""
    return None if window is None else int(0.95 * max(window - max_tokens, window // 2))
