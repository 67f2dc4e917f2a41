"""Decide whether a request from a sandbox may go to the provider, and the most that it can cost."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pytest_commitarena.models.chat import HttpRequest
from pytest_commitarena.models.json_values import Json, objects_in
from pytest_commitarena.models.relay import formats
from pytest_commitarena.models.relay.formats.base import ApiFormat
from pytest_commitarena.util import cache

# With these, the provider would search, fetch or connect, or read what other calls left with it.
_REACHING_OUT = (
    *("mcp_servers", "container", "web_search_options", "search_parameters", "plugins"),
    *("previous_response_id", "conversation", "prompt", "background"),
)
_ADDRESSES = ("url", "image_url", "file_url", "file_id")
_AGENTS_OWN = ("input_schema", "parameters", "schema", "json_schema")
"""What these hold is the agent's to read, whatever its keys are called."""
_TOKENS_FOR_A_PICTURE = 40_000


class RequestRefused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class ValidatedRequest:
    api_format: ApiFormat
    request: Json
    parts: Counter[tuple[str, int]]
    """Each message and each other value of the request, as a digest and the most tokens that it can be."""

    def max_prompt_tokens(self, last_parts: Counter[tuple[str, int]], last_tokens: int) -> int:
        """A token is at least a byte. The provider has counted the parts that the last call had too."""
        whole, new = (sum(size for _, size in parts.elements()) for parts in (self.parts, self.parts - last_parts))
        return min(whole, last_tokens + new) if last_tokens else whole


def validate(call: HttpRequest, models: Collection[str]) -> ValidatedRequest:
    """Raises `RequestRefused`. What is sent on is written anew from the result, so the provider reads nothing else."""
    api_format = formats.BY_PATH.get(call.path)
    if api_format is None or call.method != "POST":
        raise RequestRefused(404, f"Only model calls are relayed, and {call.method} {call.path[:100]} is none.")
    try:
        request = json.loads(call.body)
        if not isinstance(request, dict):
            raise ValueError
        if str(request.get("model")) not in models:
            raise RequestRefused(
                400, f"This contestant's model is {' or '.join(models)}, not {str(request.get('model'))[:100]}."
            )
        if key := next((key for key in _REACHING_OUT if request.get(key) not in (None, False, [])), None):
            raise RequestRefused(400, f"`{key}` would have the provider reach beyond this request.")
        request = {key: value for key, value in request.items() if key in api_format.keys}
        _require_no_network(api_format, request)
        return ValidatedRequest(api_format, request, Counter(_parts(request)))
    except (ValueError, RecursionError):
        raise RequestRefused(400, "The request is not a JSON object, or is nested too deeply.") from None


def _require_no_network(api_format: ApiFormat, request: Json) -> None:
    for node in _nodes(request):
        tools = node.get("tools") or []
        if len(objects_in(tools)) != (len(tools) if isinstance(tools, list) else -1):
            raise RequestRefused(400, "`tools` is not a list of objects.")
        for tool in tools:
            if not api_format.is_run_by_agent(tool):
                raise RequestRefused(
                    400, f"The provider would run the tool {str(tool.get('type'))[:100]}, which is a network."
                )
        addresses = [node[key] for key in _ADDRESSES if isinstance(node.get(key), str)]
        is_reference = "id" in node and node.keys() <= {"id", "type"}
        if (
            is_reference
            or node.get("type") == "item_reference"
            or any(not one.startswith("data:") for one in addresses)
        ):
            raise RequestRefused(400, "The provider would fetch something that the request only names.")
        if node.get("type") in ("document", "input_file", "file"):
            raise RequestRefused(400, "A document's pages can cost more than its bytes, so the cap could not hold.")


def _nodes(value: object) -> Iterator[Json]:
    if isinstance(value, dict):
        yield value
        own = (*_AGENTS_OWN, *["input"] * (value.get("type") == "tool_use"), *["arguments"] * ("call_id" in value))
        value = [inner for key, inner in value.items() if key not in own]
    for inner in value if isinstance(value, list) else ():
        yield from _nodes(inner)


def _parts(request: Json) -> Iterator[tuple[str, int]]:
    """Marks for the provider's cache move from call to call, and are no tokens."""
    for key, value in request.items():
        for part in value if isinstance(value, list) else [value]:
            pictures = sum("image" in str(node.get("type")) for node in _nodes(part))
            bare = json.loads(json.dumps(part), object_hook=_unmarked)
            text = json.dumps(bare, ensure_ascii=False).encode(errors="replace")
            yield cache.digest(key, text), len(text) + pictures * _TOKENS_FOR_A_PICTURE


def _unmarked(node: Json) -> Json:
    mark = node.get("cache_control")
    return {key: value for key, value in node.items() if key != "cache_control"} if len(str(mark)) < 80 else node
