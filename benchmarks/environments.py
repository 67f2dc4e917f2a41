"""How often mining finds a working environment with no hints.

    python -m benchmarks.environments OUT REPO[@UNTIL]...

Takes each repository's newest candidates, and runs the whole suite with the fix even where mining would have
dropped the commit sooner. Then runs both controls on every task. `--environments-only` makes no tasks.
`--commits A,B` takes only those of the candidates, to try them again after a change.
"""

import argparse
import itertools
import json
import posixpath
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pytest_commitarena import load_run
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.mining import pipeline, recipes
from pytest_commitarena.mining.candidates import Candidate
from pytest_commitarena.mining.candidates.commits import CommitReader
from pytest_commitarena.mining.candidates.history import History
from pytest_commitarena.mining.diagnosis import suite_health
from pytest_commitarena.mining.rejections import Outcome, Rejected, SuiteHealth
from pytest_commitarena.mining.stage import CandidateProgress
from pytest_commitarena.mining.trial import Trial
from pytest_commitarena.mining.validation.shared_suites import SharedSuites
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.slots import cores
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.formats import tasks_file
from pytest_commitarena.tasks.repos.repository import Repository
from pytest_commitarena.util.trees import Tree

_TEST_FUNCTIONS = {
    r"\.py$": rb"def test",
    r"_test\.go$": rb"(?m)^func (?:Test(?!Main\()|Example|Fuzz)",
    r"\.[cm]?[jt]sx?$": rb"(?<![\w.$])(?:it|test)(?:\.\w+)*[(`]",
    r"\.rs$": rb"#\[(?:\w+::)*test\b",
    r"\.java$": rb"@(?:Parameterized|Repeated)?Test\b|void test[A-Z_]",
}
"""What starts a test, for each kind of file."""


def main() -> None:
    """Measure each repository on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("repos", nargs="+")
    parser.add_argument("--candidates", type=int, default=15)
    parser.add_argument("--commits", type=lambda text: tuple(text.split(",")), default=("",))
    parser.add_argument("--environments-only", action="store_true")
    parser.add_argument("--sandbox", default="bubblewrap")
    arguments = parser.parse_args()
    for repo in arguments.repos:
        measure(repo, arguments)


def measure(repo: str, arguments: argparse.Namespace) -> None:
    """Mine one repository's newest candidates, run both controls on the tasks, and print the counts."""
    path, _, until = repo.partition("@")
    settings = loader.from_keywords(
        {"scan": 5000, "until": until or None, "whole_suites": True, "sandbox": arguments.sandbox}
    )
    registry = Registry(settings)
    history = History(Repository(path), settings)
    reader = CommitReader(history, registry.runners_for_mining(), registry.conventions)
    name = history.repository.name

    def validate(candidate: Candidate) -> tuple[Outcome, float]:
        outcome = Outcome(candidate.commit, reason="not mined")
        if not arguments.environments_only:
            config = registry.sandbox_config()
            outcome = pipeline.run(candidate, history, config, SharedSuites(), CandidateProgress()).outcome
        found = outcome.health
        try:
            if not found:
                search = recipes.find(Trial(candidate, history, registry.sandbox_config()))
                found = suite_health(search.best_run(lambda task_env: task_env.run(task_env.fix), 0.5))
        except Rejected as rejection:
            outcome = rejection.outcome(candidate.commit)
        except ArenaError as error:
            outcome = Outcome(candidate.commit, reason="failed", detail=str(error))
        share = passing_share(history, candidate, found) if found else 0
        summary = "task" if outcome.task else f"{outcome.reason}: {outcome.detail}"
        print(f"  {candidate.commit[:8]} {candidate.date:%Y-%m} {share:4.0%} {summary[:150]}", flush=True)
        if found and share < 0.9:
            print(f"      {found}"[:300])
        return outcome, share

    examined = map(reader.examine, history.commits())
    without_merges = (one for one in examined if isinstance(one, Candidate) and not one.branch)
    newest = itertools.islice(without_merges, arguments.candidates)
    with ThreadPoolExecutor(cores() + 1) as pool:
        outcomes = list(pool.map(validate, (one for one in newest if one.commit.startswith(arguments.commits))))
    tasks = [outcome.task for outcome, _ in outcomes if outcome.task]
    out = arguments.out / name
    tasks_file.write(out / "tasks.json", tasks_file.TasksFile(tasks))
    (out / "logs.txt").write_text("\n\n".join(f"{one.commit} {one.detail}\n{one.log}" for one, _ in outcomes))
    verdicts = []
    if tasks:
        run = [sys.executable, "-m", "pytest", "-n", str(cores()), "--commitarena-models=builtin/gold,builtin/noop"]
        run += ["--commitarena-tasks=.", "--commitarena-out=run", f"--commitarena-sandbox={arguments.sandbox}"]
        subprocess.run(run, cwd=out, capture_output=True)
        verdicts = [(result.model, result.verdict) for result in load_run(out / "run")]
    figures = {
        "candidates": len(outcomes),
        "working environments": sum(share >= 0.9 for _, share in outcomes),
        "tasks": len(tasks),
        "gold passes": verdicts.count(("builtin/gold", "pass")),
        "noop fails": verdicts.count(("builtin/noop", "fail")),
    }
    print(name, json.dumps(figures), flush=True)


def passing_share(history: History, candidate: Candidate, found: SuiteHealth) -> float:
    """Return the share of tests that pass with the fix.

    Skipped tests are left out. Each test in a unit that cannot be loaded counts as failed, and at least one for each.
    """
    tree = history.repository.view(candidate.fixed_tree)
    unloadable = sum(max(count_tests(tree, candidate.root, unit), 1) for unit in found.unloadable)
    return found.passed / max(found.passed + found.failed + unloadable, 1)


def count_tests(tree: Tree, root: str, unit: str) -> int:
    """Return the number of test functions in `unit`: a file, a folder or a Java class of the project in `root`."""
    place = posixpath.normpath(posixpath.join(root, unit))

    def is_in_unit(path: str) -> bool:
        if path.endswith(".go") and unit:  # A Go package does not include the folders in it.
            return (posixpath.dirname(path) or ".") == place
        is_class = path.startswith(root) and path.endswith(f"/{unit.replace('.', '/')}.java")
        return is_class or place in (".", path) or path.startswith(f"{place}/")

    return sum(
        len(re.findall(start, tree[path].data))
        for path in filter(is_in_unit, tree)
        for kind, start in _TEST_FUNCTIONS.items()
        if re.search(kind, path)
    )


if __name__ == "__main__":
    main()
