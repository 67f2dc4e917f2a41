"""Engines other than a local Docker with root and a registry: Podman, rootless, over ssh, and offline."""

import uuid

import pytest

from pytest_commitarena import ArenaError, run_task
from pytest_commitarena.errors import BuildError, SandboxError
from pytest_commitarena.sandbox import open_backend
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.sandbox.docker import backend as docker_backend
from pytest_commitarena.util.terminal import log_notice
from tests.support.driving import commitarena
from tests.support.engine import Engine

FALLBACK = "Using the bubblewrap sandbox"
LIMITS = {"NanoCpus", "Memory", "MemorySwap", "PidsLimit"}


@pytest.fixture
def engine(monkeypatch):
    with Engine() as running:
        monkeypatch.setenv("DOCKER_HOST", running.address)
        yield running


@pytest.fixture
def bubblewrap(get_backend):
    return get_backend("bubblewrap")


@pytest.fixture
def image():
    """A name that no test has used, as choices and notices are kept for the whole process."""
    return f"127.0.0.1:9/{uuid.uuid4().hex}:1"


@pytest.mark.parametrize("command", ["mine", "run", "verify", "doctor"])
def test_auto_falls_back_and_every_command_says_so(bubblewrap, sample_folder, engine, tmp_path, command):
    arguments = {
        "mine": [sample_folder / "gauge", "--python=current", "--max-tasks=1"],
        "run": [f"--tasks={sample_folder / 'one.json'}", "--models=builtin/gold", "-n1", "--no-confirm"],
        "verify": [sample_folder / "one.json", "--no-confirm"],
        "doctor": [],
    }
    done = commitarena(command, *arguments[command], cwd=tmp_path, env={"DOCKER_HOST": engine.address})
    assert (done.status, done.text.count(FALLBACK)) == (0, 1), done.text
    assert "could not be pulled" in done.text


def test_the_api_falls_back_and_tries_the_pull_once(bubblewrap, task, engine, image, caplog):
    result = run_task(task, "builtin/gold", base_image=image, no_confirm=True)
    assert (result.verdict, result.sandbox) == ("pass", "bubblewrap")
    assert (open_backend("auto", image).name, engine.pulls) == ("bubblewrap", 1)
    assert caplog.text.count(f"{FALLBACK}, which ignores `base-image`") == 1


def test_auto_falls_back_if_no_container_starts(bubblewrap, engine, image, caplog):
    engine.images, engine.refusals = [image], {"NetworkMode": "cgroups in hybrid mode not supported"}
    assert open_backend("auto", image).name == "bubblewrap"
    assert "hybrid mode" in caplog.text


def test_auto_keeps_docker_and_pulls_nothing_if_any_default_image_is_there(engine):
    engine.images = ["python:3.8-slim"]
    assert (open_backend("auto").name, engine.pulls) == ("docker", 0)


def test_a_named_docker_never_falls_back_and_auto_is_never_unconfined(engine, image, tmp_path, monkeypatch):
    with pytest.raises(BuildError, match="--sandbox=bubblewrap"):
        open_backend("docker", image).identity(Platform("3.11"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=r"(?s)could not be pulled.*bubblewrap is not installed"):
        open_backend("auto", image)


@pytest.mark.parametrize(("reported", "machine"), [("amd64", "x86_64"), ("arm64", "aarch64"), ("x86_64", "x86_64")])
def test_uv_is_fetched_under_the_kernels_name_for_the_processor(engine, image, monkeypatch, reported, machine):
    def fetch(name):
        raise ArenaError(f"uv for {name}")

    engine.images, engine.info["Architecture"] = [image], reported
    monkeypatch.setattr(docker_backend, "_linux_uv", fetch)
    with pytest.raises(ArenaError, match=f"uv for {machine}$"):
        open_backend("docker", image).provide(Platform("3.11"), {})


NO_CFS = "NanoCPUs can not be set, as your kernel does not support CPU cfs period/quota or the cgroup is not mounted"
NO_CONTROLLER = "OCI runtime error: the requested cgroup controller `{}` is not available"


@pytest.mark.parametrize(
    ("lacks", "refusals", "dropped", "said"),
    [
        ([], {}, set(), []),
        (["CpuCfsQuota"], {"NanoCpus": NO_CFS}, {"NanoCpus"}, ["`cpus` is not enforced"]),
        (["MemoryLimit", "PidsLimit"], {}, LIMITS - {"NanoCpus"}, ["`memory` is only", "number of processes"]),
        ([], {"NanoCpus": "opening file `cpu.max` for writing: Permission denied"}, {"NanoCpus"}, ["`cpus` is not"]),
        ([], {"MemorySwap": "opening file `memory.swap.max`: No such file or directory"}, {"MemorySwap"}, ["swap"]),
        (
            [],
            {"NanoCpus": NO_CONTROLLER.format("cpu"), "PidsLimit": NO_CONTROLLER.format("pids")},
            {"NanoCpus", "PidsLimit"},
            ["`cpus` is not", "number of processes"],
        ),
    ],
)
def test_only_limits_that_the_engine_lacks_are_dropped_and_named(engine, lacks, refusals, dropped, said, warnings):
    engine.info |= dict.fromkeys(lacks, False)
    engine.refusals = refusals
    open_backend("docker").start(Platform("3.11"), "key", Limits())
    (config,) = engine.created
    assert LIMITS - config.keys() == dropped
    assert (config["NetworkMode"], config["CapDrop"], config["Tmpfs"]["/var/tmp"]) == ("none", ["ALL"], "ro")
    assert bool(warnings()) == bool(said)
    assert [words for words in said if words not in warnings()] == []


@pytest.fixture
def warnings(caplog):
    log_notice.cache_clear()
    return lambda: caplog.text


def test_another_fault_drops_no_limit(engine):
    engine.refusals = {"Memory": "write memory.max: device or resource busy"}
    with pytest.raises(SandboxError, match="resource busy"):
        open_backend("docker").start(Platform("3.11"), "key", Limits())


def test_a_rootless_engine_is_tried_before_any_worker_starts(engine, image, warnings):
    engine.images, engine.refusals = [image], {"NanoCpus": NO_CONTROLLER.format("cpu")}
    engine.info["SecurityOptions"] = ["name=rootless"]
    open_backend("docker", image)
    assert "`cpus` is not enforced" in warnings()


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"DOCKER_HOST": "ssh://127.0.0.1:9"}, "pip install paramiko"),
        ({"DOCKER_HOST": "tpc://127.0.0.1:9"}, "Invalid bind address protocol"),
        ({"DOCKER_HOST": "tcp://127.0.0.1:9", "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": "/none"}, "certificate"),
    ],
)
def test_why_an_engine_cannot_be_reached_is_shown(monkeypatch, variables, said):
    monkeypatch.delattr("docker.api.client.SSHHTTPAdapter", raising=False)  # As if paramiko were not installed.
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SandboxError, match=said):
        open_backend("docker")


def test_clean_finds_podmans_images_and_volumes(engine, tmp_path):
    ours = [f"docker.io/library/commitarena-env:{'a' * 24}", f"localhost/commitarena-tools:{'b' * 24}"]
    engine.images = [*ours, "localhost/mine:latest", f"registry.test/commitarena-env:{'c' * 24}"]
    engine.volumes = {"commitarena-uv": {"commitarena": ""}, "mine": None}
    done = commitarena("clean", cwd=tmp_path, env={"DOCKER_HOST": engine.address, "COMMITARENA_CACHE": str(tmp_path)})
    assert "2 images and 1 volume, 4.5 kB" in done.text
    assert engine.removed == [*(f"/images/{tag}" for tag in ours), "/volumes/commitarena-uv"]
