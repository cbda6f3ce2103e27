"""`dpg ask`"""

from typing import Annotated

from typer import Option

from dpgcli.cli.options import Calls, InputFile, OnePrompt, Output, Policy, Responder

_METHODS = "dpg, derived, original, detailed, bpo, bpo+icl, pas, pas+icl or self-refine."


def ask(
    one: OnePrompt,
    file: InputFile,
    output: Output,
    *,
    responder: Responder,
    method: Annotated[str, Option(metavar="NAME", help=_METHODS)] = "dpg",
    policy: Policy,
    show_example: Annotated[bool, Option("--show-example", help="Also show the example's answer.")] = False,
    no_stream: Annotated[bool, Option("--no-stream", help="Print the answer only when it is whole.")] = False,
    calls: Calls,
) -> None:
    """Answer prompts, each with its answered rewrite as an example.

    \b
    Examples:
      dpg ask "Describe green tea benefits" --responder gpt-4o
      dpg ask -i prompts.jsonl -o answers.jsonl --responder gpt-4o --max-cost 5
      dpg ask -i prompts.csv --responder llama@http://localhost:8000/v1 | jq -r .response
    """
    from dpgcli.cli.prompting import cast_of, run_prompts

    view = {"show_example": show_example, "stream": not no_stream}
    run_prompts(lambda run: cast_of(run, policy, responder).asker(method), one, file, output, calls, **view)
