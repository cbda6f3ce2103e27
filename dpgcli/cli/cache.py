"""`dpg cache`"""

from typing import Annotated

import typer

from dpgcli.cli import terminal


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the stored replies. A person's marks stay.")
    ] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask before clearing.")] = False,
) -> None:
    """Show where replies are stored, and how many; or clear them.

    \b
    Examples:
      dpg cache
      dpg cache --clear
    """
    from dpgcli.models.cache import Cache, cache_path

    path = cache_path()
    store = Cache(path)
    if clear and (
        yes or typer.confirm(f"Delete the {store.count():,} stored replies in {path}?", abort=True, err=True)
    ):
        store.clear()
    count = store.count()
    store.close()
    terminal.write(f"{path}\n{count:,} stored, {path.stat().st_size / 1e6:,.1f} MB\n")
