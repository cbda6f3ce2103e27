"""What calls cost, and that the cap holds."""

import pytest

from dpgcli.models.prices import Tokens, listed_price
from tests.support.server import Say

ASK = ("ask", "--method", "original")
TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100}


def cost(dpg, server, reply, *args):
    server.first(*reply if isinstance(reply, list) else [reply])
    return dpg(*ASK, "hi", "--json", "--no-cache", *args).row["calls"][0]["cost"]


def test_a_fee_for_each_request_counts_against_the_cap(dpg, server):
    dpg.env |= {"PERPLEXITY_API_BASE": server.url, "PERPLEXITY_API_KEY": "its-own"}
    dpg(*ASK, "-i", dpg.prompts(60), "--responder", "perplexity/sonar", "--max-cost", 0.02, code=1)
    assert len(server.seen) == 3
    refused = dpg(*ASK, "hi", "--responder", "perplexity/sonar-deep-research", "--max-cost", 9, code=2)
    assert "--max-cost cannot hold" in refused.err


def test_cache_writes_and_reasoning_have_their_own_rates():
    names = (
        "input_cost_per_token",
        "output_cost_per_token",
        "cache_creation_input_token_cost",
        "output_cost_per_reasoning_token",
    )
    price = listed_price("m", dict(zip(names, (1, 10, 2, 30), strict=True)), {})
    assert price.cost(Tokens(100, 10, cache_write=40, reasoning=4)) == 60 + 80 + 60 + 120
    assert price.worst_cost(100, 10) == 500


def test_a_stated_cost_hidden_thinking_and_retried_attempts_are_counted(dpg, server):
    priced = ("--price", "1,10")
    assert cost(dpg, server, Say("Yes", usage=TOKENS), *priced) == pytest.approx(0.002)
    assert cost(dpg, server, Say("Yes", usage=TOKENS | {"cost": 0.5}), *priced) == 0.5
    assert cost(dpg, server, Say("Yes", usage=TOKENS | {"total_tokens": 1400}), *priced) == pytest.approx(
        0.005
    )
    assert cost(dpg, server, [Say("", usage=TOKENS), Say("Yes", usage=TOKENS)], *priced) == pytest.approx(
        0.004
    )


def test_a_failed_row_shows_what_it_cost(dpg, server):
    server.script = lambda seen: Say("", usage=TOKENS)
    (call,) = dpg(*ASK, "hi", "--json", "--price", "1,10", code=1).row["calls"]
    assert (call["finish_reason"], call["cost"]) == ("error", pytest.approx(0.004))


def test_flex_is_priced_as_flex(dpg, server):
    usual, flex = (
        cost(dpg, server, Say("Yes", usage=TOKENS), "--responder", "gpt-5.4", *args)
        for args in ([], ["--param", "service_tier=flex"])
    )
    assert flex == pytest.approx(usual / 2) and server.seen[1].body["service_tier"] == "flex"


@pytest.mark.parametrize(("command", "output"), [("ask", "out.jsonl"), ("compare", "out")])
def test_a_capped_run_finishes_whole_prompts(dpg, server, command, output):
    server.script = lambda seen: (
        "[[C]]" if "[User Question]" in seen.text else Say(f"Tea {seen.question}", usage=TOKENS)
    )
    args = ("-i", dpg.prompts(64), "--price", "1,10", "--max-cost", 0.1, "--concurrency", 64, "--no-guard")
    dpg(command, *args, "-o", output, code=1)
    started = sum(seen.step == "derive" for seen in server.seen)
    (partial,) = dpg.folder.glob("out.jsonl.*" if command == "ask" else "out/dpg-vs-*")
    assert 3 < started <= len(dpg.read(partial)) + 1
