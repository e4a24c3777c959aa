"""Turning stretches of samples into the lanes of vectors, each less a centre of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from lumberyard.compiled.samples import LANES, for_dtype
from lumberyard.compiled.vectors import VectorType, address, convert, instruction, spread, transposed


@instruction(lambda samples, position, apart, last, centres, target, first, step: types.none)
def copy_centred(context: Any, builder: Any, signature: Any, *arguments: Any) -> None:
    """Copy 16 stretches of 16 samples to the columns of a square of floats, each less one of the float64 `centres`.

    The stretches begin `apart` from `position` on, but none after `last`. The square's rows begin at `target[first]`,
    a `step` apart. A sample that is not finite gives 0. A centre must be 0 or one of the samples. So where float32
    holds every sample, it subtracts as accurately as float64.
    """
    samples, position, apart, last, centres, target, first, step = arguments
    wanted = VectorType(signature.args[5].dtype, LANES)
    double = context.get_value_type(types.float64)

    def centred(dtype: np.dtype[Any], load_as: Callable[..., Any], member: Any) -> Any:
        exact = wanted if np.can_cast(dtype, np.float32) else VectorType(types.float64, LANES)
        start = builder.add(position, builder.mul(apart, member))
        values = load_as(builder.select(builder.icmp_signed("<", start, last), start, last), exact)
        centre = builder.load(address(context, builder, signature.args[4], centres, member, double))
        result = builder.fsub(values, spread(context, builder, centre, types.float64, exact))
        if dtype.kind == "f":
            zeros = values.type(None)
            result = builder.select(builder.fcmp_ordered("==", builder.fsub(values, values), zeros), result, zeros)
        return convert(context, builder, result, exact, wanted)

    def stretches(dtype: np.dtype[Any], load_as: Callable[..., Any]) -> list[Any]:
        return [centred(dtype, load_as, position.type(member)) for member in range(LANES)]

    for number, row in enumerate(transposed(builder, for_dtype(context, builder, signature, samples, stretches))):
        at = builder.add(first, builder.mul(step, step.type(number)))
        builder.store(row, address(context, builder, signature.args[5], target, at, row.type), align=1)
