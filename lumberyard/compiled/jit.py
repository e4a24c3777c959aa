"""The decorators that compile a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from lumberyard._util.forking import at_fork
from lumberyard._util.interrupts import interrupts_between_passes
from lumberyard.compiled.cache import kernel_folders
from lumberyard.compiled.machine_code import MachineCode

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it may drop NaN checks and reorder sums, and vector code is explicit here.
_SETTINGS = {"error_model": "numpy", "no_cfunc_wrapper": True}

# A fork waits for any thread that is compiling or loading a kernel, or the child could never do so itself.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is compiled once on each machine."""
    dispatcher: Any = numba.njit(nogil=True, **_SETTINGS)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = MachineCode(function, kernel_folders(function.__module__))
        dispatcher.compile = interrupts_between_passes()(dispatcher.compile)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function into the kernels that call it. It cannot allocate, so it counts no references."""
    compiler = numba.extending.register_jitable(forceinline=True, _nrt=False, **_SETTINGS)
    return cast(Function, compiler(function))


def routine(function: Function) -> Function:
    """Compile a function that only kernels call. Unlike a `helper`, it may allocate and return arrays."""
    return cast(Function, numba.extending.register_jitable(**_SETTINGS)(function))
