"""From the user's entries to contestants, and the order of their attempts."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from pytest_commitarena import cache
from pytest_commitarena.config import Entry
from pytest_commitarena.contestants.base import Contestant, ContextFile, Entrant
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import cutoffs, endpoints
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.runs.manifest import Participant
from pytest_commitarena.settings import Settings
from pytest_commitarena.text import without_credentials

_LIMITS = ("max_steps", "max_tokens", "max_time", "command_timeout", "temperature")


@dataclass(frozen=True)
class Seat:
    entrant: Entrant
    endpoint: Endpoint | None
    participant: Participant


def seat(
    entry: Entry,
    settings: Settings,
    find: Callable[[Entrant], Contestant],
    *,
    connect: bool,
    context: ContextFile | None = None,
) -> Seat:
    """With `connect`, the key must be there too."""
    if not entry.label.isprintable():
        raise InputError(f"{entry.label!r} cannot be a contestant's name. Give it a plain `alias`.")
    own = dataclasses.replace(settings, **entry.overrides)
    limits = {name: getattr(own, name) for name in _LIMITS}
    entrant = Entrant(entry.label, entry.model, context=context, **limits)
    contestant = find(entrant)
    endpoint, parts = None, [contestant.fingerprint(entrant)]
    if contestant.needs == "nothing":
        entrant, limits = Entrant(entry.label, entry.model, harness="none"), {}
    else:
        endpoint = (
            endpoints.connect(entry, needs_tools=contestant.needs == "tools") if connect else endpoints.describe(entry)
        )
        limits |= {"cpus": own.cpus, "memory": own.memory}
        parts += [{name: float(value) for name, value in limits.items()}, entrant.context, entrant.strip_context_files]
    entrant = dataclasses.replace(
        entrant, window=endpoint.window if endpoint else None, harness_hash=cache.digest(parts)[:12]
    )
    participant = Participant(
        label=entry.label,
        model=entry.model,
        harness=entrant.harness,
        harness_hash=entrant.harness_hash,
        limits=limits,
        api_base=without_credentials(endpoint.api_base).partition("?")[0] if endpoint and endpoint.api_base else None,
        price=_price(endpoint),
        cutoff=cutoffs.find(entry, endpoint, ask=connect),
    )
    return Seat(entrant, endpoint, participant)


def _price(endpoint: Endpoint | None) -> str:
    if endpoint is None:
        return "free"
    price = endpoint.price
    if price.source == "free":
        return "counted as free: no price is given or listed"
    return f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out per million tokens ({price.source})"
