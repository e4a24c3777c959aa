"""Boxes, which say roughly which samples a segment holds, so that a question opens only the segments that it needs.

A *box* is a row of (first series, stop series, first sample, stop sample). It stands for those samples of each of those
series. A few boxes cover all that a segment holds, and may cover more.
"""

from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Ints

Box = tuple[int, int, int, int]

_MOST_BOXES = 4
_MOST_WEIGHED = 256  # boxes. Before more are divided, neighbours are merged.
_MOST_ASKED = 1024
_WORTHWHILE = 0.8  # a box is divided if its parts have less than this share of its area


def cover(boxes: Ints) -> tuple[Box, ...]:
    """Return a few boxes that cover all of these, and little else."""
    if len(boxes) <= _MOST_BOXES:
        return tuple(map(tuple, boxes.tolist()))
    if len(boxes) > _MOST_WEIGHED:
        by_series = _coarser(boxes, _MOST_WEIGHED)
        by_sample = _coarser(boxes[boxes[:, 2].argsort()], _MOST_WEIGHED)
        boxes = min(by_series, by_sample, key=lambda coarse: _areas(coarse).sum())
    groups = [boxes]
    for _ in range(_MOST_BOXES.bit_length() - 1):
        groups = [part for group in groups for part in _divided(group)]
    return tuple(tuple(_coarser(group, 1)[0].tolist()) for group in groups)


def boxes_of_ranges(global_ranges: Ints, series_spacing: int) -> Ints:
    """Return boxes that cover these rows of (start, stop) global offsets."""
    first_series, starts = np.divmod(global_ranges[:, 0], series_spacing)
    last_series, lasts = np.divmod(global_ranges[:, 1] - 1, series_spacing)
    boxes = np.column_stack([first_series, last_series + 1, starts, lasts + 1])
    boxes[first_series < last_series, 2:] = 0, series_spacing
    return _coarser(boxes, _MOST_ASKED) if len(boxes) > _MOST_ASKED else boxes


def touch(boxes: Ints, others: Ints) -> Array:
    """Return whether each box shares a sample with any of the others."""
    is_apart: Any = (boxes[:, None, ::2] >= others[:, 1::2]) | (boxes[:, None, 1::2] <= others[:, ::2])
    return ~is_apart.any(axis=2).all(axis=1)


def _coarser(boxes: Ints, count: int) -> Ints:
    """Return up to `count` boxes, each of which covers a run of these."""
    firsts = np.arange(0, len(boxes), -(-len(boxes) // count))
    merged = np.minimum.reduceat(boxes, firsts)
    merged[:, 1::2] = np.maximum.reduceat(boxes[:, 1::2], firsts)
    return merged


def _areas(boxes: Ints) -> Array:
    return (boxes[..., 1] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 2]).astype(np.float64)


def _divided(boxes: Ints) -> list[Ints]:
    """Return the boxes in the two groups, by series or by sample, whose hulls are least. Or in one, if that does."""
    if len(boxes) == 1:
        return [boxes]
    orders = boxes[boxes[:, ::2].T.argsort(kind="stable")]
    both_ways = np.stack([orders, orders[:, ::-1]])
    hulls = np.minimum.accumulate(both_ways, axis=2)
    hulls[..., 1::2] = np.maximum.accumulate(both_ways[..., 1::2], axis=2)
    before, after = _areas(hulls)
    totals = before[:, :-1] + after[:, -2::-1]
    order, last = divmod(int(totals.argmin()), len(boxes) - 1)
    if totals[order, last] >= _WORTHWHILE * before[0, -1]:
        return [boxes]
    return [orders[order, : last + 1], orders[order, last + 1 :]]
