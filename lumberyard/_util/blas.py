"""Running small linear algebra on one thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from lumberyard._util.forking import at_fork

# The number of threads belongs to the whole process. A fork waits too, or its child would keep the one thread.
_lock = threading.RLock()
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep NumPy's BLAS to the calling thread inside the block.

    A factorisation makes hundreds of small products, and in each one OpenBLAS's threads spin until all have had a
    core. On a busy machine that takes many times as long as the work. A fork also stops those threads, so that a
    product which was using them never ends.
    """
    with _lock, _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # which no search needs

    return ThreadpoolController()
