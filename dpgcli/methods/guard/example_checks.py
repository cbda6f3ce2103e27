"""After the rewrite is answered: the responder will imitate that answer, faults and all."""

from dpgcli.methods.guard.rewrite_checks import is_refusal
from dpgcli.text import repetition, words

MOST_REPETITION = 0.5


def example_fault(answer: str, cut_off: bool) -> str | None:
    """The reason not to show `answer` as an example. One that repeats itself but ends may be a table."""
    if is_refusal(answer):
        return "refused_example"
    return "looping_example" if cut_off and repetition(words(answer)) > MOST_REPETITION else None
