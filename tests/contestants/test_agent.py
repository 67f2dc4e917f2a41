"""The built-in harness, in real sandboxes and over HTTP. `tests/agent` has the rules of its loop."""

import itertools
import json

import pytest

from pytest_commitarena import Budget
from pytest_commitarena.contestants.agent import remind_unless_source_changed
from pytest_commitarena.tasks.model import TestPaths
from tests.support.sample import FAILING, FIX, HUMAN_FIX, WRONG_FIX
from tests.support.server import KEY, TOKENS_OUT, Fault, calls, runs, says


def test_the_prompt_shows_the_failure_and_usage_is_recorded(attempt, server):
    result = attempt("sleep 0.3", FIX, price=(10, 10))
    prompt = server.told("m", "user")[0]
    assert all(test in prompt for test in FAILING)
    assert "+def test_below():" in prompt
    assert "assert -1 == 0" in prompt
    assert (result.verdict, result.stop_reason, result.temperature) == ("pass", "done", None)
    assert (result.steps, result.tokens_out) == (3, 3 * TOKENS_OUT)
    assert result.tokens_in + result.tokens_out == server.tokens_billed
    assert result.cost_usd == pytest.approx(server.tokens_billed * 1e-5)
    assert result.wall_time_s >= 0.3
    assert 0 < result.similarity < 1


def test_the_model_sees_no_fix_history_key_host_or_network(attempt, server, task, each_options, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (tmp_path / "host").write_text("HOST-FILE")
    attempt(
        "git log --all --format=%s; git status --short",
        f"(exec 3<>/dev/tcp/127.0.0.1/{server.server_port}) 2>/dev/null",
        f"env; cat {tmp_path}/host {task.repo}/gauge/limits.py; grep -rs 'max(low' /sandbox /env /tmp",
        **each_options,
    )
    assert server.told("m")[:2] == ["Snapshot\n[exit code 0]", "[exit code 1]"]
    seen = json.dumps(server.requests[-1]["messages"])
    for secret in (KEY, "HOST-FILE", "SECRET-TITLE", HUMAN_FIX, task.commit[:8], task.parent[:8]):
        assert secret not in seen


def test_repeats_and_edits_are_found_in_a_real_workspace_whose_background_jobs_go_on(attempt, server):
    churn = "(while :; do mkdir -p d/{1..30}; rm -r d; sleep 0.01; done) >/dev/null 2>&1 & echo $! > /tmp/job"
    script = ["ls", "ls", "echo 1 > .coverage", "ls", churn, *["echo again"] * 4, says("I will go on.")]
    result = attempt(*script, "kill -0 $(cat /tmp/job)", FIX)
    told = server.told("m")
    assert ["ran this command before" in one for one in told[:4]] == [False, True, False, False]
    assert "not changed the source yet" in server.told("m", "user")[1]
    assert told[-2] == "[exit code 0]"
    assert (result.verdict, result.stop_reason) == ("pass", "done")
    assert result.repeated_commands >= 1


@pytest.mark.parametrize(
    ("changed", "is_source"), [("a.py", True), ("new.py", True), (".coverage", False), ("tests/test_a.py", False)]
)
def test_only_a_change_to_the_source_spares_the_reminder(changed, is_source):
    tree = dict.fromkeys(["a.py", "Makefile", "tests/test_a.py"])
    assert (remind_unless_source_changed(tree, TestPaths(["tests"]), [changed]) is None) == is_source


def test_cut_output_and_limits_are_explained(attempt, server):
    memory = "python -c 'x = b\"x\" * (400 << 20); import time; time.sleep(2)'"
    result = attempt(
        "seq 99999",
        "sleep 9",
        memory,
        "head -c 100M /dev/zero > /tmp/x; rm /tmp/x",
        FIX,
        command_timeout=3,
        memory="256m",
    )
    told = server.told("m")
    assert told[0].startswith("1\n2\n")
    assert "99999\n" in told[0]
    assert "middle was cut" in told[0]
    assert "time limit of 3 seconds" in told[1]
    assert "memory limit" in told[2]
    assert "No space left" in told[3]
    assert result.verdict == "pass"


def test_odd_replies_are_answered_in_a_form_that_the_provider_accepts(attempt, server):
    details = [{"type": "reasoning.encrypted", "data": "opaque"}]
    script = [
        runs("ls", reasoning_details=details),
        calls("{broken", '"ls"'),
        calls("{}", "{}", ids=["same", "same"]),
        Fault(400, "tool_use_failed"),
        says(None, finish="length", reasoning_content="Hmm"),
    ]
    result = attempt(*script, FIX, model="openrouter/vendor/m", budget=Budget(max_tokens=77))
    assert (result.verdict, result.cut_off_replies) == ("pass", 1)
    assert server.requests[-1]["messages"][2]["reasoning_details"] == details
    assert ["was not run" in told for told in server.told("vendor/m")] == [False, True, True, True, True, False]
    unparsable, cut_off = server.told("vendor/m", "user")[1:]
    assert "That call was not run" in unparsable
    assert "cut off at the limit of 77 tokens" in cut_off


def test_old_output_is_elided_rarely_and_the_prefix_is_stable_in_between(attempt, server):
    def fits(step):
        too_long = Fault(400, "This model's maximum context length is 16000 tokens.")
        return lambda request: too_long if len(json.dumps(request["messages"])) // 4 > 15_000 else step

    script = [fits(f"seq {n}000 {n}999") for n in range(1, 25)]
    result = attempt(*script, fits(FIX), budget=Budget(max_tokens=1000))
    assert (result.verdict, result.stop_reason) == ("pass", "done")
    sent = [request["messages"] for request in server.requests]
    rewrites = sum(later[: len(earlier)] != earlier for earlier, later in itertools.pairwise(sent))
    assert 1 <= rewrites <= 5
    assert "Old output removed" in server.told("m")[0]


def test_at_a_limit_the_workspace_is_scored(attempt):
    result = attempt(FIX, "true", "git checkout .", budget=Budget(max_steps=2))
    assert (result.verdict, result.stop_reason, result.steps) == ("pass", "max_steps", 2)


def test_a_small_window_that_only_the_server_knows_shortens_the_reply_and_an_overflow_is_scored(attempt):
    too_long = Fault(400, "This model's maximum context length is 8192 tokens.")
    script = [lambda request: too_long if request["max_tokens"] > 4096 else FIX, Fault(400, "context_length_exceeded")]
    result = attempt(*script)
    assert (result.verdict, result.stop_reason) == ("pass", "context_overflow")


@pytest.mark.parametrize("step", [Fault(400, "context_length_exceeded"), says(None, finish="content_filter")])
def test_a_model_that_never_got_to_answer_has_not_failed(attempt, step):
    assert attempt(step).verdict == "error"


def test_when_the_provider_fails_a_finished_fix_counts_and_an_unfinished_one_has_no_verdict(attempt):
    kept = attempt(FIX, Fault(400, "a wording that nobody knows"))
    assert (kept.verdict, kept.stop_reason) == ("pass", "provider_error")
    assert attempt(WRONG_FIX, Fault(402, "no credit")).verdict == "error"


def test_an_attempt_that_the_cap_ended_has_no_verdict(attempt):
    budget = Budget(0.012, max_tokens=100)  # A reply costs $0.005, and $0.01 at worst.
    assert attempt(FIX, budget=budget, price=(0, 100)).verdict == "skipped"
