"""Rows to the few numbers that a report needs of each, so that large files take little memory."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from dpgcli.errors import InputError
from dpgcli.files.answers import read_answer
from dpgcli.files.rows import json_lines
from dpgcli.files.run_folder import RunFolder
from dpgcli.files.source import Source
from dpgcli.records import Json, require_known_format, to_json
from dpgcli.settings import InputOptions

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
class Spending:
    """Totals over the answers of one method, or the verdicts of one judge."""

    rows: int = 0
    failed: int = 0
    cut_off: int = 0
    fallbacks: Counter[str] = field(default_factory=Counter)
    characters: int = 0
    totals: dict[str, Any] = field(
        default_factory=lambda: dict.fromkeys(
            ("calls", "input_tokens", "output_tokens", "seconds", "cost"), 0
        )
    )

    def add(self, row: Json) -> None:
        self.rows += 1
        self.failed += "error" in row
        self.cut_off += bool(row.get("cut_off"))
        self.fallbacks.update(filter(None, [row.get("fallback")]))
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
    examples: list[Json] = field(default_factory=list)
    seen: set[tuple[str, int]] = field(default_factory=set)
    draws: random.Random = field(default_factory=lambda: random.Random(0))

    def add(self, row: Json) -> None:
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
class ReportData:
    contests: dict[tuple[Any, ...], Contest] = field(default_factory=dict)
    answers: dict[tuple[str, str], Spending] = field(default_factory=lambda: defaultdict(Spending))
    # For each (file, rubric, label, judge), every criterion's ratings; None is a rating that was not given.
    ratings: dict[tuple[str, ...], dict[str, list[int | None]]] = field(default_factory=dict)

    runs: dict[str, list[Json]] = field(default_factory=dict)  # each training run's metrics

    def read(self, name: str) -> None:
        """Add a file of records, or a training run's folder."""
        if Path(name).is_dir():
            run = RunFolder(Path(name))
            run.plan()  # or it is not a run
            self.runs[name] = run.logged("metrics")
            return
        with Source(name) as source:
            self._read_file(source)

    def _read_file(self, source: Source) -> None:
        line = 0
        for line, row in json_lines(source, source.lines()):
            try:
                if isinstance(row, str):
                    raise InputError(row)
                self.add(row, source.name)
            except InputError as error:
                raise source.error(line, str(error)) from None
        if not line:
            raise InputError(f"{source.name} holds no rows")

    def add(self, row: Json, file: str = "") -> None:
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
                answer, _ = read_answer(row, InputOptions(), Path(file).stem)
                label = " ".join(filter(None, [answer.method, answer.responder]))
                self.answers[file, label].add(to_json(answer) | {"calls": row.get("calls")})
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else "a field has the wrong type"
            raise InputError(f"not a row of `dpg judge` or `dpg ask`: {cause}") from None

    def _add_ratings(self, row: Json, file: str) -> None:
        criteria = self.ratings.setdefault(
            (file, str(row["rubric"]), str(row.get("label", "")), str(row["judge"])), {}
        )
        for name, rating in row.get("ratings", {}).items():
            criteria.setdefault(name, []).append(
                None if rating is None or not math.isfinite(rating) else rating
            )
