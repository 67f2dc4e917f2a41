"""The `commitarena` command line. Each command is the function `command` in the module of its name.

Their arguments are declared here, as `--help` would otherwise have to import those modules, which is slow.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import signal
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import NamedTuple

from pytest_commitarena.errors import ArenaError, BuildError
from pytest_commitarena.settings import OPTIONS, flag, task_folder_names


class Subcommand(NamedTuple):
    """The declaration of one command."""

    help: str
    settings: tuple[str, ...]
    """The settings that it takes as flags: names of settings, and of whole groups."""
    usage: str = "[options]"

    @property
    def setting_names(self) -> list[str]:
        return [name for name, option in OPTIONS.items() if name in self.settings or option.group in self.settings]


COMMANDS = {
    "mine": Subcommand(
        "find tasks in the history of one or more repositories",
        settings=("General", "Mining", "Environments", "Sandboxes", "max_cost", "max_tokens", "price"),
        usage="[REPO...] [options]",
    ),
    "run": Subcommand(
        "have models attempt the tasks; other options, such as -n and -k, go to pytest",
        settings=tuple(OPTIONS),
    ),
    "update": Subcommand(
        "mine what is new, make the missing attempts and report; `max-cost` is for this command alone",
        settings=tuple(OPTIONS),
    ),
    "compare": Subcommand(
        "compare the working tree's set-up for agents with the base branch's; `max-cost` is for this command alone",
        settings=("General", "Running", "Models", "Outside agents", "Sandboxes"),
    ),
    "report": Subcommand(
        "write the report of one or more run folders again, or of Harbor's job folders",
        settings=("config", "out", "tasks", "Reporting"),
        usage="RUN... [options]",
    ),
    "demo": Subcommand(
        "mine, run and report on a generated repository, with scripted models",
        settings=("out", "sandbox", "base_image"),
    ),
    "verify": Subcommand(
        "check tasks again on this machine, or score and confirm a run's changes again",
        settings=("config", "plugins", "tasks", "repo", "no_confirm", "Sandboxes"),
        usage="[PATH...] [options]",
    ),
    "capture": Subcommand(
        "make a task folder from a commit, or from the uncommitted fix",
        settings=("General", "repo", *task_folder_names(), "Sandboxes"),
        usage="[COMMIT] [options]",
    ),
    "export": Subcommand(
        "write tasks or a run for Harbor or SWE-bench",
        settings=("config", "plugins", "out", "repo", "prompt", "sandbox", "base_image", "cpus", "memory"),
        usage="{harbor,atif,swebench} PATH [options]",
    ),
    "doctor": Subcommand(
        "check the sandboxes, keys and prices, at no cost",
        settings=(
            "config",
            "plugins",
            "models",
            "describe_with",
            "write_tests_with",
            "setup_with",
            "price",
            "harness",
            "Outside agents",
            "Sandboxes",
        ),
    ),
    "clean": Subcommand("show the cache's size and empty it", settings=("sandbox",)),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status. An expected error is printed as a message."""
    parser = _build_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    arguments, rest = parser.parse_known_args(words)
    if arguments.command is None:
        parser.print_help()
        return 0
    while rest and arguments.command == "mine" and not rest[0].startswith("-"):  # A repository after a flag.
        arguments.repos.append(rest.pop(0))
    if rest and arguments.command not in ("run", "update", "compare"):
        parser.error(_describe_unknown_word(rest[0], arguments.command))
    arguments.rest, arguments.words = rest, words
    gc.set_threshold(50_000)  # By default, looking for garbage takes a fifth of each start and each report.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status: int = importlib.import_module(f"pytest_commitarena.cli.{arguments.command}").command(arguments)
    except (ArenaError, OSError) as error:
        log = f"{error.log.rstrip()}\n\n" if isinstance(error, BuildError) and error.log else ""
        print(f"{log}error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. What was finished is kept: run the same command to go on.", file=sys.stderr)
        return 130
    return status


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("commitarena", description="Find out which model fixes your repository's bugs.")
    parser.add_argument("--version", action="version", version=metadata.version("pytest-commitarena"))
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        usage = f"commitarena {name} {command.usage}"
        subparser = subparsers.add_parser(
            name, help=command.help, description=command.help, usage=usage, allow_abbrev=False
        )
        titles = dict.fromkeys(OPTIONS[setting].group for setting in command.setting_names)
        groups = {title: subparser.add_argument_group(title) for title in titles}
        for setting in command.setting_names:
            groups[OPTIONS[setting].group].add_argument(f"--{flag(setting)}", **OPTIONS[setting].for_argparse())
    _add_own_arguments(subparsers.choices)
    return parser


def _add_own_arguments(parsers: Mapping[str, argparse.ArgumentParser]) -> None:
    """Add to each command the arguments that are not settings."""
    add = parsers["mine"].add_argument
    add("repos", nargs="*", metavar="REPO", help="paths or URLs (default: those in the settings file, or .)")
    add("-m", dest="labels", action="append", metavar="EXPRESSION", help="short for --labels")
    add(
        "--dry-run",
        action="append_const",
        const="true",
        help="list the candidates and project the time, by trying a few for up to a minute; write no tasks file",
    )

    for name in ("run", "update"):
        parsers[name].add_argument("--json", action="store_true", help="print one result a line, all else to stderr")

    add = parsers["compare"].add_argument
    add("--base", metavar="REV", help="the branch to compare with (default: the main one)")
    add("--gate", action="store_true", help="exit with 1 if the change is worse, or if an attempt has no verdict")
    parsers["compare"].set_defaults(json=False)

    add = parsers["report"].add_argument
    add("runs", nargs="+", metavar="RUN", help="run folders or job folders; several are merged")
    add(
        "-k",
        dest="keywords",
        default="",
        metavar="EXPRESSION",
        help="only the attempts whose names match, as in pytest, such as 'not some-model'",
    )
    add(
        "-m",
        dest="markers",
        default="",
        metavar="EXPRESSION",
        help="only the tasks whose labels match, as in pytest, such as 'not feature'",
    )
    add(
        "--anonymous",
        action="store_true",
        help="leave out all source code, titles and addresses, and write to a folder that holds nothing else",
    )
    for name in ("report", "demo"):
        parsers[name].add_argument("--open", action="store_true", help="open the page in a browser")

    add = parsers["verify"].add_argument
    add("paths", nargs="*", metavar="PATH", help="tasks, or run folders (default: tasks)")

    add = parsers["capture"].add_argument
    add("commit", nargs="?", metavar="COMMIT", help="the fix (default: the working tree)")
    add("--problem", metavar="TEXT", help="what task.md says")
    add("--check", metavar="COMMAND", help="what test.sh runs (default: the tests)")

    add = parsers["export"].add_argument
    add("format", type=str.lower, choices=("harbor", "atif", "swebench"))
    add("path", metavar="PATH", help="tasks, or a run folder")

    add = parsers["clean"].add_argument
    add("--dry-run", action="append_const", const="true", help="only show the size")


def _describe_unknown_word(word: str, command: str) -> str:
    from pytest_commitarena.util.text import nearest

    flags = [f"--{flag(name)}" for name in COMMANDS[command].setting_names]
    hint = nearest(word.partition("=")[0], flags, or_list=False)
    return f"`commitarena {command}` does not take {word}. {hint or f'See `commitarena {command} --help`.'}"
