"""A real HTTP server on loopback that speaks OpenAI's chat protocol, with scripted models.

A model's script is a list of steps, and the number of assistant messages in a request picks the step. A step
is a bash command, a whole message, a `Fault`, or a function of the request that returns one of these.
"""

import json
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
TOKENS_OUT = 50


@dataclass
class Fault:
    """A step that fails with an HTTP `status`, or with "drop" or "garbage". After `times` faults, it is `then`."""

    status: object
    message: str = "no"
    times: float = float("inf")
    then: object = "true"
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})


def says(text, finish="stop", **more):
    """Return a step in which the model replies with `text`."""
    return {"content": text, "finish": finish, **more}


def calls(*arguments, name="bash", ids=None, **more):
    """Return a step with one tool call for each raw text of arguments."""
    ids = ids or [f"id{time.monotonic_ns()}{n}" for n in range(len(arguments))]
    functions = [{"name": name, "arguments": text} for text in arguments]
    made = [{"id": one, "type": "function", "function": f} for one, f in zip(ids, functions, strict=True)]
    return {"content": None, "tool_calls": made, "finish": "tool_calls", **more}


def runs(command, **more):
    """Return a step in which the model runs a bash command."""
    return calls(json.dumps({"command": command}), **more)


class Server(ThreadingHTTPServer):
    """A running provider on loopback. Set `scripts[model]` and `pages[path]`, and read what it got in `requests`."""

    request_queue_size = 256

    def __init__(self, handler=None):
        super().__init__(("127.0.0.1", 0), handler or Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.scripts, self.pages, self.requests = {}, {}, []
        self.latency = self.tokens_billed = self.in_flight = self.most_in_flight = 0
        self._faults, self.lock = Counter(), threading.Lock()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # Tests kill their clients.

    def requests_to(self, model):
        """Return the requests that named `model`."""
        return [request for request in self.requests if request["model"] == model]

    def told(self, model, role="tool"):
        """Return the contents of one role's messages in the last request to `model`."""
        return [m["content"] for m in self.requests_to(model)[-1]["messages"] if m["role"] == role]

    def step(self, request, number):
        """Record a request, and return step `number` of its model's script."""
        script = self.scripts.get(request["model"])
        step = Fault(404, "no such model") if script is None else [*script[number:], says("Done.")][0]
        step = step(request) if callable(step) else step
        with self.lock:
            self.requests.append(request)
            if isinstance(step, Fault):
                self._faults[request["model"], number] += 1
                step = step if self._faults[request["model"], number] <= step.times else step.then
        return runs(step) if isinstance(step, str) else step

    def bill(self, tokens):
        """Add to the tokens that this provider would charge for."""
        with self.lock:
            self.tokens_billed += tokens


class Handler(BaseHTTPRequestHandler):
    """Answers a `Server`'s requests: with a page if there is one at the path, and otherwise with a step."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        page = self.server.pages.get(self.path.partition("?")[0])
        self.send(404 if page is None else 200, page)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path in server.pages:
            return self.do_GET()
        request = json.loads(body) | {
            "headers": {k.lower(): v for k, v in self.headers.items()},
            "path": self.path,
        }
        with server.lock:
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.latency)
        with server.lock:
            server.in_flight -= 1
        return self.answer(request, len(body) // 4)

    def answer(self, request, tokens_in):
        """Send the script's next step in OpenAI's chat format."""
        messages = request["messages"]
        asked = [call for message in messages for call in message.get("tool_calls") or []]
        for call in asked:  # As real providers do, refuse a history that is not well formed.
            arguments = call["function"]["arguments"]
            is_answered = [m.get("tool_call_id") for m in messages].count(call["id"]) == 1
            if not (is_answered and arguments.startswith("{") and arguments.endswith("}")):
                return self.refuse(Fault(400, "a tool call is malformed, or lacks its one answer"))
        step = self.server.step(request, sum(message["role"] == "assistant" for message in messages))
        if isinstance(step, Fault):
            return self.refuse(step, tokens_in)
        message = {"role": "assistant", **step}
        usage = message.pop("usage", {"prompt_tokens": tokens_in, "completion_tokens": TOKENS_OUT})
        self.server.bill(usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0))
        choice = {"index": 0, "finish_reason": message.pop("finish"), "message": message}
        return self.send(200, {"id": "scripted", "model": request["model"], "choices": [choice], "usage": usage})

    def refuse(self, fault, tokens_in=0):
        """Fail the request as `fault` says."""
        if fault.status in ("drop", "garbage"):  # The work was done, so it is billed.
            self.server.bill(tokens_in + TOKENS_OUT)
            self.close_connection = True
            if fault.status == "garbage":
                self.send(200, b'{"choices": [{"mess')
        else:
            self.send(fault.status, {"error": {"message": fault.message}}, fault.headers)

    def send(self, status, body, headers=()):
        """Send a response whose body is bytes, or a value to write as JSON."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **dict(headers),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
