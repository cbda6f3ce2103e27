"""What `derive` and `ask` share: a prompt from the command line or a pipe, or a file of them."""

import sys
import threading
from collections.abc import Callable
from dataclasses import replace

from dpgcli.cli.display_options import PromptInput
from dpgcli.cli.parsing import Options
from dpgcli.cli.ui import terminal
from dpgcli.cli.ui.live_answer import PromptWatch
from dpgcli.cli.ui.run_view import RunView
from dpgcli.client.async_client import AsyncClient
from dpgcli.client.batch import Batch
from dpgcli.client.roles import Roles
from dpgcli.errors import InputError
from dpgcli.files.prompts import Prompts
from dpgcli.files.source import Source, names_a_file, read_text, text_or_file
from dpgcli.records import Prompt, Record
from dpgcli.settings import Settings
from dpgcli.text import counted

SLOW_PIPE = 1.0  # seconds


def run_on_prompts(
    plan: Callable[[Roles, Prompt | Prompts], Batch],
    argument: str | None,
    own: PromptInput,
    options: Options,
    show_example: bool = False,
    stream: bool = False,
) -> None:
    view = RunView(own, options)
    given = _read_input(argument, own, view.settings, view.notify)

    async def job(client: AsyncClient) -> None:
        if isinstance(given, Prompts) or own.json or view.settings.output or view.settings.dry_run:
            return await client.run(lambda roles: plan(roles, given), output=view.settings.output or "-")
        records: list[Record] = []
        with PromptWatch(own.quiet, show_example, stream) as view.watcher:
            await client.run(lambda roles: plan(roles, given), records.append)
        return view.watcher.show_result(records[0])

    view.execute(job)


def _read_input(
    argument: str | None, own: PromptInput, settings: Settings, notify: Callable[[str], None]
) -> Prompt | Prompts:
    piped = sys.stdin is not None and not sys.stdin.isatty()
    passages = [text_or_file(own.context, "--context", settings.encoding)] if own.context else []
    if argument is not None and own.input:
        raise InputError("give a PROMPT or -i, not both")
    if argument is None:
        if not (own.input or piped):
            raise InputError("give a PROMPT, a file with -i, or something on standard input")
        prompts = Prompts(Source(own.input or "-", settings.encoding), settings)
        text = None if own.input or settings.field else prompts.as_text()
        if text is None and passages:
            raise InputError("--context goes with one PROMPT. In a file, name its field with --context-field")
        if text is None:
            return prompts
        if not text:
            raise InputError("standard input is empty. Give a PROMPT, or a file with -i")
    elif argument == "-":
        text = read_text("-", settings.encoding).strip()
    elif names_a_file(text := argument):
        raise InputError(f"{argument} is a file. To read prompts from it, write -i {argument}")
    elif piped and text.strip() and (passage := _piped_passage(settings)):
        notify(f"Using the {counted(len(passage), 'character')} on standard input as the prompt's passage.")
        passages.append(passage)
    if not text.strip():
        raise InputError("the prompt is empty")
    system = text_or_file(settings.system, "--system", settings.encoding) if settings.system else ""
    prompt = Prompt("", text, "\n\n".join(passages))
    return replace(prompt, id=replace(prompt, system=system).content_id)


def _piped_passage(settings: Settings) -> str:
    notice = "Waiting for standard input to end. If there is none to send, add </dev/null to the command."
    waiting = threading.Timer(SLOW_PIPE, terminal.say, [notice])
    waiting.start()
    try:
        text = read_text("-", settings.encoding)
    finally:
        waiting.cancel()
    return text.strip("\n") if text.strip() else ""
