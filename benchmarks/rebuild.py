"""Compare a gold attempt with the project's own warm rebuild and suite after the same edit.

    python -m benchmarks.rebuild TASKS_FILE... [--tasks N] [--rounds N] [--sandbox NAME]

The project's own command runs on this machine, outside any sandbox, so use only repositories that you trust. The exit
status is 1 if an attempt takes more than twice as long.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pytest_commitarena import Task, load_tasks, run_task
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util import trees

MAX_RATIO = 2
# Each runs the tests that scoring runs: no documentation tests, and all of them even after a failure.
OWN_COMMANDS = {
    "cargo": ["cargo", "test", "--quiet", "--workspace", "--tests", "--no-fail-fast"],
    "maven": ["mvn", "--batch-mode", "--quiet", "test", "-Dmaven.test.failure.ignore"],
}


def write(folder: Path, changes: trees.Changes) -> None:
    """Write or delete the files of `changes` under `folder`."""
    for path, file in changes.items():
        (folder / path).unlink(missing_ok=True)
        if file:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(file.data)


def measure(task: Task, rounds: int, sandbox: str) -> tuple[float, float]:
    """Return the median seconds of a gold attempt and of the project's own command, taken in turns."""
    tree, fix = trees.apply(snapshots.read(task), to_changes(task.tests)), to_changes(task.fix)
    command = OWN_COMMANDS[task.runner] + (task.environment.recipe.options if task.runner == "cargo" else [])
    ours, own = [], []
    run_task(task, "builtin/gold", sandbox=sandbox)  # Builds the environment.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, tree)
        for _ in range(rounds):
            write(folder, {path: tree.get(path) for path in fix})
            subprocess.run(command, cwd=folder / task.root, capture_output=True)
            write(folder, fix)
            start = time.monotonic()
            done = subprocess.run(command, cwd=folder / task.root, capture_output=True, text=True)
            own.append(time.monotonic() - start)
            if done.returncode and "test result" not in done.stdout:
                sys.exit(
                    f"The project's own command ran no tests for {task.id}:\n{(done.stdout + done.stderr)[-2000:]}"
                )
            start = time.monotonic()
            result = run_task(task, "builtin/gold", sandbox=sandbox)
            ours.append(time.monotonic() - start)
            if not result.passed:
                sys.exit(f"The human fix of {task.id} did not pass: {result.message or result.output}")
    return median(ours), median(own)


def main() -> int:
    """Print a table row for each task, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--tasks", type=int, default=1, help="of each file, from its start")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sandbox", default="bubblewrap")
    arguments = parser.parse_args()
    print("| Task | Runner | Gold attempt | Own rebuild and suite | Ratio |\n|---|---|---:|---:|---:|")
    ratios = []
    for task in (task for file in arguments.files for task in load_tasks(file)[: arguments.tasks]):
        ours, own = measure(task, arguments.rounds, arguments.sandbox)
        ratios.append(ours / own)
        print(f"| {task.id} | {task.runner} | {ours:.1f} s | {own:.1f} s | {ours / own:.2f} |", flush=True)
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
