"""The default method, which uses a derived prompt in the way that has been shown to help its responder."""

from dpgcli.methods.best_of_n import choose_among
from dpgcli.methods.in_context import EXAMPLE_OPTIONS, in_context
from dpgcli.methods.registry import method
from dpgcli.methods.run import Run
from dpgcli.models.base import Reply
from dpgcli.records import Prompt


@method(
    "dpg",
    "Answer a rewrite, then show that as an example. A local model keeps the better of two answers.",
    "dpg",
    EXAMPLE_OPTIONS,
)
async def dpg(run: Run, prompt: Prompt) -> Reply:
    """The paper's gains are on large models. Small ones gain nothing from an example, and do from a choice.

    An example is shown to them too if the user set one up: by training, a template or an option.
    """
    rewriter = run.answerer.rewriter
    is_set_up = any(getattr(run.settings, name) for name in EXAMPLE_OPTIONS)
    if run.answerer.responder.shares_device and rewriter and rewriter.is_default and not is_set_up:
        return await choose_among(run, prompt, shots=1)
    return await in_context(run, prompt)
