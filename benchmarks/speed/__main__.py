import argparse
import itertools
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.rig import Rig, compare, timed, watch
from pytest_commitarena import run_task
from pytest_commitarena.cli.verification import TaskEnvFactory
from pytest_commitarena.settings import loader
from tests.support import sample
from tests.support.driving import finish, start
from tests.support.server import Server

PEER = Path(sys.prefix, "peer/bin/python")
QUIET = ("-qq", "--tb=no", "-rN")
MB = 1 << 20


def step(rig: Rig, repeats: int) -> None:
    """The time between two requests, against a model that answers at once; and each process's memory."""
    times: list[float] = []

    def stamped(command: str):
        return lambda _: times.append(time.perf_counter()) or command

    def gap() -> float:
        found = 1000 * statistics.median(b - a for a, b in itertools.pairwise(times))
        times.clear()
        return found

    commands = [stamped(f"echo {number}") for number in range(28)]
    rig.server.scripts |= {"ours": commands, "peer": [*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]}
    task, found = rig.task(), []
    peer = [Path(__file__).with_name("peer.py"), rig.server.url, rig.image or "python:3.11-slim", task.prompt]
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_GLOBAL_CONFIG_DIR": str(rig.new_folder())}
    for _ in range(repeats):
        ours = watch(lambda: rig.runs(task, sandbox="docker").start(["ours"], *QUIET), 0.5), gap()
        worker = watch(lambda: rig.runs(task, sandbox="docker").start(["ours"], "-n1", *QUIET), 0.5), gap()
        theirs = watch(lambda: start(PEER, "-I", *peer, cwd=rig.folder, env=env), 0.5), gap()
        found.append((ours[1], worker[1], theirs[1], worker[0].child_memory / MB, max(theirs[0].memory) / MB))
    direct, through_worker, peers, memory, peer_memory = zip(*found, strict=True)
    compare("A step on Docker, against mini-swe-agent", direct, peers, "ms")
    compare("The same through a worker", through_worker, peers, "ms")
    compare("A worker's memory, against mini-swe-agent", memory, peer_memory, "MB")


def gold(rig: Rig, repeats: int) -> None:
    busy = "".join(f"def test_{n}():\n    assert sum(k * k for k in range(120_000))\n" for n in range(300))
    task = rig.task({"tests/test_busy.py": busy})
    for sandbox in ("bubblewrap", "docker"):
        options = rig.options(sandbox)
        task_env, ours, bare = TaskEnvFactory(loader.from_keywords(options)).open(task), [], []
        for _ in range(repeats):
            began = time.perf_counter()
            assert run_task(task, "builtin/gold", **options).passed
            ours.append(time.perf_counter() - began)
            with task_env.open(task_env.fix) as workspace:
                bare.append(timed(lambda: workspace.run("python -m pytest -q", timeout=99)))
        compare(f"A gold attempt on {sandbox}, against the bare suite", ours, bare, "s")


def waiting(rig: Rig, repeats: int) -> None:
    """Each attempt makes a change of its own, so that no verdict is reused."""
    numbers, task, found = itertools.count(), rig.task(), []
    rig.server.scripts["slow"] = [*["ls"] * 8, lambda _: f"{sample.FIX}; echo '# {next(numbers)}' >> gauge/limits.py"]
    rig.server.latency = 2
    for _ in range(min(repeats, 3)):
        runs = rig.runs(task, copies=8)
        found.append(watch(lambda runs=runs: runs.start(["slow"], "-n32", *QUIET, repeat=8), 0.5).seconds)
        assert [(line["passed"], line["steps"]) for line in runs.lines()] == [(True, 10)] * 64
    rig.server.latency = 0
    compare("The sum of the waits, against 64 attempts at -n 32", [64 * 10 * 2] * len(found), found, "s")


def unused(rig: Rig, repeats: int) -> None:
    folder = rig.new_folder()
    (folder / "test_one.py").write_text("def test_one():\n    pass\n")

    def run(*more: str) -> float:
        return 1000 * timed(lambda: finish(start("pytest", "-q", *more, cwd=folder)))

    run()
    pairs = [(run(), run("-p", "no:commitarena")) for _ in range(10 * repeats)]
    compare("One test with the plugin, against without it", *zip(*pairs, strict=True), "ms")


def tenfold(rig: Rig, repeats: int) -> None:
    def with_files(count: int):
        return rig.task({f"data/{n % 50}/{n}.py": f"VALUE = {n}\n" * 100 for n in range(count)})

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
            runs = rig.runs(task, copies)
            found[name].append(
                watch(lambda runs=runs, repeat=repeat: runs.start(["builtin/gold"], *QUIET, repeat=repeat))
            )
    for name in ("tasks", "attempts", "files"):
        sides = found[name], found["usual"]
        compare(f"Ten times the {name}, time", *([one.seconds for one in side] for side in sides), "s")
        compare(f"Ten times the {name}, memory", *([max(one.memory) / MB for one in side] for side in sides), "MB")


def controller(rig: Rig, repeats: int) -> None:
    """What one more model call costs the controller: the difference between short attempts and long ones."""
    task, found = rig.task(), []
    rig.server.scripts |= {"short": [], "long": [f"seq {n}000 {n}400" for n in range(1, 30)]}
    for _ in range(min(repeats, 3)):
        short, long = (
            watch(
                lambda model=model: rig.runs(task).start(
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


def large(rig: Rig, repeats: int) -> None:
    runs = rig.runs(rig.task(), copies=5)
    first, again = (
        watch(lambda workers=workers: runs.start(["builtin/gold", "builtin/noop"], workers, *QUIET, repeat=500))
        for workers in ("-n2", "-n0")
    )
    assert len(runs.lines()) == 5000
    print(f"The controller's processor time for each attempt: {first.processor / 5:.1f} ms")
    tenths = [first.memory[len(first.memory) * n // 10] // MB for n in (2, 4, 6, 8)]
    print(f"5,000 control attempts: {first.seconds:.0f} s; the controller's MB at each fifth: {tenths}")
    print(f"  at most {max(first.memory) // MB} MB, while it writes the report; a resume takes {again.seconds:.1f} s")


MEASURES = {measure.__name__: measure for measure in (step, gold, waiting, unused, tenfold, controller, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measures", nargs="*", metavar="|".join(MEASURES))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--base-image")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Server() as server:
        os.environ["COMMITARENA_CACHE"] = name
        for measure in arguments.measures or MEASURES:
            MEASURES[measure](Rig(Path(tempfile.mkdtemp(dir=name)), server, arguments.base_image), arguments.repeats)
