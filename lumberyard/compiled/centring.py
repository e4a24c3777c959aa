"""Copying samples less a centre, with a loop of its own for each dtype."""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from lumberyard.compiled.samples import DTYPES, LANES
from lumberyard.compiled.vectors import VectorType, address, convert, instruction, shuffle


@instruction(lambda samples, position, vectors, centre, target, first: types.none)
def copy_centred(context: Any, builder: Any, signature: Any, *arguments: Any) -> None:
    """Copy some `vectors` of 16 samples from `position` on, less `centre`, to an array of floats from `first` on.

    A sample that is not finite gives 0. The centre must be 0 or one of the samples. So where float32 holds every
    sample, it subtracts as accurately as float64.
    """
    samples, position, vectors, centre, target, first = arguments
    wanted = VectorType(signature.args[4].dtype, LANES)
    data, kind = builder.extract_value(samples, 0), builder.extract_value(samples, 1)
    cases = [builder.append_basic_block() for _ in DTYPES]
    done = builder.append_basic_block()
    switch = builder.switch(kind, cases[-1])
    for number, (dtype, case) in enumerate(zip(DTYPES, cases, strict=True)):
        switch.add_case(number, case)
        builder.position_at_end(case)
        stored = VectorType(numba.from_dtype(dtype), LANES)
        exact = wanted if np.can_cast(dtype, np.float32) else VectorType(types.float64, LANES)
        zeros = context.get_value_type(exact)(None)
        centres = builder.insert_element(zeros, context.cast(builder, centre, types.float64, exact.dtype), kind.type(0))
        centres = shuffle(builder, centres, centres, [0] * LANES)
        with cgutils.for_range(builder, vectors) as loop:
            step = builder.mul(loop.index, vectors.type(LANES))
            offset = builder.mul(builder.add(position, step), step.type(dtype.itemsize))
            source = address(context, builder, signature.args[0][0], data, offset, context.get_value_type(stored))
            values = convert(context, builder, builder.load(source, align=1), stored, exact)
            centred = builder.fsub(values, centres)
            if stored.is_float:
                is_finite = builder.fcmp_ordered("==", builder.fsub(values, values), zeros)
                centred = builder.select(is_finite, centred, zeros)
            centred = convert(context, builder, centred, exact, wanted)
            at = builder.add(first, step)
            builder.store(centred, address(context, builder, signature.args[4], target, at, centred.type), align=1)
        builder.branch(done)
    builder.position_at_end(done)
