"""Find the date on which a model's training data ends. Its release date is a safe upper bound.

One model has many names among providers, and some names move on to newer models.
"""

from __future__ import annotations

import datetime
import functools
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

if TYPE_CHECKING:
    from pytest_commitarena.models.endpoints import Endpoint
    from pytest_commitarena.settings.loader import ContestantConfig

GIVEN = "given in the settings"
_FROM_TABLE = "release date, from models.dev"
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


@dataclass(frozen=True)
class Cutoff:
    """The last day that a model's training data can be from, or None if unknown, and where that date comes from."""

    date: datetime.date | None = None
    source: str = "unknown"

    @property
    def is_given(self) -> bool:
        """Whether the user gave the date in the settings."""
        return self.source == GIVEN


def find(entry: ContestantConfig, endpoint: Endpoint | None, *, ask: bool) -> Cutoff:
    """Return a contestant's training cutoff, from its settings, our table of releases, its name or its provider.

    Only with `ask` is the provider's list of models read, which is free.
    """
    if entry.cutoff:
        return Cutoff(entry.cutoff, GIVEN)
    if endpoint is None:
        return Cutoff()
    if released := _release_dates(endpoint.provider.partition("_")[0]).get(normalize(endpoint.name)):
        return Cutoff(released, _FROM_TABLE)
    if endpoint.is_ollama:
        return _from_snapshot_name(endpoint.name) or Cutoff(None, "unknown: a tag may point at a new model on any day")
    if known := _from_name(endpoint.name):
        return known
    listing = _fetch_model_list(endpoint) if ask else []
    own = next((model for model in listing if model.get("id") == endpoint.name), {})
    if is_floating_alias(endpoint.name):
        return _from_aliases(own.get("aliases"))
    with suppress(KeyError, ValueError, TypeError, OverflowError, OSError):
        if "created_at" in own:
            return Cutoff(datetime.datetime.fromisoformat(own["created_at"]).date(), "release date, from the provider")
        if endpoint.provider != "mistral" and own["created"] > 0:  # Mistral's is the time of the request.
            listed = datetime.datetime.fromtimestamp(own["created"], datetime.UTC).date()
            return Cutoff(listed, "the day that the provider listed it")
    return Cutoff()


def by_name(model: str) -> Cutoff:
    """Return the cutoff that a name such as `openai/NAME` gives by itself, for a model that another harness called."""
    provider, _, name = model.partition("/")
    if released := _release_dates(provider).get(normalize(name)):
        return Cutoff(released, _FROM_TABLE)
    return _from_name(name) or Cutoff()


def still_valid(stored: Cutoff, model: str) -> Cutoff:
    """Return a stored cutoff, or an unknown one if the model's name is now known to be a floating alias.

    An earlier release of this package may have given such a name a fixed date.
    """
    provider, _, name = model.partition("/")
    is_fixed_here = normalize(name) in _release_dates(provider.partition("_")[0])
    if stored.source == _FROM_TABLE and is_floating_alias(name) and not is_fixed_here:
        return _from_aliases(None)
    return stored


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


def _from_aliases(names: object) -> Cutoff:
    """Return a floating alias's cutoff: the latest among the other `names` that its provider lists for the model."""
    known = {name: found for name in map(str, names if isinstance(names, list) else []) if (found := _from_name(name))}
    if not known:
        return Cutoff(None, "unknown: the name is an alias, which may point at a new model on any day")
    name = max(known, key=lambda name: known[name].date or datetime.date.min)
    return Cutoff(known[name].date, f"an alias of {name}: {known[name].source}")


def _from_name(name: str) -> Cutoff | None:
    """Return the cutoff that a model's name alone shows, by the table of releases or a date in it, or else None."""
    if is_floating_alias(name):
        return None
    if released := _release_dates("released").get(normalize(name)):
        return Cutoff(released, _FROM_TABLE)
    return _from_snapshot_name(name)


def _from_snapshot_name(name: str) -> Cutoff | None:
    """Return the date that a name such as `claude-x-20250203` or `devstral-2507` ends in as a cutoff, or None."""
    name = normalize(name)
    with suppress(ValueError):
        if found := re.search(r"-(20\d\d)-?(\d\d)-?(\d\d)(?:-v\d.*)?$", name):
            return Cutoff(datetime.date(*map(int, found.groups())), "the snapshot's date, from its name")
        if found := re.search(r"stral\S*-(2\d)(0\d|1[0-2])(?:-001)?$", name):
            following = datetime.date(2000 + int(found[1]), int(found[2]), 28) + datetime.timedelta(days=4)
            return Cutoff(following - datetime.timedelta(days=following.day), "the snapshot's month, from its name")
    return None


@functools.cache
def _release_dates(section: str) -> dict[str, datetime.date]:
    """Return one section of `releases.toml`: release dates by normalized name.

    `released` holds at any provider; `bedrock` and `vertex` only at their own.
    """
    sections = tomllib.loads(resources.files(__package__).joinpath("releases.toml").read_text("utf-8"))
    return dict(sections.get(section, {}))


def _fetch_model_list(endpoint: Endpoint) -> list[dict[str, Any]]:
    """Download the provider's list of models. Return an empty one if it cannot be read or trusted.

    A self-hosted server with OpenAI's API may put anything in its list, so it is not asked.
    """
    import httpx

    from pytest_commitarena.models.endpoints import USUAL_ADDRESSES, address_of

    usual = USUAL_ADDRESSES.get(endpoint.provider)
    if usual is None or (endpoint.provider == "openai" and endpoint.api_base not in (None, usual)):
        return []
    url, headers = f"{address_of(endpoint)}/models", {"Authorization": f"Bearer {endpoint.api_key}"}
    if endpoint.provider == "anthropic":
        url += "?limit=1000"
        headers = {"x-api-key": endpoint.api_key or "", "anthropic-version": "2023-06-01"}
    with suppress(httpx.HTTPError, ValueError, KeyError, TypeError):
        listed = httpx.get(url, headers=headers, timeout=10).raise_for_status().json()["data"]
        return [model for model in listed if isinstance(model, dict)]
    return []
