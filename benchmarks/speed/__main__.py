"""Run the named speed measurements, or all of them."""

import argparse
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.commands import commands
from benchmarks.speed.large_inputs import demo, report, repository
from benchmarks.speed.workload import MB, Workload, measure_process, print_ratio, timed
from pytest_commitarena import run_task
from pytest_commitarena.cli.verify import TaskEnvFactory
from pytest_commitarena.scoring.checks import ConfirmationCheck
from pytest_commitarena.settings import loader
from tests.support import sample
from tests.support.driving import finish, start
from tests.support.server import Server

PEER = Path(sys.prefix, "peer/bin/python")
QUIET = ("-qq", "--tb=no", "-rN")
BUSY_SUITE = {
    "tests/test_busy.py": "".join(
        f"def test_{n}():\n    assert sum(k * k for k in range(120_000))\n" for n in range(300)
    )
}


def step(workload: Workload, repeats: int) -> None:
    """Measure the time between two requests to a model that answers at once, and each process's memory."""
    times: list[float] = []

    def stamped(command: str):
        return lambda _: times.append(time.perf_counter()) or command

    def gap() -> float:
        found = 1000 * statistics.median(b - a for a, b in itertools.pairwise(times))
        times.clear()
        return found

    commands = [stamped(f"echo {number}") for number in range(28)]
    workload.server.scripts |= {"ours": commands, "peer": [*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]}
    task, found = workload.task(), []
    peer = [Path(__file__).with_name("peer.py"), workload.server.url, workload.image or "python:3.11-slim", task.prompt]
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_GLOBAL_CONFIG_DIR": str(workload.new_folder())}
    for _ in range(repeats):
        ours = measure_process(lambda: workload.runs(task, sandbox="docker").start(["ours"], *QUIET), 0.5), gap()
        worker = (
            measure_process(lambda: workload.runs(task, sandbox="docker").start(["ours"], "-n1", *QUIET), 0.5),
            gap(),
        )
        theirs = measure_process(lambda: start(PEER, "-I", *peer, cwd=workload.folder, env=env), 0.5), gap()
        found.append((ours[1], worker[1], theirs[1], worker[0].child_memory / MB, max(theirs[0].memory) / MB))
    direct, through_worker, peers, memory, peer_memory = zip(*found, strict=True)
    print_ratio("A step on Docker, against mini-swe-agent", direct, peers, "ms")
    print_ratio("The same through a worker", through_worker, peers, "ms")
    print_ratio("A worker's memory, against mini-swe-agent", memory, peer_memory, "MB")


def gold(workload: Workload, repeats: int) -> None:
    """Measure an attempt with the human fix against running the test suite alone."""
    task = workload.task(BUSY_SUITE)
    for sandbox in ("bubblewrap", "docker"):
        options = workload.options(sandbox)
        task_env, ours, bare = TaskEnvFactory(loader.from_keywords(options)).open(task), [], []
        for _ in range(repeats):
            began = time.perf_counter()
            assert run_task(task, "builtin/gold", no_confirm=True, **options).passed
            ours.append(time.perf_counter() - began)
            with task_env.open(task_env.fix) as workspace:
                bare.append(timed(lambda: workspace.run("python -m pytest -q", timeout=99)))
        print_ratio(f"A gold attempt on {sandbox}, against the bare suite", ours, bare, "s")


def confirming(workload: Workload, repeats: int) -> None:
    """Measure what confirming adds to the first pass at a task, which also makes the runs that later passes share."""
    task = workload.task(BUSY_SUITE)
    for sandbox in ("bubblewrap", "docker"):
        task_env = TaskEnvFactory(loader.from_keywords(workload.options(sandbox))).open(task)
        added, limits = [], []
        for _ in range(repeats):
            began = time.perf_counter()
            assert ConfirmationCheck().run(task_env, task_env.fix).confirmed
            added.append(time.perf_counter() - began)
            with task_env.open(task_env.fix) as workspace:
                limits.append(max(3, timed(lambda: workspace.run("python -m pytest -q", timeout=99)) / 2))
        print_ratio(f"Confirming a pass on {sandbox}, against half the bare suite or 3 s", added, limits, "s")


def waiting(workload: Workload, repeats: int) -> None:
    """Measure how well 64 attempts overlap their waits for a slow model.

    Each attempt makes a change of its own, so that no verdict is reused.
    """
    numbers, task, found = itertools.count(), workload.task(), []
    workload.server.scripts["slow"] = [
        *["ls"] * 8,
        lambda _: f"{sample.FIX}; echo '# {next(numbers)}' >> gauge/limits.py",
    ]
    workload.server.latency = 2
    for _ in range(min(repeats, 3)):
        runs = workload.runs(task, copies=8)
        found.append(measure_process(lambda runs=runs: runs.start(["slow"], "-n32", *QUIET, repeat=8), 0.5).seconds)
        assert [(line["passed"], line["steps"]) for line in runs.lines()] == [(True, 10)] * 64
    workload.server.latency = 0
    print_ratio("The sum of the waits, against 64 attempts at -n 32", [64 * 10 * 2] * len(found), found, "s")


def unused(workload: Workload, repeats: int) -> None:
    """Measure what the plugin adds to a pytest run that does not use it."""
    folder = workload.new_folder()
    (folder / "test_one.py").write_text("def test_one():\n    pass\n")

    def run(*more: str) -> float:
        return 1000 * timed(lambda: finish(start("pytest", "-q", *more, cwd=folder)))

    run()
    pairs = [(run(), run("-p", "no:commitarena")) for _ in range(10 * repeats)]
    print_ratio("One test with the plugin, against without it", *zip(*pairs, strict=True), "ms")


def tenfold(workload: Workload, repeats: int) -> None:
    """Measure how time and memory grow with ten times the tasks, the attempts or the files."""

    def with_files(count: int):
        return workload.task({f"data/{n % 50}/{n}.py": f"VALUE = {n}\n" * 100 for n in range(count)})

    small = with_files(500)
    cases = {
        "usual": (small, 2, 1),
        "tasks": (small, 20, 1),
        "attempts": (small, 2, 10),
        "files": (with_files(5000), 2, 1),
    }
    found = {name: [] for name in cases}
    for _ in range(max(repeats // 2, 1)):
        for name, (task, copies, repeat) in cases.items():
            runs = workload.runs(task, copies)
            found[name].append(
                measure_process(lambda runs=runs, repeat=repeat: runs.start(["builtin/gold"], *QUIET, repeat=repeat))
            )
    for name in ("tasks", "attempts", "files"):
        sides = found[name], found["usual"]
        print_ratio(f"Ten times the {name}, time", *([one.seconds for one in side] for side in sides), "s")
        print_ratio(f"Ten times the {name}, memory", *([max(one.memory) / MB for one in side] for side in sides), "MB")


def controller(workload: Workload, repeats: int) -> None:
    """Measure the controller's processor time for one model call, from short attempts and long ones."""
    task, found = workload.task(), []
    workload.server.scripts |= {"short": [], "long": [f"seq {n}000 {n}400" for n in range(1, 30)]}
    for _ in range(min(repeats, 3)):
        short, long = (
            measure_process(
                lambda model=model: workload.runs(task).start(
                    [model], "-n2", *QUIET, repeat=20, price=f"openai/{model}=0.001,0.001"
                )
            ).processor
            for model in ("short", "long")
        )
        found.append(1000 * (long - short) / (20 * 29))
    print(
        f"The controller's processor time for each call: {statistics.median(found):.1f} ms ({min(found):.1f} to "
        f"{max(found):.1f})"
    )


def large(workload: Workload, repeats: int) -> None:
    """Measure the time and the controller's memory for 5,000 attempts by the controls, and for resuming them."""
    runs = workload.runs(workload.task(), copies=5)
    first, again = (
        measure_process(
            lambda workers=workers: runs.start(["builtin/gold", "builtin/noop"], workers, *QUIET, repeat=500)
        )
        for workers in ("-n2", "-n0")
    )
    assert len(runs.lines()) == 5000
    print(f"The controller's processor time for each attempt: {first.processor / 5:.1f} ms")
    tenths = [first.memory[len(first.memory) * n // 10] // MB for n in (2, 4, 6, 8)]
    print(f"5,000 control attempts: {first.seconds:.0f} s; the controller's MB at each fifth: {tenths}")
    print(f"  at most {max(first.memory) // MB} MB, while it writes the report; a resume takes {again.seconds:.1f} s")


MEASURES = {
    measure.__name__: measure
    for measure in (
        *(step, gold, confirming, waiting, unused, tenfold, controller, large),
        *(commands, report, repository, demo),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="|".join(MEASURES))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--base-image")
    parser.add_argument("--earlier", type=Path, help="the `commitarena` of another version, to measure beside this one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Server() as server:
        os.environ["COMMITARENA_CACHE"] = name
        for measure in arguments.measures or MEASURES:
            workload = Workload(Path(tempfile.mkdtemp(dir=name)), server, arguments.base_image, arguments.earlier)
            MEASURES[measure](workload, arguments.repeats)
