"""Sparing work that makes many small objects the garbage collector's full passes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEVER = 1 << 30


@contextmanager
def only_young_collections() -> Iterator[None]:
    """Put off full collections until the block ends. With Numba loaded, each takes a tenth of a second.

    Young garbage is still collected, so memory does not grow. If blocks overlap, the first to begin decides.
    """
    youngest, young, full = gc.get_threshold()
    if full == _NEVER:
        yield
        return
    gc.set_threshold(youngest, young, _NEVER)
    try:
        yield
    finally:
        gc.set_threshold(youngest, young, full)
