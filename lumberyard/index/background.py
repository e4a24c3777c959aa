"""The process that `first_use.py` starts. Each kernel is saved in one step, so it may be ended at any moment."""

import os
import threading

from lumberyard._util.system import system
from lumberyard._util.system.children import pipes_to_parent
from lumberyard.index.warmup import ensure_compiled


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(0)


if __name__ == "__main__":
    system.lower_priority()
    from_parent, _ = pipes_to_parent()
    threading.Thread(target=_end_with_parent, args=(from_parent.fileno(),), daemon=True).start()
    ensure_compiled()
