"""Seeded simulations with known answers."""

import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpgcli import summarize
from dpgcli.report.statistics import agreement, length_adjusted, mean_interval, win_interval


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


def adjusted_rates(chance_of_win, runs=200):
    draw, rates = np.random.default_rng(0), []
    for _ in range(runs):
        a, b = (np.round(draw.lognormal(7, 0.35, 800) * scale) for scale in (1.36, 1))
        rates.append(
            length_adjusted(draw.random(800) < chance_of_win((a - b) / (a + b)), a, b, resamples=0)[0]
        )
    return np.mean(rates)


@pytest.mark.parametrize(
    "judge", [lambda gap: gap > 0, lambda gap: 1 / (1 + np.exp(-8 * gap))], ids=["strict", "noisy"]
)
def test_a_judge_that_sees_only_length_is_adjusted_to_even(judge):
    assert adjusted_rates(judge) == pytest.approx(50, abs=3)


def test_a_real_gain_survives_the_adjustment():
    assert adjusted_rates(lambda gap: 1 / (1 + np.exp(-4 * gap - np.log(7 / 3)))) == pytest.approx(70, abs=2)


def test_it_is_not_estimated_where_one_side_is_nearly_always_longer():
    assert length_adjusted([1.0] * 80, [200] * 78 + [50] * 2, [100] * 80) is None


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
                {"id": str(number), "prompt": "p", **sides, "judge": "j", "rounds": rounds, "winner": choice}
            )
        found.append(summarize(rows)["comparisons"][0]["winner"])
    return found


@pytest.mark.parametrize("n", [80, 800])
@pytest.mark.parametrize("liking", [1.0, 0.8, 0.0])
def test_a_judge_that_sees_only_position_gives_no_winner(n, liking):
    def choose(draw, first):
        return first if draw.random() < liking else "ab".replace(first, "")

    assert set(winners(n, choose, 100)) == {None}


def test_a_biased_judge_that_also_reads_still_finds_the_winner():
    assert set(winners(400, lambda draw, first: "a" if draw.random() < 0.4 else first, 10)) == {"a"}
