"""A server on loopback that gives set responses byte for byte, and our two ways of calling it."""

import dataclasses
import json
import threading

from pytest_commitarena.models.chat import ChatRequest, HttpRequest
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.relay.call import RelayedCall
from pytest_commitarena.models.session import ModelSession
from tests.support.server import KEY, Handler, Server

TOOL = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": {}}}}
USD_PER_TOKEN = 1e-6
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
GEMINI_USAGE = {"promptTokenCount": 100, "thoughtsTokenCount": 20, "totalTokenCount": 120}
_MODELS = {"bedrock": "us.amazon.nova-pro-v1:0", "gemini": "gemini-2.5-pro", "openrouter": "maker/m"}


def chat_reply(content="ok", finish="stop", usage=USAGE, **choice):
    choices = [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content}, **choice}]
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}


def gemini_reply(finish="STOP", **candidate):
    return {"candidates": [{"finishReason": finish, "index": 0, **candidate}], "usageMetadata": GEMINI_USAGE}


def _good_reply(path):
    if path.endswith(":generateContent"):
        return gemini_reply(content={"role": "model", "parts": [{"text": "ok"}]})
    if path.endswith("/converse"):
        output = {"message": {"role": "assistant", "content": [{"text": "ok"}]}}
        usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}
        return {"output": output, "stopReason": "end_turn", "usage": usage}
    if path.endswith("/messages"):
        head = {"id": "1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn"}
        return head | {"content": [{"type": "text", "text": "ok"}], "usage": {"input_tokens": 100, "output_tokens": 20}}
    if path.endswith("/api/chat"):
        message = {"role": "assistant", "content": "ok"}
        return {"message": message, "done": True, "prompt_eval_count": 100, "eval_count": 20}
    return chat_reply()


def stream(*events):
    data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return 200, data, {"Content-Type": "text/event-stream"}


def silence(handler):
    handler.server.closing.wait(30)


def keep_alive(handler):
    """Answer 200, and then send nothing but blank lines."""
    handler.close_connection = True
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")
    while not handler.server.closing.wait(0.02):
        handler.wfile.write(b"\n")


class _SetResponses(Handler):
    def answer(self, request, tokens_in):
        with self.server.lock:
            self.server.requests.append(request)
            response = self.server.responses.pop(0) if self.server.responses else (200, _good_reply(self.path))
        return response(self) if callable(response) else self.send(*response)


class FaultServer(Server):
    """Gives `responses`, then good replies. Each is (status, body[, headers]) or a function of the handler."""

    def __init__(self, provider, *responses, cap=100, **endpoint):
        self.responses, self.closing = list(responses), threading.Event()
        super().__init__(_SetResponses)
        self.model, price = _MODELS.get(provider, "m"), Price("given", USD_PER_TOKEN, USD_PER_TOKEN, USD_PER_TOKEN)
        base = self.url.removesuffix("/v1") if provider in ("anthropic", "ollama_chat", "azure") else self.url
        self.endpoint = Endpoint("m", provider, self.model, base, price, api_key=KEY, key_variable="KEY", **endpoint)
        self.gateway = Gateway(Ledger(cap), [self.endpoint])
        self.new_attempt()

    def __exit__(self, *_):
        self.closing.set()
        super().__exit__()

    def new_attempt(self, temperature=None, max_time=6000):
        self.session = ModelSession("attempt", "m", 32000, temperature, max_time)

    @property
    def tokens_booked(self):
        return round(self.gateway.ledger.spent / USD_PER_TOKEN)

    def own(self, said="hello", tools=(TOOL,)):
        """Call through litellm. Returns the `Reply`."""
        return self.gateway.chat(self.session, ChatRequest([{"role": "user", "content": said}], list(tools)))

    def relayed(self, said="hello", **more):
        """Call as an outside agent. Returns the last `ResponseChunk`, with the text of all."""
        path = "/v1/messages" if self.endpoint.provider == "anthropic" else "/v1/chat/completions"
        body = {"model": self.model, "messages": [{"role": "user", "content": said}], **more}
        if self.session.temperature is not None:
            body["temperature"] = self.session.temperature
        relayed = RelayedCall(self.gateway, self.session, HttpRequest("POST", path, {}, json.dumps(body)))
        pieces = [relayed.next_chunk()]
        while not pieces[-1].is_last:
            pieces.append(relayed.next_chunk())
        return dataclasses.replace(pieces[-1], text="".join(piece.text for piece in pieces))

    def content(self, path, **more):
        """The text of the reply, by the path "own" or "relayed"."""
        reply = self.own(**more) if path == "own" else self.relayed(**more).reply
        return reply.message.get("content")
