"""Reading a snapshot's samples, across segments and holes."""

from collections.abc import Sequence

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.intervals import copy_ranges, overlaps
from lumberyard._util.times import iso_text
from lumberyard.errors import InputError
from lumberyard.snapshot.segment import Segment, Spans
from lumberyard.snapshot.snapshot import Snapshot, id_ranges_of
from lumberyard.store import Traffic
from lumberyard.store.pages import Want, require_together
from lumberyard.timing.holes import with_room_for_nan

# A read fills long holes with NaN. It may always fill a few samples, and more in proportion to those that are stored.
_FEW_ABSENT = 1 << 25
_MOST_ABSENT = 1 << 28
_ABSENT_PER_STORED = 20
_MANY_RANGES = 256

# A segment, the positions of some pieces of it, their places in the result, and their lengths.
Pieces = tuple[Segment, Ints, Ints, Ints]


def check_holes(wanted: int, stored: int) -> None:
    """Refuse a read whose answer would be a great many NaNs, before any memory is taken for them."""
    absent = wanted - stored
    if absent > min(max(_ABSENT_PER_STORED * stored, _FEW_ABSENT), _MOST_ABSENT):
        raise InputError(
            f"{absent:,} of these samples lie in holes. Read the stretches between them one by one: "
            "`envelope` shows where they are."
        )


def read_stretch(snapshot: Snapshot, series_id: int, start: int, stop: int) -> Array:
    """Return a copy of a series' samples from `start` up to `stop`, with NaN in any holes."""
    stored = snapshot.range_of(series_id)
    if not stored.start <= start <= stop <= stored.stop:
        name, begins = snapshot.label_of(series_id, stored.start)
        _, last = snapshot.label_of(series_id, stored.stop)
        times = "" if begins is None or last is None else f", which is {iso_text(begins)} to {iso_text(last)}"
        raise InputError(
            f"Samples {start} up to {stop} are not in {name!r}. It has {stored.start} up to {stored.stop}{times}."
        )
    first = series_id * snapshot.series_spacing
    for segment in snapshot.segments.touching(np.array([[series_id, series_id + 1, start, stop]]), Traffic()):
        # Most stretches lie in one span, and are read in a fraction of the time.
        position = segment.position_of(series_id, start, stop)
        if position is not None:
            segment.column.pages.notice_changes()
            segment.column.require(position, position + stop - start, Traffic())
            return segment.column.values[position : position + stop - start].copy()
    return read_ranges(snapshot, np.array([[first + start, first + stop]]), Traffic())


def locate(snapshot: Snapshot, segment: Segment, global_ranges: Ints, traffic: Traffic) -> tuple[Spans, Ints]:
    """Return the parts of a segment's spans that lie in rows of (start, stop) global offsets, and each part's row."""
    spans = segment.spans_near(id_ranges_of(_outline(snapshot, global_ranges), snapshot.series_spacing), traffic)
    span_ranges = snapshot.global_ranges_of(spans)
    pieces, rows = overlaps(global_ranges, span_ranges)
    span_numbers = np.searchsorted(span_ranges[:, 0], pieces[:, 0], side="right") - 1
    shifts = (spans.positions - span_ranges[:, 0])[span_numbers]
    series, starts = np.divmod(pieces[:, 0], snapshot.series_spacing)
    return Spans(series, starts, pieces[:, 0] + shifts, pieces[:, 1] - pieces[:, 0]), rows


def _outline(snapshot: Snapshot, global_ranges: Ints) -> Ints:
    """Return the ranges or, if they are many and in most series between the first and the last, one that covers all."""
    if len(global_ranges) < _MANY_RANGES:
        return global_ranges
    start, stop = global_ranges.min(), global_ranges.max()
    return (
        np.array([[start, stop]]) if stop - start < 2 * len(global_ranges) * snapshot.series_spacing else global_ranges
    )


def find_pieces(snapshot: Snapshot, global_ranges: Ints, traffic: Traffic) -> list[Pieces]:
    """Make ready the samples in rows of (start, stop) global offsets, and return each segment that has some."""
    sizes = global_ranges[:, 1] - global_ranges[:, 0]
    shifts = np.cumsum(sizes) - sizes - global_ranges[:, 0]
    pieces = []
    for segment in snapshot.segments_in(global_ranges, traffic):
        parts, rows = locate(snapshot, segment, global_ranges, traffic)
        if len(rows):
            segment.column.pages.notice_changes()
            targets = snapshot.global_ranges_of(parts)[:, 0] + shifts[rows]
            pieces.append((segment, parts.positions, targets, parts.lengths))
    require_pieces(pieces, traffic)
    return pieces


def require_pieces(pieces: Sequence[Pieces], traffic: Traffic, others: Sequence[Want] = ()) -> None:
    """Make the pieces' samples ready in one trip, along with any other pages."""
    unready = (piece for piece in pieces if not piece[0].column.pages.complete)
    wants = [segment.column.pages_of(starts, lengths) for segment, starts, _, lengths in unready]
    require_together([*wants, *others], traffic)


def read_ranges(snapshot: Snapshot, global_ranges: Ints, traffic: Traffic) -> Array:
    """Return the samples in each row of (start, stop) global offsets, concatenated, with NaN in any holes."""
    return join_pieces(find_pieces(snapshot, global_ranges, traffic), int(np.diff(global_ranges).sum()))


def join_pieces(pieces: Sequence[Pieces], size: int) -> Array:
    """Return so many samples, with each piece in its place and NaN elsewhere. The pieces must be ready."""
    dtype = np.result_type(*{segment.column.values.dtype for segment, *_ in pieces} or {np.dtype(np.float64)})
    stored = sum(lengths.sum() for *_, lengths in pieces)
    check_holes(size, stored)
    values = np.full(size, np.nan, with_room_for_nan(dtype)) if stored < size else np.empty(size, dtype)
    for segment, positions, targets, lengths in pieces:
        copy_ranges(segment.column.values, positions, values, targets, lengths)
    return values
