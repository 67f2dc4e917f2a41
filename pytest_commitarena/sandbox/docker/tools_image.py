"""The Docker image that environments are built on: the base image plus git, uv and the chosen Python."""

from __future__ import annotations

import io
import os
import platform as host
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from contextlib import closing
from importlib import metadata, resources
from pathlib import Path

import docker
from uv import find_uv_bin

from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import Platform
from pytest_commitarena.sandbox.docker.engine import ContainerPipes
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, redact

TOOLS = "/opt/commitarena/bin"
PYTHON_FILE = "/opt/commitarena/python"
SCRIPT = resources.files(__package__).joinpath("tools_image.sh").read_text("utf-8")
_NO_PYTHON = 42
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}
"""Podman gives Go's name for a processor, where Docker and uv use the kernel's."""


def build(client: docker.DockerClient, base: str, platform: Platform, tag: str, variables: Mapping[str, str]) -> None:
    """Build the image `tag` by adding git, uv and the platform's Python and packages to the image `base`."""
    architecture = client.info()["Architecture"]
    machine = _MACHINES.get(architecture, architecture)
    settings = {"PYTHON": platform.python, "PACKAGES": " ".join(platform.packages)}
    settings["COMPILER"] = "1" if platform.compiler else ""
    # Variables given to an exec, unlike a container's own, are not written into the image.
    settings |= {name: value for name, value in variables.items() if name.lower().endswith("_proxy")}
    with closing(ContainerPipes(client, base, ["cat"], "0", network_mode="host")) as pipes:
        container = client.containers.get(pipes.id)
        container.put_archive("/", _archive(_linux_uv(machine), f"{TOOLS}/uv"))
        host_python = _host_python(platform.python, machine)
        # A copy of the host's Python is tried before a download, which many networks would refuse.
        status, log = container.exec_run(
            ["sh", "-c", SCRIPT], environment=settings | {"DOWNLOAD": "" if host_python else "1"}
        )
        if status == _NO_PYTHON and host_python:
            container.put_archive("/", _archive(host_python, "/opt/commitarena/host-python"))
            status, log = container.exec_run(["sh", "-c", SCRIPT], environment=settings | {"DOWNLOAD": "1"})
        assert isinstance(log, bytes)
        if status == _NO_PYTHON:
            raise BuildError(
                f"The base image has no Python {platform.python}, and uv could not download one. "
                "Set `base-image` to an image that has it, or choose another with `python`.",
                redact(printable(log)),
                lasting=False,
            )
        if status:
            raise BuildError(
                "System packages could not be added to the base image. Check `system-packages`, or "
                "give a `base-image` that has them, with git and bash.",
                redact(printable(log)),
                lasting=False,
            )
        container.commit(*tag.split(":"))


def _linux_uv(machine: str) -> Path:
    """Return the path of a static Linux uv for the engine's processor, downloaded once from the host's package index.

    The host's own uv will not do, as the host may be a Mac.
    """
    requirement = f"uv=={metadata.version('uv')}"
    path = cache.folder("tools") / f"{requirement}-{machine}"

    def download() -> bytes:
        """Install uv for Linux into a temporary folder, and return the program's bytes."""
        with tempfile.TemporaryDirectory() as folder:
            target = [f"--target={folder}", f"--python-platform={machine}-unknown-linux-musl"]
            command = [find_uv_bin(), "pip", "install", f"--python={sys.executable}", *target, requirement]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise BuildError(
                    "uv for Linux could not be downloaded from your index.",
                    redact(done.stderr),
                    lasting=False,
                )
            return Path(folder, "bin/uv").read_bytes()

    cache.once(path, download)
    path.chmod(0o755)
    return path


def _host_python(version: str, machine: str) -> Path | None:
    """Return the folder of a Python on the host that could be copied into the image, or None."""
    python = interpreters.installed().get(version)
    if sys.platform != "linux" or host.machine() != machine or not python or python.is_relative_to("/usr"):
        return None
    return interpreters.prefix(python)


def _archive(source: Path, target: str) -> bytes:
    """Return a tar archive of `source` under the name `target`, without installed packages and tests."""

    def wanted(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        """Return `member` with root as its owner, or None to leave it out."""
        member.uid = member.gid = 0
        return None if os.path.basename(member.name) in ("site-packages", "test", "envs", "pkgs") else member

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(source, target.lstrip("/"), filter=wanted)
    return buffer.getvalue()
