"""How often the default local judge agrees with people. `docs/judging.md` gives the method."""

from dpgcli.models.names import DEFAULT_LOCAL

DEFAULT_JUDGE = DEFAULT_LOCAL

# Judges that were measured and do no better than picking the longer answer.
UNRELIABLE = {
    DEFAULT_LOCAL: (
        "agrees with people on 54% of 120 pairs (95% interval 46 to 62), "
        "where picking the longer answer gets 64%"
    )
}
