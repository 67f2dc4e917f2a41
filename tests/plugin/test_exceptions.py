"""An unexpected exception is an `error` with its traceback, its cost and no key."""

import pytest

from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.languages.python import Pytest
from pytest_commitarena.runs.service import AttemptService
from tests.support.sample import FIX
from tests.support.server import KEY

PLUGIN = """
import os
from pytest_commitarena.contestants.agent import Agent
from pytest_commitarena.runs.service import AttemptService

class PlannedFault(Exception):
    pass

class Faulty(Agent):
    def attempt(self, ctx):
        super().attempt(ctx)
        raise PlannedFault("in the contestant")

def pytest_commitarena_contestant(spec):
    return Faulty() if spec.model == "openai/m" else None

usual = AttemptService.submit

def submit(self, attempt, submission):
    if attempt.contestant == "openai/other":
        raise PlannedFault(f"in the controller, with {self.gateway.secrets}")
    usual(self, attempt, submission)

AttemptService.submit = submit
"""


def test_a_fault_in_a_contestant_or_the_controller_is_an_error_with_no_key(runs, server):
    (runs.cwd / "faulty.py").write_text(PLUGIN)
    server.scripts["m"] = server.scripts["other"] = [FIX]
    prices = ["--commitarena-price=openai/m=100,100", "--commitarena-price=openai/other=100,100"]
    done = runs(["m", "other"], "-n1", *prices, plugins="faulty.py", max_cost=50)
    assert runs.verdicts() == {"m": "error", "other": "error"}
    for line in runs.lines():
        assert "PlannedFault: in the con" in line["message"].partition("\n")[0]
        assert 'faulty.py", line' in line["message"]
    assert sum(line["cost_usd"] for line in runs.lines()) == pytest.approx(server.tokens_billed * 1e-4)
    assert KEY not in done.output + (runs.out / "results.jsonl").read_text() + (runs.out / "run.log").read_text()


@pytest.mark.parametrize(
    ("owner", "method", "kind"),
    [
        (Pytest, "run", KeyError),
        (Pytest, "prepare", FileNotFoundError),
        (Agent, "attempt", SystemExit),
        (AttemptService, "begin", RuntimeError),
        (AttemptService, "finish", RuntimeError),
    ],
)
def test_run_task_does_not_raise_it(attempt, monkeypatch, owner, method, kind):
    def faulty(*_):
        raise kind(f"with {KEY}")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(owner, method, faulty)
    result = attempt(FIX)
    assert result.verdict == "error"
    assert "in faulty" in result.message
    assert KEY not in result.message


def test_a_trajectory_that_cannot_be_stored_keeps_the_cost(attempt, monkeypatch, server):
    usual = Agent.attempt

    def odd(agent, ctx):
        changes = usual(agent, ctx)
        ctx.trajectory.repaired = [object()]
        return changes

    monkeypatch.setattr(Agent, "attempt", odd)
    result = attempt(FIX, price=(1, 1))
    assert (result.verdict, result.cost_usd) == ("error", pytest.approx(server.tokens_billed * 1e-6))
