"""Helping a small policy to notice a request that has to be answered exactly as it is asked.

Such a model ranks requests well but calls too many of them open, so the numbers here are set for each model.
"""

from typing import NamedTuple

from dpgcli.concurrency import gather
from dpgcli.methods import templates
from dpgcli.models.base import Model, Request
from dpgcli.models.names import canonical
from dpgcli.models.trace import Trace
from dpgcli.records import Message, Prompt
from dpgcli.text import fill


class Calibration(NamedTuple):
    # Logits added to the words that name a kind of request, and to the mark that starts a quoted rule.
    biases: dict[str, float]
    # For each kind, how far the log-probability of Yes must be above that of No.
    margins: dict[str, float]


CALIBRATIONS = {
    "smollm3-3b": Calibration(
        {" maths": 2.75, " code": 2.75, " format": 2.75, ' "': 2.0}, {"format": 0, "code": -1.5, "maths": 0.8}
    )
}


def calibration_of(policy: Model) -> Calibration:
    return CALIBRATIONS.get(canonical(policy.name), Calibration({}, {}))


async def overlooked_kind(policy: Model, prompt: Prompt, trace: Trace) -> str | None:
    """The exact kind of a request that the policy called open, found by asking about each kind alone."""
    margins = calibration_of(policy).margins if policy.gives_logprobs else {}

    async def is_of(kind: str) -> bool:
        text = fill(templates.KIND_CHECK, prompt=prompt.prompt, question=templates.KIND_QUESTIONS[kind])
        request = Request([Message(role="user", content=text)], choices=("Yes", "No"), typical_tokens=1)
        reply = await trace.call("sort", policy, request)
        yes, no = reply.scores
        return yes - no > margins[kind] and not reply.estimated

    found = await gather(map(is_of, margins))
    return next((kind for kind, is_found in zip(margins, found, strict=True) if is_found), None)
