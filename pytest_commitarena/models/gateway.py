"""The one way to a model. It holds the keys, keeps the cap, and backs off for everyone."""

from __future__ import annotations

import dataclasses
import json
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models import faults
from pytest_commitarena.models.chat import ChatRequest, Reply
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.models.endpoints import NO_TOOLS, Endpoint
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.line import Line
from pytest_commitarena.models.tab import Tab
from pytest_commitarena.text import duration, printable, redact

T = TypeVar("T")

# What a provider adds to a prompt, such as its own text on tools.
HIDDEN_TOKENS = 1000
_MAX_LOST = 5
_SHORT_PATIENCE_S = 15.0
_JITTER = wait_random_exponential(multiplier=0.5, min=0.1, max=60)
_REFUSALS = {
    "key": "The provider refused the key for {label}. Check {variable}.",
    "model": "The provider does not know {label}. Check the model's name and address.",
    "quota": "The account for {label} has no credit left. Add some, and run the same command again.",
    "unreachable": "The endpoint of {label} cannot be reached. Check its address, and that it is running.",
    "tools": NO_TOOLS,
}


class Failed(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Gateway:
    def __init__(self, ledger: Ledger, endpoints: Iterable[Endpoint]) -> None:
        self.ledger = ledger
        # Contestants that share an Ollama server, or a model at a provider, share its limit on calls.
        limits: dict[object, threading.Semaphore] = {}
        self.lines = {}
        for endpoint in endpoints:
            place = (endpoint.api_base, None if endpoint.is_ollama else (endpoint.provider, endpoint.name))
            calls = limits.setdefault((place, endpoint.max_calls), threading.Semaphore(endpoint.max_calls or 10_000))
            self.lines[endpoint.label] = Line(endpoint, calls)
        self.secrets = [line.endpoint.api_key for line in self.lines.values() if line.endpoint.api_key]

    def require_ready(self, tab: Tab) -> None:
        """Spare an attempt its sandbox if not even its first call could be made."""
        line = self.lines[tab.label]
        line.require_usable()
        self.ledger.require_room(
            line.endpoint.price.worst(HIDDEN_TOKENS, reply_limit(line.endpoint, tab.max_tokens, line.window))
        )

    def chat(self, tab: Tab, request: ChatRequest) -> Reply:
        """Raises `ProviderError` or `BudgetExhausted`."""
        try:
            return self.patiently(tab, lambda line: self._call(line, tab, request))
        except Failed as failure:
            return Reply("overflow" if failure.fault.kind == "overflow" else "unparsable", window=failure.fault.window)

    def patiently(self, tab: Tab, call: Callable[[Line], T]) -> T:
        """Repeat `call` through rate limits and outages. Raises `Failed` only for faults of the model's own."""
        line = self.lines[tab.label]
        kinds: list[faults.Kind] = []

        def once() -> T:
            pause = line.not_before - time.monotonic()
            if pause > max(tab.max_time - tab.backed_off, 0):
                raise ProviderError(
                    f"The provider of {tab.label} takes no calls for {duration(pause)}. Resume the run then."
                )
            self._sleep(tab, pause)
            with line.turn(tab):
                start = time.monotonic()
                try:
                    answer = call(line)
                except Failed as failure:
                    tab.backed_off += time.monotonic() - start
                    self._learn(line, failure.fault)
                    raise
                line.is_proven, line.is_down = True, False
                return answer

        def wait(state: RetryCallState) -> float:
            assert state.outcome
            failure = state.outcome.exception()
            assert isinstance(failure, Failed)
            kinds.append(failure.fault.kind)
            if kinds.count("lost") == _MAX_LOST:  # Each of them counts against the cap.
                raise ProviderError(f"The provider of {tab.label} gave no usable answer. {self._said(failure.fault)}")
            return self._delay(line, tab, failure, _JITTER(state))

        with tab.calling:
            return Retrying(retry=retry_if_exception_type(Failed), wait=wait, sleep=lambda s: self._sleep(tab, s))(once)

    def _call(self, line: Line, tab: Tab, request: ChatRequest) -> Reply:
        endpoint, prompt = line.endpoint, json.dumps(request.messages)
        limit = reply_limit(endpoint, tab.max_tokens, line.window)
        # A token is at least a byte. The provider has counted the part that is unchanged since the last call.
        known, known_tokens = tab.last_prompt
        has_grown = known_tokens and prompt.startswith(known[:-1])
        most = known_tokens + len(prompt) - len(known) if has_grown else len(prompt) + len(json.dumps(request.tools))
        temperature = tab.temperature if line.takes_temperature else None
        call = self.ledger.reserve(endpoint.price.worst(most + HIDDEN_TOKENS, limit), tab.name)
        cost = None
        try:
            reply = complete(endpoint, request, CallOptions(limit, temperature, tab.max_time))
            if reply.tokens_in:
                cost = reply.cost_usd
            else:  # The server reports no usage, so the result has an estimate and the cap keeps the worst.
                tokens = len(prompt) // 4, len(json.dumps(reply.message)) // 4
                reply = dataclasses.replace(
                    reply, tokens_in=tokens[0], tokens_out=tokens[1], cost_usd=endpoint.price.of(*tokens)
                )
            tab.usage.add(reply.tokens_in, reply.tokens_out, reply.tokens_cached, reply.cost_usd, endpoint.price.cached)
        except Exception as error:
            fault = faults.classify(error)
            cost = None if fault.kind == "lost" else 0
            raise Failed(fault) from None
        finally:
            self.ledger.settle(call, cost)
        if reply.kind == "filtered":
            raise Failed(Fault("refused", "its content filter withheld the reply"))
        tab.usage.temperature = endpoint.params.get("temperature", temperature)
        tab.usage.cut_off_replies += reply.kind == "cut off"
        if endpoint.is_ollama and endpoint.window:
            is_full = reply.tokens_in >= endpoint.window - 8 or len(prompt) > 6 * endpoint.window
            tab.usage.cut_prompts += bool(is_full or (has_grown and reply.tokens_in < known_tokens))
        tab.last_prompt = prompt, 0 if cost is None else reply.tokens_in
        return reply

    def _learn(self, line: Line, fault: Fault) -> None:
        """Called before the next call may start, so that a wrong key costs one call in all."""
        if fault.kind in ("quota", "tools") or (fault.kind in ("key", "model") and not line.is_proven):
            line.refusal = self._refusal(line, fault)
        if fault.kind == "overflow" and fault.window:
            line.window = min(line.window or fault.window, fault.window)
        if fault.retry_after and fault.kind == "passing" and fault.text.startswith("HTTP 429"):
            line.pause(fault.retry_after)

    def _delay(self, line: Line, tab: Tab, failure: Failed, jitter: float) -> float:
        """How long to wait before the next try. Raises if there is to be none."""
        fault = failure.fault
        if fault.kind in ("overflow", "unparsable"):
            raise failure
        line.require_usable()
        if fault.kind == "temperature" and "temperature" not in line.endpoint.params and not tab.dropped_temperature:
            line.takes_temperature, tab.dropped_temperature = False, True
            return 0
        if fault.kind not in ("passing", "unreachable", "lost"):
            raise ProviderError(f"The provider refused a call for {tab.label}. {self._said(fault)}")
        was_never_there = fault.kind == "unreachable" and not line.is_proven
        patience = min(tab.max_time, _SHORT_PATIENCE_S) if line.is_down or was_never_there else tab.max_time
        delay = jitter if fault.retry_after is None else fault.retry_after + jitter / 10
        if tab.backed_off + delay <= patience:
            return delay
        if was_never_there:
            line.refusal = self._refusal(line, fault)
            line.require_usable()
        line.is_down = True
        raise ProviderError(
            f"The provider of {tab.label} kept failing, so the attempt has no verdict. "
            f"Run again with the same `out` to retry it. {self._said(fault)}"
        )

    def _sleep(self, tab: Tab, seconds: float) -> None:
        if seconds > 0:
            tab.closed.wait(seconds)
            tab.backed_off += seconds

    def _refusal(self, line: Line, fault: Fault) -> str:
        cure = _REFUSALS[fault.kind].format(label=line.endpoint.label, variable=line.endpoint.key_variable)
        return f"{cure} {self._said(fault)}"

    def _said(self, fault: Fault) -> str:
        return f"It said: {printable(redact(fault.text, self.secrets))}"


def reply_limit(endpoint: Endpoint, max_tokens: int, window: int | None) -> int:
    """A small window must leave room for the prompt."""
    return min(max_tokens, endpoint.max_output or max_tokens, max((window or 2 * max_tokens) // 2, 1))
