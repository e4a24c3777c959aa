"""Reading samples of any dtype inside kernels, which take them as bytes so that one compilation serves all dtypes."""

from typing import Any

import numba
import numpy as np
from numba import types

from lumberyard._util.arrays import Array, Bytes
from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import (
    Vector,
    VectorType,
    address,
    convert,
    instruction,
    keep,
    lane,
    prefetch,
)

DTYPES = tuple(np.dtype(code) for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"))
LANES = 16
PADDING = 8 * LANES  # bytes after the last sample, since `read` takes a whole vector

Samples = tuple[Bytes, int, int]  # the padded bytes, the dtype's index in DTYPES, and the bytes per sample


def as_samples(padded: Bytes, dtype: np.dtype[Any]) -> Samples:
    """Return bytes that already end in `PADDING` in the form that kernels take, without copying them."""
    view = padded.view()
    view.flags.writeable = False  # a writable array would be another signature to compile
    return view, DTYPES.index(dtype), dtype.itemsize


def copy_as_samples(values: Array) -> Samples:
    """Return a padded copy of an array in the form that kernels take."""
    return as_samples(np.concatenate([values.ravel().view(np.uint8), np.zeros(PADDING, np.uint8)]), values.dtype)


@instruction(lambda samples, position: VectorType(types.float64, LANES))
def read(context: Any, builder: Any, signature: Any, samples: Any, position: Any) -> Any:
    """Return the 16 samples from `position` on, as float64."""
    data, kind = builder.extract_value(samples, 0), builder.extract_value(samples, 1)
    cases = [builder.append_basic_block() for _ in DTYPES]
    done = builder.append_basic_block()
    switch = builder.switch(kind, cases[-1])
    builder.position_at_end(done)
    result = builder.phi(context.get_value_type(signature.return_type))
    for number, (dtype, case) in enumerate(zip(DTYPES, cases, strict=True)):
        switch.add_case(number, case)
        with builder.goto_block(case):
            stored = VectorType(numba.from_dtype(dtype), LANES)
            offset = builder.mul(position, position.type(dtype.itemsize))
            pointer = address(context, builder, signature.args[0][0], data, offset, context.get_value_type(stored))
            values = convert(context, builder, builder.load(pointer, align=1), stored, signature.return_type)
            result.add_incoming(values, case)
            builder.branch(done)
    return result


@helper
def read_one(samples: Samples, position: int) -> float:
    return lane(read(samples, position), 0)


@helper
def first_lanes(values: Vector, count: int) -> Vector:
    """Return the 16 lanes with all but the first `count` set to zero."""
    return keep(values, (1 << min(count, LANES)) - 1)


@helper
def prefetch_samples(samples: Samples, position: int, count: int) -> None:
    data, _, size = samples
    for offset in range(position * size, (position + count) * size + 63, 64):
        prefetch(data, offset)
