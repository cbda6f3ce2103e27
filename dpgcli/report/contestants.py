"""Finding the same contestant in several files, giving each a name of its own, and adding up its cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dpgcli.models.names import without_address
from dpgcli.report.data import Contestant, ReportData, Standard, total
from dpgcli.report.results import Spending

T = TypeVar("T", bound=Hashable)


class Roster:
    """The contestants and standards of a report. A baseline that serves several files is one contestant."""

    def __init__(self, data: ReportData) -> None:
        self._merged: dict[Contestant, Contestant] = {}
        self._by_label: dict[str, list[Contestant]] = defaultdict(list)
        for matchup in data.matchups.values():
            self._enter(matchup.a)
            self._enter(matchup.b, rival=self._merged[matchup.a])
        rated = [ratings.contestant for ratings in data.rating_sets.values()]
        for contestant in rated:
            if contestant.answers:
                self._enter(contestant)
        for contestant in data.answer_sets.values():
            self._enter(contestant)
        self._names = distinct_names(
            {contestant: contestant.label for contestant in self._merged.values()},
            lambda one: without_address(one.responder or ""),
            lambda one: one.responder,
            lambda one: one.policy and f"policy {one.policy}",
            lambda one: one.file,
        )
        self.spending = {name: _spending(name, one) for one, name in self._names.items()}
        # Most rubrics' rows hold no answer, and so nothing but a label and a file to tell their makers by.
        labelled = {one: (one.label, one.file) for one in rated if not one.answers}
        names = distinct_names({key: key[0] for key in labelled.values()}, lambda key: key[1])
        for contestant, key in labelled.items():
            self._merged[contestant], self._names[contestant] = contestant, names[key]
        standards = [key[-1] for key in data.matchups] + [key[-1] for key in data.rating_sets]
        self._judges = distinct_names(
            {standard: without_address(standard.judge) for standard in standards},
            lambda one: one.judge.partition("@")[2],
            lambda one: f'criteria "{_shortened(one.criteria)}"' if one.criteria else None,
            lambda one: one.rubric and f"rubric {one.rubric}",
        )

    def name(self, contestant: Contestant) -> str:
        return self._names[self._merged[contestant]]

    def judge(self, standard: Standard) -> str:
        return self._judges[standard]

    def _enter(self, contestant: Contestant, rival: Contestant | None = None) -> None:
        namesakes = self._by_label[contestant.label]
        same = next((one for one in namesakes if one is not rival and _is_same(one, contestant)), None)
        if same is None:
            namesakes.append(same := replace(contestant, answers={}))
        same.answers |= contestant.answers
        same.policy = same.policy or contestant.policy
        self._merged[contestant] = same


def distinct_names(names: dict[T, str], *details: Callable[[T], str | None]) -> dict[T, str]:
    """`names`, with each detail added where it tells apart some that are still the same."""
    added: dict[T, list[str]] = {item: [] for item in names}
    places = {item: f"no. {place}" for place, item in enumerate(names, 1)}

    def full_name(item: T) -> str:
        return f"{names[item]} ({', '.join(added[item])})" if added[item] else names[item]

    last_resort: Callable[[T], str | None] = places.get
    for detail in (*details, last_resort):
        namesakes = defaultdict(list)
        for item in names:
            namesakes[full_name(item)].append(item)
        for items in namesakes.values():
            if len(set(map(detail, items))) > 1:
                for item in items:
                    added[item] += filter(None, [detail(item)])
    return {item: full_name(item) for item in names}


def quoted(name: str) -> str:
    """A name as it goes into a sentence, where `big, new` would read as two."""
    return f'"{name}"' if "," in name else name


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 40 else f"{line[:37]}..."


def _is_same(one: Contestant, other: Contestant) -> bool:
    """Whether two contestants with one label have the same models, and never answered a row differently."""
    if one.responder != other.responder or len({one.policy, other.policy} - {None}) > 1:
        return False
    return all(one.answers.get(row, answer).digest == answer.digest for row, answer in other.answers.items())


def _spending(name: str, contestant: Contestant) -> Spending:
    answers = list(contestant.answers.values())
    # A call that failed has no record, so failed rows would make a contestant look cheap and quick.
    answered = [answer for answer in answers if not answer.failed]
    seconds = [answer.seconds for answer in answered if answer.seconds is not None]
    return Spending(
        label=name,
        rows=len(answers),
        failed=len(answers) - len(answered),
        cut_off=sum(answer.cut_off for answer in answers),
        fallbacks=dict(Counter(answer.fallback for answer in answers if answer.fallback).most_common()),
        mean_characters=_mean(answer.characters for answer in answered),
        mean_calls=_mean(answer.calls for answer in answered),
        mean_input_tokens=_mean(answer.input_tokens for answer in answered),
        mean_output_tokens=_mean(answer.output_tokens for answer in answered),
        mean_seconds=_mean(answer.seconds for answer in answered),
        median_seconds=_percentile(seconds, 50),
        p95_seconds=_percentile(seconds, 95),
        mean_cost=_mean(answer.cost for answer in answered),
        cost=total(answer.cost for answer in answers if answer.calls or not answer.failed),
    )


def _mean(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    return summed / len(listed) if listed and (summed := total(listed)) is not None else None


def _percentile(values: Sequence[float], rank: int) -> float | None:
    return float(np.percentile(values, rank)) if values else None
