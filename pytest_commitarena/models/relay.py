"""Forward an outside agent's call to its provider, with the real key and under the cap."""

from __future__ import annotations

import functools
import json
import queue
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import httpx

from pytest_commitarena.models import faults
from pytest_commitarena.models.chat import Call, Piece, Reply
from pytest_commitarena.models.dialects.base import Answer, Json
from pytest_commitarena.models.endpoints import Endpoint, address_of
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.gateway import HIDDEN_TOKENS, Failed, Gateway, reply_limit
from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.line import Line
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.tab import Tab
from pytest_commitarena.models.vetting import Refused, Vetted, vet
from pytest_commitarena.text import hide, printable, redact
from pytest_commitarena.threads import DaemonPool

MAX_REPLY = 32 << 20
_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta", "user-agent")
_AGENTS_TO_MEND = ("overflow", "unparsable", "temperature", "refused")
"""An agent may shorten its prompt, or drop what the model does not take."""


class Relayed:
    """One call. It runs to its end on a thread of its own, so its cost is settled even if nobody reads on."""

    def __init__(self, gateway: Gateway, tab: Tab, call: Call) -> None:
        self._gateway, self._tab, self._call = gateway, tab, call
        self._pieces: queue.SimpleQueue[Piece | None] = queue.SimpleQueue()
        self._has_begun = False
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
        price = endpoint.side_models.get(model, endpoint.price)
        request, limit = vetted.dialect.limited(
            vetted.request | endpoint.params, reply_limit(endpoint, tab.max_tokens, None)
        )
        if line.wants_completion_tokens and "max_tokens" in request:
            request["max_completion_tokens"] = request.pop("max_tokens")
        most = (
            vetted.most_tokens(*tab.last_relayed)
            if model == endpoint.name
            else vetted.most_tokens(tab.last_relayed[0], 0)
        )
        reservation, start = ledger.reserve(price.worst(most + HIDDEN_TOKENS, limit), tab.name), time.monotonic()
        cost: float | None = None
        try:
            url, headers = address_of(endpoint) + vetted.dialect.path, self._headers(endpoint)
            with _client().stream(
                "POST", url, content=json.dumps(request), headers=headers, timeout=tab.max_time
            ) as response:
                if not response.is_success:
                    cost = 0
                    return self._refused_by_provider(line, response, start)
                last, answer = self._pass_on(response, vetted, start)
            if answer is None:
                raise faults.UnusableReply(f"The reply did not come to its end: {last.text[-300:]}")
            if answer.tokens_in:
                cost = _cost(endpoint, model, price, answer)
                tab.last_relayed = (vetted.parts, answer.tokens_in) if model == endpoint.name else tab.last_relayed
            else:  # The server reports no usage, so the result has an estimate and the cap keeps the worst.
                answer = replace(
                    answer, tokens_in=len(self._call.body) // 4, tokens_out=len(json.dumps(answer.message)) // 4
                )
            tokens = answer.tokens_in, answer.tokens_out, min(answer.tokens_cached, answer.tokens_in)
            usd = price.of(*tokens) if cost is None else cost
            tab.usage.add(*tokens, usd, price.cached)
            tab.usage.cut_off_replies += answer.is_cut
            temperature = request.get("temperature")
            tab.usage.temperature = temperature if isinstance(temperature, int | float) else None
            reply = Reply(
                "cut off" if answer.is_cut else "whole", answer.message, time.monotonic() - start, *tokens, usd
            )
            return replace(last, text="" if self._has_begun else last.text, reply=reply)
        except (httpx.HTTPError, faults.UnusableReply) as error:
            fault = faults.classify(error)
            cost = None if fault.kind == "lost" else 0
            if not self._has_begun:
                raise Failed(fault) from None
            return Piece("", is_last=True, fault=self._shown(fault.text), is_overflow=faults.is_overflow(fault.text))
        finally:
            ledger.settle(reservation, cost)

    def _pass_on(self, response: httpx.Response, vetted: Vetted, start: float) -> tuple[Piece, Answer | None]:
        """A stream is passed on as it comes. Any other reply is held back until it is known to be whole."""
        kind = response.headers.get("content-type", "application/json")
        is_stream, texts = kind.startswith("text/event-stream"), []
        for text in _whole_lines(response, start + self._tab.max_time):
            texts.append(hide(text, self._gateway.secrets))
            if is_stream:
                self._pieces.put(Piece(texts[-1], response.status_code, kind, time.monotonic() - start))
                self._has_begun = True
        whole = "".join(texts)
        data = [line[5:] for line in whole.split("\n") if line.startswith("data:")] if is_stream else [whole]
        last = Piece(whole, response.status_code, kind, time.monotonic() - start, is_last=True)
        return last, vetted.dialect.answer(list(_parsed(data)))

    def _refused_by_provider(self, line: Line, response: httpx.Response, start: float) -> Piece:
        text = redact(next(_whole_lines(response, start + self._tab.max_time, whole=True), ""), self._gateway.secrets)
        fault = faults.of_response(response, text)
        if "max_completion_tokens" in text and fault.kind == "refused" and not line.wants_completion_tokens:
            line.wants_completion_tokens = True
            raise Failed(Fault("passing", fault.text, 0))
        if fault.kind not in _AGENTS_TO_MEND:
            raise Failed(fault)
        seconds, is_overflow = time.monotonic() - start, fault.kind == "overflow"
        blame = "" if fault.kind == "unparsable" else self._shown(fault.text)
        return Piece(text, response.status_code, seconds=seconds, is_last=True, fault=blame, is_overflow=is_overflow)

    def _headers(self, endpoint: Endpoint) -> dict[str, str]:
        headers = {name: value for name, value in self._call.headers.items() if name in _HEADERS and value.isascii()}
        if endpoint.api_key and endpoint.provider == "anthropic":
            headers["x-api-key"] = endpoint.api_key
        elif endpoint.api_key:
            headers["authorization"] = f"Bearer {endpoint.api_key}"
        return headers | {"content-type": "application/json"}

    def _shown(self, text: str) -> str:
        return printable(redact(text, self._gateway.secrets))


@functools.cache
def _client() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=None))


def _whole_lines(response: httpx.Response, deadline: float, whole: bool = False) -> Iterator[str]:
    """Cut only after a line, so that no character and no key is ever in two pieces."""
    held = b""
    for chunk in response.iter_bytes():
        if response.num_bytes_downloaded > MAX_REPLY or time.monotonic() > deadline:
            raise faults.UnusableReply(
                f"The reply is larger than {MAX_REPLY >> 20} MB, or took longer than `max-time`."
            )
        held += chunk
        if not whole and (end := held.rfind(b"\n") + 1):
            yield held[:end].decode(errors="replace")
            held = held[end:]
    if held:
        yield held.decode(errors="replace")


def _parsed(texts: list[str]) -> Iterator[Json]:
    for text in texts:
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(text), dict):
                yield event


def _cost(endpoint: Endpoint, model: str, price: Price, answer: Answer) -> float:
    """A listed price has rates for long prompts and for writing to a cache, which litellm knows."""
    plain = price.of(answer.tokens_in, answer.tokens_out, min(answer.tokens_cached, answer.tokens_in))
    if price.source != "listed":
        return plain
    long = answer.tokens_stored_long
    stored = {"ephemeral_5m_input_tokens": answer.tokens_stored - long, "ephemeral_1h_input_tokens": long}
    details = {"cached_tokens": answer.tokens_cached, "cache_creation_tokens": answer.tokens_stored}
    usage = litellm().Usage(
        prompt_tokens=answer.tokens_in,
        completion_tokens=answer.tokens_out,
        prompt_tokens_details={**details, "cache_creation_token_details": stored},
    )
    listed = sum(litellm().cost_per_token(model, custom_llm_provider=endpoint.provider, usage_object=usage))
    return answer.reported_usd or float(listed) or plain
