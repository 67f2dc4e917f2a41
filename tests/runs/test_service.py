"""The controller's side of an attempt, on a real run folder, with no sandbox and no provider."""

import dataclasses
import errno
import logging
import threading

import pytest

from pytest_commitarena.agent.conversation import Trajectory
from pytest_commitarena.contestants.base import ContestantSpec
from pytest_commitarena.errors import ArenaError
from pytest_commitarena.languages.conventions import BUILT_IN
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.models.endpoints import Endpoint
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.prices import Price
from pytest_commitarena.models.session import Usage
from pytest_commitarena.runs.folder import RunFolder
from pytest_commitarena.runs.manifest import Manifest
from pytest_commitarena.runs.result import Attempt, Submission, bare_result
from pytest_commitarena.runs.service import AttemptService
from pytest_commitarena.tasks.model import to_edits
from pytest_commitarena.util import records
from pytest_commitarena.util.trees import File
from tests.support.results import make_task

KEY = "sk-a-secret-of-this-test"
TASK = make_task(1)
SPEC = ContestantSpec("m", "openai/m", harness_hash="hash", prompt_hash="prompts")
ATTEMPT = Attempt(TASK.id, "m", 1, "hash")
REQUEST = ChatRequest([{"role": "user", "content": "Fix it."}])
SUBMISSION = Submission(Trajectory([{"role": "assistant", "content": "Done."}]), to_edits({"a": File(b"1\n")}))
USAGE = Usage(**{field.name: number for number, field in enumerate(dataclasses.fields(Usage), 1)})
"""Every field has a value of its own."""


class FixedUsageGateway(Gateway):
    """Calls no provider. After any call, the attempt has used `USAGE`."""

    def chat(self, session, request):
        session.usage = dataclasses.replace(USAGE)


class Runs:
    """Starts one run after another in one folder."""

    def __init__(self, path):
        self.folder, self.announced = RunFolder(path), []

    def start(self, cap=100, task=TASK, spec=SPEC):
        self.folder.close()
        self.folder = RunFolder(self.folder.path)
        self.folder.open(Manifest(), [task])
        endpoint = Endpoint("m", "openai", "m", None, Price.given((1, 1)), api_key=KEY)
        gateway = FixedUsageGateway(Ledger(cap), [endpoint])
        return AttemptService(gateway, [task], [spec], self.folder, on_result=self.announce, conventions=BUILT_IN)

    def announce(self, *told):
        self.announced.append(told)

    def submit(self):
        """Start a run, and take the attempt as far as handing in its change."""
        service = self.start()
        assert service.begin(ATTEMPT) is None
        service.chat(ATTEMPT, REQUEST)
        service.submit(ATTEMPT, SUBMISSION)
        return service

    def lines(self):
        return [result for result, _ in self.folder.read_results()]


@pytest.fixture
def history(tmp_path):
    runs = Runs(tmp_path)
    yield runs
    runs.folder.close()


def finish(service, verdict, **more):
    return service.finish(bare_result(ATTEMPT, SPEC, verdict, **more))


def test_a_result_gets_all_of_its_attempts_usage_and_its_files(history):
    service = history.submit()
    assert service.unfinished == [ATTEMPT]
    result = finish(service, "pass")
    assert {name: getattr(result, name) for name in vars(USAGE)} == vars(USAGE)
    assert b"Done." in history.folder.read(result.trajectory_file)
    assert b"+1" in history.folder.read(result.changes_file)
    assert (history.lines(), history.announced, service.unfinished) == ([result], [(result, False)], [])
    assert list(history.folder.path.glob("unscored/*")) == []


def test_a_finished_attempt_is_replayed_even_with_no_money_left(history):
    result = finish(history.submit(), "fail")
    service = history.start(cap=0)
    assert service.begin(ATTEMPT) == result
    assert (history.lines(), history.announced[-1], service.unfinished) == ([result], (result, True), [])


def test_an_error_without_a_change_is_made_again(history):
    service = history.start()
    service.begin(ATTEMPT)
    result = finish(service, "error")
    assert (result.trajectory_file, result.changes_file) == (None, None)
    assert history.start().begin(ATTEMPT) is None


@pytest.mark.parametrize("is_new_run", [True, False])
def test_a_change_whose_scoring_failed_is_scored_again_and_billed_once(history, is_new_run):
    service = history.submit()
    for verdict in ("error", "error"):
        finish(service, verdict)
        service = history.start(cap=0) if is_new_run else service
        assert service.begin(ATTEMPT) == SUBMISSION
    finish(service, "pass")
    cost = USAGE.cost_usd
    assert [(line.cost_usd, line.carried_usd) for line in history.lines()] == [(cost, 0), (0, cost), (0, cost)]


def test_after_a_kill_the_scored_line_has_the_cost_and_the_prompt_of_its_change(history):
    history.submit()
    service = history.start(spec=dataclasses.replace(SPEC, prompt_hash="a later release's"))
    assert service.begin(ATTEMPT) == SUBMISSION
    result = finish(service, "pass")
    assert (result.cost_usd, result.carried_usd, result.prompt_hash) == (USAGE.cost_usd, 0, "prompts")
    assert history.folder.read(result.changes_file)


def test_an_unscored_change_is_not_used_for_a_task_that_has_changed(history):
    history.submit()
    assert history.start(task=dataclasses.replace(TASK, prompt="Another problem.")).begin(ATTEMPT) is None


def test_an_attempt_whose_first_call_cannot_fit_the_cap_is_skipped(history):
    service = history.start(cap=0.001)
    result = service.begin(ATTEMPT)
    assert (result.verdict, result.stop_reason, result.cost_usd) == ("skipped", "budget", 0)
    assert (history.lines(), service.unfinished) == ([result], [])


def test_a_full_disk_halts_the_run_but_keeps_the_attempt_in_flight(history, monkeypatch):
    service, write = history.start(), records.write_atomically

    def write_if_there_is_room(path, data):
        if (history.folder.path / ".spare").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, data)

    monkeypatch.setattr(records, "write_atomically", write_if_there_is_room)
    service.begin(ATTEMPT)
    service.submit(ATTEMPT, SUBMISSION)
    with pytest.raises(ArenaError, match="No space left"):
        service.chat(ATTEMPT, REQUEST)
    assert history.folder.read(finish(service, "pass").changes_file)
    refused = service.begin(dataclasses.replace(ATTEMPT, number=2))
    assert (refused.verdict, "No space left" in refused.message) == ("error", True)
    assert ([line.verdict for line in history.lines()], service.unfinished) == (["pass"], [])


def test_an_abandoned_attempt_is_recorded_once_with_its_cost_and_makes_no_more_calls(history):
    service = history.submit()
    service.abandon(ATTEMPT, "Its worker died.", 0)
    service.abandon(ATTEMPT, "Again.", 0)
    (line,) = history.lines()
    assert (line.verdict, line.stop_reason, line.message) == ("error", "interrupted", "Its worker died.")
    assert line.cost_usd == USAGE.cost_usd
    with pytest.raises(ArenaError, match="given up"):
        service.chat(ATTEMPT, REQUEST)


def test_the_next_worker_takes_over_the_change_of_one_that_died(history):
    service = history.submit()
    service.abandon_soon(ATTEMPT, "Its worker died.")
    assert service.begin(ATTEMPT) == SUBMISSION
    assert finish(service, "pass").carried_usd == USAGE.cost_usd


def test_nothing_is_opened_for_a_worker_that_is_gone(history):
    service, gone = history.start(), threading.Event()
    gone.set()
    with pytest.raises(ArenaError, match="given up"):
        service.begin(ATTEMPT, gone)
    assert service.unfinished == []


def test_the_log_follows_an_attempt_and_no_key_reaches_it_or_the_results(history, caplog, monkeypatch):
    logger = logging.getLogger(AttemptService.__module__)
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    monkeypatch.setattr(logger, "propagate", False)
    with caplog.at_level(logging.INFO, logger.name):
        history.submit().abandon(ATTEMPT, f"It died of {KEY}.", 0)
    events = [record.getMessage() for record in caplog.records if record.name == logger.name]
    assert [event.split()[:2] for event in events] == [
        [f"{ATTEMPT.name}:", word] for word in ("begun", "submitted", "abandoned.", "recorded")
    ]
    assert KEY not in "".join(events) + history.lines()[0].message
