"""How the Go toolchain is found, copied and downloaded."""

from __future__ import annotations

import os

from pytest_commitarena.environments.toolchains import Download, Toolchain, fetch
from pytest_commitarena.util.text import printable


def _find_download(version: str, system: str) -> Download:
    """Return the address and checksum of Go `version` for `system`."""
    target = system.replace(" ", "-").replace("x86_64", "amd64").replace("aarch64", "arm64")
    url = f"{os.environ.get('COMMITARENA_GO_MIRROR', 'https://dl.google.com/go')}/go{version}.{target}.tar.gz"
    return Download(url, printable(fetch(f"{url}.sha256")).strip())


GO = Toolchain(
    title="Go",
    programs=("go", "gofmt"),
    probe_command="GOTOOLCHAIN=local go env GOVERSION GOROOT",
    copied_paths=("bin", "pkg", "src", "lib", "VERSION", "go.env"),
    uncopied_regex=r"^cmd/|(?:^|/)testdata/|_test\.go$",
    find_download=_find_download,
    # Go ships its standard library as source, which every fresh sandbox would otherwise compile.
    finish_command=(
        'GOCACHE="$COMMITARENA_ENV/cache" GOTOOLCHAIN=local CGO_ENABLED=0 go build testing testing/internal/testdeps'
    ),
)
