"""Forward an outside agent's call to its provider, with the real key and under the cap."""

from __future__ import annotations

import functools
import json
import queue
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import httpx

from pytest_commitarena.models import billing, bodies, faults
from pytest_commitarena.models.adjustments import Sent
from pytest_commitarena.models.chat import HttpRequest, Reply, ResponseChunk
from pytest_commitarena.models.endpoints import Endpoint, address_of
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.gateway import HIDDEN_TOKENS, Gateway, reply_limit
from pytest_commitarena.models.model_queue import ModelQueue
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.relay.formats.base import Answer, Json
from pytest_commitarena.models.relay.validation import Refused, ValidatedRequest, vet
from pytest_commitarena.models.retries import MAX_EMPTY_REPLIES, Failed, quote
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration, hide, printable
from pytest_commitarena.util.threads import DaemonPool

MAX_REPLY = 32 << 20
# The last says in which form Codex has written its request.
_HEADERS = (
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "user-agent",
    "x-openai-internal-codex-responses-lite",
)
_SHOWN_TO_AGENT = ("overflow", "unparsable", "temperature", "limit_name", "reply_limit", "refused")
"""An agent may shorten its prompt, or drop what the model does not take."""


class RelayedCall:
    """One call. It runs to its end on a thread of its own, so its cost is settled even if nobody reads on."""

    def __init__(self, gateway: Gateway, session: ModelSession, call: HttpRequest) -> None:
        self._gateway, self._session, self._call = gateway, session, call
        self._pieces: queue.SimpleQueue[ResponseChunk | None] = queue.SimpleQueue()
        self._has_begun, self._start, self._empty_replies = False, 0.0, 0
        self._last = DaemonPool(1).submit(self._forward)

    def next_chunk(self) -> ResponseChunk:
        """Raises `ProviderError` or `BudgetExhausted`."""
        return self._pieces.get() or self._last.result()

    def _forward(self) -> ResponseChunk:
        try:
            endpoint = self._gateway.queues[self._session.label].endpoint
            vetted = vet(self._call, [endpoint.name, *endpoint.side_models])
            return self._gateway.call_with_retries(self._session, lambda queue: self._once(queue, vetted))
        except Refused as refusal:
            body = {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}
            return ResponseChunk(json.dumps(body), refusal.status, is_last=True, refusal=printable(str(refusal)))
        finally:
            self._pieces.put(None)

    def _once(self, queue: ModelQueue, vetted: ValidatedRequest) -> ResponseChunk:
        session, endpoint, ledger = self._session, queue.endpoint, self._gateway.ledger
        request, sent = self._prepare(queue, vetted)
        price, timeout = (
            endpoint.side_models.get(sent.model, endpoint.price),
            queue.stalls.timeout(sent.max_tokens, session.max_time),
        )
        most = vetted.most_tokens(*session.last_relayed.get(sent.model, (Counter(), 0)))
        worst = price.worst(most + HIDDEN_TOKENS, sent.max_tokens)
        reservation = ledger.reserve(worst, session.name)
        if sent.model == endpoint.name:
            temperature = request.get("temperature")
            session.usage.temperature = temperature if isinstance(temperature, int | float) else None
            session.usage.max_tokens = sent.max_tokens
        self._start = time.monotonic()
        cost: float | None = None
        try:
            url, headers = address_of(endpoint) + vetted.dialect.path, self._headers(endpoint)
            with (
                queue.notice_if_slow(timeout, lambda: self._has_begun),
                _client().stream(
                    "POST", url, content=json.dumps(request), headers=headers, timeout=timeout
                ) as response,
            ):
                cost = None if response.is_success else 0
                last, events = self._pass_on(response, timeout)
            if not response.is_success:
                return self._failed(queue, sent, last, faults.of_response(response, last.text, self._call.body))
            if fault := faults.of_events(events, self._call.body):
                cost = fault.cost(price)
                if fault.kind == "unparsable" and fault.tokens:
                    answer = Answer({"role": "assistant", "content": ""}, False, *fault.tokens)
                    return self._answered(queue, price, last, self._count(endpoint, price, vetted, answer)[0])
                return self._failed(queue, sent, last, fault)
            if whole := vetted.dialect.answer(events):
                reply, cost = self._count(endpoint, price, vetted, whole)
                return self._answered(queue, price, last, reply)
            raise faults.UnusableReply("The reply did not come to its end.")
        except (httpx.HTTPError, faults.UnusableReply, faults.Stalled) as error:
            fault = faults.classify(error)
            cost = cost if fault.is_cost_unknown else 0
            if fault.kind == "stalled":
                queue.stalls.stalled(self._start, worst)
            return self._failed(queue, sent, ResponseChunk("", is_last=True), fault)
        finally:
            ledger.settle(reservation, cost)

    def _prepare(self, queue: ModelQueue, vetted: ValidatedRequest) -> tuple[Json, Sent]:
        """Return the request as the provider is to get it, with our limit and what its refusals have shown."""
        endpoint, model = queue.endpoint, vetted.request["model"]
        adjustments = queue.adjustments[model]
        request = dict(vetted.request)
        if not adjustments.takes_temperature:
            request.pop("temperature", None)
        is_optional = "temperature" in request and "temperature" not in endpoint.params
        params = {key: value for key, value in endpoint.params.items() if key != "timeout"}
        most = adjustments.limited(reply_limit(endpoint, self._session.max_tokens, None))
        request, limit = vetted.dialect.limited(request | params, most)
        is_renamed = adjustments.wants_completion_tokens
        if is_renamed and "max_tokens" in request:
            request["max_completion_tokens"] = request.pop("max_tokens")
        return request, Sent(model, limit, is_optional, is_renamed)

    def _pass_on(self, response: httpx.Response, timeout: float) -> tuple[ResponseChunk, list[Json]]:
        """A stream is passed on from its first content. Until then the call can be made again unseen."""
        kind = response.headers.get("content-type", "application/json")
        is_stream = response.is_success and kind.startswith("text/event-stream")
        events: list[Json] = []
        held, last_output = "", self._start

        def require_in_time() -> None:
            if time.monotonic() > last_output + timeout:
                raise faults.Stalled(f"No more of the reply came within {duration(timeout)}.")
            if time.monotonic() > self._start + max(self._session.max_time, timeout):
                raise faults.UnusableReply("The reply took longer than `max-time`.")

        for text in _whole_lines(response, require_in_time):
            held += hide(text, self._gateway.secrets)
            if is_stream:
                data = [line[5:] for line in hide(text, self._gateway.secrets).split("\n") if line.startswith("data:")]
                events += (new := list(_parsed(data)))
                if any(map(bodies.has_output, new)):
                    self._has_begun, last_output = True, time.monotonic()
                if self._has_begun:
                    self._pieces.put(ResponseChunk(held, response.status_code, kind, time.monotonic() - self._start))
                    held = ""
        last = ResponseChunk(held, response.status_code, kind, time.monotonic() - self._start, is_last=True)
        return last, events if is_stream else list(_parsed([held]))

    def _answered(self, queue: ModelQueue, price: Price, last: ResponseChunk, reply: Reply) -> ResponseChunk:
        """Return the last piece of a reply. Agents take an empty one for the end, so that is asked for again first."""
        queue.stalls.answered(reply.tokens_out, reply.seconds)
        is_empty = reply.kind == "whole" and not (reply.message["content"].strip() or reply.message.get("tool_calls"))
        self._empty_replies += is_empty
        ask_again = is_empty and not self._has_begun and self._empty_replies < MAX_EMPTY_REPLIES
        tokens = reply.tokens_in, reply.tokens_out, reply.tokens_cached
        self._session.usage.add(*tokens, reply.cost_usd, price.cached, is_step=not ask_again)
        if ask_again:
            raise Failed(Fault("empty", "The reply is empty."))
        return replace(last, reply=reply)

    def _count(
        self, endpoint: Endpoint, price: Price, vetted: ValidatedRequest, answer: Answer
    ) -> tuple[Reply, float | None]:
        """Also returns what to settle: None if the server reports no usage, so that the cap keeps the worst."""
        usage, model, size, cost = self._session.usage, vetted.request["model"], len(self._call.body), None
        if answer.tokens_in:
            cost = billing.of_relayed(endpoint, model, price, answer)
            self._session.last_relayed[model] = vetted.parts, answer.tokens_in
        else:
            answer = replace(answer, tokens_in=size // 4, tokens_out=len(json.dumps(answer.message)) // 4)
        tokens = answer.tokens_in, answer.tokens_out, min(answer.tokens_cached, answer.tokens_in)
        usd = price.of(*tokens) if cost is None else cost
        usage.cut_off_replies += answer.is_cut
        usage.cut_prompts += endpoint.is_ollama and size > 8 * answer.tokens_in + 4000
        return Reply(
            "cut off" if answer.is_cut else "whole", answer.message, time.monotonic() - self._start, *tokens, usd
        ), cost

    def _failed(self, queue: ModelQueue, sent: Sent, last: ResponseChunk, fault: Fault) -> ResponseChunk:
        """Raises `Failed` if the gateway is to try again or give up. Otherwise the agent sees the fault."""
        if not self._has_begun:
            is_adjusted = queue.adjust(fault, sent)
            if is_adjusted or fault.kind not in _SHOWN_TO_AGENT:
                raise Failed(fault, is_adjusted=is_adjusted)
        said = "" if fault.kind == "unparsable" else quote(fault, self._gateway.secrets)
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


def _whole_lines(response: httpx.Response, require_in_time: Callable[[], None]) -> Iterator[str]:
    """Cut only after a line, so that no character and no key is ever in two pieces."""
    held = b""
    for chunk in response.iter_bytes():
        require_in_time()
        if response.num_bytes_downloaded > MAX_REPLY:
            raise faults.UnusableReply(f"The reply is larger than {MAX_REPLY >> 20} MB.")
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
