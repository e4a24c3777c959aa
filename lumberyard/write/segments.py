"""Cutting series into segments, and writing one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lumberyard.arrays import Array
from lumberyard.bandpass import Bandpass
from lumberyard.compiled.samples import PADDING, as_samples
from lumberyard.encoding.summaries import find_stretches, summarize
from lumberyard.progress import Progress
from lumberyard.series import Values
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.segment import Segment, Spans
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.packing import pack, paginate
from lumberyard.write.transaction import new_key
from lumberyard.write.trees import write_trees

_CHUNK = 1 << 20  # samples converted at a time


class Piece(NamedTuple):
    """Samples of one series from `start` on or, with two axes, whole series with consecutive ids."""

    series: int
    start: int
    values: Values
    bandpass: Bandpass | None = None  # still to be applied. A series' pieces share one, and are written in order.

    @property
    def dtype(self) -> np.dtype[Any]:
        """The samples' own, in native byte order. The two that kernels cannot read are widened, without loss."""
        own = np.dtype(np.float64) if self.bandpass else self.values.dtype.newbyteorder("=")
        return np.dtype({"b1": "u1", "f2": "f4"}.get(own.str[1:], own))

    def skip(self, count: int) -> "Piece":
        """The piece without its first samples or rows."""
        series, start = (self.series + count, 0) if self.values.ndim == 2 else (self.series, self.start + count)
        return Piece(series, start, self.values[count:], self.bandpass)


def pieces_of(segment: Segment, settings: Settings) -> list[Piece]:
    """What has not been removed from a segment."""
    spans, traffic = segment.spans(Traffic()), Traffic()
    segment.notice_changes()
    segment.column.require_pieces(spans.positions, spans.lengths, traffic)
    shape = (-1, settings.whole_length) if settings.whole_length else (-1,)
    return [
        Piece(series, start, segment.column.values[position : position + length].reshape(shape))
        for series, start, position, length in np.column_stack(spans).tolist()
    ]


def capacity(settings: Settings) -> int:
    """The most samples in a segment. It bounds a build's memory, which follows the number of entries."""
    cap, length = settings.segment_samples, settings.whole_length
    return max(min(cap // 16, cap * 16 // length), 1) * length if length else cap


def plan_segments(pieces: Iterable[Piece], settings: Settings) -> Iterator[list[Piece]]:
    """Group pieces by dtype into segments of about equal size, none above the capacity."""
    by_dtype = defaultdict(list)
    for piece in pieces:
        if piece.values.size:
            by_dtype[piece.dtype].append(piece)
    for group in by_dtype.values():
        rows = sum(len(piece.values) for piece in group)
        count = -(-rows // (capacity(settings) // (settings.whole_length or 1)))
        segment, room = [], -(-rows // count)
        for piece in group:
            while len(piece.values):
                taken = min(room, len(piece.values))
                segment.append(piece._replace(values=piece.values[:taken]))
                piece, room = piece.skip(taken), room - taken
                if not room:
                    yield segment
                    segment, room = [], -(-rows // count)
        if segment:
            yield segment


def size_of(pieces: Iterable[Piece]) -> int:
    return sum(piece.values.size for piece in pieces)


def work_of(samples: int, windows: tuple[int, ...]) -> int:
    """What `write_segment` reports to its `progress` in all."""
    return samples * (1 + len(windows))


def write_segment(
    store: Store, settings: Settings, pieces: list[Piece], windows: tuple[int, ...], progress: Progress
) -> SegmentRecord:
    """Store pieces of one dtype, with a tree for each of `windows`."""
    pieces = sorted(pieces, key=lambda piece: piece[:2])
    dtype, length, spans = pieces[0].dtype, size_of(pieces), _lay_out(pieces)
    chunks = chain(_chunks(pieces, progress), [np.zeros(PADDING, np.uint8)])
    samples_blob = store.write(new_key("samples"), paginate(chunks, settings.page_bytes))

    # All else is derived from what was stored, so the caller's arrays may change or be slow to read.
    column = Column(store.open(samples_blob), dtype, length, settings.page_bytes)
    column.pages.require(slice(None), Traffic())
    levels, shapes = summarize(as_samples(column.pages.data, dtype), length, settings.whole_length)
    blocks = 0 if settings.whole else len(levels)
    flat, missing = find_stretches(column.values, levels[:blocks], shapes[:blocks])
    filler = np.zeros(-levels.nbytes % settings.page_bytes, np.uint8)
    contents = pack({"spans": np.array(spans), "flat": flat, "missing": missing})
    summaries_blob = store.write(
        new_key("summaries"), chain(paginate([levels, filler, shapes], settings.page_bytes), [contents])
    )

    trees = write_trees(store, settings, windows, column, spans, progress)
    ids = (pieces[0].series, pieces[-1].series + (len(pieces[-1].values) if settings.whole else 1))
    reach = max(piece.start + piece.values.shape[-1] for piece in pieces)
    return SegmentRecord(dtype.str, length, ids, reach, samples_blob, summaries_blob, trees)


def _lay_out(pieces: list[Piece]) -> Spans:
    """A piece that continues the one before it joins its span."""
    rows: list[list[int]] = []
    position, end = 0, None
    for piece in pieces:
        if piece[:2] != end:
            rows.append([piece.series, piece.start, position, 0])
        rows[-1][3] += piece.values.size
        position, end = position + piece.values.size, piece.skip(len(piece.values))[:2]
    return Spans(*np.array(rows).T.copy())


def _chunks(pieces: list[Piece], progress: Progress) -> Iterator[Array]:
    for piece in pieces:
        rows = max(_CHUNK * len(piece.values) // piece.values.size, 1)
        for first in range(0, len(piece.values), rows):
            chunk = np.asarray(piece.values[first : first + rows])
            progress.advance(chunk.size)
            yield piece.bandpass.apply(chunk) if piece.bandpass else chunk.astype(piece.dtype, copy=False)
