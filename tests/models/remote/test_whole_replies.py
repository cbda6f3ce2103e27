"""A reply is used only if it is whole and answers the whole prompt, and one request does not harm the
next.
"""

import json

import pytest

from tests.models.remote.test_faults import ASK, each_row_gets, stored
from tests.support.server import Fail, Raw, Say


@pytest.fixture(params=["sdk", "litellm"])
def compatible(request, dpg, server):
    """A responder that speaks OpenAI's format, once through each transport."""
    if request.param == "litellm":
        dpg.env |= {
            "DPG_RESPONDER": "deepseek/m",
            "DEEPSEEK_API_BASE": server.url,
            "DEEPSEEK_API_KEY": "its-own",
        }
    return dpg


def test_one_long_prompt_does_not_shrink_the_limit_of_later_ones(dpg, server):
    def script(seen):
        limit = seen.body["max_completion_tokens"]
        if seen.text.endswith(" 0"):
            return (
                Fail(400, "too long", "context_length_exceeded") if limit > 5000 else Say("It is", "length")
            )
        return None

    server.script = script
    rows = dpg(*ASK, "-i", dpg.prompts(3), "--responder", "o3", "--concurrency", 1).rows
    assert [row["calls"][0]["sent"]["max_completion_tokens"] for row in rows] == [4352, 17408, 17408]
    assert rows[0]["cut_off"] and len(stored(dpg)) == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ["insufficient_system_resource", "aborted", "never_heard_of_it"])
def test_an_unknown_ending_is_a_failure(compatible, server, reason, stream):
    server.script = lambda seen: Say("It is", reason) if seen.step == "final" else None
    result = compatible("ask", "Describe tea", "--retries", 0, *([] if stream else ["--json"]), code=1)
    assert reason in result.err and len(stored(compatible)) == 2
    assert server.seen[-1].body.get("stream", False) == stream


def test_model_length_is_a_cut(compatible, server):
    server.first(Say("It is", "model_length"))
    assert compatible(*ASK, "hi", "--json").row["cut_off"]


def test_ollama_is_asked_for_enough_context_and_its_ending_is_kept(dpg, server):
    reply = {"message": {"role": "assistant", "content": "It is"}, "done": True, "done_reason": "length"}
    server.script = lambda seen: Raw(json.dumps(reply | {"prompt_eval_count": 14_000, "eval_count": 2}))
    row = dpg(
        *ASK, "word " * 13_200, "--json", "--responder", "ollama/llama3", OLLAMA_API_BASE=server.root
    ).row
    (sent,) = [seen for seen in server.seen if seen.path == "/api/chat"]
    assert row["cut_off"] and sent.body["options"]["num_ctx"] > 15_024


def test_a_prompt_that_the_server_cut_fails_its_row(compatible, server):
    server.script = lambda seen: Say("Fine.", usage={"prompt_tokens": 2048})
    assert "read only 2,048 tokens" in compatible(*ASK, "word " * 13_200, "--json", code=1).row["error"]
    assert not stored(compatible)


@pytest.mark.parametrize(
    "refusal",
    [
        lambda n: Fail(400, f"maximum context length is 4096 tokens. You requested {3800 + n} (3800 + {n})"),
        lambda n: Fail(422, f"`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 3800 and {n}"),
        lambda n: Fail(413, f"Request too large: Limit 4096, Requested {3800 + n}", "rate_limit_exceeded"),
    ],
    ids=["vllm", "tgi", "groq"],
)
def test_our_own_limit_is_lowered_for_a_prompt_that_fits_without_it(compatible, server, refusal):
    server.script = lambda seen: refusal(n) if (n := seen.body["max_tokens"]) > 296 else None
    assert compatible(*ASK, "hi").out == "Plain: hi\n"
    assert "error" in compatible(*ASK, "hi", "--json", "--max-tokens", 1024, code=1).row


def error(status, /, inside=None, **fields):
    return Raw(json.dumps({"error": {"message": "No.", **fields}}), status=inside or status)


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize(
    ("reply", "most_calls"),
    [
        (error(429, type="insufficient_quota", code="project_spend_limit"), 1),
        (error(429, code=429, status="RESOURCE_EXHAUSTED", details=DAILY), 1),
        (error(402, 200, code=402), 1),
        (error(400, type="invalid_request_error", message="You have reached your usage limits."), 12),
    ],
    ids=["openai", "gemini", "inside a 200", "any wording"],
)
def test_a_spend_limit_stops_the_run(compatible, server, reply, most_calls):
    server.script = lambda seen: reply
    compatible(*ASK, "-i", compatible.prompts(100), "--concurrency", 1, code=1)
    assert len(server.seen) == most_calls


def test_a_refusal_of_one_prompt_fails_its_row_alone(compatible, server):
    replies = [error(403, code=403, metadata={"reasons": ["x"]}), None, error(403), error(400, 200, code=400)]
    result, attempts = each_row_gets(compatible, server, replies, "--concurrency", 1, code=1)
    assert ["error" in row for row in result.rows] == [True, False, True, True] and set(
        attempts.values()
    ) == {1}


def test_googles_retry_delay_is_honoured(dpg, server):
    server.first(error(429, details=[{"retryDelay": "2s"}]))
    dpg(*ASK, "hi")
    assert server.seen[1].at - server.seen[0].at >= 2


def test_a_seed_does_not_stop_a_model_that_takes_none(dpg):
    assert dpg(*ASK, "hi", "--seed", 7, "--responder", "anthropic/claude-haiku-4-5").out == "Plain: hi\n"


def test_a_model_that_thinks_only_on_request_keeps_its_temperature(dpg, server):
    dpg(*ASK, "hi", "--responder", "gpt-5.4")
    assert (server.seen[0].body["temperature"], server.seen[0].body["max_completion_tokens"]) == (0, 1024)
    assert dpg(*ASK, "ho", "--responder", "gpt-5.4", "--dry-run", "--json").row["output_tokens"] == 500
    dpg(*ASK, "hi", "--responder", "gpt-5.4", "--param", "reasoning_effort=high")
    assert "temperature" not in server.seen[1].body and server.seen[1].body["max_completion_tokens"] > 16_000


def test_each_draw_has_its_own_seed_and_the_dry_run_counts_them(dpg, server):
    dpg("ask", "Describe tea", "--shots", 4, "--seed", 7)
    assert len({seen.body["seed"] for seen in server.seen if seen.step == "derive"}) == 4
    assert dpg("ask", "-i", dpg.prompts(20), "--shots", 3, "--dry-run", "--json").row["calls"] == 140


def test_a_retired_model_gets_a_notice_with_its_successor(dpg):
    assert "2027-01-14. Its successor is gpt-6-luna" in dpg(*ASK, "hi", "--responder", "gpt-4o").err


def test_a_server_that_can_continue_a_reply_is_given_its_start(dpg, server):
    server.software = "vllm"
    server.first(' open\n### Refined Question: "What are the benefits of tea?"\n\nTea is good.')
    assert dpg("derive", "Describe tea benefits").out == "What are the benefits of tea?\n"
    body = server.seen[0].body
    assert body["messages"][-1]["role"] == "assistant" and body["continue_final_message"]
