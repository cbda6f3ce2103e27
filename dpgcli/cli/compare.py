"""`dpg compare`"""

from typing import Annotated

from typer import Option

from dpgcli.cli.options import BothOrders, Calls, Force, InputFile, Policy, References, Responder, text_option

_JUDGE = "A chat model, reward:MODEL, or human. [default: $DPG_JUDGE, or the responder]"


def compare(
    file: InputFile,
    *,
    output: Annotated[
        str, Option("-o", "--output", metavar="DIR", help="For every file it writes.")
    ] = "dpg-compare",
    force: Force = False,
    methods: Annotated[str, Option(metavar="NAME,NAME...", help="The methods to try.")] = "dpg,detailed",
    baseline: Annotated[
        str, Option(metavar="NAME", help="The method that each is compared with.")
    ] = "original",
    responder: Responder,
    policy: Policy,
    judge: Annotated[str | None, text_option("MODEL", _JUDGE)] = None,
    both_orders: BothOrders = False,
    references: References = None,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    calls: Calls,
) -> None:
    """Ask, judge and report in one step: does the method help?

    \b
    Examples:
      dpg compare -i prompts.csv --responder gpt-4o-mini --judge gpt-4o --dry-run
      dpg compare -i prompts.csv --responder gpt-4o-mini --judge gpt-4o -o results
    """
    from dpgcli.cli.comparing import Comparison

    names = [name for name in dict.fromkeys(map(str.strip, methods.split(","))) if name and name != baseline]
    Comparison(file, names, baseline, responder, policy, judge, both_orders, references, force).run(
        output, calls, json
    )
