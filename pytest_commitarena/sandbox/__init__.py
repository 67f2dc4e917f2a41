"""Run commands in isolation. A backend starts the resident executor, and `client` talks to it."""

from __future__ import annotations

import functools
import os

from pytest_commitarena.errors import BuildError, SandboxError
from pytest_commitarena.sandbox.base import Backend
from pytest_commitarena.util.terminal import log_notice

NAMES = ("auto", "docker", "bubblewrap", "unconfined")


def open_backend(name: str, base_image: str | None = None) -> Backend:
    """Return the backend called `name`, which is one of `NAMES`. Each is imported only when it is asked for.

    Raises `SandboxError`, with the remedy, if the backend cannot work on this machine.
    """
    if name == "docker":
        from pytest_commitarena.sandbox.docker.backend import Docker

        return Docker(base_image)
    if name == "bubblewrap":
        from pytest_commitarena.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap()
    if name == "unconfined":
        from pytest_commitarena.sandbox.local import Unconfined

        return Unconfined()
    engine = os.environ.get("DOCKER_HOST"), os.environ.get("DOCKER_CONTEXT")
    return open_backend(_choose_backend(base_image, engine), base_image)


@functools.cache
def _choose_backend(base_image: str | None, engine: tuple[str | None, ...]) -> str:
    """Return the backend that `auto` stands for: Docker if it can run the base image, or else bubblewrap.

    The choice is kept for each `engine`, so that a process neither changes sandbox nor waits for a failing pull again.
    """
    from pytest_commitarena.sandbox.docker.backend import Docker

    engine_answers = False
    try:
        docker = Docker(base_image)
        engine_answers = True
        docker.check()
        return "docker"
    except (SandboxError, BuildError) as error:
        fault = error
    try:
        open_backend("bubblewrap")
    except SandboxError as error:
        raise SandboxError(f"No sandbox works on this machine. Fix one of these:\n- {fault}\n- {error}") from None
    # Having no Docker is usual, and needs no notice unless the user has set something for it.
    if engine_answers or base_image or any(engine):
        ignored = ", which ignores `base-image`" if base_image else ""
        log_notice(f"Using the bubblewrap sandbox{ignored}, because Docker cannot be used. {fault}")
    return "bubblewrap"
