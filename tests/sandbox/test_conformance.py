"""The contract of `Sandbox`, checked on every backend."""

import ipaddress
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from pytest_commitarena.errors import SandboxError
from pytest_commitarena.sandbox.base import Limits, Platform
from pytest_commitarena.sandbox.interpreters import RUNNING
from pytest_commitarena.util.trees import EXECUTABLE, LINK, File

PLATFORM = Platform(RUNNING)
SMALL = Limits(memory=256 << 20, processes=64)
ALL_BYTES = bytes(range(256))


@pytest.fixture(scope="module")
def empty_sandbox(get_backend):
    """Gives a backend's one sandbox, without the processes and files of earlier tests."""
    started = {}

    def get(name):
        if name not in started:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("HOST_ONLY", "host-value")
                started[name] = stack.enter_context(get_backend(name).start(PLATFORM, None, SMALL))
        sandbox = started[name]
        sandbox.stop()
        sh(sandbox, "find . -mindepth 1 -maxdepth 1 ! -name home ! -name tmp -exec rm -rf {} +")
        return sandbox

    with ExitStack() as stack:
        yield get


@pytest.fixture(params=["bubblewrap", "docker", "unconfined"])
def box(request, empty_sandbox):
    return empty_sandbox(request.param)


@pytest.fixture(params=["bubblewrap", "docker"])
def isolated(request, empty_sandbox):
    return empty_sandbox(request.param)


def sh(sandbox, command, timeout=30, **options):
    return sandbox.run(command, timeout=timeout, **options)


def python(sandbox, code):
    return sh(sandbox, f"{sandbox.python} -", stdin=code.encode())


def test_exit_codes_and_both_output_streams_come_back(box):
    done = sh(box, "echo out; echo err >&2; exit 7")
    assert (done.exit_code, done.output, done.limit) == (7, b"out\nerr\n", None)
    assert sh(box, "kill -9 $$").exit_code == 137
    assert sh(box, "no-such-program").exit_code == 127


def test_bytes_go_in_and_out_unchanged(box):
    data = ALL_BYTES * 10_000
    assert sh(box, "cat", stdin=data, keep=4 << 20).output == data


def test_each_command_has_a_fresh_shell_and_closed_input(box):
    sh(box, "export LEFT=over; cd /")
    assert sh(box, 'cat; echo "${LEFT:-unset} $PWD"').output.decode() == f"unset {box.root}\n"


def test_odd_commands_get_an_answer(box):
    assert sh(box, f"wc -c <<'END'\n{'x' * 2_000_000}\nEND").output.strip() == b"2000001"
    assert sh(box, "echo \0").exit_code == 126
    assert sh(box, "echo '\ud800'").exit_code == 0


def test_the_time_limit_ends_a_command_and_its_children_only(box):
    sh(box, "(while :; do echo >> earlier; sleep 0.05; done) & sleep 0.1")
    done = sh(box, "echo began; setsid bash -c 'while :; do echo >> later; sleep 0.05; done' & sleep 99", 0.5)
    assert (done.limit, done.output) == ("time", b"began\n")
    sh(box, "sleep 0.2; rm earlier later; sleep 0.5")
    assert sh(box, "ls earlier later 2>/dev/null").output == b"earlier\n"


def test_a_background_job_does_not_hold_the_command(box):
    done = sh(box, "sleep 99 & echo started", timeout=20)
    assert (done.output, done.limit) == (b"started\n", None)


def test_long_output_keeps_its_start_and_end(box):
    done = sh(box, "seq 100000", keep=1000)
    assert done.output.startswith(b"1\n2\n")
    assert done.output.endswith(b"99999\n100000\n")
    assert (done.cut, done.limit) == (588_895 - 1000, None)


def test_endless_output_ends_the_command(box):
    done = sh(box, "yes", keep=1000)
    assert done.limit == "output"
    assert len(done.output) < 1100


def test_streams_are_independent(box):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(sh, box, "until [ -e signal ]; do sleep 0.02; done; cat signal")
        time.sleep(0.1)
        sh(box, "echo go > draft; mv draft signal")
        assert waiting.result().output == b"go\n"


def test_files_make_the_round_trip(box):
    tree = {
        "a b/caf\udce9\n.txt": File(ALL_BYTES * 8000),
        "run": File(b"#!/bin/sh\necho ran", EXECUTABLE),
        "link": File(b"/nowhere", LINK),
        "empty": File(b""),
    }
    folder = f"{box.root}/tree"
    box.put(folder, tree)
    assert sh(box, "./run", cwd=folder).output == b"ran\n"
    assert box.get(folder, [*tree, "absent"], 4 << 20) == tree
    with pytest.raises(SandboxError, match="larger than the limit"):
        box.get(folder, tree, 1000)


def test_a_file_is_never_written_through_a_link(box):
    sh(box, "mkdir tree other; echo kept > other/f; ln -s ../other tree/d; ln -s ../other/f tree/f")
    box.put(f"{box.root}/tree", {"d/f": File(b"new"), "f": File(b"new")})
    assert sh(box, "cat other/f tree/d/f tree/f").output == b"kept\nnewnew"


def test_compare_sees_bytes_and_modes_and_ignores_what_is_not_a_file(box):
    folder = f"{box.root}/tree"
    tree = {name: File(b"one") for name in ("same", "edited", "mode", "gone", "cache/old")}
    box.put(folder, tree)
    edits = "printf two > edited; chmod +x mode; rm gone; mkfifo pipe; touch cache/new"
    sh(box, f"{edits}; mkdir shut; echo > shut/new; chmod 0 shut/new shut", cwd=folder)
    listing = box.compare(folder, tree, skip=["cache"])
    assert sorted(listing.changed) == [("edited", 3), ("mode", 3), ("shut/new", 1)]
    assert listing.deleted == ["gone"]


@pytest.mark.parametrize("name", ["bubblewrap", "docker", "unconfined"])
def test_closing_leaves_no_process_behind(get_backend, name):
    seconds = f"98.{os.getpid()}"

    def is_running():
        return any(process.info["cmdline"] == ["sleep", seconds] for process in psutil.process_iter(["cmdline"]))

    with get_backend(name).start(PLATFORM, None, SMALL) as sandbox:
        sh(sandbox, f"setsid sleep {seconds} & sleep 0.1")
        deadline = time.monotonic() + 10
        while not is_running():
            if time.monotonic() > deadline:
                assert name == "docker", "The process never started."
                pytest.skip("This engine's processes cannot be seen from the host.")
            time.sleep(0.05)
    assert not is_running()


def test_the_hosts_loopback_is_out_of_reach(isolated):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        socket.create_connection(("127.0.0.1", port)).close()
        assert b"refused" in sh(isolated, f"exec 3<>/dev/tcp/127.0.0.1/{port}").output
    devices = python(isolated, "import socket; print(*(name for _, name in socket.if_nameindex()))")
    assert b"lo" in devices.output.split()
    assert not [name for name in devices.output.split() if name.startswith((b"eth", b"en", b"wl"))]


def test_no_name_server_is_on_loopback_where_a_resolver_would_wait_for_it(isolated):
    servers = sh(isolated, "grep ^nameserver /etc/resolv.conf").output.decode().split()[1::2]
    assert servers
    assert not any(ipaddress.ip_address(server).is_loopback for server in servers)


def test_its_own_loopback_works(isolated):
    code = """
import socket
server = socket.create_server(("localhost", 0))
socket.create_connection(("localhost", server.getsockname()[1]))
socket.gethostbyname(socket.gethostname())
"""
    assert python(isolated, code).exit_code == 0


def test_host_files_and_variables_are_out_of_sight(isolated, tmp_path):
    (tmp_path / "host.txt").write_text("host-value")
    seen = sh(isolated, f"env; cat {tmp_path}/host.txt /proc/*/environ; ls {__file__}")
    assert b"TZ=UTC" in seen.output
    assert b"host-value" not in seen.output
    assert seen.exit_code != 0


def test_commands_have_no_privileges_and_cannot_write_to_the_system(isolated):
    assert sh(isolated, "whoami").output == b"nobody\n"
    assert sh(isolated, "grep -E 'CapEff|NoNewPrivs' /proc/self/status").output.split()[1::2] == [
        b"0" * 16,
        b"1",
    ]
    for folder in ("/", "/usr", "/etc", "/dev", "/run", "/var/tmp"):
        assert sh(isolated, f"touch {folder}/new").exit_code != 0


def test_the_executor_survives_the_commands(isolated):
    sh(isolated, "for signal in INT TERM STOP KILL; do kill -$signal 1; done; echo noise > /proc/1/fd/1")
    sh(isolated, "kill -9 -1; kill -9 $$")
    assert sh(isolated, "echo alive").output == b"alive\n"


@pytest.mark.parametrize(
    ("limit", "command"),
    [
        ("memory", "{python} -c 'import time; held = b\"x\" * (600 << 20); time.sleep(9)'"),
        ("processes", "for _ in $(seq 200); do sleep 9 & done; wait"),
        ("disk", "head -c 200M /dev/zero > big"),
        ("disk", "head -c 100M /dev/zero > /tmp/big"),
    ],
)
def test_a_limit_is_named_and_the_sandbox_goes_on(isolated, limit, command):
    assert sh(isolated, command.format(python=isolated.python)).limit == limit
    sh(isolated, "rm -f big /tmp/big")
    after = sh(isolated, "echo alive")
    assert (after.output, after.limit) == (b"alive\n", None)


def test_the_port_carries_more_connections_than_are_open_at_once_while_a_command_runs(box):
    def reverse(connection):
        connection.write(b"".join(iter(connection.read, b""))[::-1])

    client = f"""
import os, socket, concurrent.futures
def ask(size):
    data = os.urandom(size)
    with socket.create_connection(("127.0.0.1", {box.listen(reverse)})) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read() == data[::-1]
print(sum(concurrent.futures.ThreadPoolExecutor(30).map(ask, [0, 3 << 20, *[50_000] * 48])))
"""
    assert box.run(f"{box.python} -", timeout=60, stdin=client.encode()).output == b"50\n"


def test_a_running_command_can_be_stopped(box):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sh, box, "touch begun; sleep 600", timeout=900)
        sh(box, "until [ -e begun ]; do sleep 0.01; done")
        box.stop()
        assert running.result(30).exit_code == 137
