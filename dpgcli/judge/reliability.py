"""Judges that agree with people no more than picking the longer answer does. See `docs/judging.md`."""

from dpgcli.models.names import DEFAULT_LOCAL, canonical

DEFAULT_JUDGE = DEFAULT_LOCAL

_FINDING = (
    "agrees with people on {}% of 120 pairs (95% interval {} to {}), where picking the longer answer gets 64%"
)
_UNRELIABLE = {
    "smollm2-360m-instruct": _FINDING.format(54, 46, 62),
    "smollm2-135m-instruct": "is smaller than a model that judges no better than a coin",
    "ms-marco-minilm-l6-v2": _FINDING.format(54, 45, 63),
    "ms-marco-minilm-l-6-v2": _FINDING.format(54, 45, 63),
}


def known_weakness(judge: str) -> str | None:
    """Why this judge's verdicts cannot show a winner, as words that follow its name."""
    return _UNRELIABLE.get(canonical(judge))
