"""The messages of one attempt, kept inside the model's window."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence

from pytest_commitarena.contestants.base import AttemptContext
from pytest_commitarena.contestants.feedback import feedback_text
from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models import reasoning
from pytest_commitarena.models.chat import ChatRequest, Message, Reply
from pytest_commitarena.util.text import shorten

# Each elision spoils the provider's cache of the prompt, so one makes room for many steps.
_AFTER_ELIDING = 0.6
_SHORTEST = 1500
_MAX_OVERFLOWS = 4


class Conversation:
    """The trajectory in `ctx.trajectory` keeps everything; only what is sent is elided."""

    def __init__(self, ctx: AttemptContext, system: str, problem: str) -> None:
        self._ctx = ctx
        self._sent: list[Message] = []
        self._window = ctx.spec.window
        self._tokens_per_character = 1 / 3
        self.add({"role": "system", "content": system})
        self.add({"role": "user", "content": problem})

    def add(self, message: Message) -> None:
        self._sent.append(message)
        self._ctx.trajectory.messages.append(message)

    def add_reply(self, message: Message, reply: Reply) -> None:
        self._sent.append(message)
        self._ctx.trajectory.messages.append(with_usage(message, reply))

    def ask(self, tools: Sequence[Message] = ()) -> Reply:
        """An `overflow` reply means that nothing more can be elided."""
        room = prompt_room(self._window, self._ctx.spec.max_tokens)
        if room and self._tokens() > room:
            self._elide(room * _AFTER_ELIDING, at_most=room)
        for _ in range(_MAX_OVERFLOWS):
            reply = self._ctx.chat(ChatRequest(list(self._sent), list(tools)))
            self._ctx.trajectory.seconds += reply.seconds
            if reply.kind != "overflow":
                break
            # With a window that is news, the gateway also asks for a shorter reply, which may be enough.
            is_news, self._window = reply.window not in (None, self._window), reply.window or self._window
            target = min(self._tokens(), prompt_room(self._window, self._ctx.spec.max_tokens) or self._tokens())
            if (
                not self._elide(target * _AFTER_ELIDING, at_most=math.inf if is_news else target * _AFTER_ELIDING)
                and not is_news
            ):
                break
        if reply.kind == "overflow" and len(self._sent) == 2:
            raise ProviderError(
                "Not even the first prompt fits the model's window. Check `context_window` and `max-tokens`."
            )
        if reply.tokens_in:
            self._tokens_per_character = min(max(reply.tokens_in / len(json.dumps(self._sent)), 0.2), 1)
        return reply

    def _tokens(self) -> float:
        return len(json.dumps(self._sent)) * self._tokens_per_character

    def _elide(self, target: float, at_most: float) -> bool:
        """Old output goes first. The newest, and then the problem, are shortened only past `at_most`."""
        before, earlier = self._tokens(), list(self._sent)
        last_reply = max((i for i, message in enumerate(self._sent) if message["role"] == "assistant"), default=0)
        outputs = [index for index, message in enumerate(self._sent) if message["role"] == "tool"]
        for index in outputs:
            if index < last_reply and self._tokens() > target and len(self._sent[index]["content"]) > 200:
                self._sent[index] = {**self._sent[index], "content": feedback_text("elided")}
        for index in [*(index for index in outputs if index > last_reply), 1]:
            content = self._sent[index]["content"]
            excess = int(max(self._tokens() - at_most, 0) / self._tokens_per_character)
            if excess > 0 and len(content) > _SHORTEST + 100:
                self._sent[index] = {
                    **self._sent[index],
                    "content": shorten(content, max(len(content) - excess - 100, _SHORTEST)),
                }
        self._drop_stale_thinking(earlier)
        return self._tokens() < before

    def _drop_stale_thinking(self, earlier: list[Message]) -> None:
        """Remove the thinking that follows the first changed message, if the model would now refuse it."""
        changed = next((index for index, message in enumerate(earlier) if self._sent[index] is not message), None)
        if changed is not None and reasoning.binds_thinking(self._ctx.spec.model):
            self._sent[changed:] = map(reasoning.without_thinking, self._sent[changed:])


def with_usage(message: Message, reply: Reply) -> Message:
    """For the trajectory, which also gets what the call used."""
    names = ("kind", "tokens_in", "tokens_out", "tokens_cached", "cost_usd", "seconds")
    return {**message, "call": {name: getattr(reply, name) for name in names}}


def prompt_room(window: int | None, max_tokens: int) -> int | None:
    """The tokens that a prompt may have, so that the reply fits too."""
    return None if window is None else int(0.95 * max(window - max_tokens, window // 2))
