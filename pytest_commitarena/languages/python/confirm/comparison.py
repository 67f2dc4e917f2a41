"""Compare what the observer saw of one test and its twins with a change and with the human fix.

A change that is compared has passed the test. So any result in which it differs from the human fix on the test's own
input is one that the test leaves open, and any result on which they agree there may be forced by an assertion.
Results are the descriptions that `recorder/observer/values.py` makes.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_commitarena.languages.python.confirm.observing import Call, Observation
from pytest_commitarena.languages.python.recorder.observer.twins import Twin
from pytest_commitarena.languages.python.recorder.observer.values import EQUALS_ANYTHING, UNKNOWN

FAILED = ("failed", "timeout")
_MAX_TWINS_SHOWN = 2

Place = tuple[str, int]
"""A call's site in the tests, and how many calls were made there before it."""
_MAX_SHOWN, _CONTEXT = 120, 30
_NOTHING: tuple[Any, ...] = (None, "", [], {"kind": "dict", "fields": {}})


@dataclass(frozen=True)
class Runs:
    """One test or twin, as it ran before the fix, with the human fix and with the change."""

    before: Observation | None
    """None if nothing could be loaded, or the run ended earlier."""
    human: Observation
    change: Observation

    def calls(self) -> Iterator[tuple[Place, Call, Any]]:
        """Yield the place of each call that both fixes got, the call with the human fix, and the change's result.

        Calls are paired only where they have the same arguments, and two runs that passed made as many.
        """
        for site, calls in self.human.calls.items():
            others = self.change.calls.get(site, [])
            if len(others) != len(calls) and self.both_pass():
                continue
            if calls != others and _sorted_values(calls) == _sorted_values(others):
                continue  # The test loops over a collection whose order differs.
            for number, (human, change) in enumerate(zip(calls, others, strict=False)):
                if human.variables == change.variables:
                    yield (site, number), human, change.value

    def both_pass(self) -> bool:
        return self.human.outcome == self.change.outcome == "passed"

    def shows_the_bug(self) -> bool:
        """Return whether it passes with the human fix, and not without it."""
        return self.human.outcome == "passed" and (not self.before or self.before.outcome in (*FAILED, "not loaded"))

    def confirms(self, tested: list[Call]) -> bool:
        """Return whether the two fixes agree on a call whose result the human fix alters, and that is not `tested`.

        If no call shows the bug, as where it lies in a constructor, the twin's own assertions have to.
        """
        altered, unreached = [], []
        for place, call, result in self.calls():
            is_known = UNKNOWN not in (call.value, result)
            agrees = is_known and call not in tested and alike(call.value, result)
            before = self.call_before(place)
            if before is None:
                unreached.append(agrees)
            elif not alike(before.value, call.value):
                altered.append(agrees)
        if altered:
            return any(altered)
        return any(unreached) or (self.shows_the_bug() and self.both_pass())

    def call_before(self, place: Place) -> Call | None:
        """Return the call at `place` before the fix, or None if the test did not get there."""
        site, number = place
        calls = self.before.calls.get(site, []) if self.before else []
        return calls[number] if number < len(calls) else None

    def seen_again(self, human: Observation, change: Observation) -> Runs:
        """Return it without all that differs in a second run of either fix."""
        always = [effect for effect in self.human.effects if effect in human.effects]
        return Runs(
            self.before,
            _seen_twice(self.human, human, effects=always),
            _seen_twice(self.change, change, effects=self.change.effects + change.effects),
        )


class FixComparison:
    """Compares a passing change with the human fix on one test and its twins."""

    def __init__(self, own: Runs, twins: dict[Twin, Runs]) -> None:
        """`own` are the runs of the test itself."""
        self.own, self.twins = own, twins
        self._agreed = {place: call for place, call, result in own.calls() if alike(call.value, result)}

    def counterexamples(self) -> list[str]:
        """Return a text for a missing result, each missing effect, and a few twins that the change gets wrong."""
        test = self.own.human.test
        texts = [f"{test}: {text}." for text in (self._missing_result(), *self._missing_effects()) if text]
        by_word: dict[str, str] = {}
        for twin in self.twins:
            if text := self._mistake_in(twin):
                by_word.setdefault(twin.old, f"{test}, with {_describe_twin(twin)}: {text}.")
        return texts + list(by_word.values())[:_MAX_TWINS_SHOWN]

    def differs(self) -> bool:
        """Return whether any result differs between the two fixes, be that a counterexample or not."""
        differs_itself = any(place not in self._agreed for place, _, _ in self.own.calls())
        return differs_itself or any(map(_returns_another_value, self.twins.values()))

    def unsettled_twins(self) -> list[Twin]:
        """Return the twins that stand in the way of confirming the change."""
        return [twin for twin, runs in self.twins.items() if _returns_another_value(runs) or self._mistake_in(twin)]

    def _missing_result(self) -> str:
        """Return a text for the first result that lacks a value of the human fix's, and differs in nothing else."""
        for _, call, result in self.own.calls():
            found = list(between(call.value, result))
            if found and all(difference.gives_nothing for difference in found):
                return _describe(call, result)
        return ""

    def _missing_effects(self) -> Iterator[str]:
        for effect in self.own.human.effects:
            if self.own.before and effect in self.own.before.effects and effect not in self.own.change.effects:
                yield f"the code {effect} before the fix and with the human fix, but not with the change"

    def _mistake_in(self, twin: Twin) -> str:
        """Return a text for what the change gets wrong in a twin, or "" if there is nothing."""
        runs = self.twins[twin]
        is_invalid = twin.swaps_case and runs.human.outcome != "passed"
        if runs.both_pass() or is_invalid:
            return ""
        differing = [
            (place, call, result)
            for place, call, result in runs.calls()
            if place in self._agreed and not alike(call.value, result)
        ]
        for place, call, result in differing:
            if not raised(call.value) and self._is_unfixed_or_constant(runs, place, call, result):
                return _describe(call, result)
        if not runs.shows_the_bug() or runs.change.outcome not in FAILED or self._may_be_out_of_range(twin):
            return ""
        if differing and not raised(differing[0][2]):
            return _describe(*differing[0][1:])
        failure = "hangs" if runs.change.outcome == "timeout" else f"fails it with {runs.change.failure}"
        return f"the change {failure}, and the human fix passes it"

    def _is_unfixed_or_constant(self, runs: Runs, place: Place, human: Call, result: Any) -> bool:
        """Return whether the change's `result` is the bug's, or the one for the test's own input."""
        sources = [(self.own.human, self._agreed[place]), (runs.before, runs.call_before(place))]
        for observation, call in sources:
            if not observation or not call or alike(call.value, human.value):
                continue
            if raised(result) and observation.failure != runs.change.failure:
                continue  # Another exception may well be the right answer to an invalid input.
            if alike(call.value, result):
                return True
        return False

    def _may_be_out_of_range(self, twin: Twin) -> bool:
        """Return whether a twin's number may be a 13th month: only the change refuses it, or passes its other twin."""
        if not twin.is_neighbour:
            return False
        own = self.twins[twin]
        if own.change.failed_with("ValueError") and own.before and not own.before.failed_with("ValueError"):
            return True
        others = (runs for other, runs in self.twins.items() if other.is_neighbour and other.old == twin.old)
        return any(runs.shows_the_bug() and runs.both_pass() for runs in others)


def _returns_another_value(runs: Runs) -> bool:
    """Return whether the change gives another value than the human fix. Either is free to refuse a varied input."""
    if runs.human.failed_with("AssertionError") and runs.change.outcome == "passed":
        return True  # This shows it where no call is seen, as for an attribute.
    return any(
        not raised(call.value) and not raised(result) and not alike(call.value, result)
        for _, call, result in runs.calls()
    )


def _seen_twice(first: Observation, second: Observation, *, effects: list[str]) -> Observation:
    """Return `first` with these `effects`, and with each part of a result that differs in `second` made unknown.

    It counts as skipped if the two ended differently.
    """
    calls = {}
    for site, earlier in first.calls.items():
        later = second.calls.get(site, [])
        values = [call.value for call in later] if len(later) == len(earlier) else [UNKNOWN] * len(earlier)
        calls[site] = [
            dataclasses.replace(call, value=stable_part(call.value, value))
            for call, value in zip(earlier, values, strict=True)
        ]
    outcome = first.outcome if first.outcome == second.outcome else "skipped"
    return dataclasses.replace(first, outcome=outcome, calls=calls, effects=effects)


def _sorted_values(calls: list[Call]) -> list[str]:
    return sorted(repr(call.value) for call in calls)


def _describe_twin(twin: Twin) -> str:
    old, new = (word if word.isdigit() else repr(word) for word in (twin.old, twin.new))
    return f"{old} in the other letter case" if twin.swaps_case else f"{old} changed to {new}"


def _describe(call: Call, result: Any) -> str:
    """Return a text with a call's input, and the first part in which the change's `result` differs."""
    difference = next(between(call.value, result)).shortened()
    code = call.code if len(call.code) <= 200 else f"{call.code[:200]}..."
    variables = " and ".join(f"{name} = {value}" for name, value in list(call.variables.items())[:3])
    subject = f"{code}{difference.path}, where {variables}," if variables else f"{code}{difference.path}"
    change, human = show(difference.change), show(difference.human)
    return f"{subject} is {change} with the change, and {human} with the human fix"


@dataclass(frozen=True)
class Difference:
    """A part of a result that the change gives otherwise than the human fix."""

    path: str
    """Where it is in the result, such as `[0].tokens[2]`. Empty for the whole result."""
    change: Any
    human: Any

    @property
    def gives_nothing(self) -> bool:
        """Whether the change has no value here, and the human fix has one. Zero and false are values of a change."""
        if self.change == EQUALS_ANYTHING:
            return True
        return self.change in _NOTHING and bool(self.human) and self.human not in _NOTHING and not raised(self.human)

    def shortened(self) -> Difference:
        """Return it so that two long lists or strings start near the place where they first differ."""
        kind = _kind(self.human)
        is_long = max(len(_show(self.change)), len(_show(self.human))) > _MAX_SHOWN
        if not is_long or kind != _kind(self.change) or kind not in ("list", "str"):
            return self
        same = sum(1 for _ in itertools.takewhile(bool, map(alike, self.change, self.human)))
        start = same - _CONTEXT if kind == "str" else same
        return Difference(f"{self.path}[{start}:]", self.change[start:], self.human[start:]) if start > 0 else self


def between(human: Any, change: Any, path: str = "") -> Iterator[Difference]:
    """Yield the parts in which two results differ, apart from unknown parts and the rounding of numbers."""
    if UNKNOWN in (human, change) or human == change:
        return
    kind = _kind(human) if _kind(human) == _kind(change) else None
    if kind == "list" and len(human) == len(change):
        for number, (item, other) in enumerate(zip(human, change, strict=True)):
            yield from between(item, other, f"{path}[{number}]")
    elif kind == "dict" and human["fields"].keys() == change["fields"].keys():
        for key, item in human["fields"].items():
            yield from between(item, change["fields"][key], f"{path}[{show(json.loads(key))}]")
    elif kind == "object" and human["name"] == change["name"]:
        for name, field in human["fields"].items():  # An attribute that is not stored may be a property.
            yield from between(field, change["fields"].get(name, UNKNOWN), f"{path}.{name}")
    elif not (kind == "number" and _is_rounding(human, change)):
        yield Difference(path, change, human)


def alike(one: Any, other: Any) -> bool:
    return next(between(one, other), None) is None


def raised(value: Any) -> bool:
    """Return whether `value` stands for an exception."""
    return _kind(value) == "no result"


def stable_part(one: Any, other: Any) -> Any:
    """Return a result that was seen twice, with each part that differed between the runs made unknown."""
    if one == other:
        return one
    if _kind(one) == _kind(other) == "list" and len(one) == len(other):
        return list(map(stable_part, one, other))
    if _kind(one) == _kind(other) in ("object", "dict") and one["fields"].keys() == other["fields"].keys():
        return {
            **one,
            "fields": {key: stable_part(value, other["fields"][key]) for key, value in one["fields"].items()},
        }
    return UNKNOWN


def show(value: Any) -> str:
    """Return a result as a short text, much as Python would print it."""
    text = _show(value)
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def _show(value: Any) -> str:
    kind = _kind(value)
    if kind == "list":
        return f"[{', '.join(map(_show, value))}]"
    if kind == "dict":
        items = (f"{_show(json.loads(key))}: {_show(item)}" for key, item in value["fields"].items())
        return f"{{{', '.join(items)}}}"
    if kind == "object":  # Its longest text says most about it.
        texts = [field for field in value["fields"].values() if isinstance(field, str)]
        return f"<{value['name']} {max(texts, key=len)!r}>" if texts else f"<{value['name']}>"
    return str(value.get("text", "...")) if isinstance(value, dict) else repr(value)


def _kind(value: Any) -> str:
    """Return the kind of a description: `number`, `str`, `list`, `NoneType`, or that which a dict names."""
    if isinstance(value, dict):
        return str(value["kind"])
    return "number" if isinstance(value, int | float) else type(value).__name__


def _is_rounding(one: float, other: float) -> bool:
    return float in (type(one), type(other)) and math.isclose(one, other, rel_tol=1e-6, abs_tol=1e-9)
