"""Against a server on loopback that speaks Ollama's protocol."""

import pytest

from pytest_commitarena import ArenaError, run_task
from pytest_commitarena.models import endpoints
from pytest_commitarena.models.chat import ChatRequest
from pytest_commitarena.models.gateway import Gateway
from pytest_commitarena.models.ledger import Ledger
from pytest_commitarena.models.session import ModelSession
from pytest_commitarena.settings.loader import ContestantConfig
from tests.support.sample import FIX
from tests.support.server import Handler, Server


class OllamaHandler(Handler):
    def answer(self, request, tokens_in):
        number = sum(message["role"] == "assistant" for message in request["messages"])
        self.server.requests.append(request)
        message = {"role": "assistant", "content": "Done." * number}
        if not number:
            message["tool_calls"] = [{"function": {"name": "bash", "arguments": {"command": FIX}}}]
        counts = {"prompt_eval_count": self.server.prompt_tokens or tokens_in, "eval_count": 7}
        self.send(
            200,
            {"model": request["model"], "message": message, "done": True, "done_reason": "stop", **counts},
        )


@pytest.fixture
def server(monkeypatch):
    with Server(OllamaHandler) as running:
        running.prompt_tokens = None
        running.pages["/api/show"] = {
            "capabilities": ["tools"],
            "model_info": {"x.context_length": 131072},
            "template": "tools",
        }
        monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{running.server_port}")
        yield running


def test_it_is_free_and_gets_a_window(server, task, options):
    result = run_task(task, "ollama/m:4b", no_confirm=True, **options)
    assert (result.verdict, result.cost_usd, result.tokens_out, result.cut_prompts) == ("pass", 0, 14, 0)
    assert server.requests[0]["options"]["num_ctx"] == endpoints.OLLAMA_WINDOW
    assert server.requests[0]["tools"][0]["function"]["name"] == "bash"


def connect(**entry):
    return endpoints.connect(ContestantConfig("ollama/m:4b", "m", **entry), needs_tools=True)


def test_a_cut_prompt_is_counted(server):
    server.prompt_tokens, session = 4096, ModelSession("attempt", "m", 100, None, 30)
    gateway = Gateway(Ledger(0), [connect(params={"num_ctx": 4096})])
    gateway.chat(session, ChatRequest([{"role": "user", "content": "hello"}]))
    assert session.usage.cut_prompts == 1


def test_a_model_without_tools_is_pointed_to_the_other_harness(server):
    server.pages["/api/show"]["capabilities"] = ["completion"]
    with pytest.raises(ArenaError, match=r"no tool support.*`diff`"):
        connect()


def test_a_model_that_is_not_pulled_is_refused(server):
    server.pages["/api/show"] = None
    with pytest.raises(ArenaError, match="ollama pull m:4b"):
        connect()


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":99", "http://127.0.0.1:99"),
        ("https://gpu.test/", "https://gpu.test"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, address):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoints.describe(ContestantConfig("ollama/m")).api_base == address
