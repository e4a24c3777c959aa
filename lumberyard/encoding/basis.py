"""Orthonormal bases that windows are projected on, each with the breakpoints that turn coordinates to symbols."""

from typing import Literal, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Floats, Ints
from lumberyard._util.blas import one_blas_thread
from lumberyard.encoding.classic import MAX_CARDINALITY, breakpoints, segment_edges, znormalize
from lumberyard.numerics.pca import principal_axes

BasisKind = Literal["fitted", "paa"]

WORD_LENGTH = 16  # symbols in a word
TIER = 16  # bytes in one tier of a code: 15 coordinates, then the norm of all that the tiers so far leave
MAX_CODE = 127
COARSEST = 16  # the largest step between code values, in units. The first tier has only this one.
UNIT = 1 / (MAX_CODE * COARSEST)  # so the largest step just reaches 1, the most that a coordinate can be
# Equal windows may lie exactly on a fitted breakpoint, as all windows do along an axis in which the data does not vary.
# Breakpoints are lowered by this much, so that rounding cannot give such windows different symbols.
_SLACK = 1e-9


class Basis(NamedTuple):
    """An orthonormal basis, with the quantisation of its coordinates. The field names are part of the stored format."""

    vectors: Floats  # (window length, tiers * TIER): orthonormal columns, then zero columns
    breakpoints: Floats  # (WORD_LENGTH, 255): for the leading coordinates
    steps: Ints  # (tiers * TIER): the quantisation step of each byte of a code, in units

    def cells(self, symbols: Bytes, bits: int | Array) -> tuple[Floats, Floats]:
        """Return the lowest and highest coordinates whose symbols begin with the same `bits` bits as these."""
        edges = np.pad(self.breakpoints, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        width = MAX_CARDINALITY >> np.asarray(bits, np.int64)
        lowest = symbols // width * width
        letters = np.arange(WORD_LENGTH)
        return edges[letters, lowest], edges[letters, lowest + width]


def fit_basis(windows: Floats, kind: BasisKind, tiers: int) -> Basis:
    """Return a basis fitted to these windows. Any basis gives exact answers; a good one gives them sooner."""
    length = windows.shape[1]
    count = tiers * TIER
    unit_windows = np.nan_to_num(znormalize(windows)) / np.sqrt(length)
    vectors = np.zeros((length, count))
    leading = segment_basis(length, WORD_LENGTH) if kind == "paa" else np.empty((length, 0))
    with one_blas_thread():
        vectors[:, : min(count, length)] = _extend_by_principal_axes(leading, unit_windows, count)
        coordinates = unit_windows @ vectors

    if kind == "paa":
        # A coordinate is the segment's mean times sqrt(segment length / window length).
        scales = np.sqrt(np.count_nonzero(vectors[:, :WORD_LENGTH], axis=0).clip(1) / length)
        cuts = np.outer(scales, breakpoints(MAX_CARDINALITY))
    else:
        ranks = np.arange(1, MAX_CARDINALITY) / MAX_CARDINALITY
        cuts = np.quantile(coordinates[:, :WORD_LENGTH], ranks, axis=0).T

    # Later coordinates are small, so they get finer steps. The few that do not fit saturate.
    magnitudes = np.quantile(np.abs(coordinates[:, : tiers * (TIER - 1)]), 0.999, axis=0).reshape(tiers, TIER - 1)
    steps = np.full((tiers, TIER), COARSEST)
    steps[1:, :-1] = np.ceil(magnitudes[1:] * COARSEST).clip(1, COARSEST)
    return Basis(vectors, np.ascontiguousarray(cuts - _SLACK), steps.ravel())


def segment_basis(length: int, segments: int) -> Floats:
    """Return PAA as an orthonormal basis, with a column for each PAA segment."""
    sizes = np.diff(segment_edges(length, min(segments, length)))
    return np.repeat(np.diag(1 / np.sqrt(sizes)), sizes, axis=0)


def _extend_by_principal_axes(leading: Floats, rows: Floats, count: int) -> Floats:
    """Return the orthonormal `leading` columns, followed by the principal axes of what they leave of `rows`."""
    axes = principal_axes(rows - rows @ leading @ leading.T, count + 16)  # the extra ones make the others accurate
    # Axes that the rows do not span are arbitrary, and may overlap the leading columns until this step.
    vectors = np.linalg.qr(np.hstack([leading, axes])).Q[:, :count]
    vectors[:, : leading.shape[1]] = leading
    return vectors
