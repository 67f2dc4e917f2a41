"""Check the recommendation and `stop-early` against public attempts by real models.

    python -m benchmarks.decision PATH [--runs N] [PART ...]

PATH is a CSV file with the columns model, task, passed and cost_usd; docs/benchmarks.md names three. A run draws
models, and tasks with replacement, so a model's true rate is its rate in the file. The parts are `calibration`,
`stopping`, `advice`, `changes` and `ordering`. The exit status is 1 if a target is missed.

A pick is right if its true rate is within 5 points of the best of those drawn. The true best buy is the cheapest such
model. It is "dropped" if it was stopped while others went on, and "lost" if only the whole run named it. A false
finding is a significant gap with the wrong sign.

The prior was chosen on SWE-bench's file and OpenHands' file of SWT-bench. The rule for stopping and the allowance for
the best buy were fitted on the first. Nothing was fitted on OpenHands' file of SWE-bench Verified.
"""

import argparse
import csv
import random
import sys
from dataclasses import dataclass
from statistics import fmean

from benchmarks.public_attempts import BEST, Attempt
from pytest_commitarena import Result, recommend
from pytest_commitarena.plugin.early_stopping import EarlyStopping
from pytest_commitarena.report.analysis import change
from pytest_commitarena.report.analysis.next_steps import estimate_more_tasks, find_cascade
from pytest_commitarena.report.analysis.rates import fix_rate, task_scores
from pytest_commitarena.report.analysis.recommendation import MARGIN, Outcomes
from pytest_commitarena.report.analysis.statistics import compare

MAX_MISCALIBRATION, MAX_OVERSTATED_BUY, MAX_LOSS, MAX_WRONG = 0.07, 0.03, 0.02, 0.05
MAX_BILL = {100: 0.6, 200: 0.4}


def read_attempts(path):
    """Return each model's attempts at the tasks that all have. A missing cost is the model's mean.

    A model that has a cost for under 95% of the file's tasks is left out.
    """
    rows = {}
    with open(path, encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            rows.setdefault(row["model"], {})[row["task"]] = row
    all_tasks = set().union(*rows.values())
    costs = {model: [float(row["cost_usd"]) for row in own.values() if row["cost_usd"]] for model, own in rows.items()}
    models = [model for model in rows if len(costs[model]) >= 0.95 * len(all_tasks)]
    tasks = [task for task in rows[models[0]] if all(task in rows[model] for model in models)]
    attempts = {}
    for model in models:
        own, usual = [rows[model][task] for task in tasks], fmean(costs[model])
        attempts[model] = [Attempt(row["passed"] == "1", float(row["cost_usd"] or usual), 0) for row in own]
    return attempts


class Field:
    """Models with their true rates and costs, from which runs are drawn."""

    def __init__(self, attempts, size):
        """Take the `size` best models."""
        rates = {model: fmean(one.passed for one in own) for model, own in attempts.items()}
        self.rates = dict(sorted(rates.items(), key=lambda item: -item[1])[:size])
        self.attempts = {model: attempts[model] for model in self.rates}
        self.costs = {model: fmean(one.cost for one in own) for model, own in self.attempts.items()}
        self.size = min(map(len, self.attempts.values()))

    def runs(self, models, tasks, count):
        """Yield seeded runs: the drawn models, and their results task by task."""
        chance = random.Random(f"{models} {tasks}")
        for _ in range(count):
            names = chance.sample(sorted(self.rates), models)
            yield names, self.results(names, chance.choices(range(self.size), k=tasks))

    def results(self, names, tasks):
        """Return the results of these models on the tasks with these positions in the file."""
        return [
            Result(
                task_id=str(number),
                contestant=name,
                model=name,
                attempt=1,
                harness_hash="",
                verdict="pass" if self.attempts[name][task].passed else "fail",
                passed=self.attempts[name][task].passed,
                cost_usd=self.attempts[name][task].cost,
            )
            for number, task in enumerate(tasks)
            for name in names
        ]

    def good(self, names):
        """Return those of the models that are truly within the margin of the best of them."""
        top = max(self.rates[name] for name in names)
        return [name for name in names if self.rates[name] >= top - MARGIN - 1e-9]


def print_row(*cells):
    """Print a row of a Markdown table. A float is a percentage."""
    print("|", " | ".join(f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_head(*titles):
    """Print the first two lines of a Markdown table."""
    print()
    print_row(*titles)
    print("|---:" * len(titles) + "|")


def calibration(attempts, count):
    """Print the stated chances beside how often they hold. Return whether those of the 20 best meet the target."""
    print_head(
        "Drawn from", "Models", "Tasks", "Stated", "Pick is right", "Best buy: stated", "is as good", "Avoid: wrong"
    )
    is_met = True
    cases = [(BEST, 0, models, tasks) for models in (4, 8) for tasks in (10, 30, 100)]
    cases += [(BEST, 0.3, 4, 30), (BEST, 0, 12, 30), (len(attempts), 0, 4, 30), (8, 0, 4, 30)]
    for size, missing, models, tasks in cases:
        field, chance, rows, avoided = Field(attempts, size), random.Random(0), [], []
        for names, results in field.runs(models, tasks, count):
            choice, good = recommend(one for one in results if chance.random() >= missing), field.good(names)
            pick, buy = choice.best, choice.best_buy
            rows.append((choice.chances[pick], pick in good, choice.chances[buy], buy in good))
            avoided += (name in good for name in choice.avoid)
        stated, right, *buys = map(fmean, zip(*rows, strict=True))
        source = f"the best {size}" + (f", {missing:.0%} of attempts missing" if missing else "")
        print_row(source, models, tasks, stated, right, *buys, fmean(avoided or [0]))
        is_met &= size != BEST or abs(stated - right) <= MAX_MISCALIBRATION
        is_met &= buys[0] - buys[1] <= MAX_OVERSTATED_BUY
    return is_met


@dataclass
class Stopped:
    """What a run with `stop-early` made, and whom it stopped."""

    results: list
    stopped: set
    dropped: set
    """Those that were stopped while others went on."""


def stop_early(names, results):
    """Feed a run's results to `EarlyStopping` one by one, and return what it let through."""
    stopping = EarlyStopping([one.key for one in results], names)
    run = Stopped([], set(), set())
    for one in results:
        if reason := stopping.reason_to_leave_out(one.key):
            run.stopped.add(one.contestant)
            if "behind" in reason:
                run.dropped.add(one.contestant)
        else:
            run.results.append(one)
            stopping.add(one)
    return run


def stopping(attempts, count):
    """Print the same runs with and without `stop-early`. Return whether the targets are met."""
    titles = ("Whole run: stated", "right", "Stopped: stated", "right", "Bill", "Best buy dropped", "lost")
    print_head("Models", "Tasks", *titles, "Coverage", "False finding")
    field, is_met = Field(attempts, BEST), True
    for models in (4, 8):
        for tasks, max_bill in MAX_BILL.items():
            rows = []
            for names, results in field.runs(models, tasks, count):
                good, run = field.good(names), stop_early(names, results)
                whole, early = recommend(results), recommend(run.results)
                rows.append(
                    (
                        *(whole.chances[whole.best], whole.best in good, early.chances[early.best], early.best in good),
                        *(sum(one.cost_usd for one in part) for part in (run.results, results)),
                        (buy := min(good, key=field.costs.get)) in run.dropped,
                        whole.best_buy == buy != early.best_buy,
                        *exact_figures_hold(field, names, run),
                    )
                )
            stated, right, early_stated, early_right, spent, bill, *rest = map(fmean, zip(*rows, strict=True))
            print_row(models, tasks, stated, right, early_stated, early_right, spent / bill, *rest)
            is_met &= max(abs(stated - right), abs(early_stated - early_right)) <= MAX_MISCALIBRATION
            is_met &= spent / bill <= max_bill and right - early_right <= MAX_LOSS
    return is_met


def exact_figures_hold(field, names, run):
    """Return the share of intervals that hold the true rate, and whether a significant gap has the wrong sign."""
    own = {name: [one for one in run.results if one.contestant == name] for name in names}
    rates = {name: fix_rate(own[name], stopped_early=name in run.stopped) for name in names}
    pairs = compare({name: task_scores(own[name]) for name in names}, run.stopped)
    return (
        fmean(rates[name].low <= field.rates[name] <= rates[name].high for name in names),
        any(pair.is_clear and pair.gap * (field.rates[pair.first] - field.rates[pair.second]) <= 0 for pair in pairs),
    )


def advice(attempts, count):
    """Print how the advice on trying a cheap model first, and on more tasks, turns out. It has no target."""
    field, chance = Field(attempts, BEST), random.Random(0)
    print_head("Models", "Tasks", "Cheap first: shown", "saves the least stated", "More tasks: stated", "right")
    for models, tasks in ((4, 30), (4, 100), (8, 30), (8, 100)):
        shown, saved, promised = [], [], []
        for names, results in field.runs(models, tasks, count):
            outcomes = Outcomes.of(results)
            choice = outcomes.recommend()
            shown.append(found := find_cascade(outcomes, choice))
            if found:
                pairs = zip(field.attempts[found.first], field.attempts[found.then], strict=True)
                saved.append(
                    fmean(first.passed * then.cost - first.cost for first, then in pairs) >= found.least_saving
                )
            if (more := estimate_more_tasks(outcomes, choice)) and not more.settles:
                further = field.results(more.contestants, chance.choices(range(field.size), k=tasks + more.tasks))
                later = recommend([*results, *(one for one in further if int(one.task_id) >= tasks)])
                promised.append((more.chance, later.best in field.good(names)))
        print_row(models, tasks, fmean(map(bool, shown)), fmean(saved), *map(fmean, zip(*promised, strict=True)))
    outcomes = Outcomes.of(field.results(list(field.rates), range(field.size)))
    print("\nOn all tasks:", find_cascade(outcomes, outcomes.recommend()))
    return True


def changes(attempts, count):
    """Print how often `commitarena compare` is wrong about two models, as a base and its change."""
    print_head("Drawn from", "Tasks", "Answered", "Wrong", "Pairs with a cost gap of 1.4 to 1.6", "found")
    is_met = True
    for size, tasks in ((BEST, 30), (len(attempts), 30), (BEST, 10), (BEST, 100)):
        field, answered, wrong, found = Field(attempts, size), [], [], []
        for (old, new), results in field.runs(2, tasks, count):
            measured = change.measure(results[::2], results[1::2])
            gap, ratio = field.rates[new] - field.rates[old], field.costs[new] / field.costs[old]
            is_right = {
                "better": gap > 0,
                "worse": gap < 0 or (gap <= MARGIN and ratio > 1),
                "as good and cheaper": gap >= -MARGIN and ratio < 1,
                "not enough evidence": True,
            }
            answered.append(measured.verdict != "not enough evidence")
            wrong.append(not is_right[measured.verdict])
            if 1.4 <= max(ratio, 1 / ratio) <= 1.6:
                low, high = measured.cost_ratio
                found.append(low > 1 if ratio > 1 else high < 1)
        print_row(f"the best {size}", tasks, fmean(answered), fmean(wrong), len(found), fmean(found or [0]))
        is_met &= tasks != 30 or fmean(wrong) <= MAX_WRONG
    return is_met


def ordering(attempts, count):
    """Print what a fourth model costs under `stop-early`, if it first meets the tasks on which the others differ."""
    field = Field(attempts, BEST)
    print_head("Tasks", "Order", "New model's bill", "Pick: stated", "right", "Error of its rate")
    for tasks in (100, 200):
        rows = {"random": [], "differing first": []}
        for names, results in field.runs(4, tasks, count):
            rounds = [results[start : start + 4] for start in range(0, len(results), 4)]
            new, differing = names[-1], sorted(rounds, key=lambda own: len({one.passed for one in own[:3]}) == 1)
            for name, order in zip(rows, (rounds, differing), strict=True):
                made = stop_early(names, [one for own in order for one in own]).results
                paid = [one for one in made if one.contestant == new]
                choice = recommend([*paid, *(one for one in results if one.contestant != new)])
                bill = sum(one.cost_usd for one in paid) / sum(one.cost_usd for one in results[3::4])
                error = abs(choice.rates[new] - field.rates[new])
                rows[name].append((bill, choice.chances[choice.best], choice.best in field.good(names), error))
        for name, own in rows.items():
            print_row(tasks, name, *map(fmean, zip(*own, strict=True)))
    return True


PARTS = {part.__name__: part for part in (calibration, stopping, advice, changes, ordering)}


def main():
    """Run the parts that the command line names, or all, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=int, default=1000, help="for each row (default: 1000)")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {min(unknown)}")
    attempts = read_attempts(arguments.path)
    outcomes = [PARTS[name](attempts, arguments.runs) for name in arguments.parts or PARTS]
    print("\nEvery target is met." if all(outcomes) else "\nA target is missed.")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
