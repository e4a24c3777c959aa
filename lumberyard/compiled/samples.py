"""Reading samples of any dtype inside kernels, which take them as bytes so that one compilation serves all dtypes."""

from collections.abc import Callable
from functools import partial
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


def for_dtype(context: Any, builder: Any, signature: Any, samples: Any, emit: Callable[..., list[Any]]) -> list[Any]:
    """Emit a case for each dtype of an instruction's first argument, the samples. Return the values of the one taken.

    `emit` gets the dtype, and a function that emits 16 samples from a position on, as a given type of vector.
    """
    data, kind = builder.extract_value(samples, 0), builder.extract_value(samples, 1)

    def load_as(dtype: np.dtype[Any], position: Any, wanted: VectorType) -> Any:
        stored = VectorType(numba.from_dtype(dtype), LANES)
        offset = builder.mul(position, position.type(dtype.itemsize))
        pointer = address(context, builder, signature.args[0][0], data, offset, context.get_value_type(stored))
        return convert(context, builder, builder.load(pointer, align=1), stored, wanted)

    cases = [builder.append_basic_block() for _ in DTYPES]
    done = builder.append_basic_block()
    switch = builder.switch(kind, cases[-1])
    emitted = []
    for number, (dtype, case) in enumerate(zip(DTYPES, cases, strict=True)):
        switch.add_case(number, case)
        builder.position_at_end(case)
        emitted.append(emit(dtype, partial(load_as, dtype)))
        builder.branch(done)
    builder.position_at_end(done)
    results = [builder.phi(value.type) for value in emitted[0]]
    for values, case in zip(emitted, cases, strict=True):
        for result, value in zip(results, values, strict=True):
            result.add_incoming(value, case)
    return results


@instruction(lambda samples, position: VectorType(types.float64, LANES))
def read(context: Any, builder: Any, signature: Any, samples: Any, position: Any) -> Any:
    """Return the 16 samples from `position` on, as float64."""
    wanted = signature.return_type
    return for_dtype(context, builder, signature, samples, lambda _, load_as: [load_as(position, wanted)])[0]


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
