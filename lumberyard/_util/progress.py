"""Reporting the progress of long work to a callback."""

import threading
from collections.abc import Callable

ProgressCallback = Callable[[float], None]  # gets the share that is done, from 0 to 1


class Progress:
    """Adds up the work that any threads have done, and reports it as a share of `total`."""

    def __init__(self, total: float = 1, callback: ProgressCallback | None = None) -> None:
        self._total = total
        self._callback = callback
        self._done = 0.0
        self._lock = threading.Lock()

    def advance(self, work: float) -> None:
        if self._callback:
            with self._lock:
                self._done += work
                self._callback(min(self._done / self._total, 1.0))
