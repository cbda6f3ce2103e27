"""Grouping comparisons into leagues: contestants that verdicts by one standard connect."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from dpgcli.judge.pairing import FEWEST_FOR_EXTRA_PAIRS
from dpgcli.report.bradley_terry import reachable
from dpgcli.report.comparison import battles_of, valid_outcomes
from dpgcli.report.contestants import Roster
from dpgcli.report.data import Matchup, Standard
from dpgcli.report.significance import Battles

Pair = tuple[int, int]  # of contestants, by their place in a league's names


@dataclass(eq=False)
class League:
    standard: Standard
    names: list[str]
    matchups: dict[Matchup, Pair]

    @cached_property
    def battles(self) -> Battles:
        parts = [battles_of(matchup, *pair) for matchup, pair in self.matchups.items()]
        columns = zip(*((part.a, part.b, part.prompt, part.score) for part in parts), strict=True)
        return Battles(*map(np.concatenate, columns))

    @cached_property
    def extra_matchups(self) -> set[Matchup]:
        """Those that met on only some prompts, to sharpen the ranking. They get no sentence of their own."""
        if len(self.names) < FEWEST_FOR_EXTRA_PAIRS or len(self.matchups) < len(self.names):
            return set()
        ((baseline, _),) = Counter(self.battles.b.tolist()).most_common(1)
        most = max(len(matchup.outcomes) for matchup in self.matchups)
        return {
            matchup
            for matchup, pair in self.matchups.items()
            if baseline not in pair and len(matchup.outcomes) < most
        }

    @cached_property
    def uncompared_pairs(self) -> list[Pair]:
        """The pairs that no sentence is about, and that the ranking must test itself."""
        compared = {frozenset(pair) for one, pair in self.matchups.items() if one not in self.extra_matchups}
        return [pair for pair in combinations(range(len(self.names)), 2) if frozenset(pair) not in compared]


def find_leagues(matchups: Iterable[Matchup], roster: Roster) -> list[League]:
    """The leagues, the largest first."""
    by_standard: dict[Standard, dict[Matchup, tuple[str, str]]] = defaultdict(dict)
    for matchup in matchups:
        if (a := roster.name(matchup.a)) != (b := roster.name(matchup.b)):
            by_standard[matchup.standard][matchup] = a, b
    leagues = []
    for standard, sides in by_standard.items():
        for names in _connected([pair for one, pair in sides.items() if valid_outcomes(one.outcomes)]):
            place = {name: index for index, name in enumerate(names)}
            pairs = {one: (place[a], place[b]) for one, (a, b) in sides.items() if {a, b} <= place.keys()}
            leagues.append(League(standard, names, pairs))
    return sorted(leagues, key=lambda league: -len(league.names))


def _connected(pairs: list[tuple[str, str]]) -> list[list[str]]:
    names = sorted({name for pair in pairs for name in pair})
    met = np.zeros((len(names), len(names)), bool)
    for a, b in pairs:
        met[names.index(a), names.index(b)] = True
    groups = dict.fromkeys(tuple(np.flatnonzero(row)) for row in reachable(met | met.T))
    return [[names[index] for index in group] for group in groups]
