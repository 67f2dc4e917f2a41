"""Decide whether a request from a sandbox may go to the provider, and the most that it can cost."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pytest_commitarena.models.chat import HttpRequest
from pytest_commitarena.models.relay import api_formats
from pytest_commitarena.models.relay.api_formats import ApiFormat
from pytest_commitarena.util import cache
from pytest_commitarena.util.untrusted import Json

# With these, the provider would search, fetch or connect, or read what other calls left with it.
_FORBIDDEN_KEYS = (
    *("mcp_servers", "container", "web_search_options", "search_parameters", "plugins"),
    *("previous_response_id", "conversation", "prompt", "background"),
)
_ADDRESS_KEYS = ("url", "image_url", "file_url", "file_id")
_SCHEMA_KEYS = ("input_schema", "parameters", "schema", "json_schema")
"""What these hold is the agent's to read, whatever its keys are called."""
_TOKENS_FOR_A_PICTURE = 40_000


class RequestRefused(Exception):
    """The relay will not forward a request. The agent gets `status` and the reason as an HTTP error."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class ValidatedRequest:
    """An outside agent's request that may be forwarded, parsed and stripped of unknown keys."""

    api_format: ApiFormat
    request: Json
    parts: Counter[tuple[str, int]]
    """Each message and each other value of the request, as a digest and the most tokens that it can be."""

    def max_prompt_tokens(self, last_parts: Counter[tuple[str, int]], last_tokens: int) -> int:
        """Return an upper bound on the prompt's tokens, given the last request's parts and its token count.

        A token is at least a byte. The provider has already counted the parts that the last request had too.
        """
        whole = sum(size for _, size in self.parts.elements())
        new = sum(size for _, size in (self.parts - last_parts).elements())
        return min(whole, last_tokens + new) if last_tokens else whole


def validate(call: HttpRequest, models: Collection[str]) -> ValidatedRequest:
    """Parse and check an agent's request, and raise `RequestRefused` unless it is a safe call to one of `models`.

    What is forwarded is written anew from the result, so the provider reads nothing that was not checked.
    """
    api_format = api_formats.BY_PATH.get(call.path)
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
        if key := next((key for key in _FORBIDDEN_KEYS if request.get(key) not in (None, False, [])), None):
            raise RequestRefused(400, f"`{key}` would have the provider reach beyond this request.")
        request = {key: value for key, value in request.items() if key in api_format.allowed_keys}
        _require_no_network(api_format, request)
        return ValidatedRequest(api_format, request, Counter(_part_sizes(request)))
    except (ValueError, RecursionError):
        raise RequestRefused(400, "The request is not a JSON object, or is nested too deeply.") from None


def _require_no_network(api_format: ApiFormat, request: Json) -> None:
    """Raise `RequestRefused` if the provider would run a tool, fetch something or read a document for this request."""
    for node in _nested_objects(request):
        tools = node.get("tools") or []
        if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
            raise RequestRefused(400, "`tools` is not a list of objects.")
        for tool in tools:
            if not api_format.is_run_by_agent(tool):
                raise RequestRefused(
                    400, f"The provider would run the tool {str(tool.get('type'))[:100]}, which is a network."
                )
        addresses = [node[key] for key in _ADDRESS_KEYS if isinstance(node.get(key), str)]
        is_reference = "id" in node and node.keys() <= {"id", "type"}
        if (
            is_reference
            or node.get("type") == "item_reference"
            or any(not one.startswith("data:") for one in addresses)
        ):
            raise RequestRefused(400, "The provider would fetch something that the request only names.")
        if node.get("type") in ("document", "input_file", "file"):
            raise RequestRefused(400, "A document's pages can cost more than its bytes, so the cap could not hold.")


def _nested_objects(value: object) -> Iterator[Json]:
    """Yield every JSON object in `value`, at any depth, but none inside a tool's schema or a tool call's arguments."""
    if isinstance(value, dict):
        yield value
        skipped = set(_SCHEMA_KEYS)
        if value.get("type") == "tool_use":
            skipped.add("input")
        if "call_id" in value:
            skipped.add("arguments")
        value = [child for key, child in value.items() if key not in skipped]
    if isinstance(value, list):
        for child in value:
            yield from _nested_objects(child)


def _part_sizes(request: Json) -> Iterator[tuple[str, int]]:
    """Yield a digest and an upper bound on the tokens for each message and each other value of the request.

    Marks for the provider's cache are left out: they move from call to call, and are not tokens.
    """
    for key, value in request.items():
        for part in value if isinstance(value, list) else [value]:
            pictures = sum("image" in str(node.get("type")) for node in _nested_objects(part))
            bare = json.loads(json.dumps(part), object_hook=_without_cache_control)
            text = json.dumps(bare, ensure_ascii=False).encode(errors="replace")
            yield cache.digest(key, text), len(text) + pictures * _TOKENS_FOR_A_PICTURE


def _without_cache_control(node: Json) -> Json:
    """Return a JSON object without its `cache_control` mark, unless that is too long to be a real one."""
    mark = node.get("cache_control")
    return {key: value for key, value in node.items() if key != "cache_control"} if len(str(mark)) < 80 else node
