"""A run's command line: read our flags, name the words that would have no effect, and write the command again."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.plugin import PREFIX, internals
from pytest_commitarena.settings import OPTIONS, Settings, flag, read_flags
from pytest_commitarena.util.terminal import warn
from pytest_commitarena.util.text import nearest, redact

_LIST_HINT = "Write a list with commas and no spaces, as in {}models=a,b, or repeat its flag."
_KEPT_SETTINGS = ("junit_", "cache_dir")
_NEEDED_PLUGINS = ("html", "html_fixtures", "metadata", "xdist")


@dataclass(eq=False)
class TypedCommand:
    """The arguments of `commitarena run`. That command passes them to pytest as a plugin object."""

    words: Sequence[str]


def _flag_texts(config: pytest.Config) -> dict[str, list[str]]:
    return {field: getattr(config.option, f"commitarena_{field}") or [] for field in OPTIONS}


def flag_values(config: pytest.Config) -> dict[str, Any]:
    return read_flags(_flag_texts(config), PREFIX)


def as_pytest_flags(texts: Mapping[str, Sequence[str] | None]) -> list[str]:
    """Return a `--commitarena-...` word for each text of each setting. Keys that name no setting are ignored."""
    words = []
    for field, option in OPTIONS.items():
        name = PREFIX + flag(field)
        for text in texts.get(field) or ():
            words.append(name if option.shape == "switch" else f"{name}={text}")
    return words


def count_workers(config: pytest.Config) -> int:
    """Return how many attempts run at once. xdist has turned `-n` into `--tx` by now."""
    repeats = [spec.partition("*")[0] for spec in config.option.tx]
    return max(sum(int(number) if number.isdigit() else 1 for number in repeats), 1)


def leave_host_project(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    """Make pytest ignore the `addopts`, conftest files and settings of the project that it was started in.

    `args` is changed in place. The settings for JUnit XML and the cache folder stay, as do those given with `-o`.
    """
    given = [*shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *map(str, config.invocation_params.args)]
    from_addopts = len(args) - len(given)  # pytest has put those in front.
    dropped, args[:] = args[:from_addopts], args[from_addopts:]
    if ours := [word.partition("=")[0] for word in dropped if word.startswith(PREFIX)]:
        warn(f"{', '.join(ours)}: no effect in `addopts`, which a run leaves out. Use commitarena.yaml.")
    for name in _NEEDED_PLUGINS:
        if any(word.endswith(f"no:{name}") for word in dropped) and config.pluginmanager.unblock(name):
            config.pluginmanager.load_setuptools_entrypoints("pytest11", name)

    options = config.known_args_namespace
    fresh = parser.parse_known_args(args, namespace=type(options)(**vars(config.option)))
    vars(options).update(vars(fresh), confcutdir=options.confcutdir, noconftest=True)
    config.option.noconftest = True

    # Some settings would harm a run, such as a `timeout` that would end attempts.
    overridden = {pair.partition("=")[0] for pair in options.override_ini or ()}
    internals.drop_ini_settings(config, keep=lambda name: name.startswith(_KEPT_SETTINGS) or name in overridden)


def refuse_unknown_flags(config: pytest.Config, parser: pytest.Parser, args: Sequence[str]) -> None:
    """Refuse a flag that looks like one of ours, with a suggestion. pytest refuses any other by itself."""
    for word in parser.parse_known_and_unknown_args(list(args))[1]:
        if hint := suggestion(word, flag_prefix(config)):
            raise pytest.UsageError(f"There is no option {word.partition('=')[0]}. {hint}")


def suggestion(word: str, prefix: str) -> str:
    """Return "Did you mean ...?" for a flag that is close to a setting's name, or else nothing."""
    name = word.partition("=")[0].lower().removeprefix(PREFIX).lstrip("-")
    return nearest(name, [flag(field) for field in OPTIONS], or_list=False).replace("`", f"`{prefix}", 1)


def check_stray_words(config: pytest.Config) -> None:
    """Refuse a word that belongs to no flag, as `b` in `--models a, b`. pytest would take it for a path.

    A path that holds no tasks, as in `pytest tests/ --commitarena-...`, only gets a warning.
    """
    from pytest_commitarena.tasks import sources

    lists = _LIST_HINT.format(flag_prefix(config))
    named = {Path(text).resolve() for text in [".", *(config.option.commitarena_tasks or ())]}
    for word in map(str, config.option.file_or_dir):
        path = Path(word.partition("::")[0])
        if "::" not in word and (not path.exists() or (path.resolve() not in named and sources.holds_tasks(path))):
            raise InputError(f"`{redact(word)}` belongs to no flag. {lists}")
        warn(f"`{word}` has no effect: a run collects only its own attempts. Select some with -k. {lists}")


def warn_of_unused_flags(config: pytest.Config, settings: Settings, *, has_folders: bool) -> None:
    """Warn of flags for mining in a run of tasks that exist. The settings file may hold them for `mine`."""
    for field, option in OPTIONS.items():
        if not settings.tasks or not getattr(config.option, f"commitarena_{field}"):
            continue
        if option.group in ("Mining", "Environments") and not (option.in_task_folder and has_folders):
            warn(
                f"{flag_prefix(config)}{flag(field)} has no effect on tasks that are already mined. Give it to `mine`."
            )


def pytest_command(config: pytest.Config, out: Path | None = None) -> str:
    """Return this run as a `pytest` command with no credentials in it. It names a run folder only if `out` is given."""
    option = config.option
    words = ["pytest", *as_pytest_flags(_flag_texts(config) | {"out": []})]
    if out:
        words.append(f"{PREFIX}out={out}")
    for name, value in (("-k", option.keyword), ("-m", option.markexpr), ("-n", option.numprocesses)):
        if value:
            words += [name, str(value)]
    if option.tx and not option.numprocesses:
        for spec in option.tx:
            words += ["--tx", spec]
        words.append("--dist=load")
    return redact(shlex.join(words))


def resume_command(config: pytest.Config, out: Path) -> str:
    """Return the command that resumes the run in `out`, with no credentials. `commitarena run` stays as typed."""
    typed = _typed_command(config)
    if typed is None:
        return pytest_command(config, out)
    words = ["commitarena", *typed.words]
    if not config.option.commitarena_out:
        words.append(f"--out={out}")
    return shlex.join(map(redact, words))


def _typed_command(config: pytest.Config) -> TypedCommand | None:
    """Return the `commitarena run` command that started pytest, or None under plain pytest."""
    return next((one for one in config.invocation_params.plugins or () if isinstance(one, TypedCommand)), None)


def flag_prefix(config: pytest.Config) -> str:
    """Return the prefix with which the user types our flags: `--` or `--commitarena-`."""
    return "--" if _typed_command(config) else PREFIX
