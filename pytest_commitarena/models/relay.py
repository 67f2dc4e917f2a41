"""Forward an outside agent's call to its provider, with the real key and under the cap."""

from __future__ import annotations

import functools
import json
import queue
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import httpx

from pytest_commitarena.models import billing, faults
from pytest_commitarena.models.chat import Call, Piece, Reply
from pytest_commitarena.models.dialects.base import Answer, Json, inner, number
from pytest_commitarena.models.endpoints import Endpoint, address_of
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.gateway import HIDDEN_TOKENS, Failed, Gateway, reply_limit
from pytest_commitarena.models.line import Line
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.tab import Tab
from pytest_commitarena.models.vetting import Refused, Vetted, vet
from pytest_commitarena.text import hide, printable, redact
from pytest_commitarena.threads import DaemonPool

MAX_REPLY = 32 << 20
# The last says in which form Codex has written its request.
_HEADERS = (
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "user-agent",
    "x-openai-internal-codex-responses-lite",
)
_NO_CONTENT = (
    "message_start",
    "ping",
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.failed",
    "error",
)
_AGENTS_TO_MEND = ("overflow", "unparsable", "temperature", "refused")
"""An agent may shorten its prompt, or drop what the model does not take."""


class Relayed:
    """One call. It runs to its end on a thread of its own, so its cost is settled even if nobody reads on."""

    def __init__(self, gateway: Gateway, tab: Tab, call: Call) -> None:
        self._gateway, self._tab, self._call = gateway, tab, call
        self._pieces: queue.SimpleQueue[Piece | None] = queue.SimpleQueue()
        self._has_begun, self._start = False, 0.0
        self._last = DaemonPool(1).submit(self._forward)

    def next_piece(self) -> Piece:
        """Raises `ProviderError` or `BudgetExhausted`."""
        return self._pieces.get() or self._last.result()

    def _forward(self) -> Piece:
        try:
            endpoint = self._gateway.lines[self._tab.label].endpoint
            vetted = vet(self._call, [endpoint.name, *endpoint.side_models])
            return self._gateway.patiently(self._tab, lambda line: self._once(line, vetted))
        except Refused as refusal:
            body = {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}
            return Piece(json.dumps(body), refusal.status, is_last=True, refusal=printable(str(refusal)))
        finally:
            self._pieces.put(None)

    def _once(self, line: Line, vetted: Vetted) -> Piece:
        tab, endpoint, ledger = self._tab, line.endpoint, self._gateway.ledger
        model = vetted.request["model"]
        price, limit = endpoint.side_models.get(model, endpoint.price), reply_limit(endpoint, tab.max_tokens, None)
        request, limit = vetted.dialect.limited(vetted.request | endpoint.params, limit)
        if line.wants_completion_tokens and "max_tokens" in request:
            request["max_completion_tokens"] = request.pop("max_tokens")
        most = vetted.most_tokens(*tab.last_relayed.get(model, (Counter(), 0)))
        reservation = ledger.reserve(price.worst(most + HIDDEN_TOKENS, limit), tab.name)
        self._start = time.monotonic()
        cost: float | None = None
        try:
            url, headers = address_of(endpoint) + vetted.dialect.path, self._headers(endpoint)
            with _client().stream(
                "POST", url, content=json.dumps(request), headers=headers, timeout=tab.max_time
            ) as response:
                cost = None if response.is_success else 0
                last, events = self._pass_on(response)
            if not response.is_success:
                return self._failed(line, last, faults.of_response(response, redact(last.text)))
            if answer := vetted.dialect.answer(events):
                reply, cost = self._count(line.endpoint, price, vetted, answer)
                temperature = request.get("temperature")
                tab.usage.temperature = temperature if isinstance(temperature, int | float) else None
                return replace(last, reply=reply)
            fault = faults.of_events(events)
            if fault is None:
                raise faults.UnusableReply("The reply did not come to its end.")
            cost = None if self._has_begun else price.worst(_tokens_read(events), 0)
            return self._failed(line, last, fault)
        except (httpx.HTTPError, faults.UnusableReply) as error:
            fault = faults.classify(error)
            cost = cost if fault.kind == "lost" else 0
            return self._failed(line, Piece("", is_last=True), fault)
        finally:
            ledger.settle(reservation, cost)

    def _pass_on(self, response: httpx.Response) -> tuple[Piece, list[Json]]:
        """A stream is passed on from its first content. Until then the call can be made again unseen."""
        kind = response.headers.get("content-type", "application/json")
        is_stream = response.is_success and kind.startswith("text/event-stream")
        events: list[Json] = []
        held = ""
        for text in _whole_lines(response, self._start + self._tab.max_time):
            held += hide(text, self._gateway.secrets)
            if is_stream:
                data = [line[5:] for line in hide(text, self._gateway.secrets).split("\n") if line.startswith("data:")]
                events += (new := list(_parsed(data)))
                self._has_begun |= any(event.get("type") not in _NO_CONTENT and not event.get("error") for event in new)
                if self._has_begun:
                    self._pieces.put(Piece(held, response.status_code, kind, time.monotonic() - self._start))
                    held = ""
        last = Piece(held, response.status_code, kind, time.monotonic() - self._start, is_last=True)
        return last, events if is_stream else list(_parsed([held]))

    def _count(self, endpoint: Endpoint, price: Price, vetted: Vetted, answer: Answer) -> tuple[Reply, float | None]:
        """Also returns what to settle: None if the server reports no usage, so that the cap keeps the worst."""
        usage, model, size, cost = self._tab.usage, vetted.request["model"], len(self._call.body), None
        if answer.tokens_in:
            cost = billing.of_relayed(endpoint, model, price, answer)
            self._tab.last_relayed[model] = vetted.parts, answer.tokens_in
        else:
            answer = replace(answer, tokens_in=size // 4, tokens_out=len(json.dumps(answer.message)) // 4)
        tokens = answer.tokens_in, answer.tokens_out, min(answer.tokens_cached, answer.tokens_in)
        usd = price.of(*tokens) if cost is None else cost
        usage.add(*tokens, usd, price.cached)
        usage.cut_off_replies += answer.is_cut
        usage.cut_prompts += endpoint.is_ollama and size > 8 * answer.tokens_in + 4000
        return Reply(
            "cut off" if answer.is_cut else "whole", answer.message, time.monotonic() - self._start, *tokens, usd
        ), cost

    def _failed(self, line: Line, last: Piece, fault: Fault) -> Piece:
        """Raises `Failed` if the gateway is to try again or give up. Otherwise the agent sees the fault."""
        if not self._has_begun:
            if "max_completion_tokens" in fault.text and fault.kind == "refused" and not line.wants_completion_tokens:
                line.wants_completion_tokens = True
                raise Failed(Fault("passing", fault.text, 0))
            if fault.kind not in _AGENTS_TO_MEND:
                raise Failed(fault)
        said = "" if fault.kind == "unparsable" else printable(redact(fault.text, self._gateway.secrets))
        return replace(last, fault=said, is_overflow=fault.kind == "overflow")

    def _headers(self, endpoint: Endpoint) -> dict[str, str]:
        headers = {name: value for name, value in self._call.headers.items() if name in _HEADERS and value.isascii()}
        if endpoint.api_key and endpoint.provider == "anthropic":
            headers["x-api-key"] = endpoint.api_key
        elif endpoint.api_key:
            headers["authorization"] = f"Bearer {endpoint.api_key}"
        return headers | {"content-type": "application/json"}


@functools.cache
def _client() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=None))


def _whole_lines(response: httpx.Response, deadline: float) -> Iterator[str]:
    """Cut only after a line, so that no character and no key is ever in two pieces."""
    held = b""
    for chunk in response.iter_bytes():
        if response.num_bytes_downloaded > MAX_REPLY or time.monotonic() > deadline:
            raise faults.UnusableReply(
                f"The reply is larger than {MAX_REPLY >> 20} MB, or took longer than `max-time`."
            )
        held += chunk
        if end := held.rfind(b"\n") + 1:
            yield held[:end].decode(errors="replace")
            held = held[end:]
    if held:
        yield held.decode(errors="replace")


def _parsed(texts: list[str]) -> Iterator[Json]:
    for text in texts:
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(text), dict):
                yield event


def _tokens_read(events: list[Json]) -> int:
    """Of a stream that failed before its first content: what the provider had counted by then."""
    usages = [inner(inner(event, "message") or inner(event, "response"), "usage") for event in events]
    return max(
        (sum(number(usage[key]) for key in usage if key.endswith("input_tokens")) for usage in usages), default=0
    )
