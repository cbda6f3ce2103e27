"""Answering with a derived prompt (the paper's Algorithm 2), and the baselines beside it."""

import asyncio
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dpgcli import templates
from dpgcli.derive import Deriver
from dpgcli.errors import CallFailed, EmptyReply, TooLong
from dpgcli.guard.examples import example_fault
from dpgcli.models.base import Model, Reply, Sampling
from dpgcli.records import Derivation, Message, Prompt, Row
from dpgcli.templates import fill
from dpgcli.trace import Trace, Watcher

# A full stop that does not just number a list's item, or another script's.
_SENTENCE_END = re.compile(
    r"(?:(?<!^\d)(?<!^\d\d)[.!?][\"')*]*(?=\s|\Z)|[\u3002\uff01\uff1f\u0964\u061f])", re.M
)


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


class Example(NamedTuple):
    derived_prompt: str
    derived_response: str
    fault: str | None = None  # the guard's reason not to show it

    def fields(self) -> dict[str, str]:
        return {"derived_prompt": self.derived_prompt, "derived_response": self.derived_response}


@dataclass(frozen=True)
class Asker:
    responder: Model
    method: str = "dpg"
    deriver: Deriver | None = None  # for the methods that have a style
    sampling: Sampling = Sampling()
    reuse: bool = True  # take a row's own rewrite where it has one
    rounds: int = 1  # of self-refine
    example_as: str = "message"  # the paper's one message, or "turns": an earlier exchange of the chat
    shots: int = 1
    example_tokens: int | None = None
    guarded: bool = True

    @property
    def signature(self) -> Row:
        """Fields that all of its rows have."""
        return {"method": self.method, "responder": self.responder.name}

    async def __call__(self, prompt: Prompt, watcher: Watcher | None = None) -> Row:
        derivation = await self._derivation(prompt, watcher)
        trace = Trace(prompt.id, self.sampling, watcher, list(derivation.calls))
        results = {**derivation.fields(), **self.signature}
        if not derivation.error:
            try:
                reply = await self.answer(prompt, derivation, trace, results)
                results |= {"response": reply.text, "cut_off": reply.cut_off or None}
            except CallFailed as error:
                results["error"] = str(error)
        del results["calls"]
        return prompt.row(**results, calls=trace.calls)

    async def _derivation(self, prompt: Prompt, watcher: Watcher | None) -> Derivation:
        if not self.deriver:
            return Derivation(None)
        given = prompt.derivation
        if self.reuse and given and given.style in (None, self.deriver.style.name):
            return self.deriver.adopt(prompt, given)
        return await self.deriver.derive(prompt, watcher)

    async def answer(self, prompt: Prompt, derivation: Derivation, trace: Trace, results: Row) -> Reply:
        """The final reply. The example, or the reason why there was none after all, goes into `results`."""

        async def ask(text: str) -> Reply:
            return await trace.call("answer", self.responder, prompt.messages(text))

        use, original = METHODS[self.method].use, prompt.with_passage(prompt.prompt)
        if use == "detailed":
            return await ask(fill(templates.DETAILED, prompt=original))
        if use == "refine":
            return await self._refine(prompt.messages(original), trace)
        if not derivation.derived_prompt or derivation.fallback:
            return await ask(original)
        if trace.watcher:
            trace.watcher.derived(derivation.derived_prompt)
        if use == "replace":
            return await ask(prompt.with_passage(derivation.derived_prompt))
        try:
            first, *more = await self._examples(prompt, derivation.derived_prompt, trace)
            results["derived_response"] = first.derived_response
            if not first.fault:
                more = [example for example in more if not example.fault]
                results["more_examples"] = [example.fields() for example in more] or None
                return await trace.call("answer", self.responder, self._with_examples(prompt, [first, *more]))
            results["fallback"] = first.fault
        except TooLong:  # the prompt alone may still fit
            results["fallback"] = "too_long"
        except EmptyReply:
            if "derived_response" in results:
                raise
            results["fallback"] = "empty_example"
        return await ask(original)

    async def _examples(self, prompt: Prompt, derived: str, trace: Trace) -> list[Example]:
        """Up to `shots` examples: a further rewrite that is unusable or repeats another is left out."""
        if self.shots == 1 or not self.deriver:
            return [await self._demonstrate(prompt, derived, trace)]
        others = await asyncio.gather(
            *(self.deriver.derive(prompt, None, shot) for shot in range(1, self.shots))
        )
        trace.calls += [call for other in others for call in other.calls]
        if error := next((other.error for other in others if other.error), None):
            raise CallFailed(error)
        usable = (other.derived_prompt for other in others if other.derived_prompt and not other.fallback)
        return await asyncio.gather(
            *(self._demonstrate(prompt, one, trace) for one in dict.fromkeys([derived, *usable]))
        )

    async def _demonstrate(self, prompt: Prompt, derived: str, trace: Trace) -> Example:
        sampling = self.sampling
        if self.example_tokens and self.example_tokens < sampling.limit():
            sampling = replace(sampling, max_tokens=None, answer_tokens=self.example_tokens)
        messages = prompt.messages(prompt.with_passage(derived))
        reply = await trace.call("demonstrate", self.responder, messages, sampling=sampling)
        # An example that stops in mid-sentence teaches the responder to do so.
        trim = reply.cut_off and (self.example_tokens or self.guarded)
        fault = example_fault(reply.text, reply.cut_off) if self.guarded else None
        return Example(derived, whole_sentences(reply.text) if trim else reply.text, fault)

    def _with_examples(self, prompt: Prompt, examples: list[Example]) -> list[Message]:
        original = prompt.with_passage(prompt.prompt)
        shown = [Example(prompt.with_passage(question), answer) for question, answer, _ in examples]
        if self.example_as == "turns":
            messages = prompt.messages(shown[0].derived_prompt)
            for example, following in zip(
                shown, [*(one.derived_prompt for one in shown[1:]), original], strict=True
            ):
                messages = _continued(messages, example.derived_response, following)
            return messages
        blocks = "".join(fill(templates.EXAMPLE, **example.fields()) for example in shown)
        closing = templates.WITH_EXAMPLE if len(shown) == 1 else templates.WITH_EXAMPLES
        return prompt.messages(blocks + fill(closing, prompt=original))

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


def whole_sentences(text: str) -> str:
    """`text` up to its last full sentence; failing that, its last full line; failing that, all of it."""
    end = max((found.end() for found in _SENTENCE_END.finditer(text)), default=text.rfind("\n"))
    kept = text[:end].rstrip() if end > 0 else text
    return f"{kept}\n```" if kept.count("```") % 2 else kept
