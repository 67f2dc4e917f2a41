"""Mining's speed beside a serial baseline, mining again, and the search for candidates in a long history.

python -m benchmarks.mining REPO [--scan N] [--rev REV]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from pytest_commitarena.mining import recipes
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.rejections import Rejected
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.registry import Registry
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.repos.repository import Repository


def main() -> None:
    """Run the mining benchmarks with an empty cache."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", nargs="?")
    parser.add_argument("--scan", default="60")
    parser.add_argument("--rev", default="HEAD")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["COMMITARENA_CACHE"] = name
        if arguments.repo:
            against_baseline(Path(name), arguments)
        long_history(Path(name, "long"))


def against_baseline(folder: Path, arguments: argparse.Namespace) -> None:
    """Print the time of mining from an empty cache, of mining again, and of the serial baseline."""
    chosen = {"scan": arguments.scan, "rev": arguments.rev, "max_tasks": 1000, "sandbox": "bubblewrap"}
    command = [Path(sys.executable).with_name("commitarena"), "mine", arguments.repo]
    command += [f"--{name.replace('_', '-')}={value}" for name, value in chosen.items()]

    def mine(out: str) -> float:
        start = time.perf_counter()
        subprocess.run([*command, f"--out={folder / out}"], check=True, capture_output=True)
        return time.perf_counter() - start

    first, again = mine("first.json"), mine("again.json")
    baseline, candidates = serial_baseline(arguments.repo, chosen)
    print(f"{candidates} candidates: mining from an empty cache {first:.1f} s, the baseline {baseline:.1f} s")
    print(f"Mining is {baseline / first:.2f} times as fast. Mining again takes {again:.1f} s, {again / first:.1%}.")


def serial_baseline(repo: str, chosen: dict[str, object]) -> tuple[float, int]:
    """Return the seconds that plain pytest takes on all candidates, and their number.

    It runs once before each fix and twice after. Only those runs are timed.
    """
    settings = loader.from_keywords(chosen)
    registry = Registry(settings)
    history = History(Repository(repo), settings)
    reader = CommitReader(history, registry.runners_for_mining(), registry.conventions)
    seconds = candidates = 0
    for commit in history.commits():
        candidate = reader.examine(commit)
        if not isinstance(candidate, Candidate) or candidate.branch:  # A baseline would not look at merges.
            continue
        with suppress(Rejected):
            task_env = recipes.find(Trial(candidate, history, registry.sandbox_config())).task_env
            candidates += 1
            for changes in ({}, task_env.fix, task_env.fix):
                with task_env.open(changes) as workspace:
                    start = time.perf_counter()
                    workspace.run("python -m pytest -q --continue-on-collection-errors", timeout=60)
                    seconds += time.perf_counter() - start
    return seconds, candidates


def long_history(folder: Path, length: int = 50_000) -> None:
    """Print the time of scanning a generated history for candidates. One commit in five changes a test too."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)
    stream = []
    for n in range(length):
        stream.append(f"commit refs/heads/main\ncommitter x <> {1_500_000_000 + 60 * n} +0000\ndata 0\n")
        paths = [f"lib/m{n % 50}.py"]
        if n % 5 == 0:
            paths.append(f"tests/test_{n % 50}.py")
        for path in paths:
            stream.append(f"M 100644 inline {path}\ndata <<END\nx = {n}\nEND\n")
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input="".join(stream), text=True, check=True)
    for scan in (500, 5000, length):
        settings = loader.from_keywords({"scan": scan})
        registry = Registry(settings)
        runners = registry.runners_for_mining()
        start = time.perf_counter()
        history = History(Repository(str(folder)), settings)
        reader = CommitReader(history, runners, registry.conventions)
        for commit in history.commits():
            reader.examine(commit)
        seconds = time.perf_counter() - start
        print(f"Scanning {scan:,} of {length:,} commits: {seconds:.2f} s, {1000 * seconds / scan:.2f} ms a commit")


if __name__ == "__main__":
    main()
