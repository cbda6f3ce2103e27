"""Running Python's garbage collector less often.

Importing a provider's library makes so many objects that collecting at the usual rate would take a third of
a short run.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

THRESHOLD = 100_000  # new objects between two collections


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """The setting belongs to the whole process, so whoever raised it first puts it back."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
