"""Choose a backend by name. Each is imported only when it is asked for."""

from __future__ import annotations

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import Backend

NAMES = ("auto", "docker", "bubblewrap", "unconfined")


def open_backend(name: str, base_image: str | None = None) -> Backend:
    """Raises `SandboxError`, with the cure, if the backend cannot work on this machine."""
    if name == "docker":
        from pytest_commitarena.sandbox.docker import Docker

        return Docker(base_image)
    if name == "bubblewrap":
        from pytest_commitarena.sandbox.bubblewrap import Bubblewrap

        return Bubblewrap()
    if name == "unconfined":
        from pytest_commitarena.sandbox.unconfined import Unconfined

        return Unconfined()
    faults = []
    for candidate in ("docker", "bubblewrap"):
        try:
            return open_backend(candidate, base_image)
        except SandboxError as error:
            faults.append(f"- {error}")
    raise SandboxError("\n".join(["No sandbox works on this machine. Mend one of these:", *faults]))
