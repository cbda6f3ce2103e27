"""`dpg cache`"""

import contextlib
from dataclasses import dataclass

import typer

from dpgcli.cli.parsing import command
from dpgcli.cli.ui import terminal
from dpgcli.options import option


@dataclass(frozen=True, kw_only=True)
class CacheOptions:
    """Options"""

    clear: bool = option(False, "Delete the stored replies. The marks that people gave are kept.")
    yes: bool = option(False, "Do not ask before clearing.", short="-y")


@command()
def cache(own: CacheOptions) -> None:
    """Show where replies are stored and how many there are, or clear them.

    \b
    Examples:
      dpg cache
      dpg cache --clear
    """
    from dpgcli.models.cache import Store, cache_path, clear_cache

    path = cache_path()
    if own.clear:
        if not own.yes:
            typer.confirm(f"Delete the stored replies in {path}?", abort=True, err=True)
        if damaged := clear_cache():
            terminal.say(f"The cache was damaged. It is now {damaged}, which you can delete.")
    with contextlib.closing(Store(path)) as store:
        count = store.count_replies()
    terminal.write(f"{path}\n{count:,} stored, {path.stat().st_size / 1e6:,.1f} MB\n")
