"""Judges that agree with people no more than picking the longer answer does. See `docs/judging.md`."""

from dpgcli.models.names import DEFAULT_LOCAL

DEFAULT_JUDGE = DEFAULT_LOCAL

_FINDING = (
    "agrees with people on {}% of 120 pairs (95% interval {} to {}), where picking the longer answer gets 64%"
)
UNRELIABLE = {
    DEFAULT_JUDGE: _FINDING.format(54, 46, 62),
    "reward:cross-encoder/ms-marco-MiniLM-L6-v2": _FINDING.format(54, 45, 63),
}
