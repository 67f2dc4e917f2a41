"""When the agent's loop asks again, when it gives up, and what it keeps when the provider fails."""

import pytest

from pytest_commitarena import Budget
from pytest_commitarena.contestants.agent import MAX_CUT_OFF, MAX_REMINDERS, MAX_WITHOUT_PROGRESS
from tests.support.sample import FIX, WRONG_FIX
from tests.support.server import Fault, calls, says

AS_TEXT = '<tool_call>{"name": "bash", "arguments": {"command": "ls"}}</tool_call>'
UNDO = "git checkout -q gauge"


@pytest.mark.parametrize(
    ("before", "reply", "reminder"),
    [
        ("ls", "I will open gauge/limits.py first.", "not changed the source yet"),
        ("echo 1 > .coverage", "Next I will edit it.", "not changed the source yet"),
        ("echo >> tests/test_limits.py", "Fixed.", "not changed the source yet"),
        ("echo >> gauge/units.py", " ", "reply was empty"),
        ("echo >> gauge/units.py", AS_TEXT, "written as text"),
    ],
)
def test_a_reply_that_is_no_answer_is_kept_and_asked_again(attempt, server, before, reply, reminder):
    result = attempt(before, says(reply), FIX)
    assert (result.verdict, result.stop_reason, result.steps) == ("pass", "done", 4)
    said, told = server.requests[-1]["messages"][4:6]
    assert said["content"] == (reply.strip() or "(no answer)")
    assert told["role"] == "user"
    assert reminder in told["content"]


@pytest.mark.parametrize(("reply", "reason"), [("Nothing is wrong.", "done"), (AS_TEXT, "no_progress")])
def test_asking_again_is_bounded(attempt, reply, reason):
    result = attempt(*[says(reply)] * 20)
    assert (result.verdict, result.stop_reason, result.steps) == ("fail", reason, MAX_REMINDERS + 1)


@pytest.mark.parametrize(("tokens", "verdict"), [(0, "error"), (50, "fail")])
def test_empty_replies_are_the_models_failure_only_if_it_wrote_something(attempt, tokens, verdict):
    assert attempt(*[says("", usage={"prompt_tokens": 9, "completion_tokens": tokens})] * 20).verdict == verdict


@pytest.mark.parametrize(
    "cycle",
    [
        ["date +%N"],
        ["echo same > gauge/notes.py"],
        ["echo one > gauge/notes.py", "cat gauge/notes.py", "echo two > gauge/notes.py"],
        [calls("{broken", ids=[""])],
    ],
)
def test_a_loop_is_ended_and_what_is_there_is_scored(attempt, cycle):
    result = attempt(FIX, *cycle * 50)
    assert (result.verdict, result.stop_reason) == ("pass", "no_progress")
    assert MAX_WITHOUT_PROGRESS < result.steps <= 1 + 2 * len(cycle) + MAX_WITHOUT_PROGRESS


def test_writing_the_same_bytes_again_is_pointed_out(attempt, server):
    attempt("echo a > x", "echo a > x", "echo a >> x", "echo a >> x")
    assert ["ran this command before" in told for told in server.told("m")] == [False, True, False, False]


def test_looking_for_edits_leaves_background_jobs_running(attempt, server):
    attempt("sleep 99 & echo $! > /tmp/job", "ls", "ls", says("I will go on."), "kill -0 $(cat /tmp/job)", FIX)
    assert server.told("m")[-2] == "[exit code 0]"


def test_editing_and_running_the_same_check_is_progress(attempt):
    rounds = [command for _ in range(12) for command in ("echo '# more' >> gauge/limits.py", "python gauge/limits.py")]
    result = attempt(*rounds, UNDO, FIX)
    assert (result.verdict, result.stop_reason, result.repeated_commands) == ("pass", "done", 0)


@pytest.mark.parametrize("cut", [says("Let me think", "length"), calls('{"command": "ec', ids=[""], finish="length")])
def test_replies_that_are_all_cut_off_end_the_attempt(attempt, cut):
    result = attempt(FIX, *[cut] * 20)
    assert (result.verdict, result.stop_reason, result.steps) == ("pass", "cut_off", 1 + MAX_CUT_OFF)


@pytest.mark.parametrize("fault", [Fault(400, "a wording that nobody knows"), Fault(402, "no credit")])
def test_when_the_provider_fails_a_finished_fix_counts_and_an_unfinished_one_has_no_verdict(attempt, fault):
    kept = attempt(FIX, fault)
    assert (kept.verdict, kept.stop_reason) == ("pass", "provider_error")
    assert attempt(WRONG_FIX, fault).verdict == "error"


def test_an_attempt_that_the_cap_ended_has_no_verdict(attempt):
    budget = Budget(0.012, max_tokens=100)  # A reply costs $0.005, and $0.01 at worst.
    assert attempt(FIX, budget=budget, price=(0, 100)).verdict == "skipped"
