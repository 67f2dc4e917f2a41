"""The makers' real programs, in real sandboxes, against a scripted provider on loopback."""

import json
import shutil

import pytest

from pytest_commitarena import Budget, run_task
from pytest_commitarena.contestants.outside.harness import DUMMY_KEY
from tests.support import sample, setups
from tests.support.driving import Runs
from tests.support.providers import ThreeProtocols
from tests.support.repos import write
from tests.support.server import KEY, Fault, Server, calls, says

AGENTS = {"claude-code": "anthropic/scripted", "codex": "openai/scripted", "mini-swe-agent": "openai/scripted"}
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
USD_A_MILLION = 2


class RefusesToolsOnChat(ThreeProtocols):
    """As OpenAI does for GPT-5.6 and later. The status and the words are those of BerriAI/litellm#34569."""

    def answer(self, request, tokens_in):
        is_refused = (
            request["model"] != "scripted" and request.get("tools") and request.get("reasoning_effort") != "none"
        )
        if is_refused and self.path.endswith("/chat/completions"):
            said = f"Function tools with reasoning_effort are not supported for {request['model']} in {self.path}. "
            remedy = "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            return self.refuse(Fault(400, said + remedy))
        return super().answer(request, tokens_in)


@pytest.fixture
def provider(missing):
    shutil.which("npm") or missing("npm is not installed")
    with Server(RefusesToolsOnChat) as running:
        yield running


@pytest.fixture
def run_agent(provider, task, options, monkeypatch):
    monkeypatch.setenv("PROVIDER_KEY", KEY)

    def run(agent, model, script, **settings):
        provider.scripts[model.rpartition("/")[2]] = script
        more = {"api_base": provider.url, "api_key_env": "PROVIDER_KEY", "price": (0, 1), "harness": agent}
        return run_task(task, model, budget=Budget(max_steps=20), no_confirm=True, **more, **settings, **options)

    return run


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
    provider.scripts["scripted"] = [*steps, SUBMIT] if agent == "mini-swe-agent" else steps
    runs = Runs(
        tmp_path,
        sample_folder / "one.json",
        provider,
        options,
        {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": KEY},
    )
    done = runs(
        [AGENTS[agent]], "-n1", harness=agent, max_tokens=999, price=f"{AGENTS[agent]}={USD_A_MILLION},{USD_A_MILLION}"
    )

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
    assert not any("temperature" in request for request in provider.requests)
    assert {request.get("max_tokens") or request["max_output_tokens"] for request in provider.requests} == {999}
    assert sum("tool_calls" in message for message in messages) >= 3
    assert not any(KEY.encode() in path.read_bytes() for path in runs.out.rglob("*") if path.is_file())
    assert f"harness {agent}" in done.text
    assert f'"tag">{agent}<' in (runs.out / "report.html").read_text()
    assert json.loads((runs.out / "run.json").read_text())["contestants"][0]["version"][0].isdigit()


def test_the_cap_stops_it(provider, task, options, monkeypatch):
    agent = "codex"
    monkeypatch.setenv("PROVIDER_KEY", KEY)
    provider.scripts["scripted"] = [f"echo {number}" for number in range(50)]
    budget = Budget(0.0175, max_tokens=100)  # Only replies cost: $0.005 each, and $0.01 at worst.
    more = {"api_base": provider.url, "api_key_env": "PROVIDER_KEY", "price": (0, 100), "harness": agent}
    result = run_task(task, AGENTS[agent], budget=budget, **more, **options)
    assert (result.verdict, result.steps, len(provider.requests)) == ("skipped", 2, 2), result.message
    assert result.cost_usd == budget.spent == pytest.approx(0.01)
    assert {request.get("max_tokens") or request["max_output_tokens"] for request in provider.requests} == {100}


CUT_TEXT = says("", finish="length")
CUT_CALL = calls(json.dumps({"command": "echo a long file"}), finish="length")


@pytest.mark.parametrize(
    ("agent", "cut", "cut_replies"),
    [
        pytest.param("codex", CUT_TEXT, 1, id="codex exits with an error"),
        pytest.param("claude-code", CUT_CALL, 4, id="claude-code would go on, and is ended"),
    ],
)
def test_cut_replies_end_it_as_cut_off_and_its_work_is_scored(run_agent, agent, cut, cut_replies):
    result = run_agent(agent, AGENTS[agent], [sample.FIX, *[cut] * 20])
    assert (result.verdict, result.stop_reason) == ("pass", "cut_off"), result.message
    assert (result.steps, result.cut_off_replies) == (1 + cut_replies, cut_replies)


@pytest.mark.parametrize(("agent", "model"), [("claude-code", "anthropic/scripted"), ("codex", "openai/gpt-6.1-sol")])
def test_a_loop_is_ended_and_the_work_is_scored(run_agent, agent, model):
    result = run_agent(agent, model, [sample.FIX, *["echo took $RANDOM ms"] * 20])
    assert (result.verdict, result.stop_reason, result.steps) == ("pass", "no_progress", 12), result.message


def test_mini_swe_agent_uses_the_responses_api_for_a_model_that_needs_it(run_agent, provider):
    result = run_agent("mini-swe-agent", "openai/gpt-5.6", [sample.FIX, SUBMIT])
    assert (result.verdict, result.stop_reason, result.steps) == ("pass", "done", 2), result.message
    assert {(request["path"], "temperature" in request) for request in provider.requests} == {("/v1/responses", False)}


READ_SKILL = "cat .agents/skills/boxes/SKILL.md"
USE_THE_SET_UP = {
    ("claude-code", "anthropic/scripted"): [
        calls('{"skill": "boxes"}', name="Skill"),
        calls('{"query": "select:mcp__stock__level"}', name="ToolSearch"),
        calls("{}", name="mcp__stock__level"),
    ],
    ("codex", "openai/scripted"): [READ_SKILL, calls("{}", name="mcp__stock/level")],
    ("codex", "openai/gpt-6.1-sol"): [READ_SKILL, calls("text(await tools.mcp__stock__level({}))", name="exec")],
}


@pytest.mark.parametrize(("agent", "model"), USE_THE_SET_UP)
def test_it_loads_the_instructions_a_skill_a_hook_and_an_mcp_server(run_agent, provider, tmp_path, agent, model):
    write(tmp_path, setups.FILES)
    result = run_agent(agent, model, [*USE_THE_SET_UP[agent, model], sample.FIX], agent_files=tmp_path)
    first, last = (json.dumps(provider.requests[index]) for index in (0, -1))
    assert [text for text in ("with care", "hook 54") if text not in first] == []
    assert [(text in first, text in last) for text in ("Round up, always.", "42 in stock")] == [(False, True)] * 2
    assert (result.verdict, result.ignored_test_edits, result.patch.count("+++")) == ("pass", [], 1)
    own = {"CLAUDE.md": 0, "settings .claude": 0} if agent == "claude-code" else {"settings .codex": 0}
    assert result.loaded == {"AGENTS.md": 0, "skill boxes": 1, "MCP server stock": 1, **own}
