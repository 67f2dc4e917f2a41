"""Each wording in `providers.toml`, in its provider's format, through litellm and through the relay.

No hosted provider was called. Each case names where its wording was read: `owner/repo#n` is a public report on
GitHub, "pi" is badlogic/pi-mono's packages/ai/src/utils/overflow.ts, "litellm" is that library's
exception_mapping_utils.py, and "quoted" is a response that public source code quotes, where no document was found.
"""

import json
from typing import NamedTuple

import pytest

from pytest_commitarena.errors import ProviderError
from pytest_commitarena.models import bodies, faults
from tests.support.fault_server import USD_PER_TOKEN, FaultServer, chat_reply, gemini_reply, stream
from tests.support.server import KEY

PATHS = pytest.mark.parametrize("path", ["own", "relayed"])


class Case(NamedTuple):
    provider: str
    source: str
    status: int
    body: object
    expected: object = None


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[f"{case.provider}, {case.source}" for case in cases])


def error(message, code=None, **more):
    return {"error": {"message": message, "type": "invalid_request_error", "code": code, **more}}


def anthropic(message, kind="invalid_request_error"):
    return {"type": "error", "error": {"type": kind, "message": message}}


def google(code, message, *details):
    status = "RESOURCE_EXHAUSTED" if code == 429 else "INVALID_ARGUMENT"
    return {"error": {"code": code, "message": message, "status": status, "details": list(details)}}


def google_quota(quota, more=""):
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]}
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.05s"}
    return google(429, f"You exceeded your current quota, please check your plan.{more}", failure, retry)


def minimax(code, message):
    return {"id": "1", "choices": None, "base_resp": {"status_code": code, "status_msg": message}}


def openrouter(code, message, raw=None):
    return {"error": {"code": code, "message": message, "metadata": {"raw": json.dumps(raw)} if raw else {}}}


def too_large(limit, requested):
    """As in continuedev/continue#10218."""
    said = "Request too large for model `m` in organization `o` service tier `on_demand` on tokens per minute (TPM): "
    return 413, error(
        f"{said}Limit {limit}, Requested {requested}, please reduce your message size", "rate_limit_exceeded"
    )


OPENROUTER = "openrouter.ai/docs/api/reference/errors-and-debugging"
MINIMAX = "platform.minimax.io/docs/api-reference/errorcode"
XAI_OVERFLOW = {
    "code": "Client specified an invalid argument",
    "error": "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
}
# fmt: off
OVERFLOWS = [  # With the window that is named.
    Case("anthropic", "pi", 400, anthropic("prompt is too long: 213462 tokens > 200000 maximum"), 200000),
    Case("anthropic", "quoted", 400,
         anthropic("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000"), 200000),
    Case("anthropic", "platform.claude.com/docs/en/api/errors", 413,
         anthropic("Request exceeds the maximum allowed number of bytes.", "request_too_large")),
    Case("bedrock", "quoted", 400, {"message": "Input is too long for requested model."}),
    Case("cerebras", "litellm", 400, {"message": "Current length is 70000 while limit is 65536"}, 65536),
    Case("dashscope", "quoted", 400, error("Range of input length should be [1, 129024]"), 129024),
    Case("deepseek", "litellm", 400, error("This model's maximum context length is 65536 tokens."), 65536),
    Case("gemini", "pi", 400,
         google(400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
         1048575),
    Case("gemini", "quoted", 400,
         google(400, "Unable to submit request because the input token count is 106244 but model only supports up "
                     "to 65536."), 65536),
    Case("groq", "pi", 400, error("Please reduce the length of the messages or completion.")),
    Case("hosted_vllm", "EvolvingLMMs-Lab/lmms-eval#711", 400,
         error("The decoder prompt (length 337896) is longer than the maximum model length of 128000."), 128000),
    Case("hosted_vllm", "quoted", 400,
         error("'max_tokens' is too large: 32000. This model's maximum context length is 65536 tokens and your "
               "request has 60000 input tokens."), 65536),
    Case("huggingface", "litellm", 422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 65536."}, 65536),
    Case("llamafile", "quoted", 400,
         error("request (70000 tokens) exceeds the available context size (65536 tokens), try increasing it", 400,
               type="exceed_context_size_error"), 65536),
    Case("lm_studio", "pi", 400,
         {"error": "tokens to keep from the initial prompt is greater than the context length"}),
    Case("minimax", "MiniMax-AI/MiniMax-M2#119", 200, minimax(2013, "invalid params, context window exceeds limit")),
    Case("mistral", "portkey.ai/error-library", 400,
         {"object": "error", "message": "Prompt contains 140000 tokens, too large for model with 131072 maximum "
                                        "context length"}, 131072),
    Case("moonshot", "quoted", 400, error("Invalid request: Your request exceeded model token limit: 131072"), 131072),
    Case("openai", "pi", 400, error("Your input exceeds the context window of this model.", "context_length_exceeded")),
    Case("openai", "pi, inside a 200", 200, {"error": {"message": "Your input exceeds the context window."}}),
    Case("openrouter", "pi", 400, openrouter(400, "This endpoint's maximum context length is 128000 tokens."), 128000),
    Case("openrouter", OPENROUTER, 200, openrouter(400, "Provider returned error", XAI_OVERFLOW), 131072),
    Case("together_ai", "litellm", 400,
         error("The input (300000 tokens) is longer than the model's context length (262144 tokens)."), 262144),
    Case("xai", "pi", 400, XAI_OVERFLOW, 131072),
    Case("zai", "litellm's bigmodel/common_utils.py", 400, error("Prompt exceeds max length", "1261")),
]
REPLY_LIMITS = [  # With the limit of the next call.
    Case("anthropic", "quoted", 400,
         anthropic("max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m"), 8192),
    Case("bedrock", "quoted", 400,
         {"message": "The maximum tokens you requested exceeds the model limit of 10000."}, 10000),
    Case("dashscope", "open-webui/open-webui#10507", 400, error("Range of max_tokens should be [1, 8192]"), 8192),
    Case("deepseek", "deepseek-ai/DeepSeek-V3#69", 400,
         error("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"), 8192),
    Case("gemini", "quoted", 400,
         google(400, "Unable to submit request because it has a maxOutputTokens value of 32000 but the supported "
                     "range is from 1 (inclusive) to 8193 (exclusive)."), 8192),
    Case("groq", "quoted", 400,
         error("`max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than "
               "the `context_window` for this model"), 8192),
    Case("groq", "zeeyado/koassistant.koplugin#106", *too_large(8000, 32979), 4000),
    Case("hosted_vllm", "quoted", 400,
         error("max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=16384."), 8192),
    Case("openai", "algorithmicsuperintelligence/optillm#4", 400,
         error("max_tokens is too large: 32000. This model supports at most 4096 completion tokens."), 4096),
    Case("openai", "a general wording", 400, error("max_tokens must be <= 8192"), 8192),
    Case("openai", "a general wording with no number", 400, error("max_tokens is too large"), 16000),
]
PERMANENT = [  # With words of the remedy.
    Case("anthropic", "a general wording", 400, anthropic("Your credit balance is too low."), "no credit left"),
    Case("bedrock", "quoted", 429, {"message": "Too many tokens per day, please wait before trying again."}, "reset"),
    Case("gemini", "langgenius/dify#19838", 429, google_quota("GenerateRequestsPerDayPerProjectPerModel"), "reset"),
    Case("gemini", "continuedev/continue#10062", 429,
         google_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier",
                      "\n* Quota exceeded for metric: generate_content_free_tier_requests, limit: 0, model: m"),
         "quota of 0"),
    Case("gemini", "a general wording", 400, google(400, "API key not valid."), "Check KEY"),
    Case("groq", "continuedev/continue#10920", 429,
         error("Rate limit reached for model `m` on tokens per day (TPD): Limit 100000, Used 97050"), "reset"),
    Case("minimax", "MiniMax-AI/MiniMax-M2#62", 200, minimax(1008, "insufficient balance"), "no credit left"),
    Case("minimax", MINIMAX, 200, minimax(1004, "not authorized"), "Check KEY"),
    Case("mistral", "a general wording", 400, {"object": "error", "message": "Invalid model: m"}, "model's name"),
    Case("ollama_chat", "continuedev/continue#12795", 500,
         {"error": "model requires more system memory (7.5 GiB) than is available (5.2 GiB)"}, "too little memory"),
    Case("ollama_chat", "ollama/ollama#9782", 500,
         {"error": "llama runner process has terminated: CUDA error: out of memory"}, "too little memory"),
    Case("ollama_chat", "a general wording", 400, {"error": "m does not support tools"}, "set to `diff`"),
    Case("openrouter", "quoted", 429, openrouter(429, "Rate limit exceeded: free-models-per-day"), "reset"),
    Case("openrouter", OPENROUTER, 200, openrouter(402, "This request requires more credits"), "no credit left"),
    Case("zai", "quoted", 429, error("Usage limit reached for 5 hour.", "1308"), "reset"),
]
RETRIED = [  # With the tokens that the failed try is booked at.
    Case("bedrock", "quoted", 429, {"message": "Too many tokens, please wait before trying again."}, 0),
    Case("deepseek", "its API reference, as quoted", 200, chat_reply("Half", "insufficient_system_resource"), 120),
    Case("gemini", "google-gemini/gemini-cli#8437", 429,
         google_quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", " limit: 10"), 0),
    Case("gemini", "litellm's Gemini adapter", 200, gemini_reply("MALFORMED_RESPONSE"), 120),
    Case("minimax", MINIMAX, 200, minimax(1002, "rate limit"), 0),
    Case("openai", "a general wording", 429, error("The limits are 3 requests per minute, 200 requests per day."), 0),
    Case("openai", "a hosted model's full GPU", 500, error("CUDA out of memory"), 0),
    Case("openrouter", OPENROUTER, 200, openrouter(502, "Provider returned error"), 0),
    Case("openrouter", OPENROUTER, 200, chat_reply("Half", "error", error={"code": 502, "message": "Gone"}), 120),
    Case("openrouter", OPENROUTER, 200, chat_reply("Half", "error"), 120),
    Case("zai", "litellm's core_helpers.py", 200, chat_reply("Half", "network_error"), 120),
]
WORDS = "grep 'Insufficient balance' && echo 'prompt is too long'"
UNPARSABLE = [
    Case("groq", "quoted", 400, error("Failed to call a function.", "tool_use_failed", failed_generation=WORDS)),
    Case("ollama_chat", "quoted", 500, {"error": f"error parsing tool call: raw='{WORDS}', err=unexpected end"}),
]
MALFORMED_CALLS = [
    Case("gemini", "litellm's Gemini adapter", 200, gemini_reply("MALFORMED_FUNCTION_CALL", finishMessage=WORDS)),
    Case("openrouter", OPENROUTER, 200, chat_reply("", "error", native_finish_reason="MALFORMED_FUNCTION_CALL")),
]
REFUSED = [
    Case("hosted_vllm", "a validation error", 400, {"detail": [{"msg": "Field required", "input": WORDS}]}),
    Case("openai", "an echo in a field", 400, error("Bad tool call.", arguments=WORDS)),
    Case("openai", "an echo in the message", 400, error(f'Invalid value: "{WORDS}".')),
    Case("litellm_proxy", "a wrapped echo", 400, error(f"GroqException - {json.dumps(error('Bad.', raw=WORDS))}")),
    Case("minimax", MINIMAX, 200, minimax(2013, "invalid params")),
]
RENAME = Case("azure", "a general wording", 400,
              error("Unsupported parameter: 'max_tokens' is not supported with this model. Use "
                    "'max_completion_tokens' instead.", "unsupported_parameter"))
TEMPERATURE = Case("azure", "a general wording", 400, error("Unsupported value: 'temperature' does not support 0."))
# fmt: on


@pytest.fixture(autouse=True)
def _region(monkeypatch):
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")


def serve(case, times=1, **more):
    return FaultServer(case.provider, *[(case.status, case.body)] * times, **more)


def limit_of(request):
    settings = request | request.get("generationConfig", {}) | request.get("inferenceConfig", {})
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
    return next(settings[name] for name in names if name in settings)


def test_every_row_decides_a_case():
    cases = [
        *OVERFLOWS,
        *REPLY_LIMITS,
        *PERMANENT,
        *RETRIED,
        *UNPARSABLE,
        *MALFORMED_CALLS,
        *REFUSED,
        RENAME,
        TEMPERATURE,
    ]
    rows, deciding = faults.patterns(), set()
    for case in cases:
        said = bodies.error_in([case.body]) if case.status == 200 else bodies.read_error(case.body)
        match = faults.match_finish(bodies.finish_reasons([case.body]))
        if said:
            match = faults.match_error([*said.codes, *said.messages], case.status, WORDS)
        deciding.add(match and match.row)
    assert [row for row in rows if row not in deciding] == []


@each(OVERFLOWS)
def test_an_overflow_is_known_with_its_window(case):
    with serve(case, times=2) as server:
        reply = server.own()
        assert (reply.kind, reply.window) == ("overflow", case.expected)
        assert server.relayed().is_overflow
        assert (len(server.requests), server.tokens_booked) == (2, 0)


@PATHS
@each(REPLY_LIMITS)
def test_a_refused_reply_limit_is_lowered_for_all_attempts(case, path, caplog):
    with serve(case) as server:
        for _ in range(2):
            server.new_attempt()
            getattr(server, path)()
        assert [limit_of(request) for request in server.requests] == [32000, case.expected, case.expected]
        assert (server.session.usage.max_tokens, server.session.usage.steps, server.tokens_booked) == (
            case.expected,
            1,
            240,
        )
    assert f"now ask for {case.expected:,}" in caplog.text


def test_a_reply_limit_is_not_lowered_for_ever():
    with FaultServer("openai", *[(400, error("max_tokens is too large"))] * 9) as server:
        with pytest.raises(ProviderError, match="too large"):
            server.own()
        assert [limit_of(request) for request in server.requests] == [32000, 16000, 8000, 4000]


@PATHS
@each(PERMANENT)
def test_a_permanent_refusal_stops_the_model_at_once(case, path):
    with serve(case) as server:
        for _ in range(2):
            server.new_attempt()
            with pytest.raises(ProviderError, match=case.expected):
                getattr(server, path)()
        assert (len(server.requests), server.tokens_booked) == (1, 0)


@PATHS
@each(RETRIED)
def test_a_providers_fault_is_retried_and_booked_at_what_it_used(case, path):
    with serve(case, times=2) as server:
        assert server.content(path) == "ok"
        assert (len(server.requests), server.tokens_booked) == (3, 2 * case.expected + 120)
        assert (server.session.usage.steps, server.session.usage.cost_usd) == (1, pytest.approx(120 * USD_PER_TOKEN))


def test_a_failed_response_of_the_responses_api_is_classed_by_its_error():
    failed = {"id": "1", "object": "response", "created_at": 1, "model": "m", "status": "failed", "output": []}
    codes = ["server_error", "context_length_exceeded"]
    responses = [(200, failed | {"error": {"code": code, "message": "No."}}) for code in codes]
    with FaultServer("openai", *responses, uses_responses=True) as server:
        assert (server.own().kind, server.tokens_booked) == ("overflow", 0)
        assert [request["path"] for request in server.requests] == ["/v1/responses"] * 2


@PATHS
def test_a_blank_error_in_a_good_reply_is_no_fault(path):
    blanks = {"error": {"message": "", "code": None}, "base_resp": {"status_code": 0, "status_msg": ""}}
    with FaultServer("minimax", (200, chat_reply("first") | blanks)) as server:
        assert server.content(path) == "first"


@PATHS
def test_billed_faults_are_retried_only_so_often(path):
    with FaultServer("zai", *[(200, chat_reply("Half", "network_error"))] * 11) as server:
        with pytest.raises(ProviderError, match=r"no usable answer.*network_error"):
            getattr(server, path)()
        assert server.tokens_booked == 10 * 120


def test_a_fault_in_a_stream_is_hidden_from_the_agent_only_before_its_first_content():
    def chunks(text, finish):
        first = {"choices": [{"delta": {"role": "assistant", "content": text}}]}
        return stream(first, {"choices": [{"delta": {}, "finish_reason": finish}], "usage": chat_reply()["usage"]})

    with FaultServer(
        "zai", chunks("", "network_error"), chunks("ok", "stop"), chunks("Half", "network_error")
    ) as server:
        chunk = server.relayed(stream=True)
        assert (chunk.reply.message["content"], "network_error" in chunk.text) == ("ok", False)
        chunk = server.relayed(stream=True)
        assert (chunk.reply, "network_error" in chunk.fault, server.tokens_booked) == (None, True, 360)


def test_a_key_in_a_stream_is_hidden_from_the_agent_and_in_the_reply():
    event = {"choices": [{"delta": {"content": f"it is {KEY}"}, "finish_reason": "stop"}]}
    with FaultServer("openai", stream(event)) as server:
        chunk = server.relayed(stream=True)
    assert chunk.reply.message["content"] == "it is [redacted]"
    assert "it is [redacted]" in chunk.text


def test_output_that_the_provider_did_not_count_keeps_its_reservation():
    with FaultServer("deepseek", (200, chat_reply("Half", "insufficient_system_resource", usage={}))) as server:
        server.own()
        assert server.tokens_booked > 32000


@each(UNPARSABLE)
def test_a_tool_call_that_the_provider_cannot_parse_is_the_models_own(case):
    with serve(case, times=2) as server:
        assert server.own().kind == "unparsable"
        chunk = server.relayed()
        assert (chunk.status, chunk.fault, chunk.is_overflow) == (case.status, "", False)
        assert server.content("own") == "ok"


@each(MALFORMED_CALLS)
def test_a_malformed_function_call_is_a_step_at_its_real_cost(case):
    with serve(case, times=2) as server:
        reply = server.own()
        assert (reply.kind, reply.cost_usd) == ("unparsable", pytest.approx(120 * USD_PER_TOKEN))
        assert (server.session.usage.steps, server.tokens_booked) == (1, 120)
        assert server.content("relayed") == "ok"
        assert (server.session.usage.steps, server.session.usage.tokens_in, server.tokens_booked) == (2, 300, 360)


@each(REFUSED)
def test_other_refusals_end_one_attempt_whatever_words_they_echo(case):
    with serve(case, times=2) as server:
        with pytest.raises(ProviderError, match="refused a call"):
            server.own(WORDS)
        chunk = server.relayed(WORDS)
        assert (bool(chunk.fault), chunk.is_overflow) == (True, False)
        assert server.content("own") == "ok"


def test_a_real_fault_is_known_though_the_conversation_has_its_words():
    refusal = 429, error("Insufficient balance or no resource package.", "1113")
    with FaultServer("zai", refusal) as server, pytest.raises(ProviderError, match="no credit left"):
        server.own(WORDS)


@pytest.mark.parametrize("provider", ["zai", "sambanova", "deepinfra", "nvidia_nim", "groq", "openai"])
def test_litellm_makes_no_retry_of_its_own(provider):
    with FaultServer(provider, (429, error("insufficient_quota"), {"Retry-After": "0"})) as server:
        with pytest.raises(ProviderError, match="no credit left"):
            server.own()
        assert ["max_retries" in request for request in server.requests] == [False]


EMPTY = [
    Case("gemini", "litellm's Gemini adapter", 200, gemini_reply("STOP", content={"role": "model"})),
    Case("openai", "an empty message", 200, chat_reply("")),
]


@each(EMPTY)
def test_an_empty_reply_goes_to_our_agent_with_its_cost(case):
    with serve(case) as server:
        reply = server.own()
        assert (reply.kind, bool(reply.message.get("content")), server.tokens_booked) == ("whole", False, 120)
        assert server.session.usage.cost_usd == pytest.approx(120 * USD_PER_TOKEN)


@each([*EMPTY, *MALFORMED_CALLS])
def test_an_empty_reply_to_a_call_without_tools_is_asked_again_and_is_never_the_answer(case):
    with serve(case, times=5) as server:
        with pytest.raises(ProviderError, match=r"no usable answer.*empty"):
            server.own(tools=())
        server.new_attempt()
        assert server.content("own", tools=()) == "ok"
        assert (server.session.usage.steps, server.session.usage.tokens_in) == (1, 300)


def test_an_outside_agent_gets_only_the_third_empty_reply():
    with serve(EMPTY[1], times=4) as server:
        assert (server.content("relayed"), len(server.requests)) == ("", 3)
        assert (server.content("relayed"), server.session.usage.steps, server.tokens_booked) == ("ok", 2, 600)


@PATHS
def test_a_request_over_the_limit_for_a_minute_ends_only_its_attempt(path):
    with FaultServer("groq", (200, chat_reply()), *[too_large(30000, 90000)] * 4) as server:
        getattr(server, path)()
        for _ in range(4):
            with pytest.raises(ProviderError, match="waiting cannot help"):
                getattr(server, path)()
        assert (server.content(path), len(server.requests)) == ("ok", 6)


def test_a_model_whose_first_calls_are_all_over_that_limit_is_stopped():
    with FaultServer("groq", *[too_large(300, 3100)] * 5) as server:
        for _ in range(5):
            server.new_attempt()
            with pytest.raises(ProviderError, match="waiting cannot help"):
                server.own()
        assert len(server.requests) == 3


def test_credit_that_is_only_held_by_calls_in_flight_is_waited_for():
    """openrouter.ai/docs/projects/docs/api_reference/errors-and-debugging, on Retry-After."""
    with FaultServer("openrouter", (402, openrouter(402, "Insufficient credits"), {"Retry-After": "0.01"})) as server:
        assert server.content("own") == "ok"


@pytest.mark.parametrize(("first", "second"), [("own", "relayed"), ("relayed", "own")])
def test_both_paths_share_what_a_reasoning_deployment_refuses(first, second):
    with FaultServer("azure", *[(case.status, case.body) for case in (RENAME, TEMPERATURE)]) as server:
        for path in (first, second):
            server.new_attempt(temperature=0)
            assert server.content(path) == "ok"
            assert (server.session.usage.max_tokens, server.session.usage.temperature) == (32000, None)
        names = {"max_tokens", "max_completion_tokens", "temperature"}
        assert [names & request.keys() for request in server.requests] == [
            {"max_tokens", "temperature"},
            {"max_completion_tokens", "temperature"},
            {"max_completion_tokens"},
            {"max_completion_tokens"},
        ]


@PATHS
@pytest.mark.parametrize("temperature", [None, 0.5])
def test_what_was_sent_is_recorded(path, temperature):
    with FaultServer("openai", max_output=9000) as server:
        server.new_attempt(temperature)
        getattr(server, path)()
        (sent,) = server.requests
        assert (sent.get("temperature"), limit_of(sent)) == (temperature, 9000)
        assert (server.session.usage.temperature, server.session.usage.max_tokens) == (temperature, 9000)
