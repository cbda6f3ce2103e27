"""Methods that ask the rewrite in place of the original."""

from dpgcli.methods.registry import method
from dpgcli.methods.run import Run
from dpgcli.models.base import Reply
from dpgcli.records import Prompt


@method("pas", "Add a few lines of hints to the prompt, in the style of PAS.", "pas")
@method("bpo", "Ask a rewrite that is meant to get a more helpful answer, in the style of BPO.", "bpo")
@method("derived", "Ask the rewrite instead of the original.", "dpg")
async def ask_rewrite(run: Run, prompt: Prompt) -> Reply:
    rewrite = await run.derive()
    return await run.answer(prompt.with_passage(str(rewrite.derived_prompt)))
