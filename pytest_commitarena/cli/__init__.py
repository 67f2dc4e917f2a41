"""The `commitarena` command."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NamedTuple

from pytest_commitarena.errors import ArenaError, BuildError
from pytest_commitarena.settings import OPTIONS, flag, task_folder_names


class _Command(NamedTuple):
    help: str
    settings: tuple[str, ...]
    """Names of settings, and of whole groups."""


_COMMANDS = {
    "mine": _Command("find tasks in a repository's history", ("General", "Mining", "Environments", "Sandboxes")),
    "run": _Command("have models attempt the tasks; other options, such as -n and -k, go to pytest", tuple(OPTIONS)),
    "report": _Command("write the report of one or more run folders again", ("config", "out", "Reporting")),
    "demo": _Command(
        "mine, run and report on a generated repository, with scripted models",
        ("out", "sandbox", "base_image"),
    ),
    "verify": _Command(
        "prove tasks again on this machine, or score a run's changes again",
        ("config", "plugins", "tasks", "repo", "Sandboxes"),
    ),
    "capture": _Command(
        "make a task folder from a commit, or from the uncommitted fix",
        ("General", "repo", *task_folder_names(), "Sandboxes"),
    ),
    "export": _Command(
        "write tasks or a run for Harbor or SWE-bench", ("config", "out", "repo", "base_image", "cpus", "memory")
    ),
    "doctor": _Command(
        "check the sandboxes, keys and prices, at no cost",
        ("config", "plugins", "models", "price", "harness", "Outside agents", "Sandboxes"),
    ),
    "clean": _Command("show the cache's size and empty it", ("sandbox",)),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if argv is None else argv)
    arguments, rest = parser.parse_known_args(words)
    if arguments.command is None:
        parser.print_help()
        return 0
    if rest and arguments.command != "run":
        parser.error(_unknown(rest[0], arguments.command))
    arguments.rest, arguments.words = rest, words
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("commitarena", description="Find out which model fixes your repository's bugs.")
    parser.add_argument("--version", action="version", version=metadata.version("pytest-commitarena"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    own = {}
    for name, command in _COMMANDS.items():
        own[name] = commands.add_parser(
            name,
            help=command.help,
            description=command.help,
            allow_abbrev=False,
            usage=f"commitarena {name} [options]",
        )
        groups: dict[str, argparse._ArgumentGroup] = {}
        for field in _fields(name):
            option = OPTIONS[field]
            if option.group not in groups:
                groups[option.group] = own[name].add_argument_group(option.group)
            groups[option.group].add_argument(f"--{flag(field)}", **option.for_argparse())
    own["mine"].add_argument(
        "repo", nargs="?", type=lambda text: [text], metavar="REPO", help="a path or a URL (default: .)"
    )
    own["mine"].usage = "commitarena mine [REPO] [options]"
    own["report"].add_argument("runs", nargs="+", metavar="RUN", help="run folders; several are merged")
    own["report"].usage = "commitarena report RUN... [options]"
    own["verify"].add_argument("paths", nargs="*", metavar="PATH", help="tasks, or run folders (default: tasks)")
    own["verify"].usage = "commitarena verify [PATH...] [options]"
    own["run"].add_argument("--json", action="store_true", help="print one result a line, and all else to stderr")
    own["capture"].add_argument("commit", nargs="?", metavar="COMMIT", help="the fix (default: the working tree)")
    own["capture"].add_argument("--problem", metavar="TEXT", help="what task.md says")
    own["capture"].add_argument("--check", metavar="COMMAND", help="what test.sh runs (default: the tests)")
    own["capture"].usage = "commitarena capture [COMMIT] [options]"
    own["export"].add_argument("format", type=str.lower, choices=("harbor", "atif", "swebench"))
    own["export"].add_argument("path", metavar="PATH", help="tasks, or a run folder")
    own["export"].usage = "commitarena export {harbor,atif,swebench} PATH [options]"
    own["clean"].add_argument("--dry-run", action="append_const", const="true", help="only show the size")
    for name in ("report", "demo"):
        own[name].add_argument("--open", action="store_true", help="open the page in a browser")
    return parser


def _fields(command: str) -> list[str]:
    wanted = _COMMANDS[command].settings
    return [field for field, option in OPTIONS.items() if field in wanted or option.group in wanted]


def _unknown(word: str, command: str) -> str:
    from pytest_commitarena.util.text import nearest

    hint = nearest(word.partition("=")[0], [f"--{flag(field)}" for field in _fields(command)], or_list=False)
    return f"`commitarena {command}` does not take {word}. {hint or f'See `commitarena {command} --help`.'}"
