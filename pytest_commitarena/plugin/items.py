"""List a run's attempts in their order, and make one pytest item of each."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path

import pytest

from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.plugin import internals
from pytest_commitarena.report.analysis.attempts import check_status, is_doubted
from pytest_commitarena.report.text.attempt import explain_counterexamples
from pytest_commitarena.runs.result import LEFT_OUT, Attempt, Result, explain
from pytest_commitarena.tasks.model import LABELS
from pytest_commitarena.util import cache
from pytest_commitarena.util.text import printable

NODE_ID_PREFIX = "commitarena::"
_COUNTEREXAMPLES = "counterexamples"
"""The name of the section of a passed item's report that has its counterexamples and its diff."""


def ordered_attempts(
    task_ids: Sequence[str],
    specs: Sequence[ContestantSpec],
    repeat: int,
    shard: tuple[int, int] | None,
    *,
    shuffle: bool = False,
) -> Iterator[Attempt]:
    """Yield the attempts of a run, or of its shard, in the order in which they are made. All workers get the same.

    All contestants get a task before any gets the next, and they take turns at going first. So a run that is cut short
    has compared like with like. A shard takes whole rounds, for the same reason.

    `shuffle` gives the tasks a random order that depends only on their ids, so that the first ones are a fair sample.
    """
    index, shards = shard or (1, 1)
    rounds = [(task_id, number) for number in range(1, repeat + 1) for task_id in task_ids]
    rounds = rounds[index - 1 :: shards]
    if shuffle:
        rounds.sort(key=lambda one: (one[1], cache.digest("order", one[0])))
    for position, (task_id, number) in enumerate(rounds):
        for offset in range(len(specs)):
            spec = specs[(position + offset) % len(specs)]
            yield Attempt(task_id, spec.label, number, spec.harness_hash)


class AttemptItem(pytest.Item):
    """The pytest item for one attempt.

    The attempt is made in `setup`, because pytest's outcome "error" means that a set-up failed.
    """

    attempt: Attempt
    make: Callable[[Attempt], Result]
    explanation: str | None = None
    _is_pass = False

    def setup(self) -> None:
        """Make the attempt. The verdicts `skipped` and `error` end the item here."""
        result = self.make(self.attempt)
        self._is_pass = result.passed
        self.explanation = None if result.passed else explain(result)
        self.user_properties += _properties(result)
        if is_doubted(result):
            self.add_report_section("call", _COUNTEREXAMPLES, explain_counterexamples(result))
        if result.verdict == "skipped":
            internals.skip_at_item(result.message)
        if result.verdict == "error":
            pytest.fail(self.explanation or "", pytrace=False)

    def runtest(self) -> None:
        if not self._is_pass:
            pytest.fail(self.explanation or "", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Return the location that pytest shows for this item, which has no real file."""
        return self.config.rootpath / "commitarena", 0, self.name


def counterexamples_of(report: pytest.TestReport) -> str:
    """Return the counterexamples and the diff in a passed item's report, or "" if it has none."""
    return "".join(text for _, text in report.get_sections(f"Captured {_COUNTEREXAMPLES}"))


def is_left_out(report: pytest.TestReport) -> bool:
    return ("stop_reason", LEFT_OUT) in map(tuple, report.user_properties)


def _properties(result: Result) -> Iterator[tuple[str, object]]:
    """Yield the properties of an attempt's item, which the progress lines and JUnit XML show."""
    yield "verdict", result.verdict
    if result.is_left_out:
        yield "stop_reason", LEFT_OUT
    yield "cost_usd", result.price_usd
    for name in ("tokens_in", "tokens_out", "steps", "wall_time_s", "changed_lines", "human_changed_lines"):
        if (value := getattr(result, name)) is not None:
            yield name, value
    if status := check_status(result):
        yield "confirmation", status
    for example in result.counterexamples:
        yield "counterexample", printable(example)


class AttemptCollector:
    """A pytest plugin that collects one item for each attempt, in place of the project's tests.

    It is registered wherever items run: on each worker, or on the controller when there are none.
    """

    def __init__(
        self, attempts: Sequence[Attempt], labels: Mapping[str, Sequence[str]], make: Callable[[Attempt], Result]
    ) -> None:
        self._attempts, self._labels, self._make = attempts, labels, make

    def pytest_configure(self, config: pytest.Config) -> None:
        """Register each task label as a marker, so that `-m` can select it."""
        for label in {*LABELS, *(label for labels in self._labels.values() for label in labels)}:
            config.addinivalue_line("markers", f"{label}: {LABELS.get(label, 'a label of a task')}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        """Collect the attempts' items, and let `-k`, `-m` and other plugins select among them."""
        config = session.config
        if internals.has_workers(config):
            return None
        items: list[pytest.Item] = [self._item(session, attempt) for attempt in self._attempts]
        config.hook.pytest_collectreport(report=pytest.CollectReport("", "passed", None, list(items)))
        config.hook.pytest_collection_modifyitems(session=session, config=config, items=items)
        session.items, session.testscollected = items, len(items)
        config.hook.pytest_collection_finish(session=session)
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Show a failed attempt's explanation in place of a traceback."""
        report = yield
        if isinstance(item, AttemptItem) and report.failed and item.explanation:
            report.longrepr, item.explanation = item.explanation, None
        return report

    def _item(self, session: pytest.Session, attempt: Attempt) -> AttemptItem:
        item = AttemptItem.from_parent(session, name=attempt.name, nodeid=NODE_ID_PREFIX + attempt.name)
        item.attempt, item.make = attempt, self._make
        for label in self._labels.get(attempt.task_id, ()):
            item.add_marker(label)
        return item
