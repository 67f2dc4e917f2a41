"""Check the default step limit and the cost estimate against public attempts by real models.

    python -m benchmarks.public_attempts PATH [--draws N]

PATH is a CSV file with the columns model, task, passed, cost_usd and steps.
The exit status is 1 if a target is missed.

The data is the work of the SWE-bench team, under CC BY-NC 4.0, and is not part of this project. It is the "bash-only"
board in `data/leaderboards.json` of SWE-bench/swe-bench.github.io at `f1176b6`, less one model whose rows do not add up
to its score: 24 models on the 500 tasks of SWE-bench Verified.

For the step limit, a pass counts only if it took no more steps. The models were told of no such limit, and might have
hurried. For the cost, each model is estimated from a random pilot, with constants that are fitted on the other models.
The form of the method was chosen with all of them in view.

- The target is met over all models, not for each. A small pilot misleads where a few long attempts make most of a bill.
- Prices are from litellm's list, and may differ from those that were paid.
- No attempt cost much over $3, which suggests that those runs had a limit on cost.
- The data cannot check durations, other harnesses, lower limits, or figures that are borrowed from other rows.
"""

import argparse
import csv
import dataclasses
import math
import random
import sys
from collections import defaultdict
from statistics import fmean, median

from scipy import optimize, stats

from pytest_commitarena.models.library import litellm
from pytest_commitarena.models.prices import Price
from pytest_commitarena.runs.estimate import PUBLIC, Calibration, Estimate, Sample, Workload
from pytest_commitarena.settings import Settings

PUBLIC_STEP_LIMIT = 250
BEST, PILOT = 20, 10
MIN_TAU, MIN_COVERAGE, MAX_RATIO = 0.9, 0.85, 4

# Each model's name in litellm's price list.
MAKERS_PRICES = {
    "Claude 4.5 Opus medium (20251101)": "claude-opus-4-5",
    "Claude 4.5 Sonnet (20250929)": "claude-sonnet-4-5",
    "Claude 4 Opus (20250514)": "anthropic.claude-opus-4-20250514-v1:0",
    "Claude 4 Sonnet (20250514)": "anthropic.claude-sonnet-4-20250514-v1:0",
    "Gemini 3 Pro Preview (2025-11-18)": "vertex_ai/gemini-3-pro-preview",
    "Gemini 2.5 Pro (2025-05-06)": "gemini/gemini-2.5-pro",
    "GPT-5.1-codex (medium reasoning)": "gpt-5.1-codex",
    "GPT-5.1 (2025-11-13) (medium reasoning)": "gpt-5.1",
    "GPT-5 (2025-08-07) (medium reasoning)": "gpt-5",
    "GPT-5 mini (2025-08-07) (medium reasoning)": "gpt-5-mini",
    "GPT-5 nano (2025-08-07) (medium reasoning)": "gpt-5-nano",
    "o3 (2025-04-16)": "o3",
    "o4-mini (2025-04-16)": "o4-mini",
    "Minimax M2": "minimax/MiniMax-M2",
    "DeepSeek V3.2 Reasoner": "deepseek/deepseek-reasoner",
    "Devstral small (2512)": "mistral/devstral-small-latest",
    "Devstral (2512)": "mistral/devstral-latest",
    "GLM-4.6 (T=1)": "zai/glm-4.6",
    "GLM-4.5 (2025-08-22)": "zai/glm-4.5",
}
# The data does not say who served these, so one host's price stands in. They are estimated, but no price is fitted.
HOSTS_PRICES = {
    "Qwen3-Coder 480B/A35B Instruct": "deepinfra/Qwen/Qwen3-Coder-480B-A35B-Instruct",
    "Kimi K2 Instruct": "deepinfra/moonshotai/Kimi-K2-Instruct",
    "gpt-oss-120b": "deepinfra/openai/gpt-oss-120b",
    "Llama 4 Maverick Instruct": "deepinfra/meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8",
    "Qwen2.5-Coder 32B Instruct": "hyperbolic/Qwen/Qwen2.5-Coder-32B-Instruct",
}


@dataclasses.dataclass(frozen=True)
class Attempt:
    """One public attempt by a real model at one task."""

    passed: bool
    cost: float
    steps: int


@dataclasses.dataclass(frozen=True)
class EstimateCheck:
    """How one cost estimate compares with the true total."""

    covers_true_cost: bool
    ratio: float
    """The estimate's upper bound divided by its lower bound."""
    typical_over_true: float


def read_attempts(path):
    """Read the CSV file, and return each model's attempts."""
    models = defaultdict(list)
    with open(path, encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            models[row["model"]].append(Attempt(bool(int(row["passed"])), float(row["cost_usd"]), int(row["steps"])))
    return dict(models)


def listed_prices(models):
    """Return each model's price from litellm's list. Exit if one has none."""
    names = MAKERS_PRICES | HOSTS_PRICES
    prices = {model: Price.listed(litellm().model_cost.get(names.get(model), {}), None) for model in models}
    if missing := [model for model, price in prices.items() if price is None]:
        sys.exit(f"No price is listed for {', '.join(missing)}. Give its name in litellm's list in {__file__}.")
    return prices


def tau(models, limit):
    """Return Kendall's tau between the best models' pass rates and those that count only passes within `limit`."""
    rates = [
        (fmean(one.passed for one in attempts), fmean(one.passed and one.steps <= limit for one in attempts))
        for attempts in models.values()
    ]
    best = sorted(rates, key=lambda pair: -pair[0])[:BEST]
    return stats.kendalltau(*zip(*best, strict=True)).statistic


def fit(models, prices):
    """Return the calibration that these models give. It uses medians, as a few models cost many times the rest."""
    lengths = sorted(one.steps for attempts in models.values() for one in attempts)
    groups = [lengths[len(lengths) * i // 20 : len(lengths) * (i + 1) // 20] for i in range(20)]
    spread = fmean(stats.variation([one.cost for one in attempts]) ** 2 for attempts in models.values())
    partial = Calibration(steps=tuple(round(fmean(group)) for group in groups), task_spread=round(spread, 2))
    means = {model: fmean(one.cost for one in models[model]) for model in models if model in MAKERS_PRICES}

    def errors(step_tokens):
        calibration = dataclasses.replace(partial, step_tokens=step_tokens)
        return [math.log(mean / prior_estimate(prices[model], calibration).mean) for model, mean in means.items()]

    step_tokens = round(optimize.brentq(lambda tokens: median(errors(tokens)), 10, 10_000, xtol=0.1))
    deviation = float(stats.median_abs_deviation(errors(step_tokens), scale="normal"))
    return dataclasses.replace(partial, step_tokens=step_tokens, model_variance=round(deviation**2, 2))


def prior_estimate(price, calibration):
    """Return the cost estimate that is made before any result is in, at the public attempts' step limit."""
    mean = Workload(price, PUBLIC_STEP_LIMIT, calibration=calibration).mean_cost()
    return Estimate.without_results(mean, calibration)


def check_estimate(start, costs, generator, pilot, rest=None, stopped=False):
    """Estimate the cost of `rest` other tasks (default: all) from a random pilot, and compare it with the truth.

    With `stopped`, every attempt of the pilot that would cost more than the model's mean is stopped there.
    """
    chosen = generator.sample(costs, pilot + rest if rest else pilot)
    seen = chosen[:pilot]
    true, tasks = (sum(chosen[pilot:]), rest) if rest else (sum(costs) - sum(seen), len(costs) - pilot)
    limit = fmean(costs) if stopped else math.inf
    sample = Sample([cost for cost in seen if cost <= limit], [limit for cost in seen if cost > limit])
    found = start.given(sample).total(tasks, tasks)
    return EstimateCheck(found.low <= true <= found.high, found.high / found.low, found.typical / true)


def report_steps(models):
    """Print tau for several step limits, and return whether the default meets its target."""
    default = Settings().max_steps
    print(f"Kendall's tau over the best {BEST} models\n\n| Step limit | Tau |\n|---:|---:|")
    for limit in sorted({30, 50, 75, 100, 150, 200, default}):
        print(f"| {limit}{' (default)' if limit == default else ''} | {tau(models, limit):.2f} |")
    return tau(models, default) >= MIN_TAU


def report_estimates(models, draws):
    """Print how well estimates hold, and return whether those from `PILOT` tasks meet their targets."""
    prices = listed_prices(models)
    fitted = fit(models, prices)
    print(f"\nFitted on all models: {fitted}\nThe product's constants are {'these' if fitted == PUBLIC else PUBLIC}.")
    held_out = {
        model: prior_estimate(prices[model], fit({name: models[name] for name in models if name != model}, prices))
        for model in models
    }
    as_shipped = {model: prior_estimate(prices[model], PUBLIC) for model in models}
    costs = {model: [one.cost for one in attempts] for model, attempts in models.items()}
    print("\n| Pilot | Estimated tasks | Held | Worst model | Median ratio | Largest ratio | Typical / true |")
    print("|---|---|---:|---|---:|---:|---:|")

    def print_row(name, starts, pilot, rest=None, stopped=False):
        generator = random.Random(0)
        found = {
            model: [check_estimate(start, costs[model], generator, pilot, rest, stopped) for _ in range(draws)]
            for model, start in starts.items()
        }
        held = {model: fmean(one.covers_true_cost for one in own) for model, own in found.items()}
        everything = [one for own in found.values() for one in own]
        worst, ratios = min(held, key=held.get), [one.ratio for one in everything]
        print(
            f"| {name} | {rest or 'The rest'} | {fmean(held.values()):.1%} | {held[worst]:.1%}, {worst} "
            f"| {median(ratios):.2f} | {max(ratios):.2f} | {median(one.typical_over_true for one in everything):.2f} |"
        )
        return fmean(held.values()) >= MIN_COVERAGE and max(ratios) <= MAX_RATIO

    is_met = print_row(f"{PILOT} tasks", held_out, PILOT)
    is_met &= print_row(f"{PILOT} tasks, the product's constants", as_shipped, PILOT)
    print_row(f"{PILOT} tasks", held_out, PILOT, rest=40)
    print_row(f"{PILOT} tasks, the long ones stopped", held_out, PILOT, stopped=True)
    for pilot in (30, 3, 1):
        print_row(f"{pilot} task{'s' if pilot > 1 else ''}", held_out, pilot)
    print_row("None", held_out, 0, rest=10)
    return is_met


def main():
    """Print both tables, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="the CSV file of public attempts")
    parser.add_argument("--draws", type=int, default=1000, help="for each model and row (default: 1000)")
    arguments = parser.parse_args()
    try:
        models = read_attempts(arguments.path)
    except OSError as error:
        parser.error(f"{arguments.path} cannot be read: {error.strerror}")
    except (KeyError, TypeError, ValueError) as error:
        parser.error(f"{arguments.path} needs the columns model, task, passed, cost_usd and steps ({error!r})")
    if len(models) < BEST or arguments.draws < 1:
        parser.error(f"it takes {BEST} models or more, and at least one draw")
    steps_met = report_steps(models)
    estimates_met = report_estimates(models, arguments.draws)
    print(f"\nThe step limit's target is {'met' if steps_met else 'missed'}.")
    print(f"The estimate's targets are {'met' if estimates_met else 'missed'}.")
    return 0 if steps_met and estimates_met else 1


if __name__ == "__main__":
    sys.exit(main())
