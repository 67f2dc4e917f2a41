"""Recognise one model under the names that providers give it, and aliases that move on to newer models."""

from __future__ import annotations

import re
from urllib.parse import unquote

# Bedrock's region and vendor, as in `us.anthropic.`. DeepSeek's name is also the start of its models' names.
_PREFIXES = re.compile(r"^(?:(?!deepseek\.)(?:[a-z-]+|ai21)\.){1,2}")
_SUFFIXES = re.compile(
    r"(?::(?:free|nitro|floor|online|exacto|thinking)"  # OpenRouter's variants
    r"|(?:-v1(?::0)?|-1:0)(?::\d+k)?"  # Bedrock's first version. A later one is another model.
    r"|@default|-maas)$"  # Vertex
)
_FLOATING = re.compile(
    r"\blatest\b|^auto$"
    r"|^deepseek-(?!.*\b\d{4}\b)"  # DeepSeek updates every name in place. Its snapshots end in a month and day.
    r"|stral(?:-(?:tiny|small|medium|large))?(?:-\d)?$"  # Mistral's families and major versions
    r"|^q[wv].*-(?:max|plus|flash|turbo|ocr)(?:-\D+)?$"  # Alibaba's hosted tiers
)


def normalize(name: str) -> str:
    """Return a model's name without its route, region, vendor and variant, with `-` as its only separator.

    `converse/us.anthropic.claude-x-4-5-v1:0`, `anthropic/claude-x-4.5:free` and `claude-x-4-5@default` all give
    `claude-x-4-5`. Of an ARN, the last part is used.
    """
    bare = unquote(name).strip().lower().rpartition("/")[2]
    return re.sub(r"[.:_@]", "-", _SUFFIXES.sub("", _PREFIXES.sub("", bare)))


def is_floating_alias(name: str) -> bool:
    """Return whether providers point this name at newer models, as with `-latest`, so that no date holds for it."""
    return bool(_FLOATING.search(normalize(name)))
