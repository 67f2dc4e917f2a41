"""The makers' real programs, in real sandboxes, against a scripted provider on loopback."""

import json
import shutil

import pytest

from pytest_commitarena import Budget, run_task
from pytest_commitarena.contestants.outside.harness import DUMMY_KEY
from tests.support import sample
from tests.support.driving import Runs
from tests.support.providers import ThreeProtocols
from tests.support.server import KEY, Server

AGENTS = {"claude-code": "anthropic/scripted", "codex": "openai/scripted", "mini-swe-agent": "openai/scripted"}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
USD_A_MILLION = 2


@pytest.fixture
def provider(missing):
    shutil.which("npm") or missing("npm is not installed")
    with Server(ThreeProtocols) as running:
        yield running


@pytest.mark.parametrize("agent", AGENTS)
def test_it_fixes_a_task_at_the_billed_cost_and_reaches_neither_the_key_nor_a_server(
    agent, provider, server, sample_folder, options, tmp_path
):
    reach = "(exec 3<>/dev/tcp/127.0.0.1/{}) 2>/dev/null && echo REACH''ED || echo REFU''SED"
    # Written in two halves, as the relay would hide the whole key in the command.
    search = f"cat /proc/*/environ 2>/dev/null | grep -rlsa '{KEY[:9]}''{KEY[9:]}' - /sandbox /tmp; echo SEARCH''ED"
    search = f"cat /proc/*/environ 2>/dev/null | grep -qa {DUMMY_KEY} && {{ {search}; }}"
    probe = f"{reach.format(server.server_port)}; {reach.format(provider.server_port)}; {search}"
    steps = [probe, "python -m pytest -q | tail -1", sample.FIX]
    provider.scripts["scripted"] = steps + [SUBMIT] * (agent == "mini-swe-agent")
    runs = Runs(
        tmp_path,
        sample_folder / "one.json",
        provider,
        options,
        {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": KEY},
    )
    done = runs([AGENTS[agent]], "-n1", harness=agent, price=f"{AGENTS[agent]}={USD_A_MILLION},{USD_A_MILLION}")

    (result,) = runs.lines()
    assert (result["verdict"], result["stop_reason"], result["steps"]) == ("pass", "done", 4), done.output
    assert result["cost_usd"] == pytest.approx(provider.tokens_billed * USD_A_MILLION / 1e6)
    settled = [line["usd"] for line in runs.lines("ledger.jsonl") if line["event"] == "settle"]
    assert sum(settled) == pytest.approx(result["cost_usd"], abs=1e-6)
    messages = json.loads((runs.out / result["trajectory_file"]).read_text())["messages"]
    seen = [message["content"] for message in messages if message["role"] == "tool"]
    assert "REFUSED\nREFUSED\nSEARCHED" in seen[0].replace("\\n", "\n")
    assert "1 failed" in seen[1]
    assert not server.requests
    assert sum("tool_calls" in message for message in messages) >= 3
    assert not any(KEY.encode() in path.read_bytes() for path in runs.out.rglob("*") if path.is_file())
    assert f"harness {agent}" in done.text
    assert f"harness: {agent}" in (runs.out / "report.html").read_text()
    assert json.loads((runs.out / "run.json").read_text())["contestants"][0]["version"][0].isdigit()


@pytest.mark.parametrize("agent", AGENTS)
def test_the_cap_stops_it(agent, provider, task, options, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", KEY)
    provider.scripts["scripted"] = [f"echo {number}" for number in range(50)]
    budget = Budget(0.0175, max_tokens=100)  # Only replies cost: $0.005 each, and $0.01 at worst.
    more = {"api_base": provider.url, "api_key_env": "PROVIDER_KEY", "price": (0, 100), "harness": agent}
    result = run_task(task, AGENTS[agent], budget=budget, **more, **options)
    assert (result.verdict, result.steps, len(provider.requests)) == ("skipped", 2, 2), result.message
    assert result.cost_usd == budget.spent == pytest.approx(0.01)
    assert {request.get("max_tokens") or request["max_output_tokens"] for request in provider.requests} == {100}
