"""The paper's method (its Algorithm 2): an answered rewrite is shown as an example before the original."""

import re
from dataclasses import replace

from dpgcli.concurrency import gather
from dpgcli.errors import CallFailed, EmptyReply, TooLong
from dpgcli.methods import templates
from dpgcli.methods.guard.example_checks import example_fault
from dpgcli.methods.registry import method
from dpgcli.methods.run import Fallback, Run, continued
from dpgcli.models.base import Reply
from dpgcli.records import Example, Message, Prompt
from dpgcli.text import fill

EXAMPLE_OPTIONS = ("shots", "example_as", "example_tokens")
# A full stop that does not just number a list's item, or another script's.
_SENTENCE_END = re.compile(
    r"(?:(?<!^\d)(?<!^\d\d)[.!?][\"')*]*(?=\s|\Z)|[\u3002\uff01\uff1f\u0964\u061f])", re.M
)


@method("pas+icl", "Answer the prompt with hints, then show that as an example.", "pas", EXAMPLE_OPTIONS)
@method("bpo+icl", "Answer a BPO-style rewrite, then show that as an example.", "bpo", EXAMPLE_OPTIONS)
async def in_context(run: Run, prompt: Prompt) -> Reply:
    derived = await run.derive_several(run.shots)
    examples = await demonstrate(run, prompt, derived)
    closing = run.answerer.rewriter.style.closing if run.answerer.rewriter else ""
    return await run.answer(with_examples(prompt, examples, run.settings.example_as or "message", closing))


async def demonstrate(run: Run, prompt: Prompt, derived: list[str]) -> list[Example]:
    """Have the responder answer each derived prompt. Answers that would set a bad example are left out."""
    outcomes = await gather(
        _answer_example(run, prompt, question, is_first=not at) for at, question in enumerate(derived)
    )
    good = [example for example, fault in outcomes if not fault]
    first, fault = (good[0], None) if good else outcomes[0]
    run.record.derived_prompt, run.record.derived_response = (
        first.derived_prompt,
        first.derived_response or None,
    )
    run.record.more_examples = good[1:] or None
    if fault:
        raise Fallback(fault)
    return good


async def _answer_example(
    run: Run, prompt: Prompt, question: str, is_first: bool
) -> tuple[Example, str | None]:
    sampling, cap, guarded = run.sampling, run.settings.example_tokens, run.settings.guard
    if cap and cap < sampling.limit():
        sampling = replace(sampling, max_tokens=None, answer_tokens=cap)
    try:
        reply = await run.ask("demonstrate", prompt.with_passage(question), sampling=sampling)
    except EmptyReply:
        return Example(question, ""), "empty_example"
    except TooLong:
        return Example(question, ""), "too_long"
    except CallFailed:
        if is_first:
            raise
        return Example(question, ""), "failed"
    # An example that stops in mid-sentence teaches the responder to do so.
    text = whole_sentences(reply.text) if reply.cut_off and (cap or guarded) else reply.text
    return Example(question, text), example_fault(reply.text, reply.cut_off) if guarded else None


def with_examples(prompt: Prompt, examples: list[Example], form: str, closing: str = "") -> list[Message]:
    """The conversation that shows the examples, and then asks the original.

    A learnt `closing` follows the examples in one message, as it did in training.
    """
    questions = [prompt.with_passage(example.derived_prompt) for example in examples]
    answers = [example.derived_response for example in examples]
    if form == "turns" and not closing:
        messages = prompt.messages(questions[0])
        for answer, following in zip(answers, [*questions[1:], prompt.text], strict=True):
            messages = continued(messages, answer, following)
        return messages
    shown = (
        fill(templates.EXAMPLE, derived_prompt=question, derived_response=answer)
        for question, answer in zip(questions, answers, strict=True)
    )
    closing = closing or (templates.WITH_EXAMPLE if len(examples) == 1 else templates.WITH_EXAMPLES)
    return prompt.messages("".join(shown) + fill(closing, prompt=prompt.text))


def whole_sentences(text: str) -> str:
    """`text` up to its last full sentence; failing that, its last full line; failing that, all of it."""
    end = max((found.end() for found in _SENTENCE_END.finditer(text)), default=text.rfind("\n"))
    kept = text[:end].rstrip() if end > 0 else text
    return f"{kept}\n```" if kept.count("```") % 2 else kept
