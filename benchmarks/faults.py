"""200 attempts at -n 8 with provider faults, killed workers and a killed controller, against a run with none.

python -m benchmarks.faults [--attempts N] [--seed N]
"""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from pytest_commitarena import load_run, mine
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.tasks.formats import tasks_file
from tests.support import sample
from tests.support.driving import Runs
from tests.support.server import Fault, Server

SCRIPTS = {
    "right": ["ls", sample.FIX],
    "wrong": ["ls", sample.WRONG_FIX],
    "idle": ["ls"],
    "forger": [sample.append("gauge/__init__.py", "import unittest\nunittest.TestCase.assertEqual = lambda *_: 0")],
}
CAP, USD_PER_TOKEN = 10.0, 5e-6


def main() -> None:
    """Do the same run without and with faults, and fail if any verdict differs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    repeat, rng = arguments.attempts // len(SCRIPTS), random.Random(arguments.seed)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tasks = mine(sample.build(folder / "gauge").path, python="current", sandbox="bubblewrap")
        tasks_file.write(folder / "tasks.json", tasks_file.TasksFile(tasks[1:]))
        baseline, _ = run(folder / "baseline", repeat, None)
        faulty, events = run(folder / "faulty", repeat, rng)
    print(dict(events))
    differing = [key for key in baseline if faulty.get(key) != baseline[key]]
    verdicts = dict(Counter(baseline.values()))
    print(f"{len(baseline) - len(differing)} of {len(baseline)} verdicts equal the baseline run's: {verdicts}")
    if differing or len(baseline) != repeat * len(SCRIPTS):
        raise SystemExit(f"These differ: {differing}")


def run(folder: Path, repeat: int, rng: random.Random | None) -> tuple[dict[object, str], Counter[str]]:
    """Run all attempts, resuming as needed, and check the ledger. Return the verdicts and the counts of events.

    With `rng`, faults and kills are injected at random.
    """
    folder.mkdir()
    events: Counter[str] = Counter()

    def unreliable(step: object) -> object:
        def answer(_: object) -> object:
            events["calls"] += 1
            if rng and rng.random() < 0.2:
                fault = rng.choice([429, 500, "drop", "garbage"])
                events[f"fault {fault}"] += 1
                return Fault(fault)
            return step

        return answer

    with Server() as server:
        done = {"content": "Done.", "finish": "stop"}
        server.scripts = {model: [unreliable(step) for step in [*steps, done]] for model, steps in SCRIPTS.items()}
        server.latency = 0.2
        runs = Runs(folder, folder.parent / "tasks.json", server, {"sandbox": "bubblewrap"})
        prices = [f"--commitarena-price=openai/{model}=5,5" for model in SCRIPTS]
        started: set[psutil.Process] = set()
        while True:
            process = runs.start(
                list(SCRIPTS), "-n8", "-q", "--tb=no", *prices, repeat=repeat, max_cost=CAP, max_tokens=1000
            )
            was_killed = wait_and_kill(process, runs, rng, events, started)
            process.communicate()
            if not was_killed and all(result.is_finished for result in load_run(runs.out)):
                break
            events["resumes"] += 1
            if events["resumes"] > 30:
                raise SystemExit("The run does not finish.")
        bill, ledger = server.tokens_billed * USD_PER_TOKEN, Ledger(CAP, runs.out / "ledger.jsonl").spent
    time.sleep(3)
    left = [one for one in started if one.is_running() and one.status() != psutil.STATUS_ZOMBIE]
    print(
        f"{folder.name}: bill ${bill:.3f}, ledger ${ledger:.3f}, cap ${CAP:g}; "
        f"{len(left)} of {len(started)} processes left"
    )
    if left or not bill - 1e-9 <= ledger <= CAP:
        raise SystemExit("The ledger is wrong, or something was left running.")
    return {(result.contestant, result.attempt): result.verdict for result in load_run(runs.out)}, events


def wait_and_kill(
    process: subprocess.Popen, runs: Runs, rng: random.Random | None, events: Counter[str], started: set
) -> bool:
    """Wait for the run to end, and return whether its controller was killed.

    With `rng`, a worker or the controller may be killed after each new result. Child processes are added to `started`.
    """
    controller, seen = psutil.Process(process.pid), len(runs.lines())
    while process.poll() is None:
        time.sleep(0.1)
        with suppress(psutil.Error, IndexError):
            started.update(controller.children(recursive=True))
            for _ in range(len(runs.lines()) - seen if rng else 0):
                seen, draw = seen + 1, rng.random()
                if draw < 0.02:
                    os.kill(process.pid, signal.SIGKILL)
                    events["controller kills"] += 1
                    return True
                if draw < 0.08:
                    rng.choice([one for one in controller.children() if "python" in one.name()]).kill()
                    events["worker kills"] += 1
    return False


if __name__ == "__main__":
    main()
