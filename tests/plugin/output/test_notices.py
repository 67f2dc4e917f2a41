"""What a run says about money before it spends any."""

import re

import pytest

from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.plugin.output.notices import round_up
from tests.support.results import write_run
from tests.support.sample import FIX

PRICE = "openai/m=3,15"
DRY = "--commitarena-dry-run"
WARNING = "is unlikely to cover this run"


def suggested_cap(done):
    return float(re.search(r"Set `max-cost` to ([\d.]*\d)", done.text)[1])


def test_a_low_cap_is_named_once_for_the_selected_attempts(runs):
    done = runs(["m"], "-q", "-n2", "-k", "not r3", price=PRICE, repeat=3, max_cost=0.001, max_tokens=1000)
    assert done.text.count(WARNING) == 1
    assert "It may buy none of the 2 paid attempts" in done.text
    assert done.text.index(WARNING) < done.text.index("[100%]")


def test_a_dry_run_gives_a_range_and_a_cap_that_is_enough_for_a_shards_share(runs, server, task):
    server.scripts = {"m": [FIX]}
    given = {"price": PRICE, "max_tokens": 1000}
    done = runs(["m"], DRY, "-q", "-n2", max_cost=0.01, **given)
    assert f"{task.id}[openai/m]" in done.output
    typical, low, _, high = done.text.partition("openai/m 1 ")[2].replace("$", "").split()[:4]
    assert 0 < float(low) < float(typical) < float(high)
    assert f"total 1 ${typical} ${low} to ${high}" in done.text
    assert "with 2 workers" in done.text
    assert max(map(len, done.output.partition("nothing was spent")[2].splitlines())) <= 80
    assert (done.status, server.requests, runs.out.exists()) == (0, [], False)

    given |= {"repeat": 4, "shard": "1/4"}
    cap = suggested_cap(runs(["m"], DRY, max_cost=0.01, **given))
    assert cap == pytest.approx(4 * suggested_cap(done), rel=0.1)
    assert "max-cost" not in runs(["m"], "-q", max_cost=cap, **given).text
    assert runs.verdicts() == {"m": "pass"}


def test_a_changed_setting_or_alias_is_named_with_what_it_repeats(runs, server):
    server.scripts = {"m": [FIX]}
    given = {"price": PRICE, "max_cost": 50}
    runs(["m"], max_steps=7, **given)
    done = runs(["m"], "-q", max_steps=9, **given)
    assert "max-steps from 7 to 9. That repeats 1 finished attempt, for about $" in done.text
    hashes = {line["harness_hash"] for line in runs.lines()}
    assert [f"openai/m+{one[:6]}" in done.output for one in hashes] == [True, True]

    Ledger(50, runs.out / "ledger.jsonl").reserve(49.9)
    (runs.cwd / "alias.yaml").write_text("models: [{model: openai/m, alias: new}]")
    done = runs([], DRY, "--commitarena-models=new", config="alias.yaml", repeat=2, **given)
    assert "alias from openai/m to new. That repeats 1 finished attempt, for about $" in done.text
    assert re.search(r"new 2 \$.* its earlier row", done.text)
    assert suggested_cap(done) > 50


def test_a_dry_run_names_a_damaged_folder(runs):
    (write_run(runs.out, {"a": "+"}) / "results.jsonl").write_text("{\n")
    done = runs(["m"], DRY)
    assert done.status == pytest.ExitCode.USAGE_ERROR
    assert "line 1, is damaged" in done.text


def test_a_suggested_cap_is_rounded_up():
    assert [round_up(usd) for usd in (0.001, 0.234, 1.1, 9.91, 12.01, 1234)] == [0.01, 0.24, 1.1, 10, 13, 1300]
