"""What a run says about money before it spends any."""

import re

import pytest

from tests.support.sample import FIX

PRICE = "openai/m=3,15"
WARNING = "is unlikely to cover this run"


def suggested_cap(done):
    return float(re.search(r"Set `max-cost` to ([\d.]*\d)", done.text)[1])


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_low_cap_is_named_once_for_the_selected_attempts(runs, workers):
    done = runs(["m"], "-q", "-n", workers, "-k", "not r3", price=PRICE, repeat=3, max_cost=0.001, max_tokens=1000)
    assert done.text.count(WARNING) == 1
    assert "It may buy none of the 2 paid attempts" in done.text
    assert done.text.index(WARNING) < done.text.index("[100%]")


def test_the_suggested_cap_is_enough_and_a_shard_gets_its_share(runs, server):
    server.scripts = {"m": [FIX]}
    given = {"price": PRICE, "max_tokens": 1000}
    whole = suggested_cap(runs(["m"], "--commitarena-dry-run", max_cost=0.01, **given))
    given |= {"repeat": 4, "shard": "1/4"}
    cap = suggested_cap(runs(["m"], "--commitarena-dry-run", max_cost=0.01, **given))
    assert cap == pytest.approx(4 * whole, rel=0.1)
    assert "max-cost" not in runs(["m"], "-q", max_cost=cap, **given).text
    assert runs.verdicts() == {"m": "pass"}


def test_free_models_get_no_warning(runs):
    assert WARNING not in runs(["m"], "-q", max_cost=0).text


def test_a_changed_setting_is_named_with_what_it_repeats(runs, server):
    server.scripts = {"m": [FIX]}
    given = {"price": PRICE, "max_cost": 50}
    runs(["m"], max_steps=7, repeat=2, **given)
    assert "openai/m 1 $" in runs(["m"], "--commitarena-dry-run", max_steps=7, repeat=3, **given).text
    for more in (["--commitarena-dry-run"], []):
        done = runs(["m"], "-q", "-k", "not r2", *more, max_steps=9, repeat=3, **given)
        assert "max-steps from 7 to 9. That repeats 1 finished attempt, for about $" in done.text


def test_a_dry_run_names_a_damaged_folder(runs):
    runs(["builtin/noop"])
    (runs.out / "results.jsonl").write_text("{\n")
    done = runs(["m"], "--commitarena-dry-run")
    assert done.status == pytest.ExitCode.USAGE_ERROR
    assert "line 1, is damaged" in done.text
