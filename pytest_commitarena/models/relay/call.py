"""Forward an outside agent's call to its provider, with the real key and under the cap."""

from __future__ import annotations

import functools
import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from queue import SimpleQueue

import httpx

from pytest_commitarena.models import bodies, faults, prices
from pytest_commitarena.models.chat import HttpRequest, Reply, ResponseChunk
from pytest_commitarena.models.endpoints import Endpoint, address_of, reply_limit
from pytest_commitarena.models.faults import Fault
from pytest_commitarena.models.gateway import Gateway, Meter, has_content
from pytest_commitarena.models.model_queue import ModelQueue, SentParams
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.relay.api_formats import ParsedReply
from pytest_commitarena.models.relay.validation import RequestRefused, ValidatedRequest, validate
from pytest_commitarena.models.retries import MAX_EMPTY_REPLIES, CallFailed, redacted_text
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.util.text import duration, hide, printable
from pytest_commitarena.util.threads import DaemonPool
from pytest_commitarena.util.untrusted import Json, tables_in

MAX_REPLY = 32 << 20
_FORWARDED_HEADERS = (
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "user-agent",
    "x-openai-internal-codex-responses-lite",  # Says in which form Codex has written its request.
)
_SHOWN_TO_AGENT = ("overflow", "unparsable", "temperature", "limit_name", "reply_limit", "refused")
"""Faults that an agent can act on: it may shorten its prompt, or drop what the model does not take."""

_log = logging.getLogger(__name__)


class RelayedCall:
    """One HTTP request of an outside agent, forwarded to the provider. Read the response with `next_chunk`.

    The call starts at once and runs to its end on its own thread, so its cost is settled even if nobody reads it.
    """

    def __init__(self, gateway: Gateway, session: ModelSession, call: HttpRequest) -> None:
        self._gateway, self._session, self._call = gateway, session, call
        self._chunks: SimpleQueue[ResponseChunk | None] = SimpleQueue()
        """Every chunk but the last, and then None."""
        self._has_streamed = False
        """Whether the agent has been sent a part of the reply. From then on the call cannot be retried."""
        self._empty_replies = 0
        self._last_chunk = DaemonPool(1).submit(self._forward)

    def next_chunk(self) -> ResponseChunk:
        """Wait for the next part of the response and return it. Raises `ProviderError` or `BudgetExhausted`."""
        return self._chunks.get() or self._last_chunk.result()

    def _forward(self) -> ResponseChunk:
        """Validate the request and send it with retries. Return the response's last chunk, or our own refusal."""
        try:
            endpoint = self._gateway.queues[self._session.label].endpoint
            validated = validate(self._call, [endpoint.name, *endpoint.side_models])
            return self._gateway.call_with_retries(self._session, lambda queue: self._try_once(queue, validated))
        except RequestRefused as refusal:
            _log.info("%s: call refused by the relay (HTTP %d)", self._session.name, refusal.status)
            body = {"type": "error", "error": {"type": "invalid_request_error", "message": str(refusal)}}
            return ResponseChunk(json.dumps(body), refusal.status, is_last=True, refusal=printable(str(refusal)))
        finally:
            self._chunks.put(None)

    def _try_once(self, queue: ModelQueue, validated: ValidatedRequest) -> ResponseChunk:
        """Send the request once, under the cap, and return the response's last chunk. Raises `CallFailed`."""
        session, endpoint = self._session, queue.endpoint
        request, sent = self._adjust_request(queue, validated)
        price = endpoint.side_models.get(sent.model, endpoint.price)
        timeout = queue.stalls.timeout(sent.max_tokens, session.max_time)
        max_tokens_in = validated.max_prompt_tokens(*session.last_relayed.get(sent.model, (Counter(), 0)))
        with self._gateway.metered(session, price, max_tokens_in, sent.max_tokens) as meter:
            if sent.model == endpoint.name:
                temperature = request.get("temperature")
                session.usage.temperature = temperature if isinstance(temperature, int | float) else None
                session.usage.max_tokens = sent.max_tokens
            try:
                url, headers = address_of(endpoint) + validated.api_format.path, self._headers(endpoint)
                content = json.dumps(request)
                with (
                    queue.notice_if_slow(timeout, lambda: self._has_streamed),
                    _http_client().stream("POST", url, content=content, headers=headers, timeout=timeout) as response,
                ):
                    if not response.is_success:
                        meter.cost_usd = 0  # Even if the error's body cannot be read.
                    last, events = self._read_response(response, meter, timeout)
                if not response.is_success:
                    fault = faults.of_response(response, last.text, self._call.body)
                    return self._handle_fault(meter, sent, last, fault)
                return self._handle_events(meter, validated, sent, last, events)
            except (httpx.HTTPError, faults.UnusableReply, faults.Stalled) as error:
                return self._handle_fault(meter, sent, ResponseChunk("", is_last=True), faults.classify(error))

    def _adjust_request(self, queue: ModelQueue, validated: ValidatedRequest) -> tuple[Json, SentParams]:
        """Return the request to send: with the user's `params` and reply limit, and without what was refused before."""
        endpoint, model = queue.endpoint, validated.request["model"]
        adjustments = queue.adjustments[model]
        request = dict(validated.request)
        if not adjustments.takes_temperature:
            request.pop("temperature", None)
        is_optional = "temperature" in request and "temperature" not in endpoint.params
        params = {key: value for key, value in endpoint.params.items() if key != "timeout"}
        params |= prices.routing_fields(params, endpoint.side_models.get(model, endpoint.price))
        max_tokens = adjustments.accepted_limit(reply_limit(endpoint, self._session.max_tokens, None))
        request, limit = validated.api_format.with_reply_limit(request | params, max_tokens)
        is_renamed = adjustments.wants_completion_tokens
        if is_renamed and "max_tokens" in request:
            request["max_completion_tokens"] = request.pop("max_tokens")
        return request, SentParams(model, limit, is_optional, is_renamed)

    def _read_response(
        self, response: httpx.Response, meter: Meter, timeout: float
    ) -> tuple[ResponseChunk, list[Json]]:
        """Read the response with keys hidden, streaming it to the agent. Return its last chunk and all its JSON events.

        A stream is held back until its first content, so that until then the call can be retried unseen.
        """
        status, content_type = response.status_code, response.headers.get("content-type", "application/json")
        is_stream = response.is_success and content_type.startswith("text/event-stream")
        events: list[Json] = []
        unsent, last_output = "", meter.started

        def require_in_time() -> None:
            if time.monotonic() > last_output + timeout:
                raise faults.Stalled(f"No more of the reply came within {duration(timeout)}.")
            if meter.seconds > max(self._session.max_time, timeout):
                raise faults.UnusableReply("The reply took longer than `max-time`.")

        for raw in _whole_lines(response, require_in_time):
            text = hide(raw, self._gateway.secrets)
            unsent += text
            if not is_stream:
                continue
            data = [line.removeprefix("data:") for line in text.split("\n") if line.startswith("data:")]
            new_events = tables_in(list(map(bodies.parse, data)))
            events += new_events
            if any(map(bodies.has_output, new_events)):
                self._has_streamed, last_output = True, time.monotonic()
            if self._has_streamed:
                self._chunks.put(ResponseChunk(unsent, status, content_type, meter.seconds))
                unsent = ""
        last = ResponseChunk(unsent, status, content_type, meter.seconds, is_last=True)
        return last, events if is_stream else tables_in([bodies.parse(unsent)])

    def _handle_events(
        self, meter: Meter, validated: ValidatedRequest, sent: SentParams, last: ResponseChunk, events: list[Json]
    ) -> ResponseChunk:
        """Return the last chunk of a response with status 200, whose events may hold a reply or a fault."""
        if fault := faults.of_events(events, self._call.body):
            if fault.kind != "unparsable" or not fault.tokens:
                return self._handle_fault(meter, sent, last, fault)
            # The model's own malformed tool call counts as a reply, but is settled as a fault.
            meter.record_fault(fault)
            parsed = ParsedReply({"role": "assistant", "content": ""}, False, *fault.tokens)
            reply, _ = self._priced_reply(meter, validated, parsed)
        elif whole := validated.api_format.parse_reply(events):
            reply, meter.cost_usd = self._priced_reply(meter, validated, whole)
        else:
            raise faults.UnusableReply("The reply did not come to its end.")

        # Agents take an empty reply for the end of their work, so the first few are asked for again.
        is_empty = reply.kind == "whole" and not has_content(reply.message)
        if is_empty:
            self._empty_replies += 1
        ask_again = is_empty and not self._has_streamed and self._empty_replies < MAX_EMPTY_REPLIES
        meter.record_reply(reply, ask_again=ask_again)
        return replace(last, reply=reply)

    def _priced_reply(
        self, meter: Meter, validated: ValidatedRequest, parsed: ParsedReply
    ) -> tuple[Reply, float | None]:
        """Return the `Reply` with its cost, and the amount to settle. Count a cut prompt in the usage.

        If the server reports no usage, the reply has an estimate and the amount is None, so the reservation stands.
        """
        endpoint, usage = meter.queue.endpoint, self._session.usage
        model, request_size = validated.request["model"], len(self._call.body)
        cost = None
        if parsed.tokens_in:
            cost = relayed_cost(endpoint, meter.price, parsed)
            self._session.last_relayed[model] = validated.parts, parsed.tokens_in
        else:
            parsed = replace(parsed, tokens_in=request_size // 4, tokens_out=len(json.dumps(parsed.message)) // 4)
        if endpoint.is_ollama and request_size > 8 * parsed.tokens_in + 4000:
            usage.cut_prompts += 1
        tokens = parsed.tokens_in, parsed.tokens_out, min(parsed.tokens_cached, parsed.tokens_in)
        usd = meter.price.of(*tokens) if cost is None else cost
        return Reply("cut off" if parsed.is_cut else "whole", parsed.message, meter.seconds, *tokens, usd), cost

    def _handle_fault(self, meter: Meter, sent: SentParams, last: ResponseChunk, fault: Fault) -> ResponseChunk:
        """Record a fault. Return the last chunk if the agent is to see it, or raise `CallFailed` for the gateway."""
        meter.record_fault(fault)
        if not self._has_streamed:
            is_adjusted = meter.queue.adjust(fault, sent)
            if is_adjusted or fault.kind not in _SHOWN_TO_AGENT:
                raise CallFailed(fault, is_adjusted=is_adjusted)
        text = "" if fault.kind == "unparsable" else redacted_text(fault, self._gateway.secrets)
        return replace(last, fault=text, is_overflow=fault.kind == "overflow")

    def _headers(self, endpoint: Endpoint) -> dict[str, str]:
        headers = {
            name: value for name, value in self._call.headers.items() if name in _FORWARDED_HEADERS and value.isascii()
        }
        if endpoint.api_key and endpoint.provider == "anthropic":
            headers["x-api-key"] = endpoint.api_key
        elif endpoint.api_key:
            headers["authorization"] = f"Bearer {endpoint.api_key}"
        return headers | {"content-type": "application/json"}


def relayed_cost(endpoint: Endpoint, price: Price, reply: ParsedReply) -> float:
    """Return the cost in USD of an outside agent's call.

    A listed price has rates for long prompts, caches, tiers, speeds and regions, which litellm knows.
    """
    plain = price.of(reply.tokens_in, reply.tokens_out, min(reply.tokens_cached, reply.tokens_in))
    if endpoint.server.reports_cost and reply.reported_usd:
        return reply.reported_usd
    if price.source != "listed":
        return plain
    if price.tariff is None:  # The price is from OpenRouter's list. Writes to a cache get the highest input rate.
        return plain + price.worst(reply.cache_write_tokens, 0) - price.of(reply.cache_write_tokens, 0)
    for_an_hour = reply.cache_write_tokens_1h
    stored = {
        "ephemeral_5m_input_tokens": reply.cache_write_tokens - for_an_hour,
        "ephemeral_1h_input_tokens": for_an_hour,
    }
    details = {"cached_tokens": reply.tokens_cached, "cache_creation_tokens": reply.cache_write_tokens}
    usage = {
        "prompt_tokens": reply.tokens_in,
        "completion_tokens": reply.tokens_out,
        "prompt_tokens_details": {**details, "cache_creation_token_details": stored},
    }
    return reply.reported_usd or price.tariff.cost(usage, reply.terms, endpoint.api_base) or plain


@functools.cache
def _http_client() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=None))


def _whole_lines(response: httpx.Response, require_in_time: Callable[[], None]) -> Iterator[str]:
    """Yield the response's text in chunks of whole lines, so that no character and no key is split between two."""
    pending = b""
    for chunk in response.iter_bytes():
        require_in_time()
        if response.num_bytes_downloaded > MAX_REPLY:
            raise faults.UnusableReply(f"The reply is larger than {MAX_REPLY >> 20} MB.")
        pending += chunk
        if end := pending.rfind(b"\n") + 1:
            yield pending[:end].decode(errors="replace")
            pending = pending[end:]
    if pending:
        yield pending.decode(errors="replace")
