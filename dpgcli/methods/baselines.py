"""Methods that use no rewrite. They show what the others have to beat."""

from dataclasses import replace

from dpgcli.errors import CallFailed
from dpgcli.methods import templates
from dpgcli.methods.registry import method
from dpgcli.methods.run import Run, continued
from dpgcli.models.base import Reply
from dpgcli.records import Prompt
from dpgcli.text import fill

CONTROL_TEMPERATURE = 0.6
FEEDBACK_TOKENS = 150  # typical, for dry runs


@method("original", "Ask the prompt as it is.", any_request=True)
async def original(run: Run, prompt: Prompt) -> Reply:
    return await run.answer()


@method(
    "control", "Ask the prompt as it is once more, sampled, to show what chance alone does.", any_request=True
)
async def control(run: Run, prompt: Prompt) -> Reply:
    sampling = replace(run.sampling, temperature=run.sampling.temperature or CONTROL_TEMPERATURE)
    return await run.answer(sampling=sampling, draw="control")


@method("logged", "Take the answer that is already in the file, and make no call.", any_request=True)
async def logged(run: Run, prompt: Prompt) -> Reply:
    if not prompt.logged_answer:
        raise CallFailed("the row holds no answer. Name its field with --answer-field")
    run.record.responder = run.record.calls = None
    return Reply(prompt.logged_answer)


@method("detailed", "Ask for a thorough answer, to tell a real gain from mere length.")
async def detailed(run: Run, prompt: Prompt) -> Reply:
    return await run.answer(fill(templates.DETAILED, prompt=prompt.text))


@method("self-refine", "Have the model review its own answer, and then revise it.", options=("rounds",))
async def self_refine(run: Run, prompt: Prompt) -> Reply:
    answer = await run.ask("draft")
    for rounds_left in reversed(range(run.settings.rounds)):
        review = continued(prompt.messages(), answer.text, templates.FEEDBACK)
        feedback = await run.ask("feedback", review, typical_tokens=FEEDBACK_TOKENS)
        revision = continued(review, feedback.text, templates.REFINE)
        answer = await (run.ask("revise", revision) if rounds_left else run.answer(revision))
    return answer
