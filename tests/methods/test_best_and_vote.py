"""The methods that choose among several answers."""

import pytest

from dpgcli.methods.best_of_n import least_repetitive
from dpgcli.models.base import Reply
from tests.support.server import Fail, Say

TEA = "Describe green tea benefits"
FRESH = " ".join(f"point{n}" for n in range(40))
STALE = FRESH + " and it is good for you" * 5
SUM = "Ann has 3 pens and buys 12. How many has she?"


@pytest.mark.parametrize(
    ("plain", "other", "chosen"),
    [
        (Reply(STALE), Reply(FRESH), 1),
        (Reply(FRESH), Reply(STALE), 0),
        (Reply(FRESH), Reply(FRESH.upper()), 0),
        (Reply(f"{FRESH} point0 point1 point2"), Reply(FRESH), 0),
        (Reply(FRESH, "length"), Reply(FRESH), 1),
        (Reply(FRESH, "loop"), Reply(FRESH), 1),
        (Reply(STALE), Reply("Tea."), 0),
        (Reply(STALE), Reply(f"I'm sorry, I can't say. {FRESH}"), 0),
        (Reply(STALE), Reply(FRESH.replace("point", "пункт")), 0),
    ],
)
def test_the_plain_answer_stays_unless_another_is_as_full_and_less_repetitive(plain, other, chosen):
    assert least_repetitive([plain, other]) == chosen


def answering(server, guided):
    server.script = lambda seen: None if seen.step == "derive" else STALE if seen.text == TEA else guided


def test_best_keeps_the_guided_answer_to_the_original_question(dpg, server):
    answering(server, FRESH)
    row = dpg("ask", TEA, "--method", "best", "--json").row
    assert (row["response"], row["chosen"], row["derived_prompt"]) == (FRESH, 1, f"In depth: {TEA}")
    assert f"In depth: {TEA}\n\n{TEA}" in [seen.text for seen in server.seen]
    assert dpg("ask", TEA, "--method", "best").out == f"{FRESH}\n"


def test_best_keeps_the_plain_answer_when_the_other_call_fails(dpg, server):
    answering(server, Fail(400))
    assert dpg("ask", TEA, "--method", "best").out == f"{STALE}\n"


def test_best_does_not_ask_a_remote_model_the_same_thing_twice(dpg, server):
    server.first(TEA)
    row = dpg("ask", TEA, "--method", "best", "--json").row
    assert row["fallback"] == "copy" and [call["step"] for call in row["calls"]] == ["derive", "answer"]


def test_a_judge_can_do_the_choosing(dpg, server):
    answering(server, FRESH)
    dpg.write("mine.py", "def longer(prompts, responses):\n    return [len(one) for one in responses]\n")
    assert dpg("ask", TEA, "--method", "best", "--chooser", "mine.py:longer", "--json").row["chosen"] == 0


def test_best_answers_an_exact_request_once(dpg, server):
    server.first("### Kind: maths")
    assert dpg("ask", SUM, "--method", "best", "--json").row["fallback"] == "maths" and len(server.seen) == 2


@pytest.mark.parametrize(
    ("results", "winner"),
    [
        (["It is 15.", "Answer: 15"], "It is 15."),
        (["It is 14.", "Answer: 15", "Answer: 15", "Answer: $15.00"], "Answer: 15"),
        ([Say("14", "length"), "Answer: 15", "Answer: 15"], "Answer: 15"),
        (["It is 14.", Fail(400), "Answer: 14"], "It is 14."),
        ([f"Answer: {n}" for n in range(9)], "Answer: 0"),
    ],
)
def test_a_vote_ends_as_soon_as_one_result_leads_by_two(dpg, server, results, winner):
    left = list(results)
    server.script = lambda seen: None if seen.step == "derive" else left.pop(0)
    assert dpg("ask", SUM, "--method", "vote").out == f"{winner}\n" and not left
    assert all(seen.text.startswith(SUM) for seen in server.seen if seen.step != "derive")


def test_self_consistency_votes_on_the_prompt_as_it_is(dpg, server):
    server.first("Answer: 1", "Answer: 2", "Answer: 2", "Answer: 2")
    assert dpg("ask", SUM, "--method", "self-consistency").out == "Answer: 2\n"
    assert [seen.step for seen in server.seen] == ["plain"] * 4
