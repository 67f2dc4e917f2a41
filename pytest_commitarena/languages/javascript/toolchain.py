"""How Node.js is found, copied and downloaded, for projects and for installing outside agents."""

from __future__ import annotations

import os
import re

from pytest_commitarena.environments import toolchains
from pytest_commitarena.environments.building import Builder
from pytest_commitarena.environments.toolchains import Download, Toolchain, fetch
from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import Backend, Platform
from pytest_commitarena.util.text import printable

VARIABLES = {"CI": "true", "npm_config_update_notifier": "false"}
_MAJOR_FOR_INSTALLERS = 22
_OLDEST_SUBSTITUTE = 18


def _find_download(major: str, system: str) -> Download:
    """Return the address and checksum of the latest release of Node.js `major` for `system`."""
    target = system.replace(" ", "-").replace("x86_64", "x64").replace("aarch64", "arm64")
    folder = f"{os.environ.get('NODEJS_ORG_MIRROR', 'https://nodejs.org/dist').rstrip('/')}/latest-v{major}.x"
    found = re.search(rf"(\w{{64}}) +(node-v[\d.]+-{target}\.tar\.gz)", printable(fetch(f"{folder}/SHASUMS256.txt")))
    if not found:
        raise BuildError(f"There is no Node.js {major} for {system}.", lasting=False)
    return Download(f"{folder}/{found[2]}", found[1])


NODE = Toolchain(
    title="Node.js",
    programs=("node", "npm", "npx"),
    probe_command=(
        'command -v npm >/dev/null && node -p \'process.version + "\\n" + path.resolve(process.execPath, "../..")\''
    ),
    copied_paths=("bin/node", "bin/npm", "bin/npx", "lib/node_modules/npm", "include/node"),
    find_download=_find_download,
    finish_command="npm --version",
)


def node_tool_mount(backend: Backend, platform: Platform, major: int, *, or_any: bool = False) -> str:
    """Return the key of a tool mount with Node.js `major`. With `or_any`, any recent one that is installed will do."""
    return toolchains.provide(
        backend,
        platform,
        NODE,
        lambda version: version.major == major or (or_any and version.major >= _OLDEST_SUBSTITUTE),
        str(major),
    )


def use_shared_cache(builder: Builder) -> None:
    """Make npm keep its downloads in the cache that all builds share."""
    variables = builder.sandbox.variables
    variables |= VARIABLES | {"npm_config_cache": f"{variables['UV_CACHE_DIR']}/npm", "npm_config_logs_max": "0"}


class NodeForInstallers:
    """Provides Node.js to install scripts that call `npm`, `npx` or `node`. It is an `InstallerToolchain`."""

    def mount_for(self, backend: Backend, platform: Platform, script: str) -> str | None:
        """Return the key of a tool mount with Node.js, or None if `script` does not use it."""
        if not re.search(r"\b(?:npm|npx|node)\b", script):
            return None
        return node_tool_mount(backend, platform, _MAJOR_FOR_INSTALLERS, or_any=True)

    def configure(self, builder: Builder) -> None:
        """Make npm use the cache that all builds share."""
        use_shared_cache(builder)
