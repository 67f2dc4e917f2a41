"""Measure one task, and print what differs."""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks import own_commands
from benchmarks.own_commands.edits import edits, never_built
from benchmarks.own_commands.plain import Checkout, Outcome
from pytest_commitarena import load_tasks, run_task
from pytest_commitarena.registry import Registry
from pytest_commitarena.scoring.required import RequiredTests
from pytest_commitarena.scoring.task_env import TaskEnv
from pytest_commitarena.scoring.verdict import score_changes
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks.model import to_changes
from pytest_commitarena.tasks.repos import snapshots
from pytest_commitarena.util import trees

PARTS = ("tests", "verdicts", "time")


def compare_tests(task_env: TaskEnv, gold: Outcome) -> bool:
    required = set(RequiredTests(task_env).tests)
    count = sum(f"{test}#1" not in required for test in required)  # A shared title is an id beside its tests' own.
    print(f"tests: we score {count}, and {gold.passed} pass plainly: {count / gold.passed:.1%}")
    return abs(count / gold.passed - 1) <= 0.02


def compare_verdicts(task_env: TaskEnv, checkout: Checkout, gold: Outcome) -> bool:
    tree, agreements = trees.apply(task_env.tree, task_env.fix), []
    for kind, path, file in edits({path: tree[path] for path in tree if not task_env.is_built(path)}, [*task_env.fix]):
        checkout.write({path: file})
        outcome = checkout.run()
        checkout.write({path: tree[path]})
        plain = "pass" if outcome.is_as_good_as(gold) else "fail"
        score = score_changes(task_env, {**task_env.fix, path: file})
        agreements.append(score.verdict == plain)
        print(f"  {kind} in {path}: plainly {plain}, ours {score.verdict}", flush=True)
        if score.verdict != plain:
            print(f"DIFFERS. Plainly:\n{outcome.output[-1500:]}\nOurs: {score.message} {score.ignored}\n{score.output}")
    print(f"verdicts: {sum(agreements)} of {len(agreements)} agree")
    return all(agreements)


def compare_time(task_env: TaskEnv, checkout: Checkout, arguments: argparse.Namespace) -> bool:
    ours, own = [], []
    for _ in range(arguments.rounds):
        checkout.write({path: task_env.tree.get(path) for path in task_env.fix})
        checkout.run()
        checkout.write(never_built(task_env.fix))
        own.append(checkout.run().seconds)
        start = time.monotonic()
        result = run_task(task_env.task, "builtin/gold", sandbox=arguments.sandbox, no_confirm=arguments.no_confirm)
        ours.append(time.monotonic() - start)
        if not result.passed:
            sys.exit(f"The human fix did not pass: {result.message or result.output}")
    attempt, plain = median(ours), median(own)
    print(f"time: a gold attempt {attempt:.1f} s, plainly {plain:.1f} s: {attempt / plain:.2f} times")
    return attempt <= max(1.5 * plain, plain + 1)


def measure(arguments: argparse.Namespace, scratch: Path) -> bool:
    task = next(task for task in load_tasks(arguments.tasks) if task.id.endswith(arguments.task))
    parent = snapshots.read(task)
    fixed = trees.apply(parent, to_changes([*task.tests, *task.fix]))
    checkout = Checkout(arguments.keep or scratch, fixed, arguments.install, arguments.build, arguments.test)
    gold = checkout.run()
    if gold.passed <= 0:
        sys.exit(f"No test is seen to pass under `--test`:\n{gold.output[-3000:]}")
    print(f"{task.id} ({task.runner}). With the human fix, the commands end with {list(gold.exit_codes.values())}")

    registry = Registry(loader.from_keywords({"sandbox": arguments.sandbox}))
    config, runner = registry.sandbox_config(scratch / "memo"), registry.runner(task.runner)
    task_env = TaskEnv(config, runner, task, parent, conventions=registry.conventions)
    parts, are_met = arguments.only or PARTS, []
    if "tests" in parts:
        are_met.append(compare_tests(task_env, gold))
    if "verdicts" in parts:
        are_met.append(compare_verdicts(task_env, checkout, gold))
    if "time" in parts:
        are_met.append(compare_time(task_env, checkout, arguments))
    return all(are_met)


def main() -> int:
    parser = argparse.ArgumentParser(description=own_commands.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--task", default="", help="the end of its id; by default the first task")
    parser.add_argument("--install", default="true")
    parser.add_argument("--build", action="append", default=[])
    parser.add_argument("--test", required=True)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--keep", type=Path, help="a folder for this task's plain checkout, to install it only once")
    parser.add_argument("--rounds", type=int, default=3, help="of timing")
    parser.add_argument("--no-confirm", action="store_true", help="time the attempts without confirming their pass")
    parser.add_argument("--sandbox", default="bubblewrap")
    with tempfile.TemporaryDirectory() as scratch:
        return int(not measure(parser.parse_args(), Path(scratch)))


if __name__ == "__main__":
    sys.exit(main())
