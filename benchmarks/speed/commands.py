"""Time each command, pytest's own options and the Python API, on a usual input and on one ten times as large.

Each stands beside its floor: the least that any program would have to do for that answer.
"""

import shutil
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed import large_run
from benchmarks.speed.workload import MB, ProcessUsage, Workload, measure_process
from tests.support import sample
from tests.support.driving import start
from tests.support.repos import Repo
from tests.support.server import KEY

TASKS, COMMITS, REPORTED_TASKS = 3, 100, 50
_PYTEST = ["pytest", "-q", "--collect-only", "-p", "no:commitarena", "empty"]
_READ_RUN = ["python", "-c", "import json; [json.loads(line) for line in open('large/results.jsonl')]"]
_CONTROLS = ["--tasks=tasks.json", "--models=builtin/gold,builtin/noop", "--no-confirm", "--sandbox=bubblewrap"]


def _lines(tasks: int) -> dict[str, tuple[list[str], list[str]]]:
    """Return the command and the floor of each line. Later ones use what earlier ones have written."""
    suites = ["python", "-c", f"import os; [os.system('cd suite && python -m pytest -q >&-') for _ in range({tasks})]"]
    log = ["python", "-c", "import os; os.system('git -C history log -p >/dev/null')"]
    api = "import pytest_commitarena as arena; "
    priced = ["--tasks=tasks.json", "--models=openai/one", "--price=openai/one=1,1"]
    return {
        "--help": (["commitarena", "--help"], ["python", "-c", "import argparse"]),
        "doctor": (["commitarena", "doctor", "--sandbox=bubblewrap"], _PYTEST),
        "mine --dry-run": (["commitarena", "mine", "history", "--dry-run", "--scan=5000"], log),
        "capture": (["commitarena", "capture", "HEAD", "--repo=suite", "--out=captured"], _PYTEST),
        "run --dry-run": (["commitarena", "run", *priced, "--dry-run"], _PYTEST),
        "pytest --collect-only": (
            ["pytest", "-q", "--co", "--commitarena-tasks=tasks.json", "--commitarena-models=builtin/gold"],
            _PYTEST,
        ),
        "run": (["commitarena", "run", *_CONTROLS, "--out=run", "-n0", "-qq", "--tb=no"], suites),
        "run, resumed": (["commitarena", "run", *_CONTROLS, "--out=run", "-qq", "--tb=no"], _PYTEST),
        "verify, tasks": (["commitarena", "verify", "tasks.json", "--no-confirm", "--sandbox=bubblewrap"], suites),
        "verify, a run": (["commitarena", "verify", "run", "--no-confirm", "--sandbox=bubblewrap"], suites),
        "export harbor": (["commitarena", "export", "harbor", "tasks.json", "--out=harbor"], _PYTEST),
        "export swebench": (["commitarena", "export", "swebench", "tasks.json", "--out=swe.jsonl"], _PYTEST),
        "export atif": (["commitarena", "export", "atif", "large", "--out=atif"], _READ_RUN),
        "report": (["commitarena", "report", "large"], _READ_RUN),
        "report, merging": (["commitarena", "report", "large", "copy", "--out=merged"], _READ_RUN),
        "load_tasks": (["python", "-c", api + "arena.load_tasks('large/tasks.json')"], _READ_RUN),
        "load_run and recommend": (["python", "-c", api + "arena.recommend(arena.load_run('large'))"], _READ_RUN),
        "clean": (["commitarena", "clean", "--dry-run"], _PYTEST),
    }


def commands(workload: Workload, repeats: int) -> None:
    """Print each line's time, its floor's, and how its time and memory grow. The longest wait comes first."""
    task = workload.task()
    found: dict[str, list[Sequence[ProcessUsage]]] = defaultdict(list)
    for _ in range(max(repeats // 2, 1)):
        usual, large = (_measure_all(workload, task, scale) for scale in (1, 10))
        for name in usual:
            found[name].append((*usual[name], large[name][0]))
    rows = []
    for name, rounds in found.items():
        ours, floor, large = (statistics.median(one.seconds for one in side) for side in zip(*rounds, strict=True))
        memory = max(max(one[0].memory, default=0) for one in rounds) / MB
        large_memory = max(max(one[2].memory, default=0) for one in rounds) / MB
        growth = f"ten times: {large / ours:.1f} times the time, {large_memory / memory:.1f} the memory"
        rows.append((ours - floor, f"{name}: {ours:.2f} s against {floor:.2f} s, {memory:.0f} MB; {growth}"))
    for _, text in sorted(rows, reverse=True):
        print(text)


def _measure_all(workload: Workload, task, scale: int) -> dict[str, list[ProcessUsage]]:
    folder = workload.runs(task, TASKS * scale).cwd
    _write_inputs(folder, Path(task.repo), scale)
    env = {"OPENAI_BASE_URL": workload.server.url, "OPENAI_API_KEY": KEY}

    def measure(command: list[str]) -> ProcessUsage:
        with open(folder / "output", "w") as output:
            usage = measure_process(lambda: start(*command, cwd=folder, env=env, stdout=output), 0.01)
        expected = 5 if command is _PYTEST else int("--out=run" in command)  # No tests are found, or noop fails.
        assert usage.status == expected, (command, (folder / "output").read_text())
        return usage

    return {name: [measure(command) for command in pair] for name, pair in _lines(TASKS * scale).items()}


def _write_inputs(folder: Path, repository: Path, scale: int) -> None:
    (folder / "empty").mkdir()
    shutil.copytree(repository, folder / "suite")
    large_run.write(folder / "large", REPORTED_TASKS * scale, 4)
    shutil.copytree(folder / "large", folder / "copy")
    history = Repo(folder / "history")
    history.commit("Start", sample.FILES)
    for number in range(COMMITS * scale):
        test = {f"tests/test_{number % 20}.py": f"def test_{number}():\n    assert {number}\n"}
        history.commit(f"Fix {number}", {f"gauge/m{number % 20}.py": f"N = {number}\n"} | ({} if number % 5 else test))
