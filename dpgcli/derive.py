"""Deriving a prompt: asking the policy for a rewrite, and deciding whether it can be used."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from dpgcli import rewrite, templates
from dpgcli.errors import CallFailed, EmptyReply, TooLong
from dpgcli.guard.prompts import reason_to_skip
from dpgcli.guard.rewrites import echoes, objection, with_material
from dpgcli.models.base import Model, Reply, Sampling
from dpgcli.records import Derivation, Message, Prompt, Row
from dpgcli.templates import fill
from dpgcli.trace import Trace, Watcher

REWRITE_TOKENS = 80  # typical, for dry runs


class Style(NamedTuple):
    """How a policy is asked."""

    name: str
    template: str
    start: str = ""  # a local policy's reply is started with this
    raw: bool = False  # the template is the model's whole input, with no chat template around it

    def request(self, prompt: str, local: bool) -> Row:
        """The fields of the request that asks for a rewrite of `prompt`."""
        fields = {
            "messages": [Message(role="user", content=fill(self.template, prompt=prompt))],
            "raw": self.raw,
        }
        return (
            {**fields, "start": self.start, "until": rewrite.QUOTE_CLOSED} if local and self.start else fields
        )

    def read(self, prompt: str, reply: Reply, local: bool, guarded: bool) -> tuple[str | None, str | None]:
        """The derived prompt in the policy's reply, and the reason if it cannot be used."""
        text = rewrite.bare(reply.text, prompt, opened=local and bool(self.start))
        if not any(map(str.isalnum, text)):
            return None, "empty"
        # A cut that fell in what follows the rewrite did it no harm.
        cut = reply.cut_off and reply.text.endswith(text)
        derived = f"{prompt}\n\n{text}" if self.name == "pas" else text
        if reply.estimated or not guarded:
            return derived, None
        if echoes(self.template, prompt, text):
            return derived, "echo"
        return (derived, "cut_off") if cut else checked(prompt, derived)


def checked(prompt: str, derived: str) -> tuple[str, str | None]:
    """The derived prompt with all of the prompt's material, or as it is with the reason not to use it."""
    if reason := objection(prompt, derived):
        return derived, reason
    whole = with_material(prompt, derived)
    return whole, None if whole == derived else objection(prompt, whole)  # it may be a copy now


def reason_for_no_example(prompt: Prompt, guarded: bool) -> str | None:
    if prompt.history:  # the last message alone may mean nothing
        return "history"
    return reason_to_skip(prompt.prompt) if guarded else None


STYLES = {
    "dpg": Style("dpg", templates.DERIVE, templates.DERIVE_START),
    "bpo": Style("bpo", templates.BPO, templates.BPO_START),
    "pas": Style("pas", templates.PAS, templates.PAS_START),
}


@dataclass(frozen=True)
class Deriver:
    policy: Model
    style: Style = STYLES["dpg"]
    sampling: Sampling = Sampling()
    guarded: bool = True

    @property
    def signature(self) -> Row:
        """Fields that all of its rows have."""
        return {"method": None, "style": self.style.name, "policy": self.policy.name}

    async def __call__(self, prompt: Prompt, watcher: Watcher | None = None) -> Row:
        return prompt.row(**(await self.derive(prompt, watcher)).fields())

    async def derive(self, prompt: Prompt, watcher: Watcher | None, shot: int = 0) -> Derivation:
        """Shots after the first are sampled, so that they differ."""
        sampling = (
            replace(self.sampling, temperature=self.sampling.temperature or 1.0) if shot else self.sampling
        )
        trace = Trace(f"{prompt.id} shot {shot}" if shot else prompt.id, sampling, watcher)
        blank = Derivation(None, self.style.name, self.policy.name, calls=trace.calls)
        if reason := reason_for_no_example(prompt, self.guarded):
            return replace(blank, fallback=reason)
        request = self.style.request(prompt.prompt, self.policy.local)
        try:
            reply = await trace.call("derive", self.policy, typical_tokens=REWRITE_TOKENS, **request)
        except EmptyReply:
            return replace(blank, fallback="empty")
        except TooLong:
            return replace(blank, fallback="too_long")
        except CallFailed as error:
            return replace(blank, error=str(error))
        derived, fallback = self.style.read(prompt.prompt, reply, self.policy.local, self.guarded)
        return replace(blank, derived_prompt=derived, fallback=fallback)

    def adopt(self, prompt: Prompt, given: Derivation) -> Derivation:
        """A derivation that came with the row, held to the same checks as a new one."""
        given = replace(given, style=self.style.name)
        if given.error or (given.fallback and (self.guarded or not given.derived_prompt)):
            return given
        derived, reason = given.derived_prompt, reason_for_no_example(prompt, self.guarded)
        if derived and self.guarded and not reason:
            derived, reason = checked(prompt.prompt, derived)
        return replace(given, derived_prompt=derived, fallback=reason or (None if derived else "empty"))
