"""The bubblewrap backend: Linux namespaces, with no daemon and no need for root."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from uv import find_uv_bin

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox import host_folders
from pytest_commitarena.sandbox.base import ENV, NOBODY, ROOT, TOOL_MOUNTS, Limits, Sandbox, folder_of
from pytest_commitarena.sandbox.client import Launch, connect, executor_command
from pytest_commitarena.sandbox.local import LocalBackend, ProcessPipes
from pytest_commitarena.util import cache
from pytest_commitarena.util.records import write_atomically

_NAMESPACES = ("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--as-pid-1")
_ETC_FOR_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf")
_GENERATED_ETC = {
    "passwd": f"root:x:0:0::/root:/bin/bash\nnobody:x:{NOBODY}:{NOBODY}::{ROOT}/home:/bin/bash\n",
    "group": f"root:x:0:\nnogroup:x:{NOBODY}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    # Some resolvers fail to load without a name server, and some wait long for one on loopback. No route leads to
    # this address, which is kept for documentation, so every lookup fails at once.
    "resolv.conf": "nameserver 192.0.2.1\n",
}
_CAP_SYS_ADMIN = 1 << 21


class Bubblewrap(LocalBackend):
    """The backend that isolates commands with `bwrap`. They see this machine's system folders, read-only."""

    name = "bubblewrap"

    def __init__(self) -> None:
        if not shutil.which("bwrap"):
            raise SandboxError("bubblewrap is not installed. On Linux, install it (`sudo apt-get install bubblewrap`).")
        if fault := _why_unusable():
            raise SandboxError(
                f"bubblewrap cannot make a sandbox here ({fault}). User namespaces are probably turned off: try "
                "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` on Ubuntu, or `sudo sysctl "
                "kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000`. Inside a container, "
                "bubblewrap needs `--privileged`."
            )

    def _start(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], limits: Limits
    ) -> AbstractContextManager[Sandbox]:
        """Open an isolated sandbox: no network, `env` read-only, and its writable folders in memory."""
        flags = ["--unshare-net", "--hostname", "sandbox", *_user_flags()]
        for folder, size in limits.disks.items():
            if _bwrap_supports("--size"):
                flags += ["--size", str(size)]
            flags += ["--perms", "1777", "--tmpfs", folder]
        flags += host_folders.bwrap_flags(python)
        for name in _GENERATED_ETC:
            flags += ["--ro-bind", _generated_etc_file(name), f"/etc/{name}"]
        if env:
            flags += ["--ro-bind", str(env), ENV]
        flags += [*_tool_mount_flags(tool_mounts), "--remount-ro", "/dev", "--remount-ro", "/"]
        # The kernel may count one user's processes across sandboxes, so its limit is only a backstop.
        launch = Launch(
            limits,
            tool_mounts=[folder_of(tool_mount.name) for tool_mount in tool_mounts],
            switch_to_uid=NOBODY if _is_real_root() else 0,
            kernel_process_limit=16 * limits.processes,
        )
        return connect(_spawn(flags, python), launch)

    @contextmanager
    def _build(
        self, python: Path, env: Path | None, tool_mounts: Sequence[Path], variables: Mapping[str, str]
    ) -> Iterator[Sandbox]:
        """Open a sandbox for a build: with the network and uv, and with `env` writable."""
        # Builds can be large, so they get real folders rather than ones in memory.
        with tempfile.TemporaryDirectory(dir=cache.folder("scratch"), ignore_cleanup_errors=True) as scratch:
            flags = ["--cap-drop", "ALL"] if _is_real_root() else ["--unshare-user"]
            launch = Launch(
                env=folder_of(env.name if env else None),
                tools="/uv/bin",
                tool_mounts=[folder_of(tool_mount.name) for tool_mount in tool_mounts],
            )
            flags += _tool_mount_flags(tool_mounts)
            for name, target in (("root", ROOT), ("tmp", "/tmp"), ("env", launch.env)):
                source = env if env and name == "env" else Path(scratch, name)
                source.mkdir(exist_ok=True)
                flags += ["--bind", str(source), target]
            flags += [*host_folders.bwrap_flags(python), "--bind", str(cache.folder("uv")), "/uv/cache"]
            flags += ["--ro-bind", find_uv_bin(), "/uv/bin/uv"]
            for name in (*_ETC_FOR_NETWORK, "passwd", "group"):
                flags += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
            variables = {"UV_CACHE_DIR": "/uv/cache", **variables}
            with connect(_spawn(flags, python), launch, variables) as sandbox:
                yield sandbox


def _spawn(flags: list[str], python: Path) -> ProcessPipes:
    basics = [*_NAMESPACES, "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
    return ProcessPipes([shutil.which("bwrap") or "bwrap", *basics, *flags, *executor_command(str(python))])


def _tool_mount_flags(tool_mounts: Sequence[Path]) -> list[str]:
    flags = []
    for tool_mount in tool_mounts:
        flags += ["--dir", TOOL_MOUNTS, "--ro-bind", str(tool_mount), folder_of(tool_mount.name)]
    return flags


def _user_flags() -> list[str]:
    """Return the `bwrap` flags that drop privileges, so that commands run as `nobody`.

    Mapped to the host's root, commands would own the host's device files.
    """
    if _is_real_root():
        return ["--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    return ["--unshare-user", "--uid", str(NOBODY), "--gid", str(NOBODY), "--cap-drop", "ALL"]


def _generated_etc_file(name: str) -> str:
    path = cache.folder("tools") / f"{name}-{cache.digest(_GENERATED_ETC[name])}"
    if not path.exists():
        write_atomically(path, _GENERATED_ETC[name].encode())
    path.chmod(0o644)
    return str(path)


@functools.cache
def _is_real_root() -> bool:
    """Return whether this process is root and may make namespaces without a user namespace."""
    capabilities = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    return bool(os.geteuid() == 0 and capabilities and int(capabilities[1], 16) & _CAP_SYS_ADMIN)


@functools.cache
def _bwrap_supports(flag: str) -> bool:
    return flag in subprocess.run(["bwrap", "--help"], capture_output=True, text=True).stdout


@functools.cache
def _why_unusable() -> str:
    """Try to make a sandbox. Return the error, or an empty string if it worked."""
    flags = [*_NAMESPACES, "--unshare-net", *_user_flags(), "--proc", "/proc"]
    # To bind all of `/` fails at times, when a mount below it comes or goes, as those of Docker's containers do.
    for folder in host_folders.SYSTEM_FOLDERS:
        flags += ["--ro-bind-try", folder, folder]
    done = subprocess.run(["bwrap", *flags, "/bin/sh", "-c", ":"], capture_output=True, text=True)
    if done.returncode == 0:
        return ""
    return done.stderr.strip() or f"exit status {done.returncode}"
