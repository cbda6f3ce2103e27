"""A majority vote over several answers to a question that has one right answer."""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from dpgcli.concurrency import gather
from dpgcli.errors import CallFailed
from dpgcli.methods import templates
from dpgcli.methods.registry import method
from dpgcli.methods.run import Run
from dpgcli.models.base import Reply
from dpgcli.records import Prompt
from dpgcli.text import fill, final_answer

DECISIVE_LEAD = 2  # votes
TEMPERATURE = 0.6


@method("vote", "For one right answer: take the majority over rephrasings.", "rephrase", ("shots",), shots=8)
async def vote(run: Run, prompt: Prompt) -> Reply:
    return await _majority(run, partial(_answer_rephrased, run, prompt))


@method("self-consistency", "Vote without rephrasing, in half the calls.", options=("shots",), shots=8)
async def self_consistency(run: Run, prompt: Prompt) -> Reply:
    return await _majority(run, partial(_sampled_vote, run, prompt.text))


async def _majority(run: Run, voter: Callable[[int], Awaitable[Reply | None]]) -> Reply:
    """The first reply with the commonest result. Voters are added until one result has a decisive lead."""
    run.lift_deadline()
    replies = [await run.ask("draft")]
    shots, asked = run.shots, 0
    while True:
        results = [None if reply.cut_off else final_answer(reply.text) for reply in replies]
        (leader, most), (_, second) = [*Counter(filter(None, results)).most_common(), ("", 0), ("", 0)][:2]
        needed = min(DECISIVE_LEAD - (most - second), shots - asked)
        if needed <= 0:
            run.record.chosen = results.index(leader) if most else 0
            return replies[run.record.chosen]
        replies += filter(None, await gather(map(voter, range(asked, asked + needed))))
        asked += needed


async def _answer_rephrased(run: Run, prompt: Prompt, shot: int) -> Reply | None:
    """The original stays in view, so a rephrasing that lost a fact does not change the problem."""
    assert run.answerer.rewriter
    rewrite, question = await run.answerer.rewriter.rewrite(prompt, run.trace, shot), prompt.text
    if rewrite.derived_prompt and not rewrite.fallback:
        question = fill(templates.IN_OTHER_WORDS, prompt=question, derived_prompt=rewrite.derived_prompt)
        if not run.record.derived_prompt:
            run.record.adopt(rewrite)
    return await _sampled_vote(run, question, shot)


async def _sampled_vote(run: Run, question: str, shot: int) -> Reply | None:
    """A sampled, worked answer, or None if the call fails."""
    sampling = replace(run.sampling, temperature=run.sampling.temperature or TEMPERATURE)
    try:
        return await run.ask(
            "vote", fill(templates.WORK_IT_OUT, prompt=question), sampling=sampling, draw=f"vote {shot}"
        )
    except CallFailed:
        return None
