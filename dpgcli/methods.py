"""Deriving a prompt and answering with it (the paper's Algorithm 2), and the baselines beside it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dpgcli import rewrite, templates
from dpgcli.errors import CallFailed, EmptyReply, TooLong
from dpgcli.guard.prompts import reason_to_skip
from dpgcli.guard.rewrites import objection, with_material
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
        return (derived, "cut_off") if cut else checked(prompt, derived)


def checked(prompt: str, derived: str) -> tuple[str, str | None]:
    """The derived prompt with all of the prompt's material, or as it is with the reason not to use it."""
    reason = objection(prompt, derived)
    return (derived, reason) if reason else (with_material(prompt, derived), None)


def reason_for_no_example(prompt: Prompt, guarded: bool) -> str | None:
    if prompt.history:  # the last message alone may mean nothing
        return "history"
    return reason_to_skip(prompt.prompt) if guarded else None


STYLES = {
    "dpg": Style("dpg", templates.DERIVE, templates.DERIVE_START),
    "bpo": Style("bpo", templates.BPO, templates.BPO_START),
    "pas": Style("pas", templates.PAS, templates.PAS_START),
}


class Method(NamedTuple):
    style: str | None  # of the rewrite that it needs
    use: Literal["plain", "detailed", "refine", "replace", "example"]


METHODS = {
    "dpg": Method("dpg", "example"),
    "derived": Method("dpg", "replace"),
    "original": Method(None, "plain"),
    "detailed": Method(None, "detailed"),
    "bpo": Method("bpo", "replace"),
    "bpo+icl": Method("bpo", "example"),
    "pas": Method("pas", "replace"),
    "pas+icl": Method("pas", "example"),
    "self-refine": Method(None, "refine"),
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

    async def derive(self, prompt: Prompt, watcher: Watcher | None) -> Derivation:
        trace = Trace(prompt.id, self.sampling, watcher)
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


@dataclass(frozen=True)
class Asker:
    responder: Model
    method: str = "dpg"
    deriver: Deriver | None = None  # for the methods that have a style
    sampling: Sampling = Sampling()
    reuse: bool = True  # take a row's own rewrite where it has one
    rounds: int = 1  # of self-refine
    example_as: str = "message"  # the paper's one message, or "turns": an earlier exchange of the chat

    @property
    def signature(self) -> Row:
        return {"method": self.method, "responder": self.responder.name}

    async def __call__(self, prompt: Prompt, watcher: Watcher | None = None) -> Row:
        derivation = await self._derivation(prompt, watcher)
        trace = Trace(prompt.id, self.sampling, watcher, list(derivation.calls))
        results = {**derivation.fields(), **self.signature}
        if not derivation.error:
            try:
                reply = await self._answer(prompt, derivation, trace, results)
                results |= {"response": reply.text, "cut_off": reply.cut_off or None}
            except CallFailed as error:
                results["error"] = str(error)
        del results["calls"]
        return prompt.row(**results, calls=trace.calls)

    async def answer(self, prompt: Prompt, derivation: Derivation) -> Reply:
        """The answer alone, from a derivation that is taken as it is."""
        return await self._answer(prompt, derivation, Trace(prompt.id, self.sampling), {})

    async def _derivation(self, prompt: Prompt, watcher: Watcher | None) -> Derivation:
        if not self.deriver:
            return Derivation(None)
        given, style = prompt.derivation, self.deriver.style.name
        if not (self.reuse and given and given.style in (None, style)):
            return await self.deriver.derive(prompt, watcher)
        given, guarded = replace(given, style=style), self.deriver.guarded
        if given.error or (given.fallback and (guarded or not given.derived_prompt)):
            return given
        reason = reason_for_no_example(prompt, guarded)
        if reason or not given.derived_prompt:
            return replace(given, fallback=reason or "empty")
        derived, reason = (
            checked(prompt.prompt, given.derived_prompt) if guarded else (given.derived_prompt, None)
        )
        return replace(given, derived_prompt=derived, fallback=reason)

    async def _answer(self, prompt: Prompt, derivation: Derivation, trace: Trace, results: Row) -> Reply:
        async def ask(step: str, text: str) -> Reply:
            return await trace.call(step, self.responder, prompt.messages(text))

        use, original = METHODS[self.method].use, prompt.with_passage(prompt.prompt)
        if use == "detailed":
            return await ask("answer", fill(templates.DETAILED, prompt=original))
        if use == "refine":
            return await self._refine(prompt.messages(original), trace)
        if derivation.derived_prompt and not derivation.fallback:
            if trace.watcher:
                trace.watcher.derived(derivation.derived_prompt)
            derived = prompt.with_passage(derivation.derived_prompt)
            if use == "replace":
                return await ask("answer", derived)
            try:
                example = results["derived_response"] = (await ask("demonstrate", derived)).text
                return await trace.call(
                    "answer", self.responder, self._with_example(prompt, derived, example)
                )
            except TooLong:  # the prompt alone may still fit
                results["fallback"] = "too_long"
            except EmptyReply:
                if "derived_response" in results:
                    raise
                results["fallback"] = "empty_example"
        return await ask("answer", original)

    def _with_example(self, prompt: Prompt, derived: str, example: str) -> list[Message]:
        original = prompt.with_passage(prompt.prompt)
        if self.example_as == "turns":
            return _continued(prompt.messages(derived), example, original)
        values = {"derived_prompt": derived, "derived_response": example, "prompt": original}
        return prompt.messages(fill(templates.WITH_EXAMPLE, **values))

    async def _refine(self, question: list[Message], trace: Trace) -> Reply:
        answer = await trace.call("draft", self.responder, question)
        for left in reversed(range(self.rounds)):
            review = _continued(question, answer.text, templates.FEEDBACK)
            feedback = await trace.call("feedback", self.responder, review, typical_tokens=150)
            revision = _continued(review, feedback.text, templates.REFINE)
            answer = await trace.call("revise" if left else "answer", self.responder, revision)
        return answer


def example_form(responder: Model, guarded: bool) -> str:
    """Small models carry on the paper's template where they should answer it."""
    return "turns" if responder.local and guarded else "message"


def _continued(messages: list[Message], reply: str, text: str) -> list[Message]:
    return [*messages, Message(role="assistant", content=reply), Message(role="user", content=text)]
