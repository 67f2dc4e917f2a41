"""A server on loopback that answers in each provider's own format, chosen by the request's path.

Every reply has reasoning and one `bash` call. The formats follow litellm's parsers for them: `llms/anthropic/chat`,
`llms/vertex_ai/gemini`, `llms/ollama/chat` and `completion_extras/litellm_responses_transformation`.
"""

import json
from dataclasses import dataclass

from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.models.completion import CallOptions, complete
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.server import Handler, Server

TOOL = {"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": {}}}}
START = [{"role": "system", "content": "Fix it."}, {"role": "user", "content": "It is broken."}]
COMMAND = {"command": "ls"}
THOUGHT = "Let me look."
SIGNATURE = "c2lnbmVk"


@dataclass
class ReceivedRequest:
    """An HTTP request as the server got it."""

    path: str
    headers: dict
    body: dict


class WireServer(Server):
    """A server that records requests and answers each in the format of the API that its path names.

    `edit(request, reply)` may change a reply in place, or return a status and a body to send instead.
    """

    def __init__(self):
        super().__init__(_Handler)
        self.root = self.url.removesuffix("/v1")
        self.reset()

    def reset(self):
        """Forget all requests, pages and edits."""
        self.edit = lambda request, reply: None
        self.requests, self.fetched = [], []
        self.pages = {"/api/show": {"capabilities": ["tools", "thinking"], "template": "tools"}}

    def connect(self, model, **entry):
        """Return an `Endpoint` for `model` at this server."""
        is_bare = model.startswith(("ollama", "azure", "anthropic"))
        entry = ContestantConfig(model, **{"api_base": self.root if is_bare else self.url, **entry})
        return endpoints.connect(entry, needs_tools=True)


def ask(endpoint, messages=START, temperature=None, **options):
    """Send one request with a tool through litellm, and return the `Reply`."""
    return complete(endpoint, ChatRequest(messages, [TOOL]), CallOptions(4000, temperature, 10, **options))


def ask_twice(endpoint):
    """Ask, then send the reply back with its command's output. Return the second `Reply`."""
    first = ask(endpoint).message
    return ask(endpoint, [*START, first, output_for(first, "a.py")])


def output_for(message, text):
    """Return the tool message that answers the first tool call in `message`."""
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": text}


class _Handler(Handler):
    """Answers a `WireServer`'s requests."""

    def do_GET(self):
        self.server.fetched.append(ReceivedRequest(self.path, self._headers(), {}))
        super().do_GET()

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in self.server.pages:
            return self.do_GET()
        body = json.loads(data)
        request = ReceivedRequest(self.path.partition("?")[0], self._headers(), body)
        self.server.requests.append(request)
        build = next((build for ending, build in _FORMATS.items() if request.path.endswith(ending)), None)
        if build is None:
            return self.send(404, {"error": {"message": "no such path"}})
        reply = build(body, len(self.server.requests))
        return self.send(*(self.server.edit(request, reply) or (200, reply)))

    def _headers(self):
        return {name.lower(): value for name, value in self.headers.items()}


def _chat(body, number):
    call = {
        "id": f"call_aB3dE{number}",
        "type": "function",
        "function": {"name": "bash", "arguments": json.dumps(COMMAND)},
    }
    message = {"role": "assistant", "content": None, "reasoning_content": THOUGHT, "tool_calls": [call]}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {
        "id": "chat",
        "object": "chat.completion",
        "created": 1,
        "model": body.get("model"),
        "choices": [{"index": 0, "finish_reason": "tool_calls", "message": message}],
        "usage": usage | {"prompt_tokens_details": {"cached_tokens": 800}},
    }


def _responses(body, number):
    reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
    if "reasoning.encrypted_content" in body.get("include", []):
        reasoning["encrypted_content"] = SIGNATURE
    call = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_aB3dE{number}", "status": "completed"}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": body["model"],
        "output": [reasoning, call | {"name": "bash", "arguments": json.dumps(COMMAND)}],
        "usage": {
            "input_tokens": 1000,
            "input_tokens_details": {"cached_tokens": 800},
            "output_tokens": 100,
            "output_tokens_details": {"reasoning_tokens": 60},
            "total_tokens": 1100,
        },
    }


def _messages(body, number):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": [
            {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
            {"type": "tool_use", "id": f"toolu_{number}", "name": "bash", "input": COMMAND},
        ],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 100},
    }


def _gemini(body, number):
    part = {"functionCall": {"name": "bash", "args": COMMAND}, "thoughtSignature": SIGNATURE}
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100},
    }


def _ollama(body, number):
    call = {"function": {"name": "bash", "arguments": COMMAND}}
    message = {"role": "assistant", "content": "", "thinking": THOUGHT, "tool_calls": [call]}
    return {"message": message, "done": True, "done_reason": "stop", "prompt_eval_count": 1000, "eval_count": 100}


_FORMATS = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/v1/messages": _messages,
    ":generateContent": _gemini,
    "/api/chat": _ollama,
}
