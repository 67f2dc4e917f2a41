"""When a suite is started again after a hang or a crash, and when it is given up."""

from types import SimpleNamespace

import pytest

from pytest_commitarena.scoring.restarts import Restarts
from pytest_commitarena.scoring.runner import SuiteRun
from pytest_commitarena.scoring.supervision import CommandResult


@pytest.mark.parametrize(
    ("endings", "starts", "ended"),
    [
        (["crash", "crash", "done"], 3, "complete"),
        (["crash", "crash", "crash", "done"], 3, "stopped"),
        (["pause", "pause", "pause", "pause", "done"], 5, "complete"),
        (["crash", "crash", "time", "done"], 3, "time"),
    ],
)
def test_only_hangs_and_crashes_count_towards_the_limit(endings, starts, ended):
    run, seen = SuiteRun(), []
    restarts = Restarts(run, SimpleNamespace(max_stops=2))

    def start():
        ending = endings[len(seen)]
        seen.append(ending)
        if ending in ("crash", "time"):
            restarts.note_stop(CommandResult())
        if ending == "time":
            run.ended = "time"
        return ending != "done"

    restarts.repeat(start)
    assert (len(seen), run.ended) == (starts, ended)
