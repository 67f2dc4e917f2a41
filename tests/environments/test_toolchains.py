"""Building a tool mount, and downloading each toolchain from a server on loopback."""

import dataclasses
import hashlib
import io
import json
import zipfile

import pytest

from pytest_commitarena.environments import building, toolchains
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.go.provision import GO
from pytest_commitarena.languages.java.build_tools import GRADLE, JDK, MAVEN
from pytest_commitarena.languages.javascript.provision import NODE
from pytest_commitarena.languages.rust.provision import RUST
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.util import cache
from tests.support.project import address, tarball


def test_a_build_can_write_to_its_environment_at_once_and_a_failure_names_its_cause(each_backend, tmp_path):
    def steps(builder):
        builder.step('echo kept > "$COMMITARENA_ENV/note"', "It could not write")
        builder.step('true\ncat "$COMMITARENA_ENV/note"; false', "It failed")

    platform = Platform(building.any_python(each_backend))
    with pytest.raises(BuildError) as caught:
        building.build(each_backend, platform, cache.digest(str(tmp_path)), steps, BUILT_IN)
    assert (str(caught.value), caught.value.log.splitlines()[-1]) == ("It failed.", "kept")


def test_a_toolchain_that_is_not_installed_is_downloaded_and_checked(each_backend, server, monkeypatch):
    data = tarball({f"top/bin/{name}": "#!/bin/sh\necho v99.1.0\n" for name in NODE.programs})
    names = [f"node-v99.1.0-linux-{machine}.tar.gz" for machine in ("x64", "arm64")]
    for major, digest in ((98, "0" * 64), (99, hashlib.sha256(data).hexdigest())):
        server.pages |= {f"/latest-v{major}.x/{name}": data for name in names}
        server.pages[f"/latest-v{major}.x/SHASUMS256.txt"] = "".join(f"{digest}  {name}\n" for name in names).encode()
    monkeypatch.setenv("NODEJS_ORG_MIRROR", address(server))
    python = building.any_python(each_backend)

    def provide(major):
        return toolchains.provide(each_backend, Platform(python), NODE, lambda found: False, major)

    with each_backend.start(Platform(python, tool_mounts=(provide("99"),)), None, Limits()) as sandbox:
        assert sandbox.run("node", timeout=30).output == b"v99.1.0\n"
    with pytest.raises(BuildError, match="98 is neither installed nor could it be downloaded") as caught:
        provide("98")
    assert "checksum" in caught.value.log


RUST_INSTALLER = {
    "top/components": "rustc\nrust-docs\ncargo\n",
    **{f"top/{part}/bin/{part}": "#!/bin/sh\necho downloaded\n" for part in ("rustc", "cargo", "rust-docs")},
    "top/install.sh": """mkdir -p "${1#--prefix=}/bin"; IFS=,
for part in ${2#--components=}; do cp "$(dirname "$0")/$part/bin/$part" "${1#--prefix=}/bin"; done""",
}


def test_go_and_rust_are_downloaded_and_rust_is_installed_without_its_documentation(backend, server, monkeypatch):
    go, rust = tarball({"go/bin/go": "#!/bin/sh\necho downloaded\n"}), tarball(RUST_INSTALLER)
    archives = {f"/go1.99.0.linux-{machine}.tar.gz": (go, "") for machine in ("amd64", "arm64")}
    for machine in ("x86_64", "aarch64"):
        name = f"rust-1.99.0-{machine}-unknown-linux-gnu.tar.gz"
        archives[f"/dist/{name}"] = (rust, f"  {name}\n")
    for path, (data, after_hash) in archives.items():
        server.pages |= {path: data, f"{path}.sha256": (hashlib.sha256(data).hexdigest() + after_hash).encode()}
    monkeypatch.setenv("COMMITARENA_GO_MIRROR", address(server))
    monkeypatch.setenv("RUSTUP_DIST_SERVER", address(server))
    python = building.any_python(backend)
    mounts = [toolchains.provide(backend, Platform(python), tool, lambda found: False, "1.99.0") for tool in (GO, RUST)]
    with backend.start(Platform(python, tool_mounts=tuple(mounts)), None, Limits()) as sandbox:
        listing = 'go; cargo; ls "$(dirname "$(readlink "$(command -v cargo)")")"'
        assert sandbox.run(listing, timeout=30).output.split() == [b"downloaded", b"downloaded", b"cargo", b"rustc"]


def test_a_jdk_maven_and_gradle_are_downloaded_and_checked(backend, server, monkeypatch):
    buffer = io.BytesIO()
    program = "#!/bin/sh\necho downloaded\n"
    data = tarball({f"top/bin/{name}": program for name in (*JDK.programs, "mvn")})
    with zipfile.ZipFile(buffer, "w") as archive:
        member = zipfile.ZipInfo("top/bin/gradle")
        member.external_attr = 0o100755 << 16
        archive.writestr(member, program)
    assets = [
        {"binary": {"package": {"link": f"{address(server)}/jdk.tar.gz", "checksum": hashlib.sha256(data).hexdigest()}}}
    ]
    server.pages["/v3/assets/latest/99/hotspot"] = json.dumps(assets).encode()
    maven = "/org/apache/maven/apache-maven/99/apache-maven-99-bin.tar.gz"
    server.pages |= {"/jdk.tar.gz": data, maven: data, f"{maven}.sha512": hashlib.sha512(data).hexdigest().encode()}
    for version, digest in (("99", hashlib.sha256(buffer.getvalue()).hexdigest()), ("98", "0" * 64)):
        server.pages[f"/gradle-{version}-bin.zip"] = buffer.getvalue()
        server.pages[f"/gradle-{version}-bin.zip.sha256"] = digest.encode()
    for name in ("JDK", "MAVEN", "GRADLE"):
        monkeypatch.setenv(f"COMMITARENA_{name}_MIRROR", address(server))
    platform = Platform(building.any_python(backend))
    tools = (JDK, MAVEN, GRADLE)
    mounts = tuple(toolchains.provide(backend, platform, tool, lambda found: False, "99") for tool in tools)
    with backend.start(dataclasses.replace(platform, tool_mounts=mounts), None, Limits()) as sandbox:
        assert sandbox.run("javac; mvn; gradle", timeout=30).output == b"downloaded\n" * 3
    with pytest.raises(BuildError, match="Gradle 98 is neither installed") as caught:
        toolchains.provide(backend, platform, GRADLE, lambda found: False, "98")
    assert "checksum" in caught.value.log
