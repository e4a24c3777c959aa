"""Numbers that kernels on several threads change at once."""

from typing import Any

from numba import types

from lumberyard.compiled.vectors import address, instruction


@instruction(lambda numbers, index, step: types.int64 if numbers.dtype == types.int64 else None)
def fetch_and_add(context: Any, builder: Any, signature: Any, numbers: Any, index: Any, step: Any) -> Any:
    """Add to `numbers[index]` and return its value before, as one step.

    Whatever a thread wrote before this step is visible to any thread that takes a later one on the same number.
    """
    pointer = address(context, builder, signature.args[0], numbers, index, step.type)
    return builder.atomic_rmw("add", pointer, step, "seq_cst")
