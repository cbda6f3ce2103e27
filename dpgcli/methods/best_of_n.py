"""Choosing the best of the plain answer and the answers that derived prompts guide."""

from dpgcli.concurrency import gather
from dpgcli.errors import CallFailed
from dpgcli.methods import templates
from dpgcli.methods.extraction import EXACT_KINDS
from dpgcli.methods.guard.rewrite_checks import changes_script, is_refusal
from dpgcli.methods.registry import method
from dpgcli.methods.run import Fallback, Run
from dpgcli.models.base import Reply
from dpgcli.records import Prompt
from dpgcli.text import fill, repetition, words

# These two are in the unit of `repetition`, a share of an answer's phrases.
CUT_OFF_COST = 0.1
MARGIN = 0.04  # by which a rival must beat the plain answer; a smaller lead does not predict the better one
LEAST_VOCABULARY = 0.4  # an answer needs this share of the plain one's number of different words


@method(
    "best",
    "Keep the best of the plain answer and those that rewrites guide.",
    "dpg",
    ("shots", "chooser"),
    shots=2,
)
async def best(run: Run, prompt: Prompt) -> Reply:
    return await choose_among(run, prompt, run.shots)


async def choose_among(run: Run, prompt: Prompt, shots: int) -> Reply:
    try:
        derived = await run.derive_several(shots)
    except Fallback as reason:
        # Only a local model's decoding can avoid repeats. Any other would give its plain answer twice.
        if str(reason) in EXACT_KINDS or not run.answerer.responder.shares_device:
            raise
        # A choice between two answers is still worth having, so the prompt stands in for its rewrite.
        derived, run.record.fallback, run.record.derived_prompt = [prompt.prompt], None, None
    run.lift_deadline()
    plain, *guided = await gather([run.ask("draft"), *(_guided(run, prompt, one) for one in derived)])
    assert plain
    rivals = [(question, reply) for question, reply in zip(derived, guided, strict=True) if reply]
    replies = [plain, *(reply for _, reply in rivals)]
    if run.answerer.chooser and rivals:
        chosen = await run.answerer.chooser(prompt, [reply.text for reply in replies], run.trace)
    else:
        chosen = least_repetitive(replies)
    run.record.chosen = chosen
    if rivals:
        question, shown = rivals[max(chosen - 1, 0)]
        run.record.derived_prompt = None if question == prompt.prompt else question
        run.record.derived_response = shown.text
    return replies[chosen]


async def _guided(run: Run, prompt: Prompt, derived: str) -> Reply | None:
    """An answer to the original prompt with `derived` in view, or None if that call fails."""
    try:
        if run.answerer.responder.takes_thought:
            thought = fill(templates.THOUGHT, derived_prompt=derived)
            return await run.ask("guided", thought=thought, avoid_repeats=True)
        message = fill(templates.GUIDED, derived_prompt=derived, prompt=prompt.text)
        return await run.ask("guided", None if derived == prompt.prompt else message, avoid_repeats=True)
    except CallFailed:
        return None


def least_repetitive(replies: list[Reply]) -> int:
    """The index of the reply that repeats itself least. The first is the plain one, and it wins a tie."""
    plain = replies[0]
    least_words = LEAST_VOCABULARY * len(set(words(plain.text)))

    def fault(index: int) -> float:
        reply = replies[index]
        said = words(reply.text)
        # Saying next to nothing is the easiest way not to repeat oneself.
        if index and (
            len(set(said)) < least_words or is_refusal(reply.text) or changes_script(plain.text, reply.text)
        ):
            return float("inf")
        return repetition(said) + CUT_OFF_COST * reply.cut_off + (MARGIN if index else 0)

    return min(range(len(replies)), key=fault)
