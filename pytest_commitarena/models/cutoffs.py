"""When a model's training data ends. Its release date is a safe upper bound."""

from __future__ import annotations

import datetime
import functools
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_commitarena.config import Entry
    from pytest_commitarena.models.endpoints import Endpoint

GIVEN = "given in the settings"
_MOVING = re.compile(r"latest$|^deepseek-(?:chat|reasoner)$|^auto$")


@dataclass(frozen=True)
class Cutoff:
    date: datetime.date | None = None
    source: str = "unknown"

    @property
    def is_given(self) -> bool:
        return self.source == GIVEN


def find(entry: Entry, endpoint: Endpoint | None, *, ask: bool) -> Cutoff:
    """With `ask`, the provider's list of models may be read, which is free."""
    if entry.cutoff or endpoint is None:
        return Cutoff(entry.cutoff, GIVEN) if entry.cutoff else Cutoff()
    is_moving = bool(_MOVING.search(_plain(endpoint.name)))
    if not is_moving and (known := _by_name(endpoint.name)):
        return known
    listing = _listing(endpoint) if ask else []
    own = next((model for model in listing if model.get("id") == endpoint.name), {})
    for name in map(str, own.get("aliases") or []) if is_moving else ():
        if not _MOVING.search(name) and (known := _by_name(name)):
            return Cutoff(known.date, f"an alias of {name}: {known.source}")
    if is_moving:
        return Cutoff(None, "unknown: the name is an alias, which may point at a new model on any day")
    with suppress(KeyError, ValueError, TypeError, OverflowError, OSError):
        if "created_at" in own:
            return Cutoff(datetime.datetime.fromisoformat(own["created_at"]).date(), "release date, from the provider")
        if endpoint.provider != "mistral" and own["created"] > 0:  # Mistral's is the time of the request.
            listed = datetime.datetime.fromtimestamp(own["created"], datetime.UTC).date()
            return Cutoff(listed, "the day that the provider listed it")
    return Cutoff()


def _by_name(name: str) -> Cutoff | None:
    if released := _releases().get(_plain(name)):
        return Cutoff(released, "release date, from models.dev")
    with suppress(ValueError):
        if found := re.search(r"[-@](20\d\d)-?(\d\d)-?(\d\d)(?:-v\d.*)?$", name):
            return Cutoff(datetime.date(*map(int, found.groups())), "the snapshot's date, from its name")
        if found := re.search(r"stral\S*-(2\d)(0\d|1[0-2])$", name):
            following = datetime.date(2000 + int(found[1]), int(found[2]), 28) + datetime.timedelta(days=4)
            return Cutoff(following - datetime.timedelta(days=following.day), "the snapshot's month, from its name")
    return None


def _plain(name: str) -> str:
    """Providers write one model as `vendor/claude-x-4.5:free` and `claude-x-4-5`."""
    return re.sub(r"[.:_]", "-", re.sub(r":(?:free|nitro|floor)$", "", name.lower()).rpartition("/")[2])


@functools.cache
def _releases() -> dict[str, datetime.date]:
    table = tomllib.loads(resources.files(__package__).joinpath("releases.toml").read_text("utf-8"))
    return {_plain(name): day for name, day in table["released"].items()}


def _listing(endpoint: Endpoint) -> list[dict[str, Any]]:
    """A self-hosted server that speaks OpenAI's protocol may put anything in its list, so it is not asked."""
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
