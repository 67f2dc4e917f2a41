"""Build a project's Dockerfile with the `docker` command. The engine's API lacks BuildKit, which many of them need."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pytest_commitarena.errors import BuildError
from pytest_commitarena.sandbox.base import ImageSource
from pytest_commitarena.util import cache, files, trees
from pytest_commitarena.util.text import printable, redact, shorten

_TIMEOUT_S = 3600


def build(tag: str, source: ImageSource, variables: Mapping[str, str]) -> None:
    """Build the image `tag`. Of `variables` it gets only those of the proxy, which Docker keeps out of the image."""
    if not shutil.which("docker"):
        raise BuildError("Building a Dockerfile needs the `docker` command. Install it.", lasting=False)
    proxies = {name: value for name, value in variables.items() if name.lower().endswith("_proxy")}
    command = ["docker", "build", "--network=host", "--force-rm", f"--tag={tag}", f"--target={source.stage}"]
    command += [f"--build-arg={name}={value}" for name, value in {**source.arguments, **proxies}.items()]
    with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as folder:
        files.put(folder, trees.pack(source.tree))
        dockerfile, context = (Path(folder, path).resolve() for path in (source.dockerfile, source.context))
        if not all(path.is_relative_to(Path(folder).resolve()) for path in (dockerfile, context)):
            raise BuildError(f"{source.dockerfile} or its context lies outside the repository. Name another `image`.")
        command += [f"--file={dockerfile}", str(context)]
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise BuildError(f"{source.dockerfile} was not built within an hour.", lasting=False) from None
    if done.returncode:
        log = shorten(f"$ docker build\n{redact(printable(done.stdout))}", 20_000)
        raise BuildError(f"{source.dockerfile} could not be built from the code before the fix.", log, lasting=False)
