"""What `derive` and `ask` share: where the prompts come from, and how the results are shown."""

import sys
from collections.abc import Callable
from dataclasses import asdict

from dpgcli import runner
from dpgcli.cli.options import Calls, InputFile, OnePrompt, Output, Policy, Responder
from dpgcli.cli.running import Run, execute, while_read
from dpgcli.cli.terminal import counted
from dpgcli.cli.watch import Watch
from dpgcli.derive import Deriver
from dpgcli.errors import InputError
from dpgcli.files.fields import Layout
from dpgcli.files.output import open_output
from dpgcli.files.prompts import Prompts, lone_prompt
from dpgcli.files.source import Source
from dpgcli.methods import Asker
from dpgcli.models.base import Sampling
from dpgcli.records import Prompt
from dpgcli.roles import Cast


def cast_of(run: Run, policy: Policy, responder: Responder | None = None) -> Cast:
    return Cast(
        run.session,
        **asdict(responder or Responder()),
        policy=policy.policy,
        template=policy.template,
        raw=policy.raw,
        guarded=not policy.no_guard,
        sampling=Sampling(run.calls.max_tokens, run.calls.temperature, run.calls.seed),
    )


def prompts_of(file: InputFile) -> Prompts:
    return Prompts(Source(file.input or "-"), Layout(file.field, file.derived_field), file.limit)


def run_prompts(
    make: Callable[[Run], Deriver | Asker],
    one: OnePrompt,
    file: InputFile,
    output: Output,
    calls: Calls,
    show_example: bool = False,
    stream: bool = False,
) -> None:
    given = _input(one, file)
    prompts = [given] if isinstance(given, Prompt) else given
    piped = isinstance(given, Prompts) and not given.source.is_file
    ids = None if piped else {prompt.id for prompt in prompts}  # a file is checked whole, here

    async def job(run: Run) -> None:
        work = make(run)
        if isinstance(given, Prompt) and not (one.json or output.output or calls.dry_run):
            return await while_read(_show_one(run, work, given, Watch(calls.quiet, show_example, stream)))
        rows = None if calls.dry_run else open_output(output.output, work.signature, ids, output.force)
        title = "Deriving" if isinstance(work, Deriver) else "Answering"
        await run.rows(work, runner.flow(prompts, may_block=piped), rows, len(ids) if ids else None, title)
        if isinstance(given, Prompts) and given.first_turn_only:
            run.notify(
                f"Only the first turn was used in {counted(given.first_turn_only, 'row')} with several."
            )
        return None

    execute(calls, job, plan_as_json=one.json)


def _input(one: OnePrompt, file: InputFile) -> Prompt | Prompts:
    text = one.prompt
    if text is not None and file.input:
        raise InputError("give a PROMPT or -i, not both")
    if text == "-":
        text = Source("-").whole().strip()
    elif text is None:
        if not file.input and (sys.stdin is None or sys.stdin.isatty()):
            raise InputError("give a PROMPT, a file with -i, or something on standard input")
        prompts = prompts_of(file)
        text = None if file.input or file.field else prompts.as_text()
        if text is None:
            if one.context or one.system:
                raise InputError(
                    "--context and --system go with one PROMPT. In a file, they are fields of a row"
                )
            return prompts
        if not text:
            raise InputError("standard input is empty. Give a PROMPT, or a file with -i")
    return lone_prompt(text, one.context, one.system)


async def _show_one(run: Run, work: Deriver | Asker, prompt: Prompt, watch: Watch) -> None:
    try:
        row = await work(prompt, watch)
    finally:
        watch.close()
    run.count(row)
    if "response" in row:
        watch.result(row["response"], markdown=True)
    elif "error" not in row:
        # Whatever reads a rewrite from here needs a prompt either way.
        watch.result(prompt.prompt if "fallback" in row else row["derived_prompt"], markdown=False)
