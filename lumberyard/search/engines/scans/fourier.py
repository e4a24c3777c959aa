"""A radix-4 FFT of all 32 lanes of a tile at once, for their sliding dot products with a pattern.

A row's first 16 lanes are taken as the real parts of 16 complex signals, and the other 16 as their imaginary parts. The
pattern is real, so the two parts do not mix, and one complex transform serves two lanes. Every butterfly is arithmetic
on whole rows.

The forward transform decimates in frequency, and the inverse one in time. The spectrum between them stays in
digit-reversed order, so nothing is ever permuted but the pattern's own spectrum, once.
"""

import math
from functools import lru_cache

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper
from lumberyard.compiled.vectors import Vector, lane, load, store, times_i
from lumberyard.search.engines.scans.tiles import ROW

_Complex = tuple[float, float]
_Twiddles = tuple[_Complex, _Complex, _Complex]

_CACHED_ROWS = 256  # the narrow butterflies run on this many rows at a time, which fit the first-level cache


@lru_cache(maxsize=16)
def twiddles(size: int, dtype: type) -> Array:
    """Return the twiddle factors: a row of (cosine, sine) for each multiple of -2 pi / size."""
    return _as_pairs(np.exp(-2j * np.pi * np.arange(size) / size), dtype)


def _as_pairs(values: Array, dtype: type) -> Array:
    return values.view(np.float64).astype(dtype).reshape(*values.shape, 2)


@helper
def correlation_error(size: int, rounding: float) -> float:
    """Return the most that a dot product can be off, for a pattern of norm 1 and lanes that peak at 1.

    A convolution by three transforms errs by about 13 roundings for each of its `log2(size)` levels, times the norms of
    its two inputs.
    """
    return 16.0 * math.log2(size) * rounding * math.sqrt(2.0 * size)


@helper
def _times(values: Vector, real: float, imaginary: float) -> Vector:
    """Return a row of complex values times one complex number."""
    return values * real + times_i(values) * imaginary


@helper
def _twiddles_of(table: Array, angle: int) -> _Twiddles:
    """Return the three twiddle factors of a butterfly: those of an angle, of its double and of its triple."""
    once, twice, thrice = load(table, 2 * angle, 2), load(table, 4 * angle, 2), load(table, 6 * angle, 2)
    return (lane(once, 0), lane(once, 1)), (lane(twice, 0), lane(twice, 1)), (lane(thrice, 0), lane(thrice, 1))


@helper
def _forward_butterflies(rows: Array, first: int, count: int, span: int, table: Array) -> None:
    """Apply one level of the transform to `count` rows from `first` on, in blocks of `span` rows."""
    quarter = span // 4
    stride = len(table) // span
    apart = quarter * ROW
    for row in range(quarter):
        once, twice, thrice = _twiddles_of(table, row * stride)
        for block in range(first, first + count, span):
            at = (block + row) * ROW
            a, b = load(rows, at, ROW), load(rows, at + apart, ROW)
            c, d = load(rows, at + 2 * apart, ROW), load(rows, at + 3 * apart, ROW)
            a, b, c, d = a + c, b + d, a - c, times_i(b - d)
            store(rows, at, a + b)
            store(rows, at + apart, _times(c - d, once[0], once[1]))
            store(rows, at + 2 * apart, _times(a - b, twice[0], twice[1]))
            store(rows, at + 3 * apart, _times(c + d, thrice[0], thrice[1]))


@helper
def _inverse_butterflies(rows: Array, first: int, count: int, span: int, table: Array) -> None:
    """Undo `_forward_butterflies`, but for a factor of 4."""
    quarter = span // 4
    stride = len(table) // span
    apart = quarter * ROW
    for row in range(quarter):
        factors = _twiddles_of(table, row * stride)
        for block in range(first, first + count, span):
            at = (block + row) * ROW
            b, c, d = load(rows, at + apart, ROW), load(rows, at + 2 * apart, ROW), load(rows, at + 3 * apart, ROW)
            b, c, d = _untwiddled(b, c, d, factors)
            _store_inverse(rows, at, apart, load(rows, at, ROW), b, c, d)


@helper
def _untwiddled(b: Vector, c: Vector, d: Vector, factors: _Twiddles) -> tuple[Vector, Vector, Vector]:
    once, twice, thrice = factors
    return _times(b, once[0], -once[1]), _times(c, twice[0], -twice[1]), _times(d, thrice[0], -thrice[1])


@helper
def _store_inverse(rows: Array, at: int, apart: int, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """Store the four results of an inverse butterfly."""
    a, b, c, d = a + c, b + d, a - c, times_i(b - d)
    store(rows, at, a + b)
    store(rows, at + apart, c + d)
    store(rows, at + 2 * apart, a - b)
    store(rows, at + 3 * apart, c - d)


@helper
def _weighted_pair(spectra: Array, weights: Array, row: int, has_pairs: bool) -> tuple[Vector, Vector]:
    """Return two rows times their weights, between the two-point butterflies of both transforms if there are such."""
    a, b = load(spectra, row * ROW, ROW), load(spectra, (row + 1) * ROW, ROW)
    if has_pairs:
        a, b = a + b, a - b
    both = load(weights, 2 * row, 4)
    a, b = _times(a, lane(both, 0), lane(both, 1)), _times(b, lane(both, 2), lane(both, 3))
    return (a + b, a - b) if has_pairs else (a, b)


@helper
def _cached_span(size: int) -> int:
    """Return the widest span of any level that fits the cache."""
    span = size
    while span > _CACHED_ROWS:
        span //= 4
    return span


@helper
def transform(rows: Array, table: Array) -> None:
    """Replace a tile's rows by their spectrum. It goes depth first, to finish each block while that is cached.

    If the size is an odd power of two, the last level has two-point butterflies, which are left to `correlate`.
    """
    size = len(table)
    cached = _cached_span(len(table))
    for first in range(0, size, cached):
        span = size
        while span >= 4:
            if first % span == 0:
                _forward_butterflies(rows, first, max(span, cached), span, table)
            span //= 4


@helper
def correlate(spectra: Array, weights: Array, table: Array, result: Array) -> None:
    """Multiply a spectrum by the pattern's `weights`, and transform it back into `result`, which may be `spectra`.

    Each row of the result holds the pattern's dot products with the windows that start in that row.
    """
    size = len(table)
    cached = _cached_span(len(table))
    has_pairs = cached == _CACHED_ROWS // 2  # whether the size is an odd power of two
    for first in range(0, size, cached):
        # The narrowest level of the inverse transform is done while the products are still in registers.
        if has_pairs:
            for row in range(first, first + cached, 8):
                a, odd_a = _weighted_pair(spectra, weights, row, True)
                b, odd_b = _weighted_pair(spectra, weights, row + 2, True)
                c, odd_c = _weighted_pair(spectra, weights, row + 4, True)
                d, odd_d = _weighted_pair(spectra, weights, row + 6, True)
                _store_inverse(result, row * ROW, 2 * ROW, a, b, c, d)
                b, c, d = _untwiddled(odd_b, odd_c, odd_d, _twiddles_of(table, size // 8))
                _store_inverse(result, (row + 1) * ROW, 2 * ROW, odd_a, b, c, d)
        else:
            for row in range(first, first + cached, 4):
                a, b = _weighted_pair(spectra, weights, row, False)
                c, d = _weighted_pair(spectra, weights, row + 2, False)
                _store_inverse(result, row * ROW, ROW, a, b, c, d)
        span = 32 if has_pairs else 16
        while span <= size:
            if (first + cached) % span == 0:
                _inverse_butterflies(result, first + cached - max(span, cached), max(span, cached), span, table)
            span *= 4


@lru_cache(maxsize=16)
def _frequencies(size: int) -> Ints:
    """Return the frequency that each row of a spectrum holds."""
    if size <= 2:
        return np.arange(size)
    return (np.arange(4)[:, None] + 4 * _frequencies(size // 4)).ravel()


def correlation_weights(pattern: Floats, size: int, dtype: type) -> Array:
    """Return the `weights` for `correlate`: the pattern's conjugate spectrum, in the rows' order, over the size.

    A matrix has a pattern in each row.
    """
    return _as_pairs(np.fft.fft(pattern, size).take(_frequencies(size), axis=-1).conj() / size, dtype)
