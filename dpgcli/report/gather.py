"""Rows to the few numbers that a report needs of each, so that large files take little memory."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dpgcli.errors import InputError
from dpgcli.files.answers import answer_in
from dpgcli.files.fields import Layout
from dpgcli.files.formats import read_rows
from dpgcli.files.source import Source
from dpgcli.records import Row, require_known_format
from dpgcli.tally import Tally

MAX_EXAMPLES = 1000  # kept for each comparison
_OUTCOMES = ("a", "b", "tie", "invalid")


class Verdict(NamedTuple):
    winner: str
    category: str
    lengths: tuple[int, int]
    rounds: tuple[tuple[str, str], ...]  # (the side shown first, the choice)
    rewards: tuple[float, float] | None
    answers: tuple[int, int]  # hashes of the prompt with each answer, to find another judge's verdict


@dataclass
class Spending(Tally):
    """Totals over the answers of one method, or the verdicts of one judge."""

    characters: int = 0
    totals: dict[str, Any] = field(
        default_factory=lambda: dict.fromkeys(
            ("calls", "input_tokens", "output_tokens", "seconds", "cost"), 0
        )
    )

    def add(self, row: Row) -> None:
        super().add(row)
        self.characters += len(row.get("response", ""))
        calls = row.get("calls")
        for name, total in self.totals.items():
            if total is not None:
                amounts: list[Any] = (
                    [None] if calls is None else [1 if name == "calls" else call.get(name) for call in calls]
                )
                # One unknown makes the total unknown.
                self.totals[name] = None if None in amounts else total + sum(amounts)


@dataclass
class Contest:
    """One file's verdicts on two sides by one judge."""

    a: str
    b: str
    judge: str
    verdicts: list[Verdict] = field(default_factory=list)
    sides: tuple[Spending, Spending] = field(default_factory=lambda: (Spending(), Spending()))
    judging: Spending = field(default_factory=Spending)
    examples: list[Row] = field(default_factory=list)
    seen: set[tuple[str, int]] = field(default_factory=set)
    draws: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, row: Row) -> None:
        prompt = hash((" ".join(row["prompt"].split()), row.get("context", "")))
        if (row["id"], prompt) in self.seen:
            raise InputError(f"the id {row['id']!r} is judged twice, and would count as two prompts")
        self.seen.add((row["id"], prompt))
        a, b = row["a"].get("response", ""), row["b"].get("response", "")
        self.sides[0].add(row["a"])
        self.sides[1].add(row["b"])
        self.judging.add(row)
        if "error" in row:
            return
        rounds = tuple((one["first"], one["choice"]) for one in row.get("rounds", ()))
        if row["winner"] not in _OUTCOMES or any(
            f not in ("a", "b") or c not in _OUTCOMES for f, c in rounds
        ):
            raise InputError(f"a winner or a choice is not one of {', '.join(_OUTCOMES)}")
        rewards = (float(row["rewards"]["a"]), float(row["rewards"]["b"])) if "rewards" in row else None
        answers = hash((prompt, a)), hash((prompt, b))
        self.verdicts.append(
            Verdict(row["winner"], str(row.get("category", "")), (len(a), len(b)), rounds, rewards, answers)
        )
        if len(self.examples) < MAX_EXAMPLES:
            self.examples.append(row)
        elif (place := self.draws.randrange(len(self.verdicts))) < MAX_EXAMPLES:  # an even sample
            self.examples[place] = row


@dataclass
class Gathered:
    contests: dict[tuple[Any, ...], Contest] = field(default_factory=dict)
    answers: dict[tuple[str, str], Spending] = field(default_factory=lambda: defaultdict(Spending))
    # For each (file, rubric, label, judge), every criterion's ratings; None is a rating that was not given.
    ratings: dict[tuple[str, ...], dict[str, list[int | None]]] = field(default_factory=dict)

    runs: dict[str, list[Row]] = field(default_factory=dict)  # each training run's metrics

    def read(self, source: Source) -> None:
        line = 0
        source.suffix = ".jsonl"
        for line, row in read_rows(source, source.lines(), any):
            try:
                self.add(row, source.name)
            except InputError as error:
                raise source.error(line, str(error)) from None
        if not line:
            raise InputError(f"{source.name} holds no rows")

    def add(self, row: Row, file: str = "") -> None:
        try:
            if "judge" in row:
                require_known_format(row, "this row")
            if "rubric" in row and "judge" in row:
                self._add_ratings(row, file)
            elif "a" in row and "b" in row:
                names = str(row["a"]["label"]), str(row["b"]["label"]), str(row["judge"])
                if (file, *names) not in self.contests:
                    self.contests[file, *names] = Contest(*names)
                self.contests[file, *names].add(row)
            else:
                answer = answer_in(row, Layout(), True, file)
                label = " ".join(
                    str(answer.details[key]) for key in ("method", "responder") if key in answer.details
                )
                self.answers[file, label].add({**answer.details, "response": answer.response})
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else "a field has the wrong type"
            raise InputError(f"not a row of `dpg judge` or `dpg ask`: {cause}") from None

    def _add_ratings(self, row: Row, file: str) -> None:
        criteria = self.ratings.setdefault(
            (file, str(row["rubric"]), str(row.get("label", "")), str(row["judge"])), {}
        )
        for name, rating in row.get("ratings", {}).items():
            criteria.setdefault(name, []).append(
                None if rating is None or not math.isfinite(rating) else rating
            )
