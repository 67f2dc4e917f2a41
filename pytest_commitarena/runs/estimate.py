"""Estimate what a run's attempts will cost and how long they will take.

An estimate starts from public attempts, at the contestant's prices and limits, and the folder's results correct it:
first those of an earlier row of the same model, or else other models' tokens at this model's prices, then its own.
`benchmarks.public_attempts` measures the start and the use of a row's own results. What other rows add is judgement,
as are caching, outside agents' instructions, the harness `diff` and time. `side-models` count once there are results.

Costs are skewed, so an uncertainty here is a variance of the cost's logarithm, and a range is a factor either way.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, geometric_mean, variance
from typing import NamedTuple

from pytest_commitarena.agent.conversation import prompt_room
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.contestants.oneshot import MAX_CODE
from pytest_commitarena.models.endpoints import Endpoint, default_reply, reply_limit
from pytest_commitarena.models.prices import HIDDEN_TOKENS, Price
from pytest_commitarena.runs.folder import AttemptSummary
from pytest_commitarena.runs.manifest import StoredRow
from pytest_commitarena.runs.resolution import ResolvedContestant
from pytest_commitarena.runs.result import Attempt
from pytest_commitarena.tasks.model import Task
from pytest_commitarena.util.text import count

PUBLIC_BASIS = "public attempts"
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(0.95)  # A range is meant to hold the cost 9 times in 10.
_TASKS_FOR_SPREAD = 20  # Fewer tasks often miss the rare long attempt, and so understate how much costs vary.
_ITERATIONS = 50

# These are judgement. The public attempts have one harness and one kind of task, so they cannot measure them.
_PROJECT_VARIANCE = 0.5**2  # How far a project's tasks and harness move the cost of all models alike.
_LIMITS_VARIANCE = 0.3**2 / 2  # How far a row's limits move its model's cost, beyond what its steps explain.
_CACHE_HITS, _AFTER_ELIDING = 0.9, 0.6
_TOKENS_PER_SECOND, _SECONDS_PER_STEP, _CHARACTERS_PER_TOKEN = 50, 3, 4
_OUR_PROMPT, _OUTSIDE_AGENTS_PROMPT = 1500, 15_000  # In tokens. Ours includes the failing tests' output.
_DIFF_REPLY, _DIFF_REPLY_WITH_REASONING = 1000, 5000


@dataclass(frozen=True)
class Calibration:
    """The typical lengths of attempts and the spread of their costs, as `benchmarks.public_attempts` fits them.

    The defaults are drawn from the SWE-bench team's results for 24 models on SWE-bench Verified (CC BY-NC 4.0).
    """

    steps: tuple[int, ...] = (5, 9, 11, 13, 15, 17, 20, 23, 25, 28, 31, 35, 38, 43, 48, 54, 62, 72, 92, 174)
    """The lengths of attempts, each as likely as the others."""
    step_tokens: float = 434
    """What a step adds to the conversation: the reply, and the output of its command."""
    model_variance: float = 0.37
    """Between models, of their mean cost once their prices are allowed for."""
    task_spread: float = 1.69
    """The variance of one model's costs between tasks, over the square of their mean."""


PUBLIC = Calibration()


class _Tokens(NamedTuple):
    """What an attempt uses over all its calls. `cached` is a part of `sent`."""

    sent: float
    cached: float
    received: float
    last_prompt: float


@dataclass(frozen=True)
class Workload:
    """A contestant's prices and limits, from which the use of a typical attempt follows."""

    price: Price
    max_steps: int
    first_prompt: int = 2000
    max_reply: int | None = None
    max_prompt: int | None = None
    reply: int | None = None
    """Tokens in a typical reply, where that is not an agent's step."""
    calibration: Calibration = PUBLIC

    def cost(self, steps: int) -> float:
        """Return the cost of an attempt of that many steps, in USD."""
        used = _tokens(self, steps)
        return self.price.of(round(used.sent), round(used.received), round(used.cached))

    def mean_cost(self, at_least: int = 0) -> float:
        """Return the mean cost of an attempt, among those that take `at_least` so many steps."""
        return fmean(map(self.cost, self._lengths(at_least)))

    def mean_seconds(self) -> float:
        """Return the mean time of an attempt's calls and commands."""
        received = fmean(_tokens(self, steps).received for steps in self._lengths())
        return fmean(self._lengths()) * _SECONDS_PER_STEP + received / _TOKENS_PER_SECOND

    def reservation(self, reply: int) -> float:
        """Return the most that one call reserves under the cap, in all but the longest tenth of attempts.

        The first call reserves a token for each byte, and later ones about as many as the provider counted.
        """
        lengths = self._lengths()
        late = round(_tokens(self, lengths[len(lengths) * 9 // 10]).last_prompt)
        return self.price.worst(max(self.first_prompt * _CHARACTERS_PER_TOKEN, late) + HIDDEN_TOKENS, reply)

    def cost_of_tokens(self, used: AttemptSummary) -> float:
        """Return what an attempt's tokens would have cost at these prices."""
        usual = _tokens(self, used.steps)
        return self.price.of(used.tokens_in, used.tokens_out, round(used.tokens_in * usual.cached / usual.sent))

    def limit_factor(self, steps: int, old_limit: int) -> float:
        """Return the factor by which `max_steps` changes the cost of an attempt that took `steps` under `old_limit`."""
        if old_limit <= steps < self.max_steps:
            return self.mean_cost(at_least=steps) / self.cost(steps)
        return self.cost(min(steps, self.max_steps)) / self.cost(steps)

    def _lengths(self, at_least: int = 0) -> list[int]:
        longer = [steps for steps in self.calibration.steps if steps >= at_least] or [at_least]
        return [min(steps, self.max_steps) for steps in longer]


@functools.lru_cache(maxsize=4096)
def _tokens(workload: Workload, steps: int) -> _Tokens:
    """Add up the tokens of a conversation that grows for `steps` steps, and is sent again at each."""
    step = workload.calibration.step_tokens
    output = step * 2 / 3
    reply = min(workload.reply or step - output, workload.max_reply or math.inf)
    room = workload.max_prompt or math.inf
    prompt = min(workload.first_prompt, room)
    sent = cached = unchanged = last = 0.0
    for _ in range(steps):
        sent, cached, last = sent + prompt, cached + unchanged * _CACHE_HITS, prompt
        unchanged, prompt = prompt, prompt + reply + output
        if prompt > room:  # Old output is left out, so the cache no longer matches.
            unchanged, prompt = 0, room * _AFTER_ELIDING
    return _Tokens(sent, cached, steps * reply, last)


@dataclass(frozen=True)
class Range:
    """A low, a typical and a high value. The typical one is as likely to be too high as too low."""

    low: float = 0
    typical: float = 0
    high: float = 0

    def __add__(self, other: Range) -> Range:
        """Add two ranges. The ends are added too, as models tend to be cheap or expensive on the same tasks."""
        return Range(self.low + other.low, self.typical + other.typical, self.high + other.high)


@dataclass(frozen=True)
class Sample:
    """What one row's attempts cost, with one figure for each task. All figures are above zero."""

    finished: Sequence[float] = ()
    stopped: Sequence[float] = ()
    """Spent on attempts that were stopped, as at the cap. These would have cost more, and tend to be the long ones."""


@dataclass(frozen=True)
class Estimate:
    """The mean cost of a row's attempts, with the variance of its logarithm."""

    mean: float
    variance: float
    task_spread: float

    @classmethod
    def without_results(cls, mean: float, calibration: Calibration = PUBLIC) -> Estimate:
        """Return the estimate to start from: `mean`, as uncertain as models and projects differ."""
        return cls(mean, calibration.model_variance + _PROJECT_VARIANCE, calibration.task_spread)

    def given(self, sample: Sample, unshared: float = 0) -> Estimate:
        """Return this estimate combined with results, each weighed by how sure it is.

        For another row's results, `unshared` is the part of each row's variance of which the other tells nothing.
        A stopped attempt counts as the mean of attempts that cost at least as much. That depends on the answer, which
        is therefore found by iteration.
        """
        finished, stopped = sample.finished, sample.stopped
        size = len(finished) + len(stopped)
        if not size:
            return self
        spread = self.task_spread
        if len(finished) >= _TASKS_FOR_SPREAD:
            own = variance(finished) / fmean(finished) ** 2
            spread = (own * len(finished) + spread * _TASKS_FOR_SPREAD) / (len(finished) + _TASKS_FOR_SPREAD)
        mean, noise = self.mean, math.log1p(spread / size)
        for _ in range(_ITERATIONS if stopped else 1):
            total = sum(finished) + sum(_mean_above(cost, mean, spread) for cost in stopped)
            # The mean of a few skewed costs is more often under the true one than over it.
            gap = math.log(total / size / self.mean) + noise / 2 * len(finished) / size
            # Results that are further off than chance explains show that we were too sure.
            shared = max(self.variance - unshared, gap**2 - noise - unshared)
            mean = self.mean * math.exp(gap * shared / (shared + noise + unshared))
        # An attempt that was stopped early says little.
        known = len(finished) + sum(_NORMAL.cdf(_standard_score(cost, mean, spread)) for cost in stopped)
        noise = math.log1p(spread / max(known, 1e-6)) + unshared
        return Estimate(mean, unshared + 1 / (1 / shared + 1 / noise), self.task_spread if unshared else spread)

    def total(self, attempts: int, tasks: int) -> Range:
        """Return the cost of `attempts` on `tasks` different tasks. Repeats of a task are taken to cost alike."""
        if not attempts:
            return Range()
        noise = math.log1p(self.task_spread / tasks)
        typical = attempts * self.mean * math.exp(-noise / 2)
        factor = math.exp(_Z * math.sqrt(self.variance + noise))
        return Range(typical / factor, typical, typical * factor)


def _standard_score(cost: float, mean: float, spread: float) -> float:
    """Return the standard score of `cost` in a log-normal distribution."""
    deviation = math.sqrt(math.log1p(spread))
    return math.log(cost / mean) / deviation + deviation / 2


def _mean_above(cost: float, mean: float, spread: float) -> float:
    """Return the mean of the part of a log-normal distribution that lies above `cost`."""
    score, deviation = _standard_score(cost, mean, spread), math.sqrt(math.log1p(spread))
    if score > 5:  # Too far out to compute, and there the mean is close to the bound.
        return cost * (1 + deviation / score)
    return mean * _NORMAL.cdf(deviation - score) / _NORMAL.cdf(-score)


@dataclass
class RowEstimate:
    """What one contestant has left to do, and what that will take."""

    basis: str = "calls no model"
    """What the cost rests on, in a few words."""
    attempts: list[Attempt] = dataclasses.field(default_factory=list)
    """Selected and not finished."""
    to_pay: set[Attempt] = dataclasses.field(default_factory=set)
    """Those of them that will make paid calls."""
    each: Estimate | None = None
    """The cost of one attempt. None if the contestant is free."""
    is_measured: bool = False
    """Whether the cost rests on finished attempts of this very row."""
    reservation: float = 0
    """The room that one call needs under the cap."""
    full_reservation: float = 0
    """The same under a higher cap, which is more if the limit on a reply was lowered to suit this cap."""
    seconds: float = 0
    """For one attempt's calls and commands."""
    is_timed: bool = False
    max_calls: int | None = None

    def cost(self, among: Iterable[Attempt] | None = None) -> Range:
        """Return the cost of the attempts that are still to be paid for, or of those of them that are `among` these."""
        paid = self.to_pay if among is None else self.to_pay.intersection(among)
        return self.each.total(len(paid), len({one.task_id for one in paid})) if self.each else Range()


class RunEstimate:
    """The cost and time of a run's unfinished attempts, for each contestant and in total.

    `selected` is in the order in which the attempts will be made. `summaries` and `stored_rows` are the run folder's.
    """

    def __init__(
        self,
        contestants: Sequence[ResolvedContestant],
        tasks: Sequence[Task],
        selected: Sequence[Attempt],
        summaries: Mapping[Attempt, AttemptSummary],
        stored_rows: Sequence[StoredRow],
    ) -> None:
        self._tasks, self._selected, self._stored_rows = tasks, selected, stored_rows
        self._used: dict[tuple[str, str], list[tuple[str, AttemptSummary]]] = defaultdict(list)
        for attempt, summary in summaries.items():
            if summary.steps:
                self._used[attempt.contestant, attempt.harness_hash].append((attempt.task_id, summary))
        self.rows = {resolved.spec.label: self._estimate_row(resolved) for resolved in contestants}
        for attempt in selected:
            row, summary = self.rows[attempt.contestant], summaries.get(attempt) or AttemptSummary()
            if not summary.is_finished:
                row.attempts.append(attempt)
                if row.each and not summary.awaits_scoring:
                    row.to_pay.add(attempt)
        self.paid_rows = [row for row in self.rows.values() if row.to_pay]
        self.paid_attempts = sum(len(row.to_pay) for row in self.paid_rows)
        self.total = sum((row.cost() for row in self.paid_rows), Range())
        self.reservation = max((row.reservation for row in self.paid_rows), default=0)
        self.full_reservation = max((row.full_reservation for row in self.paid_rows), default=0)

    def attempts_within(self, usd: float, workers: int) -> int:
        """Return about how many paid attempts `usd` would finish. Those in progress when it runs out are lost."""
        each = {label: row.cost().typical / len(row.to_pay) for label, row in self.rows.items() if row.to_pay}
        affordable = 0
        for attempt in self._selected:
            if attempt not in self.rows[attempt.contestant].to_pay:
                continue
            usd -= each[attempt.contestant]
            if usd < 0:
                in_progress = min(workers, self.paid_attempts - affordable) - 1
                return max(affordable - in_progress // 2, 0)
            affordable += 1
        return affordable

    def seconds(self, workers: int) -> float:
        """Return the time for the models' calls and commands. Building environments and scoring are left out."""
        total = slowest = 0.0
        for row in self.rows.values():
            if row.attempts:
                own = row.seconds * len(row.attempts)
                total += own
                slowest = max(slowest, row.seconds, own / (row.max_calls or workers))
        return max(total / workers, slowest)

    def _estimate_row(self, resolved: ResolvedContestant) -> RowEstimate:
        spec, endpoint, this = resolved.spec, resolved.endpoint, resolved.stored_row
        if endpoint is None:
            return RowEstimate()
        workload = _workload(spec, endpoint, self._tasks)
        times = self._sample(this, lambda used: used.seconds)
        seconds = Estimate.without_results(workload.mean_seconds()).given(times).total(1, len(self._tasks)).typical
        row = RowEstimate("counted as free", max_calls=endpoint.max_calls)
        row.seconds, row.is_timed = min(seconds, spec.max_time), bool(times.finished)
        if not workload.mean_cost():
            return row

        start, row.basis = self._before_own_results(this, workload)
        # An attempt that was counted as free, before a price was given, is priced by its tokens.
        costs = self._sample(this, lambda used: used.cost_usd or workload.cost_of_tokens(used))
        row.each, row.is_measured = start.given(costs), bool(costs.finished)
        if costs.finished:
            row.basis = f"{count(len(costs.finished), 'task')} of its own"
        elif costs.stopped:
            row.basis = "its stopped attempts"
        row.reservation = row.full_reservation = workload.reservation(workload.max_reply or 0)
        if this.note:
            row.full_reservation = max(row.reservation, workload.reservation(default_reply(endpoint)))
        return row

    def _before_own_results(self, this: StoredRow, workload: Workload) -> tuple[Estimate, str]:
        """Return the estimate that public attempts and the folder's other rows give, and which of them it rests on.

        Of each model, the row with the same harness and prompt that finished most tasks counts.
        """
        best: dict[str | None, Sample] = {}  # None stands for this very model, with its endpoint and parameters.
        for row in self._stored_rows:
            is_this = (row.label, row.harness_hash) == (this.label, this.harness_hash)
            if is_this or (row.harness, row.context) != (this.harness, this.context):
                continue
            is_same = (row.model, row.api_base, row.params_hash) == (this.model, this.api_base, this.params_hash)
            sample = self._sample(row, functools.partial(_repriced, workload, row, is_same))
            model = None if is_same else row.model
            if sample.finished and len(sample.finished) >= len(best.get(model, Sample()).finished):
                best[model] = sample
        estimate = Estimate.without_results(workload.mean_cost())
        if None in best:
            return estimate.given(best[None], _LIMITS_VARIANCE), "its earlier row"
        if not best:
            return estimate, "a guess" if this.harness == "diff" else PUBLIC_BASIS
        each = [estimate.given(sample, PUBLIC.model_variance) for sample in best.values()]
        mean, unsure = geometric_mean(one.mean for one in each), fmean(one.variance for one in each)
        return Estimate(mean, unsure, estimate.task_spread), "other models here"

    def _sample(self, row: StoredRow, measure: Callable[[AttemptSummary], float]) -> Sample:
        """Return `measure` of a row's attempts, with one figure for each task, as repeats say little about others."""
        complete: dict[str, list[float]] = defaultdict(list)
        stopped: dict[str, list[float]] = defaultdict(list)
        for task_id, used in self._used[row.label, row.harness_hash]:
            if (figure := measure(used)) > 0:
                (complete if used.is_complete else stopped)[task_id].append(figure)
        finished = []
        for task_id, figures in complete.items():
            longer = [figure for figure in stopped.pop(task_id, ()) if figure > fmean(figures)]
            finished.append(fmean(figures + longer))
        return Sample(finished, [max(figures) for figures in stopped.values()])


def _repriced(workload: Workload, row: StoredRow, is_same_model: bool, used: AttemptSummary) -> float:
    """Return what an attempt of another row would have cost with the prices and the step limit of `workload`."""
    if not used.cost_usd:
        return 0  # A local model's use says little about a hosted one's.
    cost = used.cost_usd if is_same_model else workload.cost_of_tokens(used)
    return cost * workload.limit_factor(used.steps, row.limits.get("max_steps", workload.max_steps))


def _workload(spec: ContestantSpec, endpoint: Endpoint, tasks: Sequence[Task]) -> Workload:
    price = endpoint.price
    problems = [task.issue.body if task.issue and spec.prompt == "issue" else task.prompt for task in tasks]
    notes = spec.context.text if spec.context and spec.context.in_prompt else ""
    first = _OUR_PROMPT + round(fmean(map(len, problems)) + len(notes)) // _CHARACTERS_PER_TOKEN
    steps, reply = spec.max_steps, None
    if spec.harness == "diff":
        first += MAX_CODE // _CHARACTERS_PER_TOKEN
        steps, reply = 1, _DIFF_REPLY_WITH_REASONING if endpoint.reasons else _DIFF_REPLY
    elif spec.harness not in ("agent", "mini-swe-agent"):
        first += _OUTSIDE_AGENTS_PROMPT
    # Claude caches only when it is asked to, and OpenAI's protocol has no way to ask.
    if "claude" in endpoint.name.lower() and endpoint.provider == "openai":
        price = dataclasses.replace(price, cached=price.input)
    max_prompt = prompt_room(spec.window, spec.max_tokens)
    return Workload(
        price,
        max_steps=steps,
        first_prompt=min(first, max_prompt or first),
        max_reply=reply_limit(endpoint, spec.max_tokens, endpoint.window),
        max_prompt=max_prompt,
        reply=reply,
    )
