"""The Docker backend. No folder of the host is mounted, so Docker Desktop and remote engines work alike.

Environments are built on a tools image: the base image plus git, uv and the chosen Python.
"""

from __future__ import annotations

import copy
import io
import os
import platform as host
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from uv import find_uv_bin

from pytest_commitarena.errors import BuildError, SandboxError
from pytest_commitarena.sandbox import interpreters
from pytest_commitarena.sandbox.base import (
    NOBODY,
    ROOT,
    TOOL_MOUNT_PREFIX,
    ImageSource,
    Limits,
    Platform,
    Sandbox,
    folder_of,
)
from pytest_commitarena.sandbox.client import Launch, connect, executor_command
from pytest_commitarena.sandbox.docker import dockerfiles
from pytest_commitarena.sandbox.docker.engine import (
    LABEL,
    ContainerPipes,
    EngineLimits,
    engine_errors,
    open_engine,
    remove_orphans,
)
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable, redact

TOOLS = "/opt/commitarena/bin"
PYTHON_FILE = "/opt/commitarena/python"
SCRIPT = resources.files(__package__).joinpath("tools_image.sh").read_text("utf-8")
_NO_PYTHON = 42
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}
"""Podman gives Go's name for a processor, where Docker and uv use the kernel's."""
UV_VOLUME = "commitarena-uv"
_DEFAULT_IMAGE = "python:{}-slim"
_BUILT = "-built"
"""A tool mount is a volume. A second, empty volume with this suffix marks that its build finished."""
_EXECUTOR = ["sh", "-c", f'read -r python < {PYTHON_FILE}; exec "$python" "$@"', *executor_command("sh")]


class Docker:
    """The backend that runs each sandbox as a container. Environments are images, and tool mounts are volumes."""

    name = "docker"

    def __init__(self, base_image: str | None = None) -> None:
        self._base_image = base_image
        self._base_ids: dict[str, str] = {}
        self._pythons: list[str] | None = None
        self._by_image: dict[str, Docker] = {}
        self._client = open_engine()
        with engine_errors():
            info = self._client.info()
            if info["OSType"] != "linux":
                raise SandboxError("The Docker engine runs Windows containers. Switch it to Linux containers.")
            remove_orphans(self._client)
        self._limits = EngineLimits(info)
        if "name=rootless" in (info.get("SecurityOptions") or ()):
            # Find its missing limits now: what an xdist worker logs later does not reach the terminal.
            with suppress(BuildError, SandboxError):
                self.check()

    def check(self) -> None:
        """Start a container on the base image. Raises `BuildError` or `SandboxError` if that cannot be done."""
        with closing(self._start_container(self._any_base_id(), ["cat"], Limits(), [])):
            pass

    def with_image(self, name: str) -> Docker:
        """Return this backend with another base image. Equal names give the same object, which callers cache by."""
        other = copy.copy(self)
        other._base_image, other._pythons = name, None
        return self._by_image.setdefault(name, other)

    def build_image(self, key: str, source: ImageSource, variables: Mapping[str, str]) -> str:
        """Build a project's own image unless it exists, and return its name."""
        tag = _image_tag("project", key)
        if self._image_id(tag) is None:
            dockerfiles.build(tag, source, variables)
        return tag

    def identity(self, platform: Platform) -> str:
        return cache.digest(self._base_id(platform.python), platform.python, platform.packages, SCRIPT)

    def pythons(self) -> Collection[str] | None:
        if self._base_image and self._pythons is None:
            ask = 'for name in python3 python $(seq -f python3.%g 7 20); do "$name" -V; done 2>/dev/null'
            pipes = ContainerPipes(self._client, self._base_id(""), ["sh", "-c", ask], "0", network_mode="none")
            with closing(pipes):
                self._pythons = re.findall(r"Python (3\.\d+)", b"".join(iter(pipes.read, b"")).decode())
        return self._pythons

    def provide(self, platform: Platform, variables: Mapping[str, str]) -> None:
        self._ensure_tools_image(platform, variables)

    def has(self, key: str) -> bool:
        if not key.startswith(TOOL_MOUNT_PREFIX):
            return self._image_id(_image_tag("env", key)) is not None
        with engine_errors():
            found = self._client.volumes.list(filters={"name": _volume_name(key)})
        return {_volume_name(key), _volume_name(key) + _BUILT} <= {volume.name for volume in found}

    @contextmanager
    def build(self, platform: Platform, key: str | None, variables: Mapping[str, str]) -> Iterator[Sandbox]:
        image = self._ensure_tools_image(platform, variables)
        api, binds = self._client.api, [f"{UV_VOLUME}:/uv", *_tool_mount_binds(platform)]
        tool_mount = _volume_name(key) if key and key.startswith(TOOL_MOUNT_PREFIX) else None
        with engine_errors():
            api.create_volume(UV_VOLUME, labels={LABEL: ""})
            if tool_mount:
                for name in (tool_mount + _BUILT, tool_mount):
                    with suppress(NotFound):
                        api.remove_volume(name)
                api.create_volume(tool_mount, labels={LABEL: ""})
                binds.append(f"{tool_mount}:{folder_of(key)}")
        # The host's network is what reaches a company's proxy and index. Memory-backed folders and the
        # volume are no part of a committed image, so neither project source nor credentials get into it.
        scratch = {ROOT: "exec", "/tmp": "exec,mode=1777"}
        pipes = ContainerPipes(self._client, image, _EXECUTOR, "0", network_mode="host", tmpfs=scratch, binds=binds)
        launch = Launch(env=folder_of(key), tools=TOOLS, tool_mounts=list(map(folder_of, platform.tool_mounts)))
        with connect(pipes, launch, {"UV_CACHE_DIR": "/uv", **variables}) as sandbox:
            yield sandbox
            with engine_errors():
                if tool_mount:
                    api.create_volume(tool_mount + _BUILT, labels={LABEL: ""})
                elif key:
                    api.commit(pipes.id, repository="commitarena-env", tag=key)

    def start(self, platform: Platform, key: str | None, limits: Limits) -> AbstractContextManager[Sandbox]:
        image = _image_tag("env", key) if key else self._ensure_tools_image(platform, {})
        pipes = self._start_container(image, _EXECUTOR, limits, _tool_mount_binds(platform))
        tool_mounts = list(map(folder_of, platform.tool_mounts))
        return connect(pipes, Launch(limits, tool_mounts=tool_mounts, own_cgroup=self._limits.has_own_cgroup))

    def _start_container(self, image: str, command: list[str], limits: Limits, binds: list[str]) -> ContainerPipes:
        """Start an isolated container, under those of `limits` that the engine can enforce."""
        disks = limits.disks
        flags: dict[str, Any] = {
            "network_mode": "none",
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            "read_only": True,
            "shm_size": disks.pop("/dev/shm"),
            "tmpfs": {folder: f"exec,mode=1777,size={size}" for folder, size in disks.items()},
            "binds": binds,
        }
        flags["tmpfs"]["/var/tmp"] = "ro"  # Podman would make it writable, with no limit on its size.
        while True:
            asked = self._limits.flags(limits)
            try:
                return ContainerPipes(self._client, image, command, f"{NOBODY}:{NOBODY}", **flags, **asked)
            except SandboxError as error:
                self._limits.learn_from(str(error))
                if self._limits.flags(limits) == asked:
                    raise

    def _ensure_tools_image(self, platform: Platform, variables: Mapping[str, str]) -> str:
        key = cache.digest(self.identity(platform), platform.compiler)
        tag = _image_tag("tools", key)
        with cache.lock(key), engine_errors():
            if self._image_id(tag) is None:
                _build_tools_image(self._client, self._base_id(platform.python), platform, tag, variables)
        return tag

    def _any_base_id(self) -> str:
        """Return a base image's id. Which Python the tasks need is not known yet, so one that is here saves a pull."""
        if not self._base_image:
            for minor in range(20, 6, -1):
                if found := self._image_id(_DEFAULT_IMAGE.format(f"3.{minor}")):
                    return found
        return self._base_id(interpreters.RUNNING)

    def _base_id(self, python: str) -> str:
        """Return the id of the user's base image, or else of the default one for `python`. Pull it if it is missing."""
        name = self._base_image or _DEFAULT_IMAGE.format(python)
        if name not in self._base_ids:
            try:
                self._base_ids[name] = self._image_id(name) or str(self._client.images.pull(name).id)
            except (DockerException, OSError) as error:
                raise BuildError(
                    f"The image {name} is not on the Docker engine and could not be pulled. Pull it yourself, "
                    "name another with `base-image`, or set `sandbox` to bubblewrap (--sandbox=bubblewrap).",
                    redact(str(error)),
                    lasting=False,
                ) from None
        return self._base_ids[name]

    def _image_id(self, name: str) -> str | None:
        with engine_errors():
            try:
                return str(self._client.images.get(name).id)
            except NotFound:
                return None


def own_tags(tags: Iterable[str]) -> list[str]:
    """Return the tags of the images that this backend built. Podman lists them with a registry in front."""
    ours = r"(?:localhost/|docker\.io/library/)?commitarena-(?:env|tools|project):[0-9a-f]{24}"
    return [tag for tag in tags if re.fullmatch(ours, tag)]


def _volume_name(tool_mount: str) -> str:
    return f"commitarena-{tool_mount}"


def _tool_mount_binds(platform: Platform) -> list[str]:
    return [f"{_volume_name(key)}:{folder_of(key)}:ro" for key in platform.tool_mounts]


def _image_tag(kind: str, key: str) -> str:
    """Return the tag of an image that we build. `kind` is "env", "tools" or "project"."""
    return f"commitarena-{kind}:{key}"


def _build_tools_image(
    client: docker.DockerClient, base: str, platform: Platform, tag: str, variables: Mapping[str, str]
) -> None:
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
        member.uid = member.gid = 0
        return None if os.path.basename(member.name) in ("site-packages", "test", "envs", "pkgs") else member

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.add(source, target.lstrip("/"), filter=wanted)
    return buffer.getvalue()
