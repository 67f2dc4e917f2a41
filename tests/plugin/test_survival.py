"""Money and results through interruptions, crashes and full disks."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from pytest_commitarena.models.ledger import Ledger
from tests.support.driving import Runs, finish, sandbox_options, wait_for
from tests.support.sample import FIX
from tests.support.server import Fault

PRICE = {"price": "openai/m=100,100"}


def billed(server):
    return server.tokens_billed * 1e-4


def stuck_after_one_result(runs, server, *more):
    """A run in which one attempt has ended, and the other is in a long command."""
    state = {"begun": 0, "hold": True}

    def first_step(_):
        state["begun"] += 1
        return "sleep 300" if state["hold"] and state["begun"] > 1 else "true"

    server.scripts["m"] = [first_step, FIX]
    process = runs.start(["m"], *more, repeat=2, max_cost=50, **PRICE)
    wait_for(lambda: runs.lines() and state["begun"] >= 2 and len(runs.lines("ledger.jsonl")) % 2 == 0)
    state["hold"] = False
    return process


def containers_of(pids):
    from pytest_commitarena.sandbox.docker.engine import OWNER, open_engine

    listed = open_engine().api.containers(all=True, filters={"label": OWNER})
    return [one for one in listed if int(one["Labels"][OWNER].rpartition(":")[2]) in pids]


@pytest.mark.parametrize(
    ("each_backend", "number", "to_group", "workers"),
    [
        ("bubblewrap", signal.SIGINT, True, 0),
        ("docker", signal.SIGINT, True, 2),
        ("bubblewrap", signal.SIGTERM, False, 2),
        ("bubblewrap", signal.SIGKILL, False, 2),
        ("docker", signal.SIGKILL, False, 2),
    ],
    indirect=["each_backend"],
)
def test_a_stopped_run_leaves_nothing_behind_and_resumes(
    runs, server, each_backend, base_image, number, to_group, workers
):
    runs.options = sandbox_options(each_backend, base_image)
    process = stuck_after_one_result(runs, server, f"-n{workers}")
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    (os.killpg if to_group else os.kill)(process.pid, number)
    done = finish(process, timeout=60)

    wait_for(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in family), 30)
    if each_backend.name == "docker":
        wait_for(lambda: not containers_of({one.pid for one in family}), 30)
    if number != signal.SIGKILL:
        assert "leaderboard" in done.output
        assert "To resume: pytest" in done.output
    finished = [line for line in runs.lines() if line["passed"]]
    calls = len(server.requests)

    assert runs(["m"], repeat=2, max_cost=50, **PRICE).status == 0
    assert len(server.requests) - calls <= 3 * (2 - len(finished))
    assert billed(server) - 1e-9 <= Ledger(50, runs.out / "ledger.jsonl").spent <= 50
    if number != signal.SIGKILL:
        assert sum(line["cost_usd"] for line in runs.lines()) == pytest.approx(billed(server))


def test_a_run_keeps_its_folder_to_itself_and_a_dead_workers_attempt_is_paid_for_and_run_elsewhere(runs, server):
    process = stuck_after_one_result(runs, server, "-n1")
    refused, beside = runs(["builtin/gold"]), runs(["builtin/gold"], out="other")
    psutil.Process(process.pid).children()[0].kill()
    done = finish(process)
    assert ("Another run is using run" in refused.output, beside.status) == (True, 0)
    assert done.status == 0, done.output
    assert sorted(line["verdict"] for line in runs.lines()) == ["error", "pass", "pass"]
    log = (runs.out / "run.log").read_text()
    for event in ("controller worker gw0 died: ", "]: lost with worker gw0", "controller worker gw1 ended"):
        assert event in log
    assert sum(line["cost_usd"] for line in runs.lines()) == pytest.approx(billed(server))


def test_workers_share_one_cap_and_raising_it_goes_on(runs, server):
    server.scripts["m"] = [*["true"] * 5, FIX]
    limits = {"repeat": 4, "max_tokens": 500, **PRICE}
    runs(["m"], "-n3", max_cost=1.5, **limits)
    assert 1 < billed(server) <= 1.5
    assert "skipped" in {line["verdict"] for line in runs.lines()}

    assert runs(["m"], max_cost=9, **limits).status == 0
    assert sum(line["cost_usd"] for line in runs.lines()) == pytest.approx(billed(server))


def test_an_outage_is_an_error_that_a_resume_retries_after_a_torn_line(runs, server):
    server.scripts["m"] = [Fault(503)]
    runs(["m"], max_time=1)
    with (runs.out / "results.jsonl").open("a") as file:
        file.write('{"task_id": "torn')
    server.scripts["m"] = [FIX]
    runs(["m"], max_time=1)
    assert [line["verdict"] for line in runs.lines()] == ["error", "pass"]


def test_a_change_whose_scoring_failed_is_not_paid_for_twice(runs, server):
    plugin = """
from pytest_commitarena.errors import SandboxError
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.tasks.model import to_changes

class Failing(Pytest):
    is_dead = False

    def run(self, request):
        self.is_dead |= request.changes not in ({}, to_changes(request.task.fix))
        if self.is_dead:
            raise SandboxError("the engine died")
        return super().run(request)

def pytest_commitarena_runners():
    return [Failing()]
"""
    (runs.cwd / "failing.py").write_text(plugin)
    server.scripts["m"] = [FIX]
    runs(["m"], plugins="failing.py", max_cost=5, **PRICE)
    runs(["m"], max_cost=5, **PRICE)
    error, passed = runs.lines()
    assert (error["verdict"], passed["verdict"], len(server.requests)) == ("error", "pass", 2)
    assert (passed["cost_usd"], passed["carried_usd"], passed["steps"]) == (0, error["cost_usd"], 2)


def test_a_full_disk_stops_the_spending_and_resumes(runs, server, missing, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        missing("A small disk cannot be mounted without root.")

    def fill(_):
        if not (disk / "filler").exists():
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k", "count=4096"], capture_output=True)
        return FIX

    try:
        small, server.scripts["m"] = Runs(disk, runs.tasks, server, runs.options), [fill]
        done = small(["m"], "-p", "no:cacheprovider", repeat=3, max_cost=50, **PRICE)
        assert "No space left on device. Make room" in done.text
        assert len(server.requests) == 2
        (disk / "filler").write_bytes(b"")
        assert small(["m"], repeat=3, max_cost=50, **PRICE).status == 0
        assert len(server.requests) == 6
        assert json.loads((small.out / "report.json").read_text())["leaderboard"][0]["cost_usd"] == pytest.approx(
            billed(server)
        )
    finally:
        subprocess.run(["umount", disk], check=True)


def test_a_worker_that_dies_while_its_attempt_begins_holds_up_no_other(runs):
    plugin = """
import os, threading
from pytest_commitarena.plugin.channel import ControllerClient
from pytest_commitarena.runs.service import AttemptService
from pytest_commitarena.util import records

crashed = threading.Event()
usual_begin, usual_abandon = AttemptService.begin, AttemptService.abandon_soon

def begin_after_the_crash(*arguments, **more):
    crashed.wait()
    return usual_begin(*arguments, **more)

def abandon_soon(*arguments):
    usual_abandon(*arguments)
    crashed.set()

def send_and_die_once(client, *arguments):
    if os.path.exists("died"):
        return client._call("begin", *arguments)
    os.mkdir("died")
    client._channel.send((-1, "begin", records.dumps(arguments)))
    os._exit(1)

AttemptService.begin, AttemptService.abandon_soon = begin_after_the_crash, abandon_soon
ControllerClient.begin = send_and_die_once
"""
    (runs.cwd / "dying.py").write_text(plugin)
    done = finish(runs.start(["builtin/gold"], "-n1", plugins="dying.py"), timeout=90)
    assert (runs.cwd / "died").exists()
    assert (done.status, [line["verdict"] for line in runs.lines()]) == (0, ["pass"])
