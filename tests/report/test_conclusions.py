"""The opening sentence can be quoted alone: it seldom names a false winner, and says what it rests on."""

import random

import pytest

from dpgcli import summarize
from dpgcli.report.statistics import win_interval
from tests.report.made_up import verdicts
from tests.report.simulations import false_winner_rate


def only(rows):
    (comparison,) = summarize(rows)["comparisons"]
    return comparison


def test_a_clear_win_is_named_with_its_evidence():
    c = only(verdicts("a" * 30 + "b" * 10))
    assert (c["winner"], c["length_may_explain"]) == ("a", False)
    assert c["conclusion"] == (
        "new is better than old on 40 prompts (win rate 75.0%, 95% interval 59.8 to 85.8), "
        "as judged by referee."
    )
    assert only(verdicts("b" * 30 + "a" * 10))["conclusion"].startswith("new is worse than old")


@pytest.mark.parametrize(("prompts", "repeats"), [(4, 1), (12, 1), (80, 1), (800, 1), (2, 20), (30, 5)])
@pytest.mark.parametrize(("methods", "runs"), [(1, 600), (2, 400), (8, 100)])
def test_equally_good_methods_seldom_have_a_winner(methods, runs, prompts, repeats):
    # The margin is two standard errors of so short a simulation. The benchmark runs longer ones.
    assert false_winner_rate(methods, prompts, repeats, runs) <= 0.05 + 2 * (0.05 * 0.95 / runs) ** 0.5


def test_a_repeated_prompt_counts_once():
    c = only(verdicts("a" * 30 + "b" * 10, repeats=20))
    assert (c["winner"], c["n"], c["prompts"]) == (None, 40, 2)
    assert "on 2 prompts" in c["conclusion"] and c["interval"][0] < 25


def test_the_turns_of_one_chat_count_once():
    rows = verdicts("a" * 8)
    for row, name in zip(rows[1:], range(2, 9), strict=True):
        row.prompt = type(row.prompt)(f"0/turn{name}", row.prompt.prompt)
    assert (only(rows)["prompts"], only(rows)["winner"]) == (1, None)


def test_a_lead_that_would_count_alone_does_not_among_eight():
    lucky = verdicts("a" * 15 + "b" * 5)
    assert only(lucky)["winner"] == "a"
    others = [row for number in range(7) for row in verdicts("ab" * 10, a=f"method {number}")]
    report = summarize(lucky + others)
    assert {c["winner"] for c in report["comparisons"]} == {None}
    assert "several comparisons" in report["comparisons"][0]["conclusion"]
    assert len(report["rankings"][0]["top"]) == 9
    assert summarize(verdicts("a" * 19 + "b") + others)["comparisons"][0]["winner"] == "a"


def test_four_wins_among_identical_answers_are_not_enough():
    c = only(verdicts("a" * 4 + "=" * 96))
    assert c["winner"] is None and "the answers differed on 4 of 100 prompts" in c["conclusion"]
    assert only(verdicts("a" * 6 + "=" * 94))["winner"] == "a"


@pytest.mark.parametrize("outcome", "=a")
def test_a_method_that_always_fell_back_was_never_applied(outcome):
    c = only(verdicts(outcome * 70, fallback="maths"))
    assert c["winner"] is None and "new was never applied" in c["conclusion"]


@pytest.mark.parametrize(
    ("outcomes", "counted"),
    [
        ("a" * 22 + "?" * 278, "278 of 300 pairs"),
        ("a" * 10 + "!" * 30, "30 of 40 pairs"),
        ("b" * 12 + "?" * 8, "8 of 20"),
    ],
)
def test_missing_verdicts_that_could_reverse_a_win_prevent_it(outcomes, counted):
    c = only(verdicts(outcomes))
    assert c["winner"] is None and "could reverse" in c["conclusion"] and counted in c["conclusion"]


def test_a_few_missing_verdicts_are_counted_and_do_not_prevent_a_win():
    c = only(verdicts("a" * 40 + "b" * 5 + "?!"))
    assert (
        c["winner"] == "a" and "2 of 47 pairs had no valid verdict (1 invalid, 1 failed)" in c["conclusion"]
    )


def test_one_mark_beside_many_automatic_ties_is_one_mark():
    rows = verdicts("a" + "=" * 114, judge="human")
    for row in rows:
        row.unjudged = 58
    c = only(rows)
    assert c["winner"] is None and "unfinished, with 58 rows still to mark" in c["conclusion"]
    for low, high in (c["interval"], summarize(rows)["ranking"][0]["interval"]):
        assert low < 40 and high > 70
    assert "no valid verdict from human; the judging is unfinished" in only(rows[1:])["conclusion"]


def test_twenty_wins_of_twenty_leave_the_adjusted_interval_wide():
    c = only(verdicts("a" * 20, texts=lambda n: ("x" * (90 + n), "y" * 100)))
    assert c["length_adjusted_interval"][0] <= win_interval(20, 0, 0)[0] + 1e-6
    assert (c["winner"], c["length_may_explain"]) == ("a", False)


@pytest.mark.parametrize("markup", ["\n## Heading", "\n- item ok", " **bolded**", " and more words" * 9])
@pytest.mark.parametrize("share", [0.7, 1.0])
def test_a_win_by_style_alone_is_flagged(markup, share):
    draw = random.Random(0)
    styled = [draw.random() < share for _ in range(300)]
    outcomes = ["a" if has_more or draw.random() < 0.5 else "b" for has_more in styled]
    c = only(verdicts(outcomes, texts=lambda n: (("x" * 99 + markup * styled[n]).ljust(111, "x"), "y" * 111)))
    assert (c["winner"], c["length_may_explain"]) == ("a", True) and "may explain it" in c["conclusion"]


def test_two_judges_are_named():
    report = summarize(verdicts("ab" * 5, judge="first") + verdicts("ab" * 5, judge="second"))
    one, other = report["comparisons"]
    assert "judged by first" in one["conclusion"] and "judged by second" in other["conclusion"]
    assert (one["title"], other["title"]) == ("new vs old (first)", "new vs old (second)")
    assert [method["label"] for method in report["methods"]] == ["new", "old"]


def test_two_responders_are_named_and_one_that_judges_itself_is_pointed_out():
    report = summarize(
        [row for name in ("big", "small") for row in verdicts("ab", judge="hf:org/big", responder=name)]
    )
    one, other = (c["conclusion"] for c in report["comparisons"])
    assert one.startswith("new (big) against old (big)") and other.startswith(
        "new (small) against old (small)"
    )
    assert "judged its own answers" in one and "judged its own answers" not in other
    assert len({method["label"] for method in report["methods"]}) == 4


def test_two_sets_of_criteria_are_named():
    rows = verdicts("ab") + verdicts("ab")
    for row, criteria in zip(rows, ["Brief", "Brief", "Kind", "Kind"], strict=True):
        row.criteria = criteria
    one, other = (c["conclusion"] for c in summarize(rows)["comparisons"])
    assert 'criteria "Brief"' in one and 'criteria "Kind"' in other


@pytest.mark.parametrize(
    "judge",
    [
        "hf:HuggingFaceTB/SmolLM2-360M-Instruct",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "ollama/smollm2:360m",
        "smollm2-360m-instruct-q8_0.gguf@http://localhost:8080/v1",
        "/models/SmolLM2-360M-Instruct/",
        "reward:cross-encoder/ms-marco-MiniLM-L-6-v2",
    ],
)
def test_a_weak_judge_names_no_winner_however_it_is_spelt(judge):
    report = summarize(verdicts("a" * 50, judge=judge) + verdicts("b" * 50, a="other", judge=judge))
    assert [c["winner"] for c in report["comparisons"]] == [None, None]
    assert (
        "shows nothing" in report["rankings"][0]["conclusion"] and report["rankings"][0]["cheapest"] is None
    )
