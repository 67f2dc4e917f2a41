"""Time the first ten tasks of a repository from an empty cache, beside its own clean install and its own suite.

python -m benchmarks.first_tasks REPO --install COMMAND --suite COMMAND

Both commands run on this machine, outside any sandbox, in a fresh clone whose package caches are empty.
"""

import argparse
import logging
import os
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from pytest_commitarena import mine

_CACHES = ("PIP_CACHE_DIR", "UV_CACHE_DIR", "npm_config_cache", "GOMODCACHE", "GOCACHE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo")
    parser.add_argument("--install", required=True)
    parser.add_argument("--suite", required=True)
    parser.add_argument("--time-budget", default="10m")
    parser.add_argument("--log", type=Path, help="a file for the start and end of each build and suite run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install, suite = _own_commands(folder, arguments)
        print(f"Its own install takes {install:.1f} s, and its suite {suite:.1f} s.", flush=True)
        log = arguments.log or folder / "log"
        logging.basicConfig(filename=log, filemode="w", format="%(relativeCreated)d %(threadName)s %(message)s")
        logging.getLogger("pytest_commitarena").setLevel(logging.INFO)
        first, total, tasks = _mining(folder, arguments)
        print(f"The first task: {first:.1f} s, {first / (install + 2 * suite):.2f} times the install and two suites.")
        allowed = max(install + 5 * suite, 10 * tasks)
        print(f"{tasks} tasks: {total:.1f} s, {total / allowed:.2f} times the install and five suites, or 10 s a task.")
        builds: dict[str, list[float]] = {}
        for seconds, step in re.findall(r"build finished after ([\d.]+) s: (\w+)", log.read_text()):
            builds.setdefault(step, []).append(float(seconds))
        for step, times in builds.items():
            print(f"  {step}, {len(times)} times: first {times[0]} s, median {statistics.median(times):.1f} s")


def _own_commands(folder: Path, arguments: argparse.Namespace) -> list[float]:
    subprocess.run(["git", "clone", "--quiet", arguments.repo, folder / "clone"], check=True)
    env = os.environ | {name: str(folder / name) for name in _CACHES}
    found = []
    for command in (arguments.install, arguments.suite):
        start = time.perf_counter()
        done = subprocess.run(command, shell=True, cwd=folder / "clone", env=env, capture_output=True, text=True)
        found.append(time.perf_counter() - start)
        if done.returncode:
            print(f"`{command}` ended with {done.returncode}:\n{(done.stdout + done.stderr)[-500:]}")
    return found


def _mining(folder: Path, arguments: argparse.Namespace) -> tuple[float, float, int]:
    """Return the seconds until the tasks file has a task, those until mining ends, and the number of tasks."""
    os.environ["COMMITARENA_CACHE"] = str(folder / "cache")
    out, start, first = folder / "tasks.json", time.perf_counter(), 0.0
    with ThreadPoolExecutor() as pool:
        chosen = {"max_tasks": 10, "time_budget": arguments.time_budget, "sandbox": "bubblewrap"}
        mining = pool.submit(mine, arguments.repo, out=out, **chosen)
        while wait([mining], timeout=0.2).not_done:
            if not first and out.exists() and '"fail_to_pass"' in out.read_text():
                first = time.perf_counter() - start
    total = time.perf_counter() - start
    return first or total, total, len(mining.result())


if __name__ == "__main__":
    main()
