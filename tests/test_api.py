import asyncio
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import pytest

import pytest_commitarena
from pytest_commitarena import ArenaError, Budget, load_run, run_task
from pytest_commitarena.agent.loop import MAX_REMINDERS
from tests.support.results import write_run


def test_threads_share_one_budget(attempt, server):
    budget = Budget(max_cost=1, max_tokens=200)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: attempt(*["true"] * 9, budget=budget, price=(100, 100)), range(4)))
    assert "skipped" in {result.verdict for result in results}
    assert 0.5 < server.tokens_billed * 1e-4 == pytest.approx(budget.spent)
    assert sum(result.cost_usd for result in results) == pytest.approx(budget.spent)
    assert budget.spent <= 1


def test_it_works_inside_a_running_event_loop_as_in_a_notebook(attempt):
    async def cell():
        return attempt()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, cell()).result().steps == 1 + MAX_REMINDERS


def test_a_run_is_loaded_whole(tmp_path):
    results = load_run(write_run(tmp_path / "run", {"a": "+-"}))
    assert [(result.passed, "+x = 3" in result.patch) for result in results] == [(True, True), (False, True)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sandbx": "docker"}, "Did you mean `sandbox`"),
        ({"max_steps": 3}, "belongs to the budget"),
        ({"memory": 3}, "`memory` needs a size"),
    ],
)
def test_a_wrong_argument_is_explained(task, settings, message):
    with pytest.raises(ArenaError, match=message):
        run_task(task, "builtin/gold", **settings)


def test_every_public_name_is_there_and_typed():
    assert all(getattr(pytest_commitarena, name) for name in pytest_commitarena.__all__)
    assert resources.files("pytest_commitarena").joinpath("py.typed").is_file()
