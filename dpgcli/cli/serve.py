"""`dpg serve`"""

from dpgcli.cli.parsing import Options, command
from dpgcli.errors import require_extra
from dpgcli.serve.settings import ServeOptions
from dpgcli.settings import PolicyOptions, ResponderOptions, SamplingOptions, SessionOptions

_HELP = {
    "retries": (
        "N",
        "How often to try a failed remote call again. Default: 0, since clients retry by themselves.",
    ),
    "max_cost": ("USD", "Refuse requests that could take one day's spending past this."),
    "max_tokens": ("N", "Maximum new tokens per call. A request can ask for fewer."),
    "temperature": ("T", "A sampling temperature in place of each request's own."),
}


@command(
    *(ResponderOptions, PolicyOptions, SamplingOptions, SessionOptions),
    main=("responder", "method", "policy", "host", "port", "log", "max_cost"),
    without=("dry_run", "cache", "refresh", "concurrency"),
    help=_HELP,
)
def serve(own: ServeOptions, options: Options) -> None:
    """Serve a method as an OpenAI-compatible API. An application changes only its base URL.

    \b
    Examples:
      dpg serve -m gpt-6-luna
      DPG_SERVE_KEY=secret dpg serve -m gpt-6-luna --policy run --host 0.0.0.0 --log answers.jsonl
    """
    require_extra("serve", "dpg serve", "starlette", "uvicorn")
    import asyncio

    from uvicorn.loops.auto import auto_loop_factory

    from dpgcli.cli.ui import terminal
    from dpgcli.serve.server import serve

    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(serve(own, options, terminal.say))
