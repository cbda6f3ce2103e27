"""The figures of one comparison between two contestants."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from dpgcli.judge.reliability import known_weakness
from dpgcli.models.names import canonical
from dpgcli.records import OTHER_SIDE
from dpgcli.report import statistics
from dpgcli.report.answer_style import AnswerStyle
from dpgcli.report.contestants import Roster, quoted
from dpgcli.report.data import Contestant, Matchup, Outcome, Standard
from dpgcli.report.results import Agreement, Comparison, Counts
from dpgcli.report.significance import Battles
from dpgcli.report.statistics import Floats, Interval, Ints, Position, prompt_weights, weighted_counts
from dpgcli.report.style_adjustment import adjusted_win_rate
from dpgcli.text import counted

SCORES = {"a": 1.0, "tie": 0.5, "b": 0.0}
LOPSIDED = 20  # points from 50 at which a liking for one position is the main finding


def battles_of(matchup: Matchup, a: int = 0, b: int = 1) -> Battles:
    """The verdicts as arrays, and then a missing one for each pair that a person has still to mark."""
    prompts, scores = _arrays(matchup.outcomes)
    prompts = np.concatenate([prompts, -1 - np.arange(matchup.unjudged)])
    scores = np.concatenate([scores, np.full(matchup.unjudged, np.nan)])
    return Battles(np.full(len(scores), a), np.full(len(scores), b), prompts, scores)


def valid_outcomes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.winner in SCORES]


def style_gaps_of(matchup: Matchup) -> Floats:
    """[valid outcomes, features]"""
    gaps = np.array(matchup.style_gaps).reshape(-1, len(AnswerStyle._fields))
    valid: Floats = gaps[[outcome.winner in SCORES for outcome in matchup.outcomes]]
    return valid


def marked_share(matchup: Matchup) -> float:
    """The share of the pairs that a person has marked so far.

    Identical answers tie without a mark. Only this share of them counts, or they would swamp the marks.
    """
    marked = sum(not outcome.identical for outcome in valid_outcomes(matchup.outcomes))
    return marked / (marked + matchup.unjudged) if matchup.unjudged else 1.0


def measure(matchup: Matchup, title: str, roster: Roster) -> Comparison:
    """Everything about a comparison except who won, which depends on the rest of the report."""
    valid, standard = valid_outcomes(matchup.outcomes), matchup.standard
    share = marked_share(matchup)
    counts = _counts(matchup.outcomes, share)
    position = statistics.position([outcome.rounds for outcome in valid])
    length_ratio, longer_win_rate = (None, None) if standard.rubric else _length_figures(matchup, valid)
    adjusted = None if standard.rubric else _adjusted(matchup, valid, counts)
    mean_reward, reward_gain = _reward_figures(valid)
    categories = defaultdict(list)
    for outcome in matchup.outcomes:
        categories[outcome.category].append(outcome)
    low, high = counts.interval or (50, 50)
    return Comparison(
        **vars(counts),
        title=title,
        a=roster.name(matchup.a),
        b=roster.name(matchup.b),
        judge=standard.judge,
        criteria=standard.criteria,
        rubric=standard.rubric,
        differing_prompts=len({outcome.prompt for outcome in valid if not outcome.identical}),
        unjudged=matchup.unjudged,
        net_interval=(2 * low - 100, 2 * high - 100) if counts.interval else None,
        worst_case_low=_worst_case_low(battles_of(matchup)),
        length_ratio=length_ratio,
        length_adjusted_win_rate=adjusted[0] if adjusted else None,
        length_adjusted_interval=adjusted[1] if adjusted else None,
        longer_win_rate=longer_win_rate,
        first_position_win_rate=position.first_rate if position else None,
        order_agreement=position.orders_agree if position else None,
        mean_reward=mean_reward,
        reward_gain=reward_gain,
        judge_cost=matchup.judge_cost,
        categories={name or "(none)": _counts(some, share) for name, some in sorted(categories.items())}
        if any(categories)
        else {},
        judged_own_answers=any(is_own_judge(standard, side) for side in (matchup.a, matchup.b)),
        unreliable=_never_applied(matchup, roster)
        or distrust(
            standard, None if matchup.cancels_position else position, shows_a_lead=low > 50 or high < 50
        ),
    )


def distrust(standard: Standard, position: Position | None = None, shows_a_lead: bool = False) -> str | None:
    """Why this judge's verdicts cannot show a winner, if they cannot."""
    if weakness := known_weakness(standard.judge):
        return f"the judge, {standard.judge}, {weakness}"
    sees_only_position = position and position.biased and not position.reads
    if position and sees_only_position and (shows_a_lead or abs(position.first_rate - 50) > LOPSIDED):
        bias = f"it picked the answer shown first {position.first_rate:.0f}% of the time"
        return f"the judge is no better than its position bias ({bias})"
    return None


def is_own_judge(standard: Standard, contestant: Contestant) -> bool:
    return canonical(standard.judge) == canonical(contestant.responder or "")


def _never_applied(matchup: Matchup, roster: Roster) -> str | None:
    if matchup.a.responder != matchup.b.responder:  # the plain answers of two models are still a contest
        return None
    for side in (matchup.a, matchup.b):
        reasons = Counter(answer.fallback for answer in side.answers.values() if not answer.failed)
        if reasons and None not in reasons:
            listed = ", ".join(f"{reason} {number:,}" for reason, number in reasons.most_common())
            rows = counted(reasons.total(), "row")
            name = quoted(roster.name(side))
            return f"{name} was never applied, and answered plainly on all of {rows} ({listed})"
    return None


def _arrays(outcomes: Sequence[Outcome]) -> tuple[Ints, Floats]:
    prompts = np.array([outcome.prompt for outcome in outcomes], np.int64)
    return prompts, np.array([SCORES.get(outcome.winner, np.nan) for outcome in outcomes], np.float64)


def _weights(valid: Sequence[Outcome], share_marked: float) -> Floats:
    is_identical = np.array([outcome.identical for outcome in valid], bool)
    return prompt_weights(_arrays(valid)[0]) * np.where(is_identical, share_marked, 1.0)


def _counts(outcomes: Sequence[Outcome], share_marked: float) -> Counts:
    count, valid = Counter(outcome.winner for outcome in outcomes), valid_outcomes(outcomes)
    weighted = weighted_counts(_arrays(valid)[1], _weights(valid, share_marked))
    rate = statistics.win_rate(*weighted)
    return Counts(
        n=len(valid),
        prompts=len({outcome.prompt for outcome in valid}),
        a_wins=count["a"],
        b_wins=count["b"],
        ties=count["tie"],
        invalid=count["invalid"],
        failed=count["failed"],
        win_rate=rate,
        net_win_rate=None if rate is None else 2 * rate - 100,
        interval=None if rate is None else statistics.win_interval(*weighted),
    )


def _worst_case_low(battles: Battles) -> float:
    at_worst = weighted_counts(np.nan_to_num(battles.score), prompt_weights(battles.prompt))
    return statistics.win_interval(*at_worst)[0]


def _length_figures(matchup: Matchup, valid: list[Outcome]) -> tuple[float | None, float | None]:
    """The ratio of the lengths, and how often the longer answer won."""
    a, b = (
        np.array([side.answers[outcome.row].characters for outcome in valid])
        for side in (matchup.a, matchup.b)
    )
    scores = _arrays(valid)[1]
    longer_won = ((scores == 1) == (a > b))[(scores != 0.5) & (a != b)]
    ratio = float(a.sum() / b.sum()) if b.sum() else None
    return ratio, float(100 * longer_won.mean()) if len(longer_won) else None


def _adjusted(matchup: Matchup, valid: list[Outcome], counts: Counts) -> tuple[float, Interval] | None:
    """Identical answers say nothing of style and would pin the fit to 50. They count as ties after it."""
    prompts, scores = _arrays(valid)
    differ = np.array([not outcome.identical for outcome in valid], bool)
    fitted = adjusted_win_rate(prompts[differ], scores[differ], style_gaps_of(matchup)[differ])
    if not (fitted and counts.interval and counts.win_rate is not None):
        return None
    weights = _weights(valid, marked_share(matchup))
    share = float(weights[differ].sum() / weights.sum())
    rate, low, high = (50 + (value - 50) * share for value in (fitted[0], *fitted[1]))
    if share < 1:  # that share is an estimate too, so the interval is no narrower than the unadjusted one
        low = min(low, max(0.0, rate - (counts.win_rate - counts.interval[0])))
        high = max(high, min(100.0, rate + (counts.interval[1] - counts.win_rate)))
    return rate, (low, high)


def _reward_figures(
    valid: list[Outcome],
) -> tuple[tuple[float, float] | None, tuple[float, float, float] | None]:
    """Each side's mean reward, and the gain with its interval."""
    scored = [outcome for outcome in valid if outcome.rewards]
    if not scored:
        return None, None
    rewards = np.array([outcome.rewards for outcome in scored])
    a, b = (statistics.prompt_means(_arrays(scored)[0], side)[1] for side in rewards.T)
    gain = statistics.mean_interval((a - b).tolist()) if len(a) > 1 else None
    return (float(a.mean()), float(b.mean())), gain


def agreements(matchups: Sequence[Matchup], roster: Roster) -> Iterator[Agreement]:
    """How far two judges agree, wherever they saw the same answers."""
    if len({matchup.standard.judge for matchup in matchups}) < 2:
        return
    verdicts = {matchup: dict(_verdicts_by_answers(matchup)) for matchup in matchups}
    for one, other in combinations(matchups, 2):
        if one.standard.judge == other.standard.judge:
            continue
        # The other file may have the sides the other way round.
        theirs = {(p, b, a): OTHER_SIDE.get(won, won) for (p, a, b), won in verdicts[other].items()}
        theirs |= verdicts[other]
        if both := [(winner, theirs[key]) for key, winner in verdicts[one].items() if key in theirs]:
            rate, kappa = statistics.agreement(both)
            yield Agreement(
                a=roster.name(one.a),
                b=roster.name(one.b),
                judges=(one.standard.judge, other.standard.judge),
                n=len(both),
                agreement=rate,
                kappa=kappa,
            )


def _verdicts_by_answers(matchup: Matchup) -> Iterator[tuple[tuple[int, int, int], str]]:
    for outcome in valid_outcomes(matchup.outcomes):
        if not outcome.identical:  # no judge was asked about identical answers
            a, b = matchup.a.answers[outcome.row], matchup.b.answers[outcome.row]
            yield (outcome.prompt, a.digest, b.digest), outcome.winner
