"""A method that makes the same calls as the default, with no rewrite. Importing adds it."""

from dpgcli.concurrency import gather
from dpgcli.methods import templates
from dpgcli.methods.best_of_n import least_repetitive
from dpgcli.methods.registry import method


@method("no-rewrite", "The default on a local model, without the derived prompt.")
async def no_rewrite(run, prompt):
    thought = templates.THOUGHT.partition("\n\n")[2] if run.answerer.responder.takes_thought else ""
    replies = await gather([run.ask("draft"), run.ask("guided", thought=thought, avoid_repeats=True)])
    run.record.chosen = least_repetitive(replies)
    return replies[run.record.chosen]
