"""Judges that agree with people no more than picking the longer answer does. See `docs/judging.md`."""

import re

from dpgcli.models.names import DEFAULT_LOCAL, canonical

DEFAULT_JUDGE = DEFAULT_LOCAL

_FINDING = (
    "agrees with people on {}% of 120 pairs (95% interval {} to {}), where picking the longer answer gets 64%"
)
# Each is a pattern, since Ollama, GGUF files and mirrors all spell a model in their own way.
_UNRELIABLE = {
    r"smol-?lm-?2[\W_]*360m": _FINDING.format(54, 46, 62),
    r"smol-?lm-?2[\W_]*135m": "is smaller than a model that judges no better than a coin",
    r"ms-?marco-minilm-l-?6-v2": _FINDING.format(54, 45, 63),
}


def known_weakness(judge: str) -> str | None:
    """Why this judge's verdicts cannot show a winner, as words that follow its name."""
    name = canonical(judge)
    return next((finding for pattern, finding in _UNRELIABLE.items() if re.search(pattern, name)), None)
