"""The decorators that compile a function, and the folder that keeps the machine code."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock

from lumberyard.interrupts import interrupts_between_passes

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent.parent
# The folders with the engine's kernels, or with what those are made of.
_ENGINE = ("compiled", "encoding", "timing", "tree", "snapshot", "search")
# No fastmath: it may drop NaN checks and reorder sums, and vector code is explicit here.
_SETTINGS = {"error_model": "numpy", "no_cfunc_wrapper": True}

# A fork waits for any thread that is compiling or loading a kernel, or the child could never do so itself.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def _can_reach_a_kernel(path: Path) -> bool:
    return path.parent.name in ("compiled", "encoding") or b"lumberyard.compiled" in path.read_bytes()


def _fingerprint(folders: Iterable[str]) -> str:
    """Changes whenever a kernel made from these folders must be compiled again.

    Numba alone watches only the file that defines a kernel, not those of the helpers and constants inside it.
    """
    paths = (path for name in folders for path in sorted(_PACKAGE.glob(f"{name}/**/*.py")))
    sources = [(str(path), path.stat().st_mtime) for path in paths if _can_reach_a_kernel(path)]
    processor = (
        numba.config.CPU_NAME,
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
    )
    return xxhash.xxh3_64_hexdigest(repr((sources, processor, numba.__version__, sys.version)).encode())


@cache
def cache_folder(beyond_engine: tuple[str, ...] = ()) -> Path | None:
    """The first writable place for this install's machine code, if there is one."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    name = _fingerprint((*_ENGINE, *beyond_engine))
    for parent in (numba.config.CACHE_DIR, user_cache, _PACKAGE / "__pycache__"):
        if not parent:
            continue
        folder = Path(parent, "lumberyard", name)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is compiled once per install."""
    home = function.__module__.removeprefix("lumberyard.").partition(".")[0]
    folder = cache_folder() if home in _ENGINE else cache_folder((home,))
    # Numba reads this setting while it decorates. Other libraries get their own value back.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        dispatcher: Any = numba.njit(cache=folder is not None, nogil=True, **_SETTINGS)(function)
    finally:
        numba.config.CACHE_DIR = theirs
    if not numba.config.DISABLE_JIT:
        dispatcher.compile = interrupts_between_passes()(dispatcher.compile)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it. It cannot allocate, so it counts no references."""
    compiler = numba.extending.register_jitable(forceinline=True, _nrt=False, **_SETTINGS)
    return cast(Function, compiler(function))


def routine(function: Function) -> Function:
    """A helper that may allocate and return arrays."""
    return cast(Function, numba.extending.register_jitable(**_SETTINGS)(function))
