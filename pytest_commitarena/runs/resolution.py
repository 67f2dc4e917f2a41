"""Resolve each contestant that the user configured: its spec, its limits, its endpoint and its row."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from pytest_commitarena.contestants.agent_files import parts, reading
from pytest_commitarena.contestants.base import Contestant, ContestantSpec, ContextFile, RelayedContestant, traits_of
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import cutoffs, endpoints
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.runs import identity, migrate, privacy
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.settings import OPTIONS, Settings, flag, limit_names
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.util import userfiles
from pytest_commitarena.util.text import count, usd, without_credentials


@dataclass(frozen=True)
class ResolvedContestant:
    """A contestant that is ready to run: what workers get, where its calls go, and what `run.json` stores."""

    spec: ContestantSpec
    endpoint: Endpoint | None
    stored_row: StoredRow
    kept_limits: list[str] = field(default_factory=list)
    """The limits that come from the run folder, and differ from the defaults."""
    changes: list[str] = field(default_factory=list)
    """The settings in which it differs from the folder's latest row of its name."""


def with_stored_limits(settings: Settings, earlier: Manifest | None) -> Settings:
    """Return `settings` with the folder's cap and limits in place of those that the user did not set."""
    stored = earlier.settings if earlier else {}
    kept = {name: stored[name] for name in limit_names() if name in stored and name not in settings.given}
    if "max_cost" not in settings.given and (cap := stored_cap(earlier)) is not None:
        kept["max_cost"] = cap
    return dataclasses.replace(settings, **kept)


def stored_cap(earlier: Manifest | None) -> float | None:
    """Return the `max-cost` of the folder's last run, or None if there was none."""
    if earlier is None or "max_cost" not in earlier.settings:
        return None
    text = str(earlier.settings["max_cost"])
    return cast(float, OPTIONS["max_cost"].read([text], "`max_cost` in the folder's run.json"))


def resolve_contestant(
    entry: ContestantConfig,
    settings: Settings,
    find: Callable[[ContestantSpec], Contestant],
    *,
    connect: bool,
    context: ContextFile | None = None,
    earlier: Manifest | None = None,
) -> ResolvedContestant:
    """Turn one configured contestant into one that is ready to run.

    With `connect`, its key must be there too. `earlier` describes the folder to resume.
    """
    if not entry.label.isprintable():
        raise InputError(f"{entry.label!r} cannot be a contestant's name. Give it a plain `alias`.")
    rows = [row for row in earlier.contestants if row.label == entry.label] if earlier else []
    latest = rows[-1] if rows else None
    if latest and latest.model != entry.model:
        raise InputError(
            f"In this run folder {entry.label} is {latest.model}, not {entry.model}. Give it another `alias`."
        )
    # The entry's own settings come first, then the run's flags and file, then the limits of its stored row.
    kept = {name: value for name, value in latest.limits.items() if name not in settings.given} if latest else {}
    own = dataclasses.replace(settings, **(kept | entry.overrides))
    spec = _initial_spec(entry, own, context or _read_context(own))
    contestant = find(spec)
    if contestant.needs == "nothing":
        return _resolve_without_model(entry, contestant)

    if own.agent_files:
        spec = dataclasses.replace(spec, agent_tree=to_edits(reading.read(own.agent_files)))
    spec = traits_of(contestant).prepare_spec(spec)
    if connect:
        endpoint = endpoints.connect(entry, needs_tools=contestant.needs in ("tools", "relay"))
    else:
        endpoint = endpoints.describe(entry)
    limits = {name: getattr(own, name) for name in limit_names()}
    if contestant.needs == "relay":
        if latest and latest.harness == spec.harness and not spec.agent_version:
            spec = dataclasses.replace(spec, agent_version=latest.version)
        spec, endpoint = _behind_relay(entry, own, cast(RelayedContestant, contestant), spec, endpoint)
        del limits["temperature"]  # The agent chooses it.

    usual_reply = endpoints.default_reply(endpoint)
    note = latest.note if latest and latest.limits.get("max_tokens") == own.max_tokens else ""
    if own.max_tokens is None:
        limits["max_tokens"], note = _reply_within_cap(entry, settings, endpoint, usual_reply)
    # A limit that was lowered has its own note, so it is not also named as kept.
    kept_limits = _describe_kept_limits(limits, settings, entry, limits["max_tokens"] if note else usual_reply)
    spec = dataclasses.replace(spec, max_tokens=limits["max_tokens"], window=endpoint.window)

    in_effect = {name: getattr(spec, name) for name in _spec_settings()}
    in_effect |= {name: limits.get(name) for name in limit_names()}
    api_base = without_credentials(endpoint.api_base).partition("?")[0] if endpoint.api_base else None
    address = endpoints.canonical_address(entry.model, api_base)
    current = identity.of(entry, spec, contestant, dataclasses.replace(own, **in_effect), address)
    prompts = identity.prompt_hash(contestant, spec)
    changes = [
        identity.differences(migrate.identity_of(row, current, entry, spec, contestant), current) for row in rows
    ]
    # The folder's newest row of the same identity is resumed, so its hashes stay.
    same = [row for row, different in zip(rows, changes, strict=True) if not different]
    row = StoredRow(
        label=entry.label,
        model=entry.model,
        harness=spec.harness,
        harness_hash=same[-1].harness_hash if same else identity.harness_hash(current, prompts),
        limits=limits,
        context=_describe_context(spec),
        api_base=api_base,
        params_hash=same[-1].params_hash if same else identity.params_hash(entry),
        price=_describe_price(endpoint),
        cutoff=cutoffs.find(entry, endpoint, ask=connect),
        version=spec.agent_version,
        params=privacy.shown_params(entry.params),
        identity=current,
        note=note,
        parts={one.title: one.digest for one in parts.parts_of(spec.agent_files)} if own.agent_files else None,
    )
    prompts = migrate.prompt_hash_to_store(prompts, spec, contestant)
    spec = dataclasses.replace(spec, harness_hash=row.harness_hash, prompt_hash=prompts)
    return ResolvedContestant(spec, endpoint, row, kept_limits, changes[-1] if changes else [])


def _behind_relay(
    entry: ContestantConfig, settings: Settings, contestant: RelayedContestant, spec: ContestantSpec, endpoint: Endpoint
) -> tuple[ContestantSpec, Endpoint]:
    """Add what an outside agent, and the relay that forwards its calls, need to know."""
    program = contestant.program(spec)
    side_models = [
        ContestantConfig(name, api_base=entry.api_base, price=settings.price.get(name)) for name in settings.side_models
    ]
    endpoint = endpoints.for_relay(endpoint, program.speaks, side_models)
    spec = dataclasses.replace(
        spec,
        agent_version=program.version or None,
        provider=endpoint.provider,
        model_name=endpoint.name,
        side_models=tuple(endpoint.side_models),
        uses_responses=endpoint.uses_responses,
    )
    return spec, endpoint


def _describe_kept_limits(
    limits: dict[str, Any], settings: Settings, entry: ContestantConfig, default_reply: int
) -> list[str]:
    """Name the limits that nobody set for this run and that differ from today's defaults, as in "max-steps 30"."""
    defaults = {name: getattr(Settings, name) for name in limit_names()} | {"max_tokens": default_reply}
    return [
        f"{flag(name)} {identity.show(name, value)}"
        for name, value in limits.items()
        if value != defaults[name] and name not in settings.given and name not in entry.overrides
    ]


def _spec_settings() -> list[str]:
    return [one.name for one in dataclasses.fields(ContestantSpec) if one.name in OPTIONS]


def _initial_spec(entry: ContestantConfig, settings: Settings, context: ContextFile | None) -> ContestantSpec:
    """Return the spec as the settings alone describe it, which is enough to find the contestant's harness."""
    values = {name: getattr(settings, name) for name in _spec_settings() if getattr(settings, name) is not None}
    del values["side_models"]  # Only a contestant behind the relay gets them.
    if settings.agent_command and settings.harness == "agent":
        values["harness"] = programs.COMMAND
    return ContestantSpec(entry.label, entry.model, context=context, **values)


def _resolve_without_model(entry: ContestantConfig, contestant: Contestant) -> ResolvedContestant:
    """Resolve a control or a predictions file. No limit applies to it, so its fingerprint alone identifies it."""
    spec = traits_of(contestant).prepare_spec(ContestantSpec(entry.label, entry.model, harness="none"))
    harness_hash = identity.short_hash([identity.fingerprint(contestant, spec)])
    stored_row = StoredRow(
        entry.label,
        entry.model,
        spec.harness,
        harness_hash,
        params_hash=identity.params_hash(entry),
        cutoff=cutoffs.find(entry, None, ask=False),
    )
    return ResolvedContestant(dataclasses.replace(spec, harness_hash=harness_hash), None, stored_row)


def _reply_within_cap(entry: ContestantConfig, settings: Settings, endpoint: Endpoint, usual: int) -> tuple[int, str]:
    """Return the default limit on a reply, lowered to suit the cap, and a note that says so if it was."""
    cap = settings.max_cost / (settings.shard[1] if settings.shard else 1)  # The same in every shard.
    tokens = endpoints.affordable_reply(endpoint, usual, cap)
    if tokens == usual:
        return usual, ""
    return tokens, (
        f"The max-tokens of {entry.label} was lowered from {usual:,} to {tokens:,}, as one reply could have cost "
        f"{usd(endpoint.price.worst(0, usual))} of a cap of {usd(cap)}. To give it the full room, raise max-cost and "
        f"set max-tokens to {usual}, which starts a new row."
    )


def _read_context(settings: Settings) -> ContextFile | None:
    """Read the context file, if there is one. It keeps its name in the workspace only if agents know that name."""
    path, mode = settings.context_file, settings.context_mode
    if path is None or mode == "none":
        return None
    name = path.name if path.name in ("CLAUDE.md", "GEMINI.md", ".cursorrules") else ContextFile.name
    return ContextFile(userfiles.read_text(path), in_repo=mode != "prompt", in_prompt=mode != "repo", name=name)


def _describe_context(spec: ContestantSpec) -> str | None:
    """Say, for the report, how the prompt and the context files differ from the defaults."""
    found = []
    if spec.prompt == "issue":
        found.append("the issue as the prompt, with the new tests hidden")
    if spec.agent_tree is not None:
        found.append(f"{count(len(spec.agent_tree), 'file')} for agents in place of the repository's own")
    elif spec.strip_context_files:
        found.append("the repository's own context files removed")
    if context := spec.context:
        places = [name for name, is_used in (("workspace", context.in_repo), ("prompt", context.in_prompt)) if is_used]
        found.append(f"{context.name} in the {' and the '.join(places)}")
    return "; ".join(found) or None


def _describe_price(endpoint: Endpoint) -> str:
    price = endpoint.price
    if price.source == "free":
        return "counted as free: no price is given or listed"
    return f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out per million tokens ({price.source})"
