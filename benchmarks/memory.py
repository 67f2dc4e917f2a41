"""Measure the answer to "solved or remembered?" on seeded runs: wrong answers, coverage and power.

    python -m benchmarks.memory [PATH] [--runs N]

PATH is a CSV file of public attempts with the columns model, task and passed. `benchmarks.public_attempts` names its
source. Their dates are made up, with a given correlation to difficulty. Without PATH, only simulated models are used.
The exit status is 1 if models with no memory are named too often.

Unless a row says otherwise, half of the tasks are after a cutoff that the models share. On "harder" tasks, a model that
fixed 50% fixes 21%. For a "steeper" model they are harder by that much more; the method's allowance was chosen with the
50% case in view. With 200 runs, a figure's standard error is 1.5 points at 5%, and 3.5 points at 50%.
"""

import argparse
import csv
import sys
from dataclasses import dataclass, replace

import numpy
from scipy import special

from benchmarks.simulation import LUCK, SHARED
from pytest_commitarena.report.analysis.memory import NO, YES, ModelResults, decide
from pytest_commitarena.report.analysis.statistics import ALPHA

DROP = 0.2
TASK_COUNTS = (30, 100, 200, 500)


@dataclass(frozen=True)
class Design:
    """The shape of a run. Its tasks are in order of date."""

    tasks: int
    models: int
    repeats: int = 1
    share_before: float = 0.5
    """The share of the tasks that are before the first model's cutoff."""
    other_cutoffs: str = "same"
    """Or "earlier" than every task, or "mixed"."""
    stops_early: bool = False
    """Whether each model but the first two has only a random part of the tasks."""


@dataclass(frozen=True)
class Simulated:
    """Made-up models, with rates spread evenly over a range, on tasks that get harder at the first one's cutoff."""

    weakest: float = 0.4
    strongest: float = 0.6
    harder_by: float = 0
    """In standard deviations. At 0.8, a model that fixes 50% of the earlier tasks fixes 21% of the later ones."""
    impossible: float = 0
    """The share of the later tasks that no model can fix."""
    steepness: float = 1
    """How many times as strongly the first model reacts to the later tasks' difficulty."""

    def draw(self, random, design):
        """Return whether each attempt passed, by model, task and repeat."""
        models, tasks = design.models, design.tasks
        is_later = numpy.arange(tasks) >= round(design.share_before * tasks)
        rates = random.permutation(numpy.linspace(self.weakest, self.strongest, models))
        shift = numpy.outer([self.steepness, *[1] * (models - 1)], self.harder_by * is_later)
        parts = [
            (SHARED, (1, tasks, 1)),
            (1 - SHARED - LUCK, (models, tasks, 1)),
            (LUCK, (models, tasks, design.repeats)),
        ]
        difficulty = sum(share**0.5 * random.standard_normal(size) for share, size in parts) + shift[:, :, None]
        is_possible = ~(is_later & (random.random(tasks) < self.impossible))
        return (difficulty < special.ndtri(rates)[:, None, None]) & is_possible[:, None]


HARDER = Simulated(harder_by=0.8)


@dataclass(frozen=True)
class Public:
    """Real models' attempts, on tasks with made-up dates. The dates are unrelated to what any model has seen."""

    passed: numpy.ndarray
    """By model and task."""
    correlation: float = 0
    """Between a task's date and its difficulty for the models that are not in the run."""

    def draw(self, random, design):
        """Return whether each attempt passed, by model, task and repeat. Tasks are drawn with replacement."""
        chosen, rest = numpy.split(random.permutation(self.passed), [design.models])
        tasks = random.integers(self.passed.shape[1], size=design.tasks)
        difficulty = -rest.mean(axis=0)
        difficulty = ((difficulty - difficulty.mean()) / difficulty.std())[tasks]
        dates = self.correlation * difficulty + (1 - self.correlation**2) ** 0.5 * random.standard_normal(design.tasks)
        return chosen[:, tasks[numpy.argsort(dates)], None]


@dataclass(frozen=True)
class Outcome:
    """How often each answer was given, as a share of the runs."""

    any_yes: float
    """For any model of the run. The other fields are about the first model."""
    yes: float
    no: float
    coverage: float
    """How often the range held the true drop."""


def measure(source, design, runs, remembering=0, seed=0):
    """Answer for `runs` runs in which the first `remembering` models gain `DROP` before their cutoffs."""
    random = numpy.random.default_rng([seed, design.tasks, design.models, remembering])
    any_yes = yes = no = covered = 0
    for _ in range(runs):
        passed = source.draw(random, design)
        before = _before_cutoffs(random, design)
        gains = [_add_memory(random, passed[model], before[model]) for model in range(remembering)]
        found = decide(_model_results(random, design, passed, before))
        first = found[0]
        any_yes += any(one.answer == YES for one in found)
        yes += first.answer == YES
        no += first.answer == NO
        covered += first.drop is None or first.low <= (gains[0] if gains else 0) <= first.high
    return Outcome(any_yes=any_yes / runs, yes=yes / runs, no=no / runs, coverage=covered / runs)


def _before_cutoffs(random, design):
    """Return whether each task is before each model's cutoff."""
    others = design.models - 1
    shares = {"same": [design.share_before] * others, "earlier": [0] * others, "mixed": random.random(others)}
    last = numpy.round(design.tasks * numpy.array([design.share_before, *shares[design.other_cutoffs]]))
    return numpy.arange(design.tasks) < last[:, None]


def _add_memory(random, passed, before):
    """Turn random tasks before the cutoff into passes, in place. Return the expected gain: `DROP`, if there is room."""
    failure_rate = 1 - passed[before].mean() if before.any() else 0
    if failure_rate:
        passed[before & (random.random(len(before)) < DROP / failure_rate)] = True
    return min(DROP, failure_rate)


def _model_results(random, design, passed, before):
    """Return the results in the form that the report decides on."""
    scores = passed.mean(axis=2)
    if design.stops_early:
        order = random.permutation(design.tasks)
        for model in range(2, design.models):
            scores[model, order[random.integers(design.tasks // 5, design.tasks) :]] = numpy.nan
    no_matches = numpy.zeros(design.tasks, dtype=bool)
    return [
        ModelResults(str(model), str(model), scores[model], no_matches, before[model], ~before[model], has_cutoff=True)
        for model in range(design.models)
    ]


def read_passes(path):
    """Read the CSV file, and return whether each model passed each of the tasks that all of them attempted."""
    by_model = {}
    with open(path, encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            by_model.setdefault(row["model"], {})[row["task"]] = bool(int(row["passed"]))
    tasks = sorted(set.intersection(*map(set, by_model.values())))
    return numpy.array([[passes[task] for task in tasks] for passes in by_model.values()])


def _no_memory_cases(public):
    """Return the cases in which no model remembers, by name. Each has a source and its changes to the design."""
    unequal = Simulated(weakest=0.2, strongest=0.85, harder_by=0.8)
    cases = {
        "Equally hard": (Simulated(), {}),
        "Harder": (HARDER, {}),
        "Harder, unequal models": (unequal, {}),
        "Half impossible, unequal models": (replace(unequal, harder_by=0, impossible=0.5), {}),
        "Harder, unequal, 3 repeats": (unequal, {"repeats": 3}),
        "Harder, unequal, a tenth of the tasks later": (unequal, {"share_before": 0.9}),
        "Harder, unequal, mixed cutoffs, stopped early": (unequal, {"other_cutoffs": "mixed", "stops_early": True}),
        "Harder, one model 50% steeper": (replace(HARDER, steepness=1.5), {}),
    }
    if public is not None:
        cases |= {f"Public, correlation {value}": (Public(public, value), {}) for value in (0.5, 0.9)}
    return cases


def print_wrong_yes(public, runs):
    """Print how often any model is named though none remembers, and return the highest share."""
    designs = [Design(*size) for size in ((12, 3), (30, 6), (100, 4), (500, 2))]

    def print_case(name, source, changes):
        shares = [measure(source, replace(design, **changes), runs).any_yes for design in designs]
        _print_row(name, *(f"{share:.1%}" for share in shares))
        return max(shares)

    _print_head("Later tasks", *(f"{design.tasks} x {design.models}" for design in designs))
    return max(print_case(name, *case) for name, case in _no_memory_cases(public).items())


def print_power(public, runs):
    """Print how often a model with a real drop gets a "yes", and how often its range holds that drop."""
    sources = {"Equally hard": Simulated(), "Harder": HARDER}
    if public is not None:
        sources["Public, correlation 0.5"] = Public(public, 0.5)
    _print_head("Later tasks", *(f"{tasks} tasks" for tasks in TASK_COUNTS), "Lowest coverage")
    for name, source in sources.items():
        found = [measure(source, Design(tasks, models=3), runs, remembering=1) for tasks in TASK_COUNTS]
        _print_row(name, *(f"{one.yes:.0%}" for one in found), f"{min(one.coverage for one in found):.0%}")


def print_no(runs):
    """Print how often the first model gets a "no", with memory and without."""
    cases = {
        "No memory, the others are older than every task": ("earlier", 0),
        "It remembers, the others are older than every task": ("earlier", 1),
        "All remember, mixed cutoffs": ("mixed", 3),
    }
    _print_head("Truth", *(f"{tasks} tasks" for tasks in TASK_COUNTS))
    for name, (cutoffs, remembering) in cases.items():
        designs = [Design(tasks, models=3, other_cutoffs=cutoffs) for tasks in TASK_COUNTS]
        _print_row(name, *(f"{measure(Simulated(), design, runs, remembering).no:.1%}" for design in designs))


def _print_head(*titles):
    """Print the head of a Markdown table, after an empty line."""
    print()
    _print_row(*titles)
    print("|---" + "|---:" * (len(titles) - 1) + "|")


def _print_row(*cells):
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main():
    """Print the three tables, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="the CSV file of public attempts")
    parser.add_argument("--runs", type=int, default=200, help="runs for each figure")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    public = read_passes(arguments.path) if arguments.path else None
    highest = print_wrong_yes(public, arguments.runs)
    print_power(public, arguments.runs)
    print_no(arguments.runs)
    return int(highest > ALPHA)


if __name__ == "__main__":
    sys.exit(main())
