"""From the user's entries to contestants, each with the row of the leaderboard that it adds to."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pytest_commitarena.contestants import predictions
from pytest_commitarena.contestants.base import Contestant, ContestantSpec, ContextFile
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.contestants.outside.harness import OutsideAgent
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import cutoffs, endpoints
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.runs import first_release, identity, limits
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.settings import LIMITS, Settings
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.util import userfiles
from pytest_commitarena.util.text import usd, without_credentials

_AS_SET = ("prompt", "strip_context_files", "agent_command", "agent_install", "agent_version")


@dataclass(frozen=True)
class ResolvedContestant:
    """A contestant that is ready to run: what workers get, where its calls go, and what `run.json` stores."""

    spec: ContestantSpec
    endpoint: Endpoint | None
    stored_row: StoredRow
    kept_limits: list[str] = field(default_factory=list)
    """Those that come from the run folder, and differ from the defaults."""
    changes: list[str] = field(default_factory=list)
    """The settings in which it differs from the folder's latest row of its name."""


def resolve_contestant(
    entry: ContestantConfig,
    settings: Settings,
    find: Callable[[ContestantSpec], Contestant],
    *,
    connect: bool,
    context: ContextFile | None = None,
    earlier: Manifest | None = None,
) -> ResolvedContestant:
    """Resolve one entry. With `connect`, its key must be there too. `earlier` describes the folder to resume."""
    if not entry.label.isprintable():
        raise InputError(f"{entry.label!r} cannot be a contestant's name. Give it a plain `alias`.")
    latest = earlier.latest_rows().get(entry.label) if earlier else None
    if latest and latest.model != entry.model:
        raise InputError(
            f"In this run folder {entry.label} is {latest.model}, not {entry.model}. Give it another `alias`."
        )
    own = limits.for_contestant(settings, entry, latest)
    spec = _spec(entry, own, context or _context(own))
    contestant = find(spec)
    if contestant.needs == "nothing":
        return _without_model(entry, spec, contestant)

    needs_tools = contestant.needs == "tools"
    endpoint = endpoints.connect(entry, needs_tools=needs_tools) if connect else endpoints.describe(entry)
    chosen = {name: getattr(own, name) for name in LIMITS}
    if isinstance(contestant, OutsideAgent):
        kept_version = latest.version if latest and latest.harness == spec.harness else None
        spec = dataclasses.replace(spec, agent_version=spec.agent_version or kept_version)
        spec, endpoint = _behind_relay(entry, own, spec, endpoint, contestant)
        del chosen["temperature"]  # The agent chooses it.
    elif identity.is_built_in(contestant):  # The run's settings for outside agents do not concern it.
        spec = dataclasses.replace(spec, agent_command=None, agent_install=None, agent_version=None)

    usual_reply = limits.default_reply(endpoint)
    chosen["max_tokens"] = own.max_tokens or usual_reply
    note = latest.note if latest and latest.limits.get("max_tokens") == own.max_tokens else ""
    kept = limits.kept_from_folder(settings, entry, chosen, chosen["max_tokens"] if note else usual_reply)
    if own.max_tokens is None:
        chosen["max_tokens"], note = _within_cap(entry, settings, endpoint, usual_reply)
    spec = dataclasses.replace(spec, max_tokens=chosen["max_tokens"], window=endpoint.window)

    api_base = without_credentials(endpoint.api_base).partition("?")[0] if endpoint.api_base else None
    current = identity.of(entry, spec, contestant, chosen, endpoints.canonical_address(entry.model, api_base))
    prompts = identity.prompt_hash(contestant, spec)

    def changes_from(row: StoredRow) -> list[str]:
        stored = row.identity or first_release.identity_of(row, current, entry, spec, contestant)
        return identity.differences(stored, current)

    rows = [row for row in reversed(earlier.contestants) if row.label == entry.label] if earlier else []
    joined = next((row for row in rows if not changes_from(row)), None)
    stored_row = StoredRow(
        label=entry.label,
        model=entry.model,
        harness=spec.harness,
        harness_hash=joined.harness_hash if joined else identity.harness_hash(current, prompts),
        limits=chosen,
        context=_described(spec),
        api_base=api_base,
        params_hash=joined.params_hash if joined else identity.params_hash(entry),
        price=_price(endpoint),
        cutoff=cutoffs.find(entry, endpoint, ask=connect),
        version=spec.agent_version,
        params=identity.shown_params(entry.params),
        identity=current,
        note=note,
    )
    if prompts == first_release.prompt_hash(spec, contestant):
        prompts = ""  # As in that release's results.
    return ResolvedContestant(
        dataclasses.replace(spec, harness_hash=stored_row.harness_hash, prompt_hash=prompts),
        endpoint,
        stored_row,
        kept_limits=kept,
        changes=changes_from(latest) if latest else [],
    )


def _spec(entry: ContestantConfig, own: Settings, context: ContextFile | None) -> ContestantSpec:
    harness = programs.COMMAND if own.agent_command and own.harness == "agent" else own.harness
    values = {name: getattr(own, name) for name in (*LIMITS, *_AS_SET) if getattr(own, name) is not None}
    if entry.model.startswith(predictions.PREFIX):
        values["patches"] = predictions.read(Path(entry.model.removeprefix(predictions.PREFIX)))
    return ContestantSpec(entry.label, entry.model, harness, context=context, **values)


def _without_model(entry: ContestantConfig, spec: ContestantSpec, contestant: Contestant) -> ResolvedContestant:
    """Resolve a control or a predictions file. No limit applies to it, so its fingerprint alone identifies it."""
    harness = "predictions" if entry.model.startswith(predictions.PREFIX) else "none"
    spec = ContestantSpec(entry.label, entry.model, harness, patches=spec.patches)
    harness_hash = identity.short_hash([identity.fingerprint(contestant, spec)])
    stored_row = StoredRow(
        entry.label,
        entry.model,
        harness,
        harness_hash,
        params_hash=identity.params_hash(entry),
        cutoff=cutoffs.find(entry, None, ask=False),
    )
    return ResolvedContestant(dataclasses.replace(spec, harness_hash=harness_hash), None, stored_row)


def _behind_relay(
    entry: ContestantConfig, own: Settings, spec: ContestantSpec, endpoint: Endpoint, agent: OutsideAgent
) -> tuple[ContestantSpec, Endpoint]:
    """Add what an outside agent, and the relay that forwards its calls, need to know."""
    program = agent.program(spec)
    others = [ContestantConfig(name, api_base=entry.api_base, price=own.price.get(name)) for name in own.side_models]
    endpoint = endpoints.for_relay(endpoint, program.speaks, others)
    spec = dataclasses.replace(
        spec,
        agent_version=program.version or None,
        provider=endpoint.provider,
        model_name=endpoint.name,
        side_models=tuple(endpoint.side_models),
        uses_responses=endpoint.uses_responses,
    )
    return spec, endpoint


def _within_cap(entry: ContestantConfig, settings: Settings, endpoint: Endpoint, usual: int) -> tuple[int, str]:
    """Return the default limit on a reply, lowered to suit the cap, and a note that says so if it was."""
    cap = settings.max_cost / (settings.shard[1] if settings.shard else 1)  # The same in every shard.
    tokens = limits.affordable_reply(endpoint, usual, cap)
    if tokens == usual:
        return usual, ""
    return tokens, (
        f"The max-tokens of {entry.label} was lowered from {usual:,} to {tokens:,}, as one reply could have cost "
        f"{usd(endpoint.price.worst(0, usual))} of a cap of {usd(cap)}. To give it the full room, raise max-cost and "
        f"set max-tokens to {usual}, which starts a new row."
    )


def _context(settings: Settings) -> ContextFile | None:
    """The file keeps its name in the workspace only if agents know that name."""
    path, mode = settings.context_file, settings.context_mode
    if path is None or mode == "none":
        return None
    name = path.name if path.name in ("CLAUDE.md", "GEMINI.md", ".cursorrules") else ContextFile.name
    return ContextFile(userfiles.read_text(path), in_repo=mode != "prompt", in_prompt=mode != "repo", name=name)


def _described(spec: ContestantSpec) -> str | None:
    parts = ["the issue as the prompt, with the new tests hidden"] * (spec.prompt == "issue")
    parts += ["the repository's own context files removed"] * spec.strip_context_files
    if context := spec.context:
        places = ["workspace"] * context.in_repo + ["prompt"] * context.in_prompt
        parts.append(f"{context.name} in the {' and the '.join(places)}")
    return "; ".join(parts) or None


def _price(endpoint: Endpoint) -> str:
    price = endpoint.price
    if price.source == "free":
        return "counted as free: no price is given or listed"
    return f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out per million tokens ({price.source})"
