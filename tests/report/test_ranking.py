import csv

import numpy as np
import pytest

from dpgcli import summarize
from tests.report.made_up import grades, verdicts
from tests.report.simulations import ranking_coverage, tournament


def test_the_published_scores_are_reproduced(data):
    with (data / "battles/llmfao_crowd.csv").open() as file:
        battles = list(csv.DictReader(file))
    with (data / "battles/llmfao_golden.csv").open() as file:
        published = {
            r["item"]: float(r["score"]) for r in csv.DictReader(file) if r["algorithm"] == "bradley_terry"
        }
    ranking = summarize(
        {
            "id": number,
            "prompt": battle["prompt"],
            "a": {"label": battle["left"], "response": "x"},
            "b": {"label": battle["right"], "response": "y"},
            "judge": "crowd",
            "winner": {"left": "a", "right": "b", "tie": "tie"}[battle["winner"]],
        }
        for number, battle in enumerate(battles)
    )["ranking"]
    assert [entry["label"] for entry in ranking] == sorted(published, key=published.get, reverse=True)
    logarithms = np.log([published[entry["label"]] for entry in ranking])
    assert [entry["score"] for entry in ranking] == pytest.approx(logarithms - logarithms.mean(), abs=1e-4)


@pytest.mark.parametrize(("contestants", "prompts", "repeats"), [(4, 100, 1), (6, 50, 3)])
def test_the_intervals_cover_the_true_quality(contestants, prompts, repeats):
    assert 0.93 <= ranking_coverage(contestants, prompts, repeats, 150) <= 0.97


def test_it_says_which_cannot_be_told_apart_and_which_of_the_best_is_cheapest():
    names, costs = ["base", "poor", "dear", "cheap", "fair"], [0.001, 0.0001, 0.02, 0.002, 0.001]
    battles = tournament(np.random.default_rng(0), np.array([0, -2, 2.5, 2.5, 0]), 150)
    rows = [
        row
        for a, b, prompt, score in zip(*(column.tolist() for column in vars(battles).values()), strict=True)
        for row in verdicts("ba"[int(score)], names[a], names[b], first_id=prompt)
    ]
    for side in (side for row in rows for side in (row.a, row.b)):
        side.calls = [type(side.calls[0])(cost=costs[names.index(side.label)], seconds=int(side.prompt.id))]
    report = summarize(rows)
    entries, (ranking,) = {entry["label"]: entry for entry in report["ranking"]}, report["rankings"]
    assert (set(ranking["top"]), ranking["cheapest"], list(entries)[-1]) == (
        {"dear", "cheap"},
        "cheap",
        "poor",
    )
    assert [entries[name]["tied_with"] for name in names] == [["fair"], [], ["cheap"], ["dear"], ["base"]]
    assert "the cheapest of them is cheap, at $2.00 for 1,000 prompts" in ranking["conclusion"]
    assert [entries["dear"][key] for key in ("cost_per_1000", "median_seconds", "p95_seconds")] == [
        20,
        74.5,
        141.55,
    ]
    assert [c["b"] for c in report["comparisons"]] == ["base"] * 4
    assert [method["rows"] for method in report["methods"]] == [150] * 5


def test_an_unbeaten_contestant_has_a_finite_score_and_an_honest_interval():
    report = summarize(verdicts("a" * 20, "perfect") + verdicts("a" * 17 + "bbb", "good"))
    first, second, _ = report["ranking"]
    assert (first["label"], first["tied_with"]) == ("perfect", ["good"])
    assert first["score"] < 4 and first["interval"][0] < second["interval"][1]


def test_contestants_that_no_verdict_connects_are_ranked_apart():
    report = summarize(
        verdicts("a" * 9, "x", "y") + verdicts("a" * 9, "p", "q") + verdicts("a" * 9, "q", "r")
    )
    assert [[entry["label"] for entry in one["entries"]] for one in report["rankings"]] == [
        list("pqr"),
        list("xy"),
    ]


def test_a_lead_that_comes_from_style_is_adjusted_away():
    draw = np.random.default_rng(0)
    is_bold = draw.random(400) < 0.7
    outcomes = ["a" if bold or draw.random() < 0.5 else "b" for bold in is_bold]
    rows = verdicts(outcomes, "bold", texts=lambda n: ("**xx**" if is_bold[n] else "xxxxxx", "yyyyyy"))
    report = summarize(rows + verdicts("ab" * 200, "even", texts=lambda n: ("zzzzzz", "yyyyyy")))
    first = report["ranking"][0]
    assert first["quality"] > 75 and first["style_adjusted_quality"] == pytest.approx(50, abs=8)
    assert "may explain its lead" in report["rankings"][0]["conclusion"]


def test_accuracy_has_intervals_and_paired_differences():
    report = summarize(
        grades("1" * 80 + "0" * 20 + "-", "new") + grades("1" * 60 + "0" * 38 + "11-", "original")
    )
    new, original = report["accuracy"]
    assert (new["accuracy"], original["accuracy"], new["no_reference"]) == (80, 62, 1)
    assert new["interval"] == pytest.approx([71.12, 86.66], abs=0.01)  # Wilson's
    (c,) = report["comparisons"]
    assert (c["a_wins"], c["b_wins"], c["net_win_rate"], c["winner"]) == (20, 2, 18, "a")
    assert 9 < c["net_interval"][0] < 11 and 26 < c["net_interval"][1] < 28
    assert c["conclusion"].startswith("new is more accurate than original on 100 prompts (+18.0 points")
    assert [(entry["label"], entry["quality"]) for entry in report["ranking"]] == [
        ("new", 80),
        ("original", 62),
    ]


def test_compare_grades_contestants_against_a_gold_column(dpg, server):
    server.script = lambda seen: "4" if seen.body["model"] == "right" else "5"
    name = dpg.write("q.jsonl", [{"prompt": f"Sum number {n}?", "gold": "4"} for n in range(10)])
    models = ("-m", f"wrong@{server.url}", "-m", f"right@{server.url}")
    out = dpg(
        "compare", "-i", name, *models, "--rubric", "correct", "--reference-field", "gold", "--judge", "match"
    ).out
    assert out.startswith("right is more accurate than wrong on 10 prompts")
    assert "Differences in accuracy" in out and dpg("report", "dpg-compare").out == out
