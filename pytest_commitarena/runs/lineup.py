"""From the user's entries to contestants, and the order of their attempts."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_commitarena import cache, userfiles
from pytest_commitarena.config import Entry
from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.base import Contestant, ContextFile, Entrant, templates
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.contestants.outside.harness import OutsideAgent
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import cutoffs, endpoints
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.runs.manifest import Participant
from pytest_commitarena.settings import Settings
from pytest_commitarena.text import without_credentials

_LIMITS = ("max_steps", "max_tokens", "max_time", "command_timeout", "temperature")
_AS_SET = ("prompt", "strip_context_files", "agent_command", "agent_install", "agent_version")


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
    context = context or _context(own)
    harness = programs.COMMAND if own.agent_command and own.harness == "agent" else own.harness
    alike = {name: getattr(own, name) for name in _AS_SET}
    entrant = Entrant(entry.label, entry.model, harness, context=context, **alike, **limits)
    if entry.model.startswith(predictions.PREFIX):
        entrant = dataclasses.replace(
            entrant, patches=predictions.read(Path(entry.model.removeprefix(predictions.PREFIX)))
        )
    contestant = find(entrant)
    endpoint, version = None, None
    parts: list[object] = []
    if contestant.needs == "nothing":
        harness = "predictions" if entry.model.startswith(predictions.PREFIX) else "none"
        entrant, limits = Entrant(entry.label, entry.model, harness, patches=entrant.patches), {}
    else:
        endpoint = (
            endpoints.connect(entry, needs_tools=contestant.needs == "tools") if connect else endpoints.describe(entry)
        )
        if isinstance(contestant, OutsideAgent):
            program = contestant.program(entrant)
            others = [Entry(name, api_base=entry.api_base, price=own.price.get(name)) for name in own.side_models]
            endpoint, version = endpoints.for_relay(endpoint, program.speaks, others), program.version or None
            entrant = dataclasses.replace(
                entrant,
                provider=endpoint.provider,
                model_name=endpoint.name,
                side_models=tuple(endpoint.side_models),
                uses_responses=endpoint.uses_responses,
            )
            del limits["temperature"]  # The agent chooses it.
        limits |= {"cpus": own.cpus, "memory": own.memory}
        parts += [{name: float(value) for name, value in limits.items()}, entrant.context, entrant.strip_context_files]
        parts += [templates("issue")] * (entrant.prompt == "issue")
    harness_hash = cache.digest([contestant.fingerprint(entrant), *parts])[:12]
    entrant = dataclasses.replace(entrant, window=endpoint.window if endpoint else None, harness_hash=harness_hash)
    participant = Participant(
        label=entry.label,
        model=entry.model,
        harness=entrant.harness,
        harness_hash=entrant.harness_hash,
        limits=limits,
        context=_described(entrant),
        api_base=without_credentials(endpoint.api_base).partition("?")[0] if endpoint and endpoint.api_base else None,
        params_hash=cache.digest(entry.params, entry.context_window)[:12],
        price=_price(endpoint),
        cutoff=cutoffs.find(entry, endpoint, ask=connect),
        version=version,
    )
    return Seat(entrant, endpoint, participant)


def _context(settings: Settings) -> ContextFile | None:
    """The file keeps its name in the workspace only if agents know that name."""
    path, mode = settings.context_file, settings.context_mode
    if path is None or mode == "none":
        return None
    name = path.name if path.name in ("CLAUDE.md", "GEMINI.md", ".cursorrules") else ContextFile.name
    return ContextFile(userfiles.read_text(path), in_repo=mode != "prompt", in_prompt=mode != "repo", name=name)


def _described(entrant: Entrant) -> str | None:
    parts = ["the issue as the prompt, with the new tests hidden"] * (entrant.prompt == "issue")
    parts += ["the repository's own context files removed"] * entrant.strip_context_files
    if context := entrant.context:
        places = ["workspace"] * context.in_repo + ["prompt"] * context.in_prompt
        parts.append(f"{context.name} in the {' and the '.join(places)}")
    return "; ".join(parts) or None


def _price(endpoint: Endpoint | None) -> str:
    if endpoint is None:
        return "free"
    price = endpoint.price
    if price.source == "free":
        return "counted as free: no price is given or listed"
    return f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out per million tokens ({price.source})"
