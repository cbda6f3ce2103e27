"""The options of `dpg serve`, beside those that it shares with `dpg ask`."""

from dataclasses import dataclass

from dpgcli.options import option


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    """Serving"""

    host: str = option(
        "127.0.0.1", "The address to listen on. Any but loopback needs $DPG_SERVE_KEY.", "ADDRESS"
    )
    port: int = option(8100, "The port to listen on. 0 picks a free one.", least=0, most=65535)
    method: list[str] = option(
        [], "A method that requests may use. The first is their default. Default: dpg.", "NAME"
    )
    patience: float = option(
        60.0,
        "How long the steps before the answer may take. After that, the client gets the plain answer.",
        "SECONDS",
        above=0,
    )
    max_requests: int = option(1000, "Refuse a request while this many are under way.", least=1)
    log: str | None = option(
        None, "Append each answer to this JSONL file, which judge and report can read.", "FILE"
    )
    store_replies: bool = option(
        False, "Store replies on disk, and give the same answer to the same request."
    )
