"""Name the words of a command line that would have no effect, and write the command that resumes a run."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_commitarena.errors import InputError
from pytest_commitarena.plugin import PREFIX
from pytest_commitarena.plugin.flags import as_pytest_flags, flag_texts
from pytest_commitarena.settings import OPTIONS, Settings, flag
from pytest_commitarena.util.text import nearest, redact
from pytest_commitarena.util.warning import warn

_LIST_HINT = "Write a list with commas and no spaces, as in {}models=a,b, or repeat its flag."


@dataclass(eq=False)
class TypedCommand:
    """The arguments of `commitarena run`. That command passes them to pytest as a plugin object."""

    words: Sequence[str]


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
    words = ["pytest", *as_pytest_flags(flag_texts(config) | {"out": []})]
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
