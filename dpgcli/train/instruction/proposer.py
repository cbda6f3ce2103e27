"""Asking a model for a better instruction, and deciding whether its proposal can be used."""

import re
from dataclasses import dataclass

from dpgcli.errors import CallFailed, EmptyReply, Refused, RunStopped
from dpgcli.models.base import Model, Request, Sampling
from dpgcli.records import Message, Prompt, message_text
from dpgcli.text import fill, phrases, words
from dpgcli.train.instruction.rollouts import Rollout

CASES_SHOWN = 4
CASE_CHARACTERS = 1500  # of each text in a case
MOST_WORDS = 200
COPIED_WORDS = 6  # this many words in a row from a training row are a copy

_PURPOSES = {
    "answer": "An assistant is shown an example, then an instruction, and then a user's message to answer.",
    "rewrite": (
        "A rewriter is given an instruction and a user's message, and rewrites the message without answering "
        "it. An assistant answers the rewrite, and then imitates that answer when it answers the user."
    ),
}
_READERS = {"answer": "assistant", "rewrite": "rewriter"}
_REQUEST = """\
{purpose} A judge then scores the assistant's answer.{criteria}

The {reader}'s instruction is now:
<instruction>{instruction}</instruction>

These cases show how it did.

{cases}

Write a new instruction for the {reader} that would earn higher scores. The {reader} never sees the judge's \
feedback, so spell out each thing that the judge asks for, with any exact wording that it requires. The \
instruction will be used for many other messages, so do not quote or mention these ones. Do not ask for \
longer answers. Use short, direct commands, and fewer than 80 words.

Reply with only the new instruction, between <instruction> and </instruction>."""
_TAGGED = re.compile(
    r"<instruction>((?:(?!<instruction>).)*?)(?:</instruction>|\Z)", re.DOTALL | re.IGNORECASE
)
_ECHOED_FRAME = re.compile(r"\A### Instruction:|(?:### \w+: *)?\{prompt\}\s*\Z")
# An email address, or something like an order number.
_IDENTIFIER = re.compile(r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+|\d{5,}")


@dataclass(frozen=True)
class Proposal:
    text: str
    rejection: str | None = None  # why it cannot be used


@dataclass(frozen=True)
class Proposer:
    model: Model
    rows: list[Prompt]  # no proposal may copy from these
    criteria: str | None
    temperature: float
    seed: int

    async def propose(self, name: str, current: str, rollouts: list[Rollout], step: int) -> Proposal:
        """A new text for the instruction called `name`, from the rollouts in which `current` did worst."""
        try:
            reply = await self.model.complete(self.request(name, current, rollouts, step))
        except (EmptyReply, Refused) as error:
            return Proposal("", str(error))
        except CallFailed as error:
            raise RunStopped(f"the proposer failed: {error}") from None
        tagged = [text for text in _TAGGED.findall(reply.text) if text.strip()]
        text = _ECHOED_FRAME.sub("", (tagged[-1] if tagged else reply.text).strip()).strip()
        if reply.cut_off and "</instruction>" not in reply.text:
            return Proposal(text, "it is cut off")
        return Proposal(text, rejection_reason(text, current, self.rows))

    def request(self, name: str, current: str, rollouts: list[Rollout], step: int) -> Request:
        scored = (one for one in rollouts if not one.error)
        # A rollout that fell back to the plain answer never reached the final step's instruction.
        worst = sorted(scored, key=lambda one: (name == "answer" and bool(one.fallback), one.score))
        text = fill(
            _REQUEST,
            purpose=_PURPOSES[name],
            reader=_READERS[name],
            criteria=f" The judge's standard is: {self.criteria}" if self.criteria else "",
            instruction=current,
            cases="\n\n".join(_describe(one, name) for one in worst[:CASES_SHOWN]),
        )
        seed = self.seed if self.model.shares_device else None  # not every provider takes one
        return Request(
            [Message(role="user", content=text)],
            Sampling(temperature=self.temperature, seed=seed, answer_tokens=2 * MOST_WORDS),
            draw=f"proposal {self.seed} {step}",
            typical_tokens=120,
        )


def _describe(rollout: Rollout, name: str) -> str:
    unused = f" (not used, because of the check {rollout.fallback!r})" if rollout.fallback else ""
    plain = "" if rollout.plain_reward is None else f" (with no instruction: {rollout.plain_reward:.3g})"
    parts = {
        "User's message": rollout.prompt,
        f"Rewrite{unused}": rollout.derived_prompt if name == "rewrite" else None,
        "Assistant's answer": rollout.response,
        "Score": f"{rollout.score:.3g}{plain}",
        "Judge's feedback": rollout.reason,
    }
    return "\n".join(f"{title}: {_excerpt(text)}" for title, text in parts.items() if text)


def _excerpt(text: str) -> str:
    half = CASE_CHARACTERS // 2
    return text if len(text) <= CASE_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"


def rejection_reason(text: str, current: str, rows: list[Prompt]) -> str | None:
    """The reason not to try `text` in place of `current`, if there is one."""
    said = words(text)
    if not said:
        return "it is empty"
    if said == words(current):
        return "it changes nothing"
    if len(text.split()) > MOST_WORDS:
        return "it is too long"
    if "{prompt}" in text:
        return "it has a {prompt} of its own"
    return "it copies a training row" if _copies(text, current, rows) else None


def _copies(text: str, current: str, rows: list[Prompt]) -> bool:
    """Whether `text` takes from a row a run of words, a whole short prompt or an identifier."""
    said, known = words(text), words(current)
    new = {size: set(phrases(said, size)) - set(phrases(known, size)) for size in range(3, COPIED_WORDS + 1)}
    identifiers = set(_IDENTIFIER.findall(text)) - set(_IDENTIFIER.findall(current))
    for row in rows:
        for part in filter(None, [row.prompt, row.context, row.reference, *map(message_text, row.history)]):
            theirs = words(part)
            size = min(len(theirs), COPIED_WORDS)
            if size in new and not new[size].isdisjoint(phrases(theirs, size)):
                return True
            if any(identifier in part for identifier in identifiers):
                return True
    return False
