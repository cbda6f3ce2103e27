"""A finished report. Its fields are the keys of the JSON, which `docs/reports.md` describes.

Rates are percentages for side `a`, and what cannot be estimated is None.
"""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from dpgcli.records import Json, Side
from dpgcli.report.statistics import Interval


@dataclass(kw_only=True)
class Counts:
    """The counts are of verdicts. In the rates, all the verdicts on one prompt together count once."""

    n: int
    prompts: int
    a_wins: int
    b_wins: int
    ties: int
    invalid: int
    failed: int
    win_rate: float | None
    net_win_rate: float | None
    interval: Interval | None


@dataclass(kw_only=True)
class Comparison(Counts):
    title: str
    a: str
    b: str
    judge: str
    criteria: str | None
    rubric: str | None  # `correct` if a win is a right answer beside a wrong one
    differing_prompts: int
    unjudged: int
    net_interval: Interval | None
    worst_case_low: float  # the interval's lower end, if every missing verdict is a loss
    length_ratio: float | None
    length_adjusted_win_rate: float | None
    length_adjusted_interval: Interval | None
    longer_win_rate: float | None
    first_position_win_rate: float | None
    order_agreement: float | None
    mean_reward: tuple[float, float] | None
    reward_gain: tuple[float, float, float] | None
    judge_cost: float | None
    categories: dict[str, Counts]
    judged_own_answers: bool
    unreliable: str | None  # why these verdicts cannot show a winner, however they fell
    p_value: float = 1.0
    winner: Side | None = None
    length_may_explain: bool = False
    conclusion: str = ""


@dataclass(kw_only=True)
class Spending:
    """What one contestant's answers took. The means are for one prompt."""

    label: str
    rows: int
    failed: int
    cut_off: int
    fallbacks: dict[str, int]
    mean_characters: float | None
    mean_calls: float | None
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    mean_seconds: float | None
    median_seconds: float | None
    p95_seconds: float | None
    mean_cost: float | None
    cost: float | None

    @property
    def mean_tokens(self) -> float | None:
        if self.mean_input_tokens is None or self.mean_output_tokens is None:
            return None
        return self.mean_input_tokens + self.mean_output_tokens


@dataclass(kw_only=True)
class RankedContestant:
    label: str
    quality: float
    interval: Interval
    score: float | None  # Bradley-Terry's. A ranking by accuracy has none
    style_adjusted_quality: float | None
    cost_per_1000: float | None
    mean_tokens: float | None
    median_seconds: float | None
    p95_seconds: float | None
    tied_with: list[str]


@dataclass(kw_only=True)
class Ranking:
    judge: str
    criteria: str | None
    rubric: str | None
    prompts: int
    entries: list[RankedContestant]
    top: list[str]
    cheapest: str | None
    conclusion: str


@dataclass(kw_only=True)
class Accuracy:
    title: str
    label: str
    judge: str
    n: int
    prompts: int
    correct: int
    missing: int  # invalid, failed or still to be marked
    no_reference: int
    accuracy: float | None
    interval: Interval | None
    worst_case_low: float
    unreliable: str | None
    conclusion: str = ""


@dataclass(kw_only=True)
class RatingSummary:
    rubric: str
    label: str
    judge: str
    criterion: str
    n: int
    invalid: int
    mean: float | None
    interval: Interval | None


@dataclass(kw_only=True)
class Agreement:
    a: str
    b: str
    judges: tuple[str, str]
    n: int
    agreement: float
    kappa: float | None


@dataclass(kw_only=True)
class TrainingRun:
    folder: str
    metrics: list[Json]  # the rows of its log


@dataclass(kw_only=True)
class Gate:
    fail_below: float
    passed: bool
    conclusion: str


@dataclass(kw_only=True)
class Report:
    comparisons: list[Comparison]
    rankings: list[Ranking]
    accuracy: list[Accuracy]
    methods: list[Spending]
    agreement: list[Agreement]
    ratings: list[RatingSummary]
    runs: list[TrainingRun]
    gate: Gate | None = None

    def to_json(self) -> Json:
        fields: Json = _rounded(asdict(self))
        return {"ranking": fields["rankings"][0]["entries"] if self.rankings else [], **fields}

    @staticmethod
    def from_json(fields: Json) -> "Report":
        return TypeAdapter(Report).validate_python(fields)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value
