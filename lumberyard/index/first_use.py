"""An install's first use. Each kernel is compiled when it is needed, while a spare core compiles the engine's others.

That is done by a process of the lowest priority, which ends with this one. What it has saved by then is kept.
"""

import atexit
import gc
import sys
import threading
from contextlib import suppress
from pathlib import Path

from numba.core import event

from lumberyard._util.system.children import start_module
from lumberyard._util.threads import CORES
from lumberyard.compiled.pending import compiling_in_background
from lumberyard.index import warmup
from lumberyard.store.folder.locks import lock_alone, lock_file


class CompilerWatch(event.Listener):
    """Notices when the first of our kernels is compiled, and says so."""

    def __init__(self) -> None:
        self.has_compiled = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.has_compiled and _is_ours(compilation):
            self.has_compiled = True
            self.on_first_kernel()

    def on_end(self, compilation: event.Event) -> None:
        pass

    def on_first_kernel(self) -> None:
        warmup.announce_compiling()


class _FirstUse(CompilerWatch):
    def on_first_kernel(self) -> None:
        if warmup.has_begun.is_set() or warmup.is_compiled():
            return
        warmup.announce_compiling()
        folder = warmup.writable_folder()
        is_python = Path(sys.executable or "").name.lower().startswith("python")  # and no application that embeds it
        if folder and is_python and CORES > 1:
            compiling_in_background.set()
            threading.Thread(target=_compile_the_rest, args=(folder,), name="compiling", daemon=True).start()


class _GarbagePause(event.Listener):
    """Keeps Python from searching for garbage while a kernel compiles, which would take a tenth of the time."""

    _outermost: object = None  # the compilation that paused it. Numba's lock lets only one thread compile.

    def on_start(self, compilation: event.Event) -> None:
        if gc.isenabled() and _is_ours(compilation):
            self._outermost = compilation.data
            gc.disable()

    def on_end(self, compilation: event.Event) -> None:
        if compilation.data is self._outermost:
            self._outermost = None
            gc.enable()


def _is_ours(compilation: event.Event) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith("lumberyard.")


def _compile_the_rest(folder: Path) -> None:
    """Run the process, unless another user of this cache has one. If it fails, kernels still compile as needed."""
    with suppress(OSError), lock_file(folder / "lock") as lock:
        if lock_alone(lock, 0):
            with start_module("lumberyard.index.background", is_quiet=True) as process:
                atexit.register(process.wait)
                atexit.register(process.kill)
                process.wait()
    compiling_in_background.clear()


event.register("numba:compile", _FirstUse())
event.register("numba:compile", _GarbagePause())
