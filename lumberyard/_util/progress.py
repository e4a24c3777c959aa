"""How long work tells its caller where it is."""

import threading
from collections.abc import Callable

ProgressCallback = Callable[[float], None]  # gets the share that is done, from 0 to 1


class Progress:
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
