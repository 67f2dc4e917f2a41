"""`commitarena clean`: show what the cache holds, and remove it. Tasks files and run folders stay."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.filesize import decimal

from pytest_commitarena.cli.common import settings_of
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.util import cache, terminal
from pytest_commitarena.util.text import count


def command(arguments: argparse.Namespace) -> int:
    console, settings = terminal.console(), settings_of(arguments)[0]
    removes = not arguments.dry_run
    with cache.exclusively() if removes else nullcontext():
        sizes = {path: _folder_size(path) for path in sorted(cache.root().glob("*/"))}
        console.print(f"{cache.root()}: {decimal(sum(sizes.values()))}", soft_wrap=True)
        for path, size in sizes.items():
            if size:
                console.print(f"  {decimal(size):>10}  {path.name}")
            if removes:
                shutil.rmtree(path)
        if settings.sandbox in ("auto", "docker"):
            with suppress(SandboxError):
                _clean_docker(console, removes)
    console.print("Removed. It is rebuilt as it is needed." if removes else "Nothing was removed.")
    return 0


def _folder_size(folder: Path) -> int:
    return sum(os.lstat(os.path.join(top, name)).st_size for top, _, names in os.walk(folder) for name in names)


def _image_id(image: Mapping[str, Any]) -> str:
    return str(image["Id"]).removeprefix("sha256:")


def _clean_docker(console: Console, removes: bool) -> None:
    """Print the size of our Docker images and volumes, and remove them if `removes`. One that is in use stays."""
    from docker.errors import DockerException

    from pytest_commitarena.sandbox.docker import backend, engine

    client = engine.open_engine()
    with engine.engine_errors():
        # Podman's report of disk use has neither whole tags nor labels, so it gives only the sizes.
        usage = client.api.df()
        tags = {_image_id(image): backend.own_tags(image["RepoTags"] or []) for image in client.api.images()}
        names = {volume.name for volume in client.volumes.list() if engine.LABEL in (volume.attrs["Labels"] or {})}
        volumes = [volume for volume in usage["Volumes"] or [] if volume["Name"] in names]
        images = [image for image in usage["Images"] or [] if tags.get(_image_id(image))]
        size = sum(image["Size"] - max(image["SharedSize"], 0) for image in images)
        size += sum(max(volume["UsageData"]["Size"], 0) for volume in volumes)
        console.print(f"Docker: {count(len(images), 'image')} and {count(len(volumes), 'volume')}, {decimal(size)}")
        if removes:
            engine.remove_orphans(client)
            for tag in sorted(tag for image in images for tag in tags[_image_id(image)]):
                with suppress(DockerException):
                    client.api.remove_image(tag)
            for volume in volumes:
                with suppress(DockerException):
                    client.api.remove_volume(volume["Name"])
