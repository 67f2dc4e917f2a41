"""The warning that a limit may have decided the ranking."""

import pytest

from tests.support.reports import leaderboard_of, report_json
from tests.support.results import write_run


def opening(tmp_path, second, **fields):
    """Return the answer's sentences, where the attempts of the model `b` have `fields`."""
    folders = [write_run(tmp_path / "a", {"a": "+++++-----"}), write_run(tmp_path / "b", {"b": second}, **fields)]
    return report_json(leaderboard_of(*folders))["finding"]


@pytest.mark.parametrize(
    ("fields", "setting"),
    [
        ({"stop_reason": "max_steps"}, "max-steps"),
        ({"stop_reason": "max_time"}, "max-time"),
        ({"stop_reason": "cut_off"}, "max-tokens"),
        ({"stop_reason": "agent_failed", "cut_off_replies": 1}, "max-tokens"),
    ],
)
def test_the_summary_opens_with_a_limit_that_could_change_the_order(tmp_path, fields, setting):
    first, headline, _, step = opening(tmp_path, "+++ttttt--", **fields)
    assert first == f"A limit may have decided this order: b failed 2 attempts at {setting}."
    assert (headline, step) == ("Use a for now.", f"Next: raise {setting}, and run again.")


@pytest.mark.parametrize(
    ("second", "reason"),
    [("+++tttttt-", "max_steps"), ("++++++----", "max_steps"), ("+++-------", "no_progress")],
    ids=["too few", "it leads anyway", "no setting's doing"],
)
def test_other_limits_are_not_mentioned(tmp_path, second, reason):
    assert opening(tmp_path, second, stop_reason=reason)[0].startswith("Use ")
