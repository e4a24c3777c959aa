"""An FFT of 16 complex signals at once.

A *row* holds one sample of each: 16 real parts, then 16 imaginary parts. Every butterfly is then whole-vector
arithmetic with no shuffling. The spectrum stays in digit-reversed order, which a product does not mind.
"""

import math
from functools import lru_cache

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import Vector, load, store, times_i
from lumberyard.search.engines.scans.tiles import ROW

_CACHED_ROWS = 256  # small passes run on this many rows at a time, which fit the first-level cache


@lru_cache(maxsize=16)
def twiddles(size: int, dtype: type) -> Array:
    """Rows of (cosine, sine) for each multiple of -2 pi / size."""
    return _as_pairs(np.exp(-2j * np.pi * np.arange(size) / size), dtype)


def _as_pairs(values: Array, dtype: type) -> Array:
    return values.view(np.float64).astype(dtype).reshape(-1, 2)


@helper
def correlation_error(size: int, rounding: float) -> float:
    """How wrong a correlation can be, for a pattern of norm 1 and signals whose parts are at most 1.

    A convolution by three transforms errs by about 13 roundings a level, times the norms of its two inputs.
    """
    return 16.0 * math.log2(size) * rounding * math.sqrt(2.0 * size)


@helper
def _turn(values: Vector, real: float, imaginary: float) -> Vector:
    return values * real + times_i(values) * imaginary


@helper
def _forward_pass(rows: Array, first: int, count: int, span: int, table: Array) -> None:
    quarter = span // 4
    stride = len(table) // span
    step = quarter * ROW
    for block in range(first, first + count, span):
        for row in range(quarter):
            at = (block + row) * ROW
            angle = row * stride
            a, b = load(rows, at, ROW), load(rows, at + step, ROW)
            c, d = load(rows, at + 2 * step, ROW), load(rows, at + 3 * step, ROW)
            a, b, c, d = a + c, b + d, a - c, times_i(b - d)
            store(rows, at, a + b)
            store(rows, at + step, _turn(c - d, table[angle, 0], table[angle, 1]))
            store(rows, at + 2 * step, _turn(a - b, table[2 * angle, 0], table[2 * angle, 1]))
            store(rows, at + 3 * step, _turn(c + d, table[3 * angle, 0], table[3 * angle, 1]))


@helper
def _inverse_pass(rows: Array, first: int, count: int, span: int, table: Array) -> None:
    quarter = span // 4
    stride = len(table) // span
    step = quarter * ROW
    for block in range(first, first + count, span):
        for row in range(quarter):
            at = (block + row) * ROW
            angle = row * stride
            a = load(rows, at, ROW)
            b = _turn(load(rows, at + step, ROW), table[angle, 0], -table[angle, 1])
            c = _turn(load(rows, at + 2 * step, ROW), table[2 * angle, 0], -table[2 * angle, 1])
            d = _turn(load(rows, at + 3 * step, ROW), table[3 * angle, 0], -table[3 * angle, 1])
            a, b, c, d = a + c, b + d, a - c, times_i(b - d)
            store(rows, at, a + b)
            store(rows, at + step, c + d)
            store(rows, at + 2 * step, a - b)
            store(rows, at + 3 * step, c - d)


@helper
def _cached_span(size: int) -> int:
    span = size
    while span > _CACHED_ROWS:
        span //= 4
    return span


@helper
def transform(rows: Array, table: Array) -> None:
    """Transform in place. A size that is an odd power of two leaves its last, two-point step to `correlate`."""
    size = len(table)
    cached = _cached_span(len(table))
    for first in range(0, size, cached):
        span = size
        while span >= 4:
            if first % span == 0:
                _forward_pass(rows, first, max(span, cached), span, table)
            span //= 4


@helper
def correlate(spectra: Array, weights: Array, table: Array, result: Array) -> None:
    """Multiply by the pattern's `weights` and transform back. `result` may be `spectra`."""
    size = len(table)
    cached = _cached_span(len(table))
    has_pairs = cached == _CACHED_ROWS // 2
    for first in range(0, size, cached):
        for row in range(first, first + cached, 2):
            a, b = load(spectra, row * ROW, ROW), load(spectra, (row + 1) * ROW, ROW)
            if has_pairs:
                a, b = a + b, a - b
            a, b = _turn(a, weights[row, 0], weights[row, 1]), _turn(b, weights[row + 1, 0], weights[row + 1, 1])
            if has_pairs:
                a, b = a + b, a - b
            store(result, row * ROW, a)
            store(result, (row + 1) * ROW, b)
        span = 8 if has_pairs else 4
        while span <= size:
            if (first + cached) % span == 0:
                _inverse_pass(result, first + cached - max(span, cached), max(span, cached), span, table)
            span *= 4


@lru_cache(maxsize=16)
def _frequencies(size: int) -> Ints:
    """Which frequency each row of a spectrum holds."""
    if size <= 2:
        return np.arange(size)
    return (np.arange(4)[:, None] + 4 * _frequencies(size // 4)).ravel()


def correlation_weights(pattern: Floats, size: int, dtype: type) -> Array:
    """What `correlate` multiplies by, for sliding dot products with this pattern."""
    return _as_pairs(np.fft.fft(pattern, size)[_frequencies(size)].conj() / size, dtype)
