"""The scripted server in the three protocols that outside agents speak, streamed or whole.

A step is a bash command, `says(...)` or a `Fault`. The number of tool results in the request picks it.
With `finish="length"` the reply is cut off, in the middle of its tool call if it has one.
"""

import json

from tests.support.server import KEY, TOKENS_OUT, Fault, Handler

SHELLS = {"Bash": "command", "bash": "command", "exec_command": "cmd", "shell_command": "command"}


class ThreeProtocols(Handler):
    """Answers with scripted steps in Anthropic's Messages, OpenAI's Responses or OpenAI's chat format."""

    def answer(self, request, tokens_in):
        """Check the key, and send the script's next step in the format that the path names."""
        if KEY not in (request["headers"].get("x-api-key"), request["headers"].get("authorization", "")[7:]):
            return self.refuse(Fault(401, "invalid api key"))
        text = json.dumps(request.get("messages") or request.get("input"))
        results = sum(map(text.count, ('"type": "tool_result"', '"role": "tool"', '_call_output"')))
        step = self.server.step(request, results)
        if isinstance(step, Fault) and step.status not in ("cut", "in the stream"):
            return self.refuse(step, tokens_in)
        call = None
        if isinstance(step, dict) and step.get("tool_calls"):
            function = step["tool_calls"][0]["function"]
            if function["name"] == "bash":
                function = shell_call(request, json.loads(function["arguments"])["command"])
            call = {"id": f"call_{results}", **function}
        form = {"messages": messages, "responses": responses, "completions": chat}[self.path.rpartition("/")[2]]
        usage, is_cut = ({}, False) if isinstance(step, Fault) else (step.get("usage", {}), step["finish"] == "length")
        if call and is_cut:
            call["arguments"] = call["arguments"][:-3]
        whole, events = form(request["model"], call, tokens_in, usage, is_cut)
        self.server.bill(tokens_in + TOKENS_OUT)
        if not request.get("stream"):
            return self.send(200, whole)
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        if isinstance(step, Fault):
            failure = {"type": "error", "error": {"type": step.message}}
            events = events[:2] if step.status == "cut" else [events[0], failure]
        for number, event in enumerate(events):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if number == 1 and not isinstance(step, Fault):
                step.get("after_first_content", lambda: None)()
        return None


def shell_call(request, command):
    """Return a call to the agent's shell tool. For newer models, Codex lists its tools as input and takes a script."""
    offered = request.get("tools") or request["input"][0]["tools"]
    names = [inner.get("function", inner).get("name") for tool in offered for inner in tool.get("tools", [tool])]
    if name := next((name for name in names if name in SHELLS), None):
        return {"name": name, "arguments": json.dumps({SHELLS[name]: command})}
    return {"name": "exec", "arguments": f"text(await tools.exec_command({json.dumps({'cmd': command})}))"}


def messages(model, call, tokens_in, more, is_cut):
    """Return a reply in Anthropic's Messages format, both whole and as a stream's events."""
    usage = {"input_tokens": tokens_in, "output_tokens": TOKENS_OUT} | more
    part, start, delta = ({"type": "text", "text": "Done."}, {"text": ""}, {"type": "text_delta", "text": "Done."})
    if call:
        arguments = {} if is_cut else json.loads(call["arguments"])
        part = {"type": "tool_use", "id": call["id"], "name": call["name"], "input": arguments}
        start, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": call["arguments"]}
    stop = {"stop_reason": "max_tokens" if is_cut else "tool_use" if call else "end_turn"}
    head = {"id": f"msg_{tokens_in}", "type": "message", "role": "assistant", "model": model}
    return head | stop | {"content": [part], "usage": usage}, [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": part | start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": TOKENS_OUT}},
        {"type": "message_stop"},
    ]


def responses(model, call, tokens_in, more, is_cut):
    """Return a reply in OpenAI's Responses format, both whole and as a stream's events."""
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call:
        item = {"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": call["arguments"]}
        if "/" in call["name"]:
            item["namespace"], item["name"] = call["name"].split("/")
        if call["name"] == "exec":
            item = {"type": "custom_tool_call", "call_id": call["id"], "name": "exec", "input": call["arguments"]}
    usage = {"input_tokens": tokens_in, "output_tokens": TOKENS_OUT, "total_tokens": tokens_in + TOKENS_OUT} | more
    whole = {
        "id": f"resp_{tokens_in}",
        "object": "response",
        "model": model,
        "created_at": 1,
        "status": "incomplete" if is_cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
        "output": [item],
        "usage": usage,
    }
    return whole, [
        {"type": "response.created", "response": {"id": whole["id"], "status": "in_progress"}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": f"response.{whole['status']}", "response": whole},
    ]


def chat(model, call, tokens_in, more, is_cut):
    """Return a reply in OpenAI's chat format, both whole and as a stream's events."""
    message = {"role": "assistant", "content": "Done."}
    if call:
        function = {"name": call["name"], "arguments": call["arguments"]}
        message["tool_calls"] = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
    usage = {"usage": {"prompt_tokens": tokens_in, "completion_tokens": TOKENS_OUT} | more}
    reason = "length" if is_cut else "tool_calls" if call else "stop"
    end, head = {"index": 0, "finish_reason": reason}, {"id": "scripted", "model": model}
    return head | usage | {"choices": [end | {"message": message}]}, [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | {"choices": [end | {"delta": {}}]},
        head | usage | {"choices": []},
    ]
