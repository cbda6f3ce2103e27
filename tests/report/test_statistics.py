"""Seeded simulations with known answers."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli import summarize
from dpgcli.report.significance import Lead, corrected, sign_test
from dpgcli.report.statistics import agreement, mean_interval, win_interval
from dpgcli.report.style_adjustment import adjusted_win_rate


def coverage(n, shares):
    interval, truth = cache(win_interval), 100 * (shares[0] + shares[2] / 2)
    bounds = [interval(*map(int, counts)) for counts in np.random.default_rng(0).multinomial(n, shares, 4000)]
    return np.mean([low <= truth <= high for low, high in bounds])


@pytest.mark.parametrize("n", [80, 800])
@pytest.mark.parametrize(
    "shares", [(0.5, 0.5, 0), (0.4, 0.3, 0.3), (0.85, 0.05, 0.1), (0.15, 0.1, 0.75), (0.2, 0.7, 0.1)]
)
def test_the_interval_covers_the_true_rate(n, shares):
    assert 0.93 <= coverage(n, shares) <= 0.97


def test_known_values():
    assert win_interval(8, 2, 0) == pytest.approx((49.02, 94.33), abs=0.01)  # Wilson's
    assert mean_interval([1, 2, 3, 4, 5, 6]) == pytest.approx((3.5, 1.537, 5.463), abs=0.005)
    assert agreement(
        [("a", "a")] * 20 + [("a", "b")] * 5 + [("b", "a")] * 10 + [("b", "b")] * 15
    ) == pytest.approx((70, 0.4))


@given(st.integers(0, 500), st.integers(0, 500), st.integers(1, 500))
def test_the_interval_holds_the_rate_and_mirrors(wins, losses, ties):
    low, high = win_interval(wins, losses, ties)
    assert 0 <= low < 100 * (wins + ties / 2) / (wins + losses + ties) < high <= 100
    assert win_interval(losses, wins, ties) == pytest.approx((100 - high, 100 - low))


def test_the_sign_test_and_holms_correction_give_known_values():
    assert [sign_test(*counts) for counts in ((4, 0), (9, 1), (60, 40), (5, 5), (0, 0))] == pytest.approx(
        [0.125, 22 / 1024, 0.056888, 1, 1], rel=1e-4
    )
    compared, _ = corrected([Lead(1, p) for p in (0.01, 0.04, 0.03, 0.005)], [])
    assert [lead.p_value for lead in compared] == pytest.approx([0.03, 0.06, 0.06, 0.02])


def adjusted(chance_of_win, feature=0, runs=100, prompts=800):
    """Side a has 36% more of one feature, and the judge's verdict depends on that feature's gap."""
    draw, found = np.random.default_rng(0), []
    for _ in range(runs):
        a, b = draw.lognormal(7, 0.35, (2, prompts, 4))
        a[:, feature] *= 1.36
        gaps = (a - b) / (a + b)
        scores = (draw.random(prompts) < chance_of_win(gaps[:, feature])).astype(float)
        found.append(adjusted_win_rate(np.arange(prompts), scores, gaps))
    return found


def adjusted_rates(chance_of_win, feature=0):
    return np.mean([rate for rate, _ in adjusted(chance_of_win, feature)])


@pytest.mark.parametrize("feature", range(4), ids=["length", "headers", "lists", "bold"])
@pytest.mark.parametrize(
    "judge", [lambda gap: gap > 0, lambda gap: 1 / (1 + np.exp(-8 * gap))], ids=["strict", "noisy"]
)
def test_a_judge_that_sees_only_style_is_adjusted_to_even(judge, feature):
    assert adjusted_rates(judge, feature) == pytest.approx(50, abs=3)


def test_a_real_gain_survives_the_adjustment():
    assert adjusted_rates(lambda gap: 1 / (1 + np.exp(-4 * gap - np.log(7 / 3)))) == pytest.approx(70, abs=2)


def test_it_is_not_estimated_where_one_side_is_nearly_always_longer():
    gaps = np.zeros((80, 4))
    gaps[:, 0] = [0.3] * 78 + [-0.3] * 2
    assert adjusted_win_rate(np.arange(80), np.ones(80), gaps) is None


@pytest.mark.parametrize("prompts", [80, 800])
def test_the_adjusted_interval_covers_the_rate_at_equal_style(prompts):
    found = adjusted(lambda gap: 1 / (1 + np.exp(-4 * gap - np.log(6 / 4))), runs=1000, prompts=prompts)
    assert 0.93 <= np.mean([low <= 60 <= high for _, (low, high) in found]) <= 0.97


def winners(n, choose, runs):
    draw, found = random.Random(0), []
    for _ in range(runs):
        rows = []
        for number in range(n):
            first = draw.choice("ab")
            choice = choose(draw, first)
            sides = {"a": {"label": "a", "response": "x"}, "b": {"label": "b", "response": "yy"}}
            rounds = [{"first": first, "choice": choice}]
            rows.append(
                {
                    "id": str(number),
                    "prompt": f"p{number}",
                    **sides,
                    "judge": "j",
                    "rounds": rounds,
                    "winner": choice,
                }
            )
        found.append(summarize(rows)["comparisons"][0]["winner"])
    return found


@pytest.mark.parametrize("n", [80, 800])
@pytest.mark.parametrize("liking", [1.0, 0.8, 0.0])
def test_a_judge_that_sees_only_position_gives_no_winner(n, liking):
    def choose(draw, first):
        return first if draw.random() < liking else "ab".replace(first, "")

    assert set(winners(n, choose, 8000 // n)) == {None}


def test_a_biased_judge_that_also_reads_still_finds_the_winner():
    assert set(winners(400, lambda draw, first: "a" if draw.random() < 0.4 else first, 10)) == {"a"}
