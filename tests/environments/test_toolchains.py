"""Building a tool mount, and taking a toolchain from conda-forge or from a channel on loopback."""

import hashlib
import io
import json
import tarfile

import pytest
from packaging.version import Version

from pytest_commitarena.environments import building, conda, toolchains
from pytest_commitarena.errors import BuildError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.languages.javascript.provision import NODE
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.util import cache
from tests.support.project import address


def test_a_build_can_write_to_its_environment_at_once_and_a_failure_names_its_cause(each_backend, tmp_path):
    def steps(builder):
        builder.step('echo kept > "$COMMITARENA_ENV/note"', "It could not write")
        builder.step('true\ncat "$COMMITARENA_ENV/note"; false', "It failed")

    platform = Platform(building.any_python(each_backend))
    with pytest.raises(BuildError) as caught:
        building.build(each_backend, platform, cache.digest(str(tmp_path)), steps, BUILT_IN)
    assert (str(caught.value), caught.value.log.splitlines()[-1]) == ("It failed.", "kept")


@pytest.fixture
def publish(server, monkeypatch, tmp_path):
    """Adds a package to a channel on loopback. Its one program prints its name, its version and its own prefix."""
    records, channel = {}, f"/{tmp_path.name}"
    monkeypatch.setenv("COMMITARENA_CONDA_MIRROR", address(server) + channel)
    for subdir in ("linux-64", "linux-aarch64"):
        server.pages[f"{channel}/{subdir}/repodata.json"] = b'{"packages": {}}'

    def add(name, version, *depends, is_damaged=False):
        placeholder = "/placeholder" * 20
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        index |= {"subdir": "noarch", "noarch": "generic"}
        files = {
            "info/index.json": json.dumps(index),
            "info/files": f"bin/{name}\n",
            "info/has_prefix": f"{placeholder} text bin/{name}\n",
            f"bin/{name}": f"#!/bin/sh\necho {name} {version} {placeholder}\n",
        }
        buffer, file = io.BytesIO(), f"{name}-{version}-0.tar.bz2"
        with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
            for path, text in files.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
        records[file] = index | {"sha256": hashlib.sha256(b"" if is_damaged else buffer.getvalue()).hexdigest()}
        server.pages[f"{channel}/noarch/{file}"] = buffer.getvalue()
        server.pages[f"{channel}/noarch/repodata.json"] = json.dumps({"packages": records}).encode()

    return add


def provide(backend, name, wanted, fits=lambda version: True):
    tool = toolchains.Toolchain(name, (name,), "false", (), package=name, finish_command="true")
    return toolchains.provide(backend, Platform(building.any_python(backend)), tool, fits, wanted)


def run(backend, command, *mounts):
    with backend.start(Platform(building.any_python(backend), tool_mounts=mounts), None, Limits()) as sandbox:
        return sandbox.run(command, timeout=120).output.decode()


def test_a_missing_tool_is_installed_where_it_will_run_with_its_libraries_and_no_jdk(each_backend, publish):
    publish("saw", "2.1", "blade >=1", "openjdk")
    publish("blade", "1.0")
    publish("openjdk", "21", "fonts")
    publish("fonts", "1.0")
    mount = provide(each_backend, "saw", "2")
    home = f"/kits/{mount}/home"
    assert run(each_backend, f"saw; ls {home}/bin", mount).split() == ["saw", "2.1", home, "blade", "saw"]


def test_a_package_that_does_not_match_its_hash_is_refused(backend, publish):
    publish("drill", "1.0", is_damaged=True)
    with pytest.raises(BuildError, match="drill 1 is neither installed nor could it be downloaded") as caught:
        provide(backend, "drill", "1")
    assert "The download from http://127.0.0.1" in caught.value.log


@pytest.mark.parametrize(
    ("wanted", "expected"), [("8", "8.11.1"), ("8.1", "8.1.2"), ("8.1.1", "8.1.1"), ("8.5", "8.9"), ("8.14", "8.11.1")]
)
def test_the_nearest_release_of_the_same_major_version_is_taken(publish, wanted, expected):
    for version in ("7.6", "8.1.1", "8.1.2", "8.9", "8.11.1", "8.12rc1", "9.0"):
        publish("plane", version)
    assert conda.nearest("plane", wanted, "linux-64") == expected


def test_a_release_that_is_too_old_for_the_project_is_not_taken(backend, publish):
    publish("lathe", "1.26")
    with pytest.raises(BuildError, match="COMMITARENA_CONDA_MIRROR"):
        provide(backend, "lathe", "1.27", lambda version: version >= Version("1.27"))


def test_a_tool_that_was_downloaded_needs_no_network_again(backend, publish, server):
    publish("vice", "3.2")
    mount = provide(backend, "vice", "3")
    server.pages.clear()
    toolchains.to_download.cache_clear()
    toolchains._build_mount.cache_clear()
    assert provide(backend, "vice", "3") == mount


def test_conda_forges_own_node_runs(each_backend):
    platform = Platform(building.any_python(each_backend))
    mount = toolchains.provide(each_backend, platform, NODE, lambda version: version.major == 18, "18")
    assert run(each_backend, "npx --no-install node --version", mount).startswith("v18.")
