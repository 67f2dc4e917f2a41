import itertools
import json

import pytest

from pytest_commitarena import Budget
from tests.support.sample import FAILING, FIX, HUMAN_FIX
from tests.support.server import KEY, TOKENS_OUT, Fault, calls, runs, says


def test_the_prompt_has_the_tests_their_diff_and_their_failure(attempt, server, task):
    attempt()
    prompt = server.told("m", "user")[0]
    assert all(test in prompt for test in FAILING)
    assert "+def test_below():" in prompt
    assert "assert -1 == 0" in prompt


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


def test_usage_is_recorded(attempt, server):
    result = attempt("sleep 0.3", FIX, price=(10, 10))
    assert (result.steps, result.tokens_out, result.stop_reason, result.temperature) == (
        3,
        3 * TOKENS_OUT,
        "done",
        None,
    )
    assert result.tokens_in + result.tokens_out == server.tokens_billed
    assert result.cost_usd == pytest.approx(server.tokens_billed * 1e-5)
    assert result.wall_time_s >= 0.3


def test_a_repeat_is_pointed_out_only_if_nothing_changed(attempt, server):
    result = attempt("ls", "ls", FIX, "ls")
    assert ["ran this command before" in told for told in server.told("m")] == [False, True, False, False]
    assert result.repeated_commands == 1


def test_cut_output_and_limits_are_explained(attempt, server, each_options):
    memory = "python -c 'x = b\"x\" * (400 << 20); import time; time.sleep(2)'"
    result = attempt(
        "seq 99999",
        "sleep 9",
        memory,
        "head -c 100M /dev/zero > /tmp/x; rm /tmp/x",
        FIX,
        command_timeout=3,
        memory="256m",
        **each_options,
    )
    told = server.told("m")
    assert told[0].startswith("1\n2\n")
    assert "99999\n" in told[0]
    assert "middle was cut" in told[0]
    assert "time limit of 3 seconds" in told[1]
    assert "memory limit" in told[2]
    assert "No space left" in told[3]
    assert result.verdict == "pass"


@pytest.mark.parametrize(
    "message",
    [
        calls("{broken"),
        calls('"ls"', "[]", '{"command": 3}'),
        calls('{"command": "ls"}', name="python"),
        calls('{"command": "echo \\u0000"}'),
        calls("{}", "{}", ids=["same", "same"]),
    ],
)
def test_a_malformed_call_is_answered_and_the_attempt_goes_on(attempt, server, message):
    assert attempt(message, FIX).verdict == "pass"
    *refusals, _ = server.told("m")
    assert refusals
    assert all("That call was not run" in told for told in refusals)


def test_parallel_calls_run_in_order(attempt, server):
    attempt(calls('{"command": "echo one > x"}', '{"command": "cat x"}'))
    assert server.told("m")[1].startswith("one")


def test_a_call_that_the_provider_could_not_parse_is_the_models_own_fault(attempt, server):
    assert attempt(Fault(400, "tool_use_failed"), FIX).verdict == "pass"
    assert "That call was not run" in server.told("m", "user")[1]


def test_a_reply_that_was_cut_off_is_told_so_and_counted(attempt, server):
    result = attempt(says(None, finish="length", reasoning_content="Hmm"), FIX, budget=Budget(max_tokens=77))
    assert (result.verdict, result.cut_off_replies) == ("pass", 1)
    assert "cut off at the limit of 77 tokens" in server.told("m", "user")[1]


def test_reasoning_is_sent_back(attempt, server):
    details = [{"type": "reasoning.encrypted", "data": "opaque"}]
    attempt(runs("ls", reasoning_details=details), model="openrouter/vendor/m")
    assert server.requests[-1]["messages"][2]["reasoning_details"] == details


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


def test_when_nothing_fits_the_workspace_is_scored(attempt):
    result = attempt(FIX, Fault(400, "context_length_exceeded"))
    assert (result.verdict, result.stop_reason) == ("pass", "context_overflow")


@pytest.mark.parametrize(("limit", "reason"), [({"max_steps": 2}, "max_steps"), ({"max_time": 2}, "max_time")])
def test_at_a_limit_the_workspace_is_scored(attempt, limit, reason):
    result = attempt(FIX, "sleep 2", "git checkout .", budget=Budget(**limit))
    assert (result.verdict, result.stop_reason, result.steps) == ("pass", reason, 2)


def test_a_small_window_that_only_the_server_knows_shortens_the_reply(attempt):
    too_long = Fault(400, "This model's maximum context length is 8192 tokens.")
    assert attempt(lambda request: too_long if request["max_tokens"] > 4096 else FIX).passed


@pytest.mark.parametrize("step", [Fault(400, "context_length_exceeded"), says(None, finish="content_filter")])
def test_a_model_that_never_got_to_answer_has_not_failed(attempt, step):
    assert attempt(step).verdict == "error"


def test_a_background_job_that_removes_files_spoils_nothing(attempt):
    churn = "(while :; do mkdir -p d/{1..30}; rm -r d; done) >/dev/null 2>&1 &"
    assert attempt(churn, *[f"echo {n % 8}" for n in range(15)], FIX).passed
