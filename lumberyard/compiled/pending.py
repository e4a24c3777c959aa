"""Whether a kernel is still being compiled in the background, so that smaller ones had better do its work for now."""

import threading
from typing import Any

from lumberyard._util.forking import at_fork

compiling_in_background = threading.Event()
at_fork(after_in_child=compiling_in_background.clear)


def is_pending(kernel: Any) -> bool:
    return compiling_in_background.is_set() and not kernel.signatures
