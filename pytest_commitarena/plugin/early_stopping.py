"""Decide which attempts `stop-early` leaves out.

The attempts come in rounds: one repeat of one task, for every contestant. A decision uses only the rounds before it,
and waits until all of them have ended. So it does not favour attempts that end quickly, it is the same with any number
of workers, and a resume reaches it again from the stored results. Meanwhile the other workers go on, so many workers
save less than few. Each shard decides from its own tasks.

A model is stopped when its chance of being first is under `BEHIND`. If it is cheaper than the pick and than every model
that is `_SURELY_CLOSE`, its chance of being as good must also be under `NO_BEST_BUY`. The run ends when the pick's
chance reaches `SETTLED`, or only one model is left. `benchmarks.decision` measures what these thresholds save and lose.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from pytest_commitarena.report.analysis.next_steps import possible_best_buy
from pytest_commitarena.report.analysis.rates import as_gated, fix_rate
from pytest_commitarena.report.analysis.recommendation import Outcomes, Recommendation
from pytest_commitarena.report.text.values import chance_text
from pytest_commitarena.runs.result import Attempt, Result
from pytest_commitarena.util.text import count

MIN_TASKS = 15
"""No model is stopped before it has finished this many tasks."""
BEHIND, NO_BEST_BUY, SETTLED = 0.04, 0.01, 0.98
_SURELY_CLOSE = 0.95
_ROUNDS_BETWEEN_DECISIONS, _GROWTH = 5, 1.05
"""Decisions are this many rounds apart, or this factor if that is more."""


@dataclass(frozen=True)
class _Stop:
    """From which round on a contestant's attempts are left out, and why."""

    first_round: int
    reason: str


class EarlyStopping:
    """Follows a run's results, and says which attempts need not be made. Its caller keeps threads apart."""

    def __init__(
        self,
        attempts: Sequence[Attempt],
        models: Collection[str],
        stored: Iterable[Result] = (),
        announce: Callable[[str], object] = lambda _: None,
        min_rate: float | None = None,
        gate_rate: str = "confirmed",
    ) -> None:
        """`attempts` are the selected ones, in order. `models` names the contestants that are no controls.

        `stored` has the run folder's results, oldest first. `announce` gets a sentence for each decision.
        With the gate `min_rate`, a model goes on until its interval lies on one side of that.
        """
        rounds: dict[tuple[str, int], list[Attempt]] = {}
        for attempt in attempts:
            rounds.setdefault((attempt.task_id, attempt.number), []).append(attempt)
        self._rounds = list(rounds.values())
        self._round_of = {attempt: index for index, group in enumerate(self._rounds) for attempt in group}
        self._contestants = {attempt.contestant for attempt in attempts}
        self._models = self._contestants.intersection(models)
        self._announce = announce
        self._min_rate, self._gate_rate = min_rate, gate_rate
        self._stops: dict[str, _Stop] = {}
        self._rounds_ended, self._next_decision = 0, MIN_TASKS
        self._results = {result.key: result for result in stored if result.key in self._round_of}
        self._resume()

    def add(self, result: Result) -> None:
        self._results[result.key] = result
        self._advance()

    def reason_to_leave_out(self, attempt: Attempt) -> str | None:
        """Return why the attempt need not be made, or None if it should be."""
        stop = self._stops.get(attempt.contestant)
        return stop.reason if stop and self._round_of[attempt] >= stop.first_round else None

    def _resume(self) -> None:
        """Repeat the decisions of earlier runs, then forget the later attempts that will be made again.

        An earlier run counted an `error` as ended. Waiting for its retry would let workers pay for what was left out.
        """
        self._advance()
        last = max((stop.first_round for stop in self._stops.values()), default=0)
        self._results = {
            attempt: result
            for attempt, result in self._results.items()
            if result.is_finished or self._round_of[attempt] < last
        }
        self._rounds_ended, self._next_decision = last, _decision_after(last)
        self._advance()

    def _advance(self) -> None:
        """Pass over the rounds that have ended, and decide where a decision is due."""
        while self._rounds_ended < len(self._rounds) - 1 and len(self._running) > 1:
            if not all(map(self._has_ended, self._rounds[self._rounds_ended])):
                return
            self._rounds_ended += 1
            if self._rounds_ended == self._next_decision:
                self._next_decision = _decision_after(self._rounds_ended)
                self._decide()

    @property
    def _running(self) -> set[str]:
        return self._models - self._stops.keys()

    def _has_ended(self, attempt: Attempt) -> bool:
        """Return whether a decision need not wait for this attempt."""
        if attempt.contestant not in self._running:
            return True
        return attempt in self._results and not self._results[attempt].is_left_out

    def _decide(self) -> None:
        """Stop the models that are clearly behind, and everyone if the choice is settled."""
        results = [
            self._results[attempt]
            for group in self._rounds[: self._rounds_ended]
            for attempt in group
            if attempt in self._results and not self.reason_to_leave_out(attempt)
        ]
        outcomes = Outcomes.of(results)
        if outcomes is None or not outcomes.has_choice:
            return
        choice = outcomes.recommend()
        tried = {name for name in choice.chances if choice.tasks[name] >= MIN_TASKS}
        if choice.best not in tried:
            return
        after = f"after {count(choice.tasks[choice.best], 'task')}"
        behind = {name for name in self._running & tried if _is_clearly_behind(name, choice)}
        is_sure = choice.chances[choice.best] >= SETTLED and self._running <= tried
        undecided = {name for name in self._running if not self._is_gate_decided(name, results)}
        if not undecided and (is_sure or len(self._running - behind) < 2):
            chance = chance_text(choice.chances[choice.best])
            reason = f"the choice was settled {after}: {choice.best}, with a chance of {chance}."
            if (cheaper := possible_best_buy(choice)) not in (None, choice.best):
                reason += f" Whether the cheaper {cheaper} is as good is not settled; resume without stop-early to see."
            self._stop(self._contestants, reason)
            return
        for name in sorted(behind - undecided):
            self._stop([name], f"{name} was clearly behind {after}.")

    def _is_gate_decided(self, name: str, results: Sequence[Result]) -> bool:
        """Return whether the model's results already show that it is above the minimum rate, or below it."""
        if self._min_rate is None:
            return True
        own = [result for result in results if result.contestant == name]
        rate = fix_rate(as_gated(own, self._gate_rate), stopped_early=True)
        return rate.low is not None and rate.high is not None and not rate.low < self._min_rate <= rate.high

    def _stop(self, names: Iterable[str], reason: str) -> None:
        """Leave out the attempts of these contestants from the next round on."""
        stop = _Stop(self._rounds_ended, f"stop-early: {reason}")
        for name in names:
            self._stops.setdefault(name, stop)
        self._announce(stop.reason)


def _is_clearly_behind(name: str, choice: Recommendation) -> bool:
    """Return whether a model is almost surely neither the best nor the best buy."""
    if name == choice.best or choice.chances_of_first[name] >= BEHIND:
        return False
    good = [other for other, chance in choice.chances.items() if other == choice.best or chance >= _SURELY_CLOSE]
    rivals_cost = min(choice.costs[other] for other in good if other != name)
    return choice.chances[name] < NO_BEST_BUY or (
        choice.costs[name] >= rivals_cost and choice.best not in choice.unpriced
    )


def _decision_after(rounds: int) -> int:
    return max(MIN_TASKS, rounds + _ROUNDS_BETWEEN_DECISIONS, int(rounds * _GROWTH))
