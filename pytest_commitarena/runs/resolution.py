"""Resolve each contestant that the user configured: its spec, its endpoint and its row of the leaderboard."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from pytest_commitarena.contestants.base import Contestant, ContestantSpec, ContextFile, RelayedContestant, traits_of
from pytest_commitarena.contestants.outside import programs
from pytest_commitarena.errors import InputError
from pytest_commitarena.models import cutoffs, endpoints, reply_limits
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.runs import first_release, identity, limits, privacy
from pytest_commitarena.runs.manifest import Manifest, StoredRow
from pytest_commitarena.settings import OPTIONS, Settings, limit_names
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.util import userfiles
from pytest_commitarena.util.text import usd, without_credentials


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


@dataclass(frozen=True)
class _ChosenLimits:
    """The limits that one contestant runs under, with what the user is told about them."""

    values: dict[str, Any]
    kept: list[str]
    """Those that come from the run folder, and differ from the defaults."""
    note: str
    """Says that `max_tokens` was lowered to suit the cap, if it was."""


@dataclass(frozen=True)
class _Resolver:
    """Resolves one contestant that calls a model, step by step: endpoint, limits, then row."""

    entry: ContestantConfig
    contestant: Contestant
    run_settings: Settings
    own_settings: Settings
    """The run's, with the entry's own and those that its stored row keeps."""
    earlier_rows: list[StoredRow]
    """The folder's rows of this name, newest first."""
    latest: StoredRow | None
    """The row of this name that the folder's last run used."""
    connect: bool

    def resolve(self, spec: ContestantSpec) -> ResolvedContestant:
        """Complete `spec`, and return it with its endpoint and its row."""
        if self.connect:
            endpoint = endpoints.connect(self.entry, needs_tools=self.contestant.needs in ("tools", "relay"))
        else:
            endpoint = endpoints.describe(self.entry)
        if self.contestant.needs == "relay":
            spec, endpoint = self._add_relay_details(spec, endpoint)
        chosen = self._choose_limits(endpoint)
        spec = dataclasses.replace(spec, max_tokens=chosen.values["max_tokens"], window=endpoint.window)

        prompts = identity.prompt_hash(self.contestant, spec)
        row = self._join_earlier_row(self._new_row(spec, endpoint, chosen, prompts), spec)
        if prompts == first_release.prompt_hash(spec, self.contestant):
            prompts = ""  # As in that release's results.
        return ResolvedContestant(
            dataclasses.replace(spec, harness_hash=row.harness_hash, prompt_hash=prompts),
            endpoint,
            row,
            kept_limits=chosen.kept,
            changes=self._differences(self.latest, row, spec) if self.latest else [],
        )

    def _add_relay_details(self, spec: ContestantSpec, endpoint: Endpoint) -> tuple[ContestantSpec, Endpoint]:
        """Add what an outside agent, and the relay that forwards its calls, need to know.

        Unless the user sets the agent's version, the folder's stays.
        """
        kept_version = self.latest.version if self.latest and self.latest.harness == spec.harness else None
        spec = dataclasses.replace(spec, agent_version=spec.agent_version or kept_version)
        program = cast(RelayedContestant, self.contestant).program(spec)
        side_models = [
            ContestantConfig(name, api_base=self.entry.api_base, price=self.own_settings.price.get(name))
            for name in self.own_settings.side_models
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

    def _choose_limits(self, endpoint: Endpoint) -> _ChosenLimits:
        """Return the contestant's limits. An unset `max_tokens` gets a default that suits the model and the cap."""
        values = {name: getattr(self.own_settings, name) for name in limit_names()}
        if self.contestant.needs == "relay":
            del values["temperature"]  # The agent chooses it.
        max_tokens, usual_reply = self.own_settings.max_tokens, reply_limits.default_reply(endpoint)
        values["max_tokens"] = max_tokens or usual_reply
        note = self.latest.note if self.latest and self.latest.limits.get("max_tokens") == max_tokens else ""
        # A limit that was lowered earlier has its own note, so it is not also named as kept.
        default_reply = values["max_tokens"] if note else usual_reply
        kept = limits.kept_from_folder(self.run_settings, self.entry, values, default_reply)
        if max_tokens is None:
            values["max_tokens"], note = _reply_within_cap(self.entry, self.run_settings, endpoint, usual_reply)
        return _ChosenLimits(values, kept, note)

    def _new_row(self, spec: ContestantSpec, endpoint: Endpoint, chosen: _ChosenLimits, prompts: str) -> StoredRow:
        """Return the row that this contestant would start in an empty run folder."""
        entry = self.entry
        api_base = without_credentials(endpoint.api_base).partition("?")[0] if endpoint.api_base else None
        in_effect = {name: getattr(spec, name) for name in _spec_settings()}
        in_effect |= {name: chosen.values.get(name) for name in limit_names()}
        settings = dataclasses.replace(self.own_settings, **in_effect)
        current = identity.of(
            entry, spec, self.contestant, settings, endpoints.canonical_address(entry.model, api_base)
        )
        return StoredRow(
            label=entry.label,
            model=entry.model,
            harness=spec.harness,
            harness_hash=identity.harness_hash(current, prompts),
            limits=chosen.values,
            context=_describe_context(spec),
            api_base=api_base,
            params_hash=identity.params_hash(entry),
            price=_describe_price(endpoint),
            cutoff=cutoffs.find(entry, endpoint, ask=self.connect),
            version=spec.agent_version,
            params=privacy.shown_params(entry.params),
            identity=current,
            note=chosen.note,
        )

    def _join_earlier_row(self, row: StoredRow, spec: ContestantSpec) -> StoredRow:
        """Return `row` with the hashes of the folder's row of the same identity, if it has one, so that it resumes."""
        for earlier in self.earlier_rows:
            if not self._differences(earlier, row, spec):
                return dataclasses.replace(row, harness_hash=earlier.harness_hash, params_hash=earlier.params_hash)
        return row

    def _differences(self, earlier: StoredRow, row: StoredRow, spec: ContestantSpec) -> list[str]:
        """Name the settings in which `row` differs from an earlier one, which may be of the first release."""
        old = earlier.identity or first_release.identity_of(earlier, row.identity, self.entry, spec, self.contestant)
        return identity.differences(old, row.identity)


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
    latest = earlier.latest_rows().get(entry.label) if earlier else None
    if latest and latest.model != entry.model:
        raise InputError(
            f"In this run folder {entry.label} is {latest.model}, not {entry.model}. Give it another `alias`."
        )
    own_settings = limits.for_contestant(settings, entry, latest)
    spec = _initial_spec(entry, own_settings, context or _read_context(own_settings))
    contestant = find(spec)
    if contestant.needs == "nothing":
        return _resolve_without_model(entry, contestant)
    rows = [row for row in reversed(earlier.contestants) if row.label == entry.label] if earlier else []
    resolver = _Resolver(entry, contestant, settings, own_settings, earlier_rows=rows, latest=latest, connect=connect)
    return resolver.resolve(traits_of(contestant).prepare_spec(spec))


def _spec_settings() -> list[str]:
    """Return the names of the settings that `ContestantSpec` has a field for."""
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
    tokens = reply_limits.affordable_reply(endpoint, usual, cap)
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
    parts = []
    if spec.prompt == "issue":
        parts.append("the issue as the prompt, with the new tests hidden")
    if spec.strip_context_files:
        parts.append("the repository's own context files removed")
    if context := spec.context:
        places = [name for name, is_used in (("workspace", context.in_repo), ("prompt", context.in_prompt)) if is_used]
        parts.append(f"{context.name} in the {' and the '.join(places)}")
    return "; ".join(parts) or None


def _describe_price(endpoint: Endpoint) -> str:
    """Say, for the report, what the model costs and where that price comes from."""
    price = endpoint.price
    if price.source == "free":
        return "counted as free: no price is given or listed"
    return f"${price.input * 1e6:g} in, ${price.output * 1e6:g} out per million tokens ({price.source})"
