"""A server on loopback that gives prepared responses byte for byte, and our two ways of calling it."""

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
    """Return a response's body in OpenAI's chat format."""
    choices = [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content}, **choice}]
    return {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}


def gemini_reply(finish="STOP", **candidate):
    """Return a response's body in Gemini's format."""
    return {"candidates": [{"finishReason": finish, "index": 0, **candidate}], "usageMetadata": GEMINI_USAGE}


def _good_reply(path):
    """Return a body that says "ok", in the format of the API that `path` names."""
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
    """Return the status, body and headers of a response that streams `events`."""
    data = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    return 200, data, {"Content-Type": "text/event-stream"}


def silence(handler):
    """Send nothing until the server closes."""
    handler.server.closing.wait(30)


def keep_alive(handler):
    """Answer 200, and then send nothing but blank lines."""
    handler.close_connection = True
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n")
    while not handler.server.closing.wait(0.02):
        handler.wfile.write(b"\n")


class _FaultHandler(Handler):
    """Answers with the server's next prepared response, or with a good reply once they are used up."""

    def answer(self, request, tokens_in):
        with self.server.lock:
            self.server.requests.append(request)
            response = self.server.responses.pop(0) if self.server.responses else (200, _good_reply(self.path))
        return response(self) if callable(response) else self.send(*response)


class FaultServer(Server):
    """A server that gives `responses` and then good replies, with a gateway that calls it.

    Each response is (status, body[, headers]) or a function of the handler.
    """

    def __init__(self, provider, *responses, cap=100, **endpoint):
        self.responses, self.closing = list(responses), threading.Event()
        super().__init__(_FaultHandler)
        self.model, price = _MODELS.get(provider, "m"), Price("given", USD_PER_TOKEN, USD_PER_TOKEN, USD_PER_TOKEN)
        base = self.url.removesuffix("/v1") if provider in ("anthropic", "ollama_chat", "azure") else self.url
        self.endpoint = Endpoint("m", provider, self.model, base, price, api_key=KEY, key_variable="KEY", **endpoint)
        self.gateway = Gateway(Ledger(cap), [self.endpoint])
        self.new_attempt()

    def __exit__(self, *_):
        self.closing.set()
        super().__exit__()

    def new_attempt(self, temperature=None, max_time=6000):
        """Make the following calls belong to a fresh attempt."""
        self.session = ModelSession("attempt", "m", 32000, temperature, max_time)

    @property
    def tokens_booked(self):
        """What the ledger has counted against the cap, in tokens."""
        return round(self.gateway.ledger.spent / USD_PER_TOKEN)

    def own(self, prompt="hello", tools=(TOOL,)):
        """Call through litellm. Returns the `Reply`."""
        return self.gateway.chat(self.session, ChatRequest([{"role": "user", "content": prompt}], list(tools)))

    def relayed(self, prompt="hello", **more):
        """Call as an outside agent. Returns the last `ResponseChunk`, with the text of all."""
        path = "/v1/messages" if self.endpoint.provider == "anthropic" else "/v1/chat/completions"
        body = {"model": self.model, "messages": [{"role": "user", "content": prompt}], **more}
        if self.session.temperature is not None:
            body["temperature"] = self.session.temperature
        relayed = RelayedCall(self.gateway, self.session, HttpRequest("POST", path, {}, json.dumps(body)))
        chunks = [relayed.next_chunk()]
        while not chunks[-1].is_last:
            chunks.append(relayed.next_chunk())
        return dataclasses.replace(chunks[-1], text="".join(chunk.text for chunk in chunks))

    def content(self, path, **more):
        """Make one call, by the path "own" or "relayed", and return the text of the reply."""
        reply = self.own(**more) if path == "own" else self.relayed(**more).reply
        return reply.message.get("content")
