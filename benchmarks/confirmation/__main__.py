"""The benchmark's command line."""

import argparse
import sys
from pathlib import Path

from benchmarks import confirmation
from benchmarks.confirmation.measuring import DEFAULT_KINDS, KINDS, Outcome, measure
from benchmarks.confirmation.summary import print_summary
from pytest_commitarena.cli.verify import TaskEnvFactory
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.settings import loader
from pytest_commitarena.tasks import sources
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.records import Journal
from pytest_commitarena.util.threads import DaemonPool


def parse_arguments() -> argparse.Namespace:
    """Return the checked arguments, with `kinds` as a list in the order in which they are measured."""
    parser = argparse.ArgumentParser("python -m benchmarks.confirmation", description=confirmation.__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("tasks", nargs="+", type=Path, help="tasks files, or folders that hold them")
    parser.add_argument("--out", type=Path, default="confirmation.jsonl", help="outcomes in it are not measured again")
    parser.add_argument("--kinds", default=",".join(DEFAULT_KINDS), help="(default: %(default)s; also: control)")
    parser.add_argument("-k", action="append", metavar="TEXT", help="only tasks with this in their id; may be repeated")
    parser.add_argument("--jobs", type=int, default=1, help="tasks at a time (default: 1)")
    parser.add_argument("--sandbox", help="as for a run")
    arguments = parser.parse_args()
    kinds = arguments.kinds.split(",")
    if unknown := set(kinds) - set(KINDS):
        parser.error(f"there is no kind {min(unknown)!r}. Choose from {', '.join(KINDS)}")
    if arguments.jobs < 1:
        parser.error("--jobs must be 1 or more")
    arguments.kinds = [kind for kind in KINDS if kind in kinds]
    return arguments


def run(arguments: argparse.Namespace) -> bool:
    """Measure what the output file lacks, print the summary, and return whether the targets are met."""
    settings = loader.from_keywords({"sandbox": arguments.sandbox})
    tasks = {
        task.id: task
        for task in sources.load(arguments.tasks, settings, BUILT_IN)
        if task.fix and task.runner == "pytest" and any(text in task.id for text in arguments.k or [""])
    }
    if not tasks:
        raise ArenaError("No Python task with a human fix was selected. Check the paths and -k.")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    journal, task_envs = Journal(arguments.out, Outcome), TaskEnvFactory(settings)
    outcomes = {(one.task, one.kind): one for _, one in journal.read(repair=True)}
    done = {key for key, one in outcomes.items() if one.answer != "error"}

    def complete(task: Task) -> None:
        for outcome in measure(task_envs, task, [kind for kind in arguments.kinds if (task.id, kind) not in done]):
            journal.append(outcome)
            outcomes[task.id, outcome.kind] = outcome
            print(f"{task.id} {outcome.kind}: {outcome.answer}", file=sys.stderr)

    with DaemonPool(arguments.jobs) as pool:
        list(pool.map(complete, tasks.values()))
    return print_summary([outcomes[task, kind] for task in tasks for kind in arguments.kinds], tasks)


if __name__ == "__main__":
    try:
        sys.exit(0 if run(parse_arguments()) else 1)
    except ArenaError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
