"""Workers over ssh, a remote Docker engine, shards and `-n auto`."""

import json
import os
import pwd
import re
import shutil
import socket
import socketserver
import subprocess
import sys
import sysconfig
import tempfile
import threading
import uuid
from pathlib import Path

import psutil
import pytest

import pytest_commitarena
from pytest_commitarena.plugin.prepare import best_worker_count
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.driving import commitarena, finish, wait_for
from tests.support.sample import FIX
from tests.support.server import KEY

SYSTEM_PYTHON = "/usr/bin/python{}.{}".format(*sys.version_info)


@pytest.fixture
def ssh_host(missing):
    """A real sshd on loopback, and a new user who has the package and nothing else of ours."""
    if os.geteuid() or not (os.path.exists("/usr/sbin/sshd") and os.path.exists(SYSTEM_PYTHON)):
        missing(f"This needs root, sshd and {SYSTEM_PYTHON}.")
    user, home = f"arena{uuid.uuid4().hex[:8]}", Path(tempfile.mkdtemp())
    subprocess.run(["useradd", "--home", home, "--password", "*", "--shell", "/bin/sh", user], check=True)
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", home / "venv"], check=True)
    (site,) = (home / "venv").glob("lib/*/site-packages")
    unwanted = shutil.ignore_patterns(
        "litellm", "pygit2", "scipy*", "numpy*", "playwright", "*mypy*", "hypothesis*", "*.pth", "boto*"
    )
    shutil.copytree(sysconfig.get_path("purelib"), site, ignore=unwanted, dirs_exist_ok=True)
    shutil.copytree(Path(pytest_commitarena.__file__).parent, site / "pytest_commitarena", dirs_exist_ok=True)
    shutil.copy(Path(sys.executable).with_name("uv"), home / "venv/bin")
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe:
        keys = Path(name)
        for key in ("host", "client"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / key], check=True)
        shutil.copy(keys / "client.pub", home / "authorized")
        subprocess.run(["chown", "-R", user, home], check=True)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        os.makedirs("/run/sshd", exist_ok=True)
        server = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": keys / "host",
            "AuthorizedKeysFile": home / "authorized",
        }
        server |= {"StrictModes": "no", "PidFile": "none", "AllowUsers": user}
        sshd = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", os.devnull, *(f"-o{k}={v}" for k, v in server.items())])
        client = {
            "HostName": "127.0.0.1",
            "Port": port,
            "User": user,
            "IdentityFile": keys / "client",
            "LogLevel": "ERROR",
        }
        client |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": os.devnull}
        (keys / "config").write_text("".join(f"{key} {value}\n" for key, value in client.items()))
        try:
            wait_for(
                lambda: (
                    not subprocess.run(["ssh", "-F", keys / "config", "worker", "true"], capture_output=True).returncode
                ),
                30,
            )
            yield user, f"ssh=worker//ssh_config={keys}/config//python={home}/venv/bin/python", psutil.Process(sshd.pid)
        finally:
            sshd.terminate()
            sshd.wait()
            subprocess.run(["userdel", "--force", user], capture_output=True)
            shutil.rmtree(home)


def test_workers_over_ssh_need_no_clone_no_cache_and_no_key(runs, server, ssh_host, sample_folder):
    user, spec, sshd = ssh_host
    for private in (sample_folder / "gauge/.git/HEAD", os.environ["COMMITARENA_CACHE"]):
        assert subprocess.run(["test", "-r", private], user=pwd.getpwnam(user).pw_uid).returncode
    server.scripts["m"], server.latency = ["true", FIX], 0.3
    limits = {"repeat": 4, "max_tokens": 500, "max_cost": 4, "price": "openai/m=100,100", "sandbox": "bubblewrap"}
    process = runs.start(["m"], "--tx", f"2*{spec}", **limits)
    wait_for(lambda: len(server.requests) > 4 or process.poll() is not None)
    remote = [
        one for one in sshd.children(recursive=True) if one.name() == "python" and one.parent().name() in ("sshd", "sh")
    ]
    assert (len(remote), {one.username() for one in remote}) == (2, {user}), finish(process).output
    assert not any(KEY in str(one.environ()) for one in remote)
    remote[0].kill()

    done = finish(process)
    assert "4 passed" in done.output
    assert re.search(r"Z gw\d .*: scoring", (runs.out / "run.log").read_text())
    assert sum(line["cost_usd"] for line in runs.lines()) == pytest.approx(server.tokens_billed * 1e-4)
    assert server.tokens_billed * 1e-4 <= 4


@pytest.fixture
def remote_engine(get_backend):
    """The local engine behind a TCP port on loopback, which can be cut off."""
    get_backend("docker")
    connections = []

    def pump(source, target):
        try:
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine:
                if self.server.is_up:
                    engine.connect(os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://"))
                    connections.append(self.request)
                    threading.Thread(target=pump, args=(self.request, engine), daemon=True).start()
                    pump(engine, self.request)

    def cut():
        relay.is_up = False
        for connection in connections:
            if connection.fileno() >= 0:
                connection.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.is_up, relay.daemon_threads, relay.block_on_close, relay.cut = True, True, False, cut
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


def test_a_remote_docker_engine_works_and_its_loss_is_an_error_that_resumes(runs, server, remote_engine, base_image):
    runs.options = {"sandbox": "docker", "base_image": base_image}
    runs.env = {"DOCKER_HOST": f"tcp://127.0.0.1:{remote_engine.server_address[1]}"}
    server.scripts["m"] = [lambda _: remote_engine.cut() or FIX]
    assert "Is the Docker engine still running?" in runs(["m"]).text
    remote_engine.is_up, server.scripts["m"] = True, [FIX]
    runs(["m"])
    assert [line["verdict"] for line in runs.lines()] == ["error", "pass"]


def test_shards_share_the_cap_and_report_as_one_run(runs):
    models, given = ["builtin/gold", "builtin/noop"], {"repeat": 3, "max_cost": 9}
    runs(models, out="whole", **given)
    outputs = [runs(models, shard=f"{n}/2", out=f"s{n}", **given).output for n in (1, 2)]
    assert [output.partition("cap ")[2][:5] for output in outputs] == ["$6.00", "$3.00"]
    commitarena("report", "s1", "s2", "--out=merged", cwd=runs.cwd)
    whole, merged = (json.loads((runs.cwd / name / "report.json").read_text()) for name in ("whole", "merged"))
    assert whole == merged


@pytest.mark.parametrize(
    ("model", "memory_gb", "expected"),
    [("builtin/gold", 64, 4), ("ollama/m", 64, 5), ("openai/m", 64, 32), ("openai/m", 4, 7), ("openai/m", 0.5, 1)],
)
def test_auto_suits_the_models_and_the_memory(model, memory_gb, expected):
    assert best_worker_count([ContestantConfig(model)], 2 << 30, 4, int(memory_gb * (1 << 30))) == expected
