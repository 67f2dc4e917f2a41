"""Go and Node.js as kits: the sandbox's own, a copy of the host's, or a download from their makers."""

from __future__ import annotations

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from pytest_commitarena.environments import building, indexes
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Limits, Platform
from pytest_commitarena.tasks import disk
from pytest_commitarena.util.text import printable, redact
from pytest_commitarena.util.trees import File

_TAR = "toolchain.tar.gz"


@dataclass(frozen=True)
class Tool:
    title: str
    programs: Sequence[str]
    ask: str
    """A command that prints the version, then the folder that holds `bin`."""
    parts: Sequence[str]
    """What of that folder is copied."""
    archive: Callable[[str, str], tuple[str, str]]
    """From a version and a system such as `linux x86_64`, the address and the SHA-256 of a download."""
    finish: str
    """A command that proves the kit, and readies it."""


@dataclass(frozen=True)
class Found:
    version: Version
    folder: str
    is_inside: bool


def at_hand(backend: Backend, platform: Platform, tool: Tool) -> list[Found]:
    return [found for found in (_inside(backend, platform, tool), _on_host(tool)) if found]


def provide(backend: Backend, platform: Platform, tool: Tool, fits: Callable[[Version], bool], wanted: str) -> str:
    """The key of a kit whose version fits. `wanted` is the one to download if none is at hand."""
    logs = []
    for found in [*(one for one in at_hand(backend, platform, tool) if fits(one.version)), None]:
        tool_mount = _tool_mount(backend, Platform(platform.python), tool, found, "" if found else wanted)
        if isinstance(tool_mount, str):
            return tool_mount
        logs.append(f"{tool_mount}\n{tool_mount.log}")
    raise BuildError(
        f"{tool.title} {wanted} is neither installed nor could it be downloaded. Install it and put it on the path, "
        "or set `base-image` to an image that has it.",
        "\n".join(logs),
        lasting=False,
    )


@functools.cache
def _tool_mount(backend: Backend, platform: Platform, tool: Tool, found: Found | None, wanted: str) -> str | BuildError:
    """A failure is remembered too, as each commit would otherwise wait for it again."""

    def work(builder: Builder) -> None:
        home, failure = f"{builder.sandbox.env}/home", f"{tool.title} does not run in the sandbox"
        if found and (found.is_inside or _is_visible(builder, tool, found)):
            home = found.folder
        elif found:
            _copy(builder, tool, Path(found.folder), home)
        else:
            _download(builder, tool, wanted, home)
        links = shlex.join(["ln", "-s", *(f"{home}/bin/{name}" for name in tool.programs)])
        builder.step(f'{links} "$COMMITARENA_ENV/bin"\n{tool.finish}', failure)

    try:
        return building.tool_mount(backend, platform, (tool.title, tool.finish, found, wanted), work)
    except BuildError as error:
        return error


@functools.cache
def _inside(backend: Backend, platform: Platform, tool: Tool) -> Found | None:
    backend.provide(platform, indexes.variables())
    with backend.start(platform, None, Limits()) as sandbox:
        return _parsed(printable(sandbox.run(tool.ask, timeout=60).output), is_inside=True)


@functools.cache
def _on_host(tool: Tool) -> Found | None:
    if not shutil.which(tool.programs[0]):
        return None
    done = subprocess.run(["sh", "-c", tool.ask], cwd="/", capture_output=True)
    return _parsed(printable(done.stdout), is_inside=False)


def _parsed(answer: str, is_inside: bool) -> Found | None:
    found = re.search(r"^[a-z]*(\d+\.\d+(?:\.\d+)?).*\n(/.*)", answer, re.MULTILINE)
    return Found(Version(found[1]), found[2], is_inside) if found else None


def _is_visible(builder: Builder, tool: Tool, found: Found) -> bool:
    """A sandbox that shows the host's system folders may have it already, though not on its path."""
    done = builder.sandbox.run(f"PATH={shlex.quote(found.folder)}/bin:$PATH; {tool.ask}", timeout=60)
    return _parsed(printable(done.output), is_inside=False) == found


def _copy(builder: Builder, tool: Tool, folder: Path, home: str) -> None:
    for part in tool.parts:
        source = folder / part
        if source.is_dir():
            paths = [
                os.path.relpath(os.path.join(top, name), source) for top, _, names in os.walk(source) for name in names
            ]
            wanted = (path for path in paths if not re.search(r"^cmd/|(?:^|/)testdata/|_test\.go$", path))
            builder.sandbox.put(f"{home}/{part}", disk.read(source, wanted))
        else:
            builder.sandbox.put(home, disk.read(folder, [part]))


def _download(builder: Builder, tool: Tool, version: str, home: str) -> None:
    url, digest = tool.archive(version, builder.step("uname -sm", "The sandbox does not work").strip().lower())
    data = _fetch(url)
    if hashlib.sha256(data).hexdigest() != digest:
        raise BuildError(f"{redact(url)} does not match its checksum.", lasting=False)
    builder.sandbox.put(builder.sandbox.root, {_TAR: File(data)})
    unpack = f"mkdir {shlex.quote(home)}; tar -xzf {_TAR} --no-same-owner --strip-components=1 -C {shlex.quote(home)}"
    builder.step(unpack, f"{tool.title} could not be unpacked")


def _fetch(url: str) -> bytes:
    import httpx

    try:
        return httpx.get(url, follow_redirects=True, timeout=60).raise_for_status().content
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise BuildError(redact(f"{url} could not be downloaded: {error}"), lasting=False) from None


def _go_archive(version: str, system: str) -> tuple[str, str]:
    target = system.replace(" ", "-").replace("x86_64", "amd64").replace("aarch64", "arm64")
    url = f"{os.environ.get('COMMITARENA_GO_MIRROR', 'https://dl.google.com/go')}/go{version}.{target}.tar.gz"
    return url, printable(_fetch(f"{url}.sha256")).strip()


def _node_archive(major: str, system: str) -> tuple[str, str]:
    target = system.replace(" ", "-").replace("x86_64", "x64").replace("aarch64", "arm64")
    folder = f"{os.environ.get('NODEJS_ORG_MIRROR', 'https://nodejs.org/dist').rstrip('/')}/latest-v{major}.x"
    found = re.search(rf"(\w{{64}}) +(node-v[\d.]+-{target}\.tar\.gz)", printable(_fetch(f"{folder}/SHASUMS256.txt")))
    if not found:
        raise BuildError(f"There is no Node.js {major} for {system}.", lasting=False)
    return f"{folder}/{found[2]}", found[1]


GO = Tool(
    "Go",
    ("go", "gofmt"),
    "GOTOOLCHAIN=local go env GOVERSION GOROOT",
    ("bin", "pkg", "src", "lib", "VERSION", "go.env"),
    _go_archive,
    # Go ships its standard library as source, which every fresh sandbox would otherwise compile.
    'GOCACHE="$COMMITARENA_ENV/cache" GOTOOLCHAIN=local CGO_ENABLED=0 go build testing testing/internal/testdeps',
)
NODE = Tool(
    "Node.js",
    ("node", "npm", "npx"),
    'command -v npm >/dev/null && node -p \'process.version + "\\n" + path.resolve(process.execPath, "../..")\'',
    ("bin/node", "bin/npm", "bin/npx", "lib/node_modules/npm", "include/node"),
    _node_archive,
    "npm --version",
)
