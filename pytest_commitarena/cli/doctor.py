"""`commitarena doctor`: check this machine, and say what fixes each fault. It makes no paid call."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import os
import shlex
import socket
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.environments import building, indexes
from pytest_commitarena.errors import ArenaError, SandboxError
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.registry import Registry
from pytest_commitarena.runs import resolution
from pytest_commitarena.sandbox.base import Platform
from pytest_commitarena.settings import Settings, loader, read_flags
from pytest_commitarena.settings.loader import ContestantConfig
from pytest_commitarena.tasks.repos.git import git
from pytest_commitarena.util import cache, terminal
from pytest_commitarena.util.text import printable


def command(arguments: argparse.Namespace) -> int:
    """Check git, the cache, the sandboxes and the models, with a line for each. Return 1 if a needed one fails."""
    console, (settings, contestants) = terminal.console(), settings_of(arguments)
    if contestants:
        loader.warn_of_unmatched(settings, contestants)

    def check(name: str, probe: Callable[[], str], *, is_needed: bool = True) -> bool:
        try:
            console.print(printable(f"ok    {name}: {probe()}"), soft_wrap=True)
        except (ArenaError, OSError) as error:
            word, style = ("FAIL", "red") if is_needed else ("no", "yellow")
            console.print(printable(f"{word:<5} {name}: {error}"), style=style, soft_wrap=True)
            return False
        return True

    is_healthy = check("git", lambda: git(Path("/"), "--version").decode().strip())
    is_healthy &= check("cache", _check_cache)
    names = ["docker", "bubblewrap"] if settings.sandbox == "auto" else [settings.sandbox]
    probes = {name: functools.partial(_check_isolation, dataclasses.replace(settings, sandbox=name)) for name in names}
    working = [name for name in names if check(name, probes[name], is_needed=len(names) == 1)]
    if len(names) > 1:
        is_healthy &= check("auto", lambda: _check_auto_choice(settings, working))
    is_healthy &= bool(working)
    for contestant in contestants:
        is_healthy &= check(contestant.label, functools.partial(_check_model, contestant, settings))
    for writer in loader.load_helpers(read_flags(vars(arguments), "--")):
        is_healthy &= check(f"{writer.label} (helps with mining)", functools.partial(_check_writer, writer))
    if not contestants:
        console.print("To check keys and prices too, name the models: commitarena doctor --models=A,B")
    return int(not is_healthy)


def _check_cache() -> str:
    try:
        with tempfile.TemporaryFile(dir=cache.folder("scratch")):
            return str(cache.root())
    except OSError as error:
        raise ArenaError(f"It cannot be written ({error}). Set COMMITARENA_CACHE to a folder of yours.") from None


def _check_auto_choice(settings: Settings, working: list[str]) -> str:
    if not working:
        raise SandboxError("No sandbox works. Fix one of the two above.")
    name = Registry(settings).backend.name
    if name not in working:
        raise SandboxError(f"It would choose {name}. Fix that, or set `sandbox` to {working[0]}.")
    return f"runs will use {name}"


def _check_isolation(settings: Settings) -> str:
    """Raise `SandboxError` if code in a real sandbox can reach this machine's network, files or variables.

    It tries a server, a file and a variable that are made for the purpose.
    """
    sandbox_config = Registry(settings).sandbox_config()
    platform = Platform(building.any_python(sandbox_config.backend))
    sandbox_config.backend.provide(platform, indexes.variables())
    secret = os.environ["COMMITARENA_PROBE"] = uuid.uuid4().hex
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.NamedTemporaryFile("w", buffering=1) as file:
        file.write(f"{secret}\n")
        os.chmod(file.name, 0o644)
        probes = {
            "this machine's network": f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}",
            "this machine's files": f"grep -q {secret} {shlex.quote(file.name)}",
            "this machine's variables": 'test -n "$COMMITARENA_PROBE"',
        }
        with sandbox_config.backend.start(platform, None, sandbox_config.limits) as sandbox:
            if sandbox.run("git --version && grep --version", timeout=30).exit_code:
                raise SandboxError("It lacks git or grep. Install them.")
            reached = [name for name, probe in probes.items() if sandbox.run(probe, timeout=30).exit_code == 0]
    if reached:
        raise SandboxError(f"Code in it can reach {' and '.join(reached)}. Use docker or bubblewrap.")
    return "a real sandbox reached no network, host file or host variable"


def _check_model(contestant: ContestantConfig, settings: Settings) -> str:
    resolved = resolution.resolve_contestant(contestant, settings, Registry(settings).contestant, connect=True)
    if resolved.endpoint is None:
        return "needs no key"
    cutoff = resolved.stored_row.cutoff
    parts = [_describe_login(resolved.endpoint), resolved.stored_row.price, f"cutoff {cutoff.date or cutoff.source}"]
    if resolved.endpoint.reasons:
        parts.append("a reasoning model")
    if resolved.endpoint.uses_responses:
        parts.append("called through the Responses API")
    return "; ".join(parts)


def _check_writer(writer: ContestantConfig) -> str:
    return _describe_login(endpoints.connect(writer, needs_tools=True))


def _describe_login(endpoint: Endpoint) -> str:
    if endpoint.is_ollama:
        return "Ollama has it"
    if endpoint.login:
        return f"logs in with {endpoint.key_variable} (not tried)"
    if os.environ.get(endpoint.key_variable, "").strip():
        return f"{endpoint.key_variable} is set (not tried)"
    return "no key is needed"
