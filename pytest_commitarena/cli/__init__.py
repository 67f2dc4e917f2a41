"""The `commitarena` command. `parser.py` declares its subcommands, and each has a module of its own name."""

from __future__ import annotations

import importlib
import signal
import sys
from collections.abc import Sequence

from pytest_commitarena.cli.parser import build_parser, describe_unknown_word
from pytest_commitarena.errors import ArenaError, BuildError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status. An expected error is printed as a message."""
    argument_parser = build_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    arguments, rest = argument_parser.parse_known_args(words)
    if arguments.command is None:
        argument_parser.print_help()
        return 0
    while rest and arguments.command == "mine" and not rest[0].startswith("-"):  # A repository after a flag.
        arguments.repos.append(rest.pop(0))
    if rest and arguments.command != "run":
        argument_parser.error(describe_unknown_word(rest[0], arguments.command))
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
