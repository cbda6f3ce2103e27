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


class Check(NamedTuple):
    question: str  # its name in `templates.KIND_QUESTIONS`
    kind: str  # of a request for which the answer is Yes
    threshold: float  # the check holds if the log-probability of Yes, less that of No, is above this


class Calibration(NamedTuple):
    # Logits added to the words that name a kind of request, and to the mark that starts a quoted rule.
    biases: dict[str, float]
    checks: list[Check]


CALIBRATIONS = {
    "smollm3-3b": Calibration(
        {" maths": 2.75, " code": 1.0, " format": 2.0, ' "': 1.5},
        [
            Check("rule", "format", 0),
            Check("code", "code", -2.2),
            Check("given text", "format", 0.6),
            Check("notation", "format", -3.0),
        ],
    )
}


def calibration_of(policy: Model) -> Calibration:
    return CALIBRATIONS.get(canonical(policy.name), Calibration({}, []))


async def overlooked_kind(policy: Model, prompt: Prompt, trace: Trace) -> str | None:
    """The exact kind of a request that the policy called open, found by narrow questions of yes or no."""
    checks = calibration_of(policy).checks if policy.gives_logprobs else []

    async def holds(check: Check) -> bool:
        question = templates.KIND_QUESTIONS[check.question]
        text = fill(templates.KIND_CHECK, prompt=prompt.prompt, question=question)
        request = Request([Message(role="user", content=text)], choices=("Yes", "No"), typical_tokens=1)
        reply = await trace.call("sort", policy, request)
        yes, no = reply.scores
        return yes - no > check.threshold and not reply.estimated

    found = await gather(map(holds, checks))
    return next((check.kind for check, is_found in zip(checks, found, strict=True) if is_found), None)
