"""Load the settings from flags and `commitarena.yaml`, with that file's entries for models and repositories."""

from __future__ import annotations

import dataclasses
import datetime
import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from pytest_commitarena.errors import InputError
from pytest_commitarena.settings import OPTIONS, Option, Settings, names_where, values
from pytest_commitarena.settings.yaml_file import YamlFile
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import nearest

MAX_CONTESTANTS = 200
HELPERS = ("describe_with", "write_tests_with", "setup_with")
"""The settings that name a model to help with mining."""
MAX_REPOS = 200
_DEFAULT_FILES = ("commitarena.yaml", "commitarena.yml")


@dataclasses.dataclass(frozen=True)
class ContestantConfig:
    """One contestant as the user described it. It stays on the controller, as `params` may hold secrets."""

    model: str
    alias: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    price: tuple[float, ...] | None = None
    cutoff: datetime.date | None = None
    context_window: int | None = None
    max_calls: int | None = None
    params: dict[str, Any] = dataclasses.field(default_factory=dict)
    overrides: dict[str, Any] = dataclasses.field(default_factory=dict)
    """Settings that differ for this contestant alone."""

    @property
    def label(self) -> str:
        return self.alias or self.model


_ENTRY_ONLY_KEYS = {
    **dict.fromkeys(("model", "alias", "api_base", "api_key_env", "params"), Option(values.text)),
    **dict.fromkeys(("context_window", "max_calls"), Option(values.whole(1))),
    "price": Option(values.price),
    "cutoff": Option(values.date),
}
"""The keys of an entry under `models` that are fields of `ContestantConfig`. Its other keys are settings."""


@dataclasses.dataclass(frozen=True, eq=False)
class RepoConfig:
    """One repository to mine, as the user described it. Its path or URL is `settings.repo`."""

    settings: Settings
    name: str | None = None
    """What the user calls it in task ids and in its folder's name."""
    writer: ContestantConfig | None = None
    """The model that `describe-with` names, with its entry's address, key and price."""
    test_writer: ContestantConfig | None = None
    setup_model: ContestantConfig | None = None
    """The same for `setup-with`."""


_REPO_KEYS = {
    "repo": OPTIONS["repo"],
    "name": Option(values.repository_name),
    **{
        field: option
        for field, option in OPTIONS.items()
        if option.group in ("Mining", "Environments", "Sandboxes") and field not in ("jobs", "time_budget", "why")
    },
}
"""The keys of an entry under `repos`."""


def load(flags: Mapping[str, Any]) -> tuple[Settings, list[ContestantConfig]]:
    """Return the settings and the contestants that the parsed `flags` and the settings file describe.

    A flag wins over the file. The contestants are those that `models` names, or else all in the file.
    """
    from_file, entries, _ = _read_file(flags)
    settings = _merge(from_file, flags)
    known = {entry.label: entry for entry in entries}
    if "models" in flags:
        entries = [known.get(name) or ContestantConfig(name) for name in dict.fromkeys(flags["models"])]
        left_out = [entry for label, entry in known.items() if label not in flags["models"]]
        settings.unselected = tuple(sorted(_labels_and_models(left_out) | _side_models(settings, left_out)))
    if len(entries) > MAX_CONTESTANTS:
        raise InputError(f"A run takes at most {MAX_CONTESTANTS} contestants. Split them over several runs.")
    settings.models = tuple(entry.label for entry in entries)
    return settings, [_with_prices_and_cutoffs(entry, flags, from_file) for entry in entries]


def load_repos(flags: Mapping[str, Any], named: Sequence[str]) -> list[RepoConfig]:
    """Return the repositories to mine: those that are `named`, or else all in the settings file, or else this folder.

    A flag wins over a repository's entry under `repos`, and that over the top of the file. An entry is named by its
    path, its URL or its `name`.
    """
    from_file, models, listed = _read_file(flags)

    def entries_for(source: str) -> list[dict[str, Any]]:
        found = [one for one in listed if source == one.get("name") or _place(source) == _place(one["repo"])]
        return found or [{"repo": source}]

    if named:
        entries = [entry for source in named for entry in entries_for(source)]
    elif "repo" in from_file or not listed:
        entries = [*entries_for(from_file.get("repo", ".")), *listed]
    else:
        entries = listed
    if len(entries) > 2 * MAX_REPOS or len(entries := _without_repeats(entries)) > MAX_REPOS:
        raise InputError(f"`mine` takes at most {MAX_REPOS} repositories. Split them over several commands.")
    configs = []
    for entry in entries:
        own = {field: value for field, value in entry.items() if field != "name"}
        settings = _merge(from_file, own, flags, {"repo": entry["repo"]})
        configs.append(with_helpers(settings, lambda name: _writer(name, models, flags, from_file), entry.get("name")))
    return configs


def with_helpers(settings: Settings, find: Callable[[str], ContestantConfig], name: str | None = None) -> RepoConfig:
    """Return a repository's configuration, with what `find` gives for each model that is to help with mining."""

    def helper(model: str | None) -> ContestantConfig | None:
        return find(model) if model else None

    return RepoConfig(
        settings,
        name,
        writer=helper(settings.describe_with),
        test_writer=helper(settings.write_tests_with),
        setup_model=helper(settings.setup_with),
    )


def load_writer(flags: Mapping[str, Any], name: str) -> ContestantConfig:
    """Return the model that `describe-with` calls `name`, as the flags and the settings file describe it."""
    from_file, models, _ = _read_file(flags)
    return _writer(name, models, flags, from_file)


def load_helpers(flags: Mapping[str, Any]) -> list[ContestantConfig]:
    """Return each model that is to help with mining: as the flags name it, or else anywhere in the settings file."""
    from_file, models, listed = _read_file(flags)
    names = []
    for field in HELPERS:
        names += [layer.get(field) for layer in ([flags] if field in flags else [from_file, *listed])]
    return [_writer(name, models, flags, from_file) for name in dict.fromkeys(names) if name]


def _writer(
    name: str, entries: Sequence[ContestantConfig], flags: Mapping[str, Any], from_file: Mapping[str, Any]
) -> ContestantConfig:
    """Return the entry with this label, or else the only one of this model, or else a plain one for the model."""
    found = [one for one in entries if one.label == name] or [one for one in entries if one.model == name]
    if len(found) > 1:
        raise InputError(f"Several entries under `models` have the model {name}. Name one by its `alias`.")
    return _with_prices_and_cutoffs(found[0] if found else ContestantConfig(name), flags, from_file)


def _without_repeats(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    plain = [entry | {"repo": _place(entry["repo"])} for entry in entries]
    return [entry for index, entry in enumerate(entries) if plain[index] not in plain[:index]]


def _place(source: str) -> str:
    """Return a repository's path or URL in a form that is the same however it was written."""
    path = os.path.expanduser(source)
    return os.path.realpath(path) if os.path.exists(path) else source.rstrip("/").removesuffix(".git")


def _merge(*layers: Mapping[str, Any]) -> Settings:
    """Return the settings of all `layers`, of which a later one wins. For pairs, it wins only for its own names."""
    chosen: dict[str, Any] = {}
    for layer in layers:
        for field, value in layer.items():
            chosen[field] = chosen.get(field, {}) | value if OPTIONS[field].shape == "pairs" else value
    settings = Settings(**chosen, given=tuple(chosen))
    if settings.since and settings.until and settings.since > settings.until:
        raise InputError(f"`since` ({settings.since}) is after `until` ({settings.until}). Swap them.")
    return settings


def from_keywords(keywords: Mapping[str, object]) -> Settings:
    """Return settings from the Python API's keywords. Each is checked as its flag would be, and no file is read."""
    chosen: dict[str, Any] = {}
    for field, value in keywords.items():
        if field not in OPTIONS:
            raise InputError(f"There is no setting `{field}`. {nearest(field, OPTIONS)}")
        if value is not None:
            chosen[field] = OPTIONS[field].read(_as_texts(field, value), f"`{field}`")
    return Settings(**chosen, given=tuple(chosen))


def _as_texts(field: str, value: object) -> list[str]:
    """Return a keyword's value as the texts that its flag would be given."""
    if isinstance(value, Mapping):
        return [f"{key}={','.join(_as_texts(field, inner))}" for key, inner in value.items()]
    if isinstance(value, list | tuple):
        return [shlex.join(map(str, value))] if OPTIONS[field].shape == "words" else list(map(str, value))
    return [str(value)]


def default_file() -> Path | None:
    return next((Path(name) for name in _DEFAULT_FILES if Path(name).is_file()), None)


def require_known(flags: Mapping[str, Any], names: set[str]) -> None:
    """Refuse a `--cutoff` for a model that is not among `names`. A misspelt one would be dropped in silence."""
    for name in flags.get("cutoff", ()):
        if name not in names:
            raise InputError(f"`cutoff` names {name}, which is not in this run. {nearest(name, names)}")


def warn_of_unmatched(settings: Settings, entries: Iterable[ContestantConfig]) -> None:
    """Warn of each price and cutoff for a model that is neither among `entries` nor left out by `models`."""
    entries = list(entries)
    names = _labels_and_models(entries) | set(settings.unselected)
    writers = {getattr(settings, field) for field in HELPERS} - {None}
    for field, known in (("price", names | writers | _side_models(settings, entries)), ("cutoff", names)):
        for name in getattr(settings, field):
            if name not in known:
                warn(f"`{field}` names {name}, which is not in this run, so it has no effect. {nearest(name, known)}")


def _labels_and_models(entries: Iterable[ContestantConfig]) -> set[str]:
    return {name for entry in entries for name in (entry.label, entry.model)}


def _side_models(settings: Settings, entries: Iterable[ContestantConfig]) -> set[str]:
    return {name for entry in entries for name in entry.overrides.get("side_models", settings.side_models)}


def _with_prices_and_cutoffs(
    entry: ContestantConfig, flags: Mapping[str, Any], from_file: Mapping[str, Any]
) -> ContestantConfig:
    """Return `entry` with its price and cutoff: from a flag, or else its own, or else from the top of the file."""

    def find(field: str) -> Any:
        flagged, listed = flags.get(field, {}), from_file.get(field, {})
        found = [flagged.get(entry.label), flagged.get(entry.model), getattr(entry, field)]
        return next(filter(None, [*found, listed.get(entry.label), listed.get(entry.model)]), None)

    return dataclasses.replace(entry, price=find("price"), cutoff=find("cutoff"))


def _read_file(flags: Mapping[str, Any]) -> tuple[dict[str, Any], list[ContestantConfig], list[dict[str, Any]]]:
    """Return the values that the settings file sets, by field, and its entries under `models` and under `repos`."""
    path = flags.get("config") or default_file()
    if path is None:
        return {}, [], []
    file = YamlFile(path)
    found: dict[str, Any] = {}
    entries: dict[str, ContestantConfig] = {}
    repos: list[dict[str, Any]] = []
    for field, node in file.keys(file.top, OPTIONS.keys() - {"config"} | {"repos"}):
        if field == "repos":
            repos = _read_repos(file, node)
            continue
        if field == "repo" and isinstance(node, yaml.SequenceNode) and len(node.value) > 1:
            raise InputError(f"{file.place(node)}: `repo` takes one value, not a list. List several under `repos`.")
        if field != "models":
            found[field] = file.value(node, field, OPTIONS[field])
            continue
        for part in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            for entry in _read_entries(file, part):
                if entries.setdefault(entry.label, entry) is not entry:
                    raise InputError(f"{file.place(part)}: {entry.label} is listed twice. Give it an `alias`.")
    return _with_paths_from(path.parent, found), list(entries.values()), repos


def _with_paths_from(folder: Path, found: dict[str, Any]) -> dict[str, Any]:
    """Return `found` with each value that is a path or a URL starting at `folder`, if there is such a path."""
    fields = [field for field in ("repo", "issues") if field in found and (folder / found[field]).exists()]
    return found | {field: str(folder / found[field]) for field in fields}


def _read_repos(file: YamlFile, node: yaml.Node) -> list[dict[str, Any]]:
    """Return the values that each item under `repos` sets. An item is a path or a URL, or an entry with keys."""
    repos, names = [], set()
    for part in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        keys = [("repo", part)] if isinstance(part, yaml.ScalarNode) else file.keys(part, _REPO_KEYS)
        found = {field: file.value(value, field, _REPO_KEYS[field]) for field, value in keys}
        if "repo" not in found:
            raise InputError(f"{file.place(part)}: this entry needs `repo`, with the repository's path or URL.")
        if "name" in found:
            if found["name"].casefold() in names:
                raise InputError(f"{file.place(part)}: two repositories have the name {found['name']}. Change one.")
            names.add(found["name"].casefold())
        repos.append(_with_paths_from(file.path.parent, found))
    return repos


def _read_entries(file: YamlFile, node: yaml.Node) -> list[ContestantConfig]:
    """Return the contestants that one item under `models` describes: names, or one entry with its own keys."""
    if isinstance(node, yaml.ScalarNode):
        return [ContestantConfig(name) for name in file.value(node, "models", OPTIONS["models"])]
    setting_names = names_where(lambda option: option.per_contestant)
    known = _ENTRY_ONLY_KEYS | {name: OPTIONS[name] for name in setting_names}
    found: dict[str, Any] = {}
    for field, value in file.keys(node, known):
        found[field] = file.data(value) if field == "params" else file.value(value, field, known[field])
    if "model" not in found:
        raise InputError(f"{file.place(node)}: this entry needs `model`, with the model's litellm name.")
    if not isinstance(found.get("params", {}), dict):
        raise InputError(f"{file.place(node)}: `params` takes lines of the form `key: value`.")
    overrides = {field: found.pop(field) for field in setting_names if field in found}
    return [ContestantConfig(**found, overrides=overrides)]
