"""Writing one segment: its samples, then their summaries, then its trees."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Floats, Ints, Singles
from lumberyard._util.intervals import complement, overlaps
from lumberyard._util.lazy import CHUNK, chunks
from lumberyard._util.progress import Progress
from lumberyard.compiled.samples import PADDING, Samples, as_samples
from lumberyard.encoding.summaries import block_extremes, flat_stretches, missing_stretches, summarize
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.contents import Contents, stretch_pages
from lumberyard.snapshot.segment import Spans
from lumberyard.store import Blob, Store
from lumberyard.store.boxes import cover
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.packing import paginate
from lumberyard.write.blobs.pieces import Bundle, Piece, size_of
from lumberyard.write.blobs.trees import write_trees
from lumberyard.write.transaction import new_key

_SHORT_PIECE = 1024  # samples


def work_of(samples: int, windows: tuple[int, ...]) -> int:
    """Return the total that `write_segment` reports to its `progress`."""
    return samples * (1 + len(windows))


class Summary(NamedTuple):
    """What a segment stores about its samples, so that a scan can pass over most of them."""

    means: Floats
    residuals: Singles
    extremes: Floats
    flat: Ints
    missing: Ints

    @classmethod
    def of(cls, samples: Samples, values: Array, settings: Settings) -> "Summary":
        """Summarise a segment's samples, which are given both in the kernels' form and as an array."""
        means, residuals = summarize(samples, len(values), settings.whole_length)
        if settings.whole:  # a row is never cut
            return cls(means, residuals, np.empty(0), *np.empty((2, 0, 2), np.int64))
        stretches = flat_stretches(values, means, residuals), missing_stretches(values, means)
        return cls(means, residuals, block_extremes(values), *stretches)

    def pages(self, page_bytes: int) -> list[Iterator[Bytes]]:
        """Return the pages of the means, of the residuals and of the extremes. Each column begins a page."""
        padded: list[list[Array]] = [
            [column, np.zeros(-column.nbytes % page_bytes, np.uint8)] for column in (self.means, self.residuals)
        ]
        return [paginate(chunks, page_bytes) for chunks in (*padded, [self.extremes])]


def write_segment(
    store: Store, settings: Settings, pieces: Sequence[Piece | Bundle], windows: tuple[int, ...], progress: Progress
) -> SegmentRecord:
    """Store pieces of one dtype, with a tree for each of `windows`."""
    dtype = pieces[0].dtype
    values, spans = _in_order(pieces, progress)
    page_bytes = settings.page_bytes
    content = chain(values, [np.zeros(PADDING, np.uint8)])
    samples = store.write(new_key("samples"), paginate(content, page_bytes))

    # All else is derived from what was stored, so the caller's arrays may change or be slow to read.
    column = Column(store.open(samples), dtype, int(spans.lengths.sum()), page_bytes)
    column.pages.require_all()
    summary = Summary.of(as_samples(column.pages.data, column.values.dtype), column.values, settings)
    contents = Contents(spans, summary.flat, summary.missing)
    summaries = store.write(new_key("summaries"), chain(*summary.pages(page_bytes), contents.pages(page_bytes)))
    record = record_of(spans, contents.counts, dtype, settings, samples, summaries)
    return replace(record, trees=write_trees(store, settings, windows, column, spans, progress))


def record_of(
    spans: Spans, counts: tuple[int, int, int], dtype: np.dtype[Any], settings: Settings, samples: Blob, summaries: Blob
) -> SegmentRecord:
    boxes = _boxes_of(spans, settings)
    ids = (int(boxes[0, 0]), int(boxes[-1, 1]))
    length = int(spans.lengths.sum())
    reach = int(boxes[:, 3].max())
    return SegmentRecord(dtype.str, length, ids, reach, samples, summaries, {}, boxes=cover(boxes), counts=counts)


def with_remaining(store: Store, settings: Settings, record: SegmentRecord, spans: Spans) -> SegmentRecord:
    """Return the record of a segment of which only these spans are left, having written what it lacks."""
    removed, _ = overlaps(np.array([[0, record.length]]), complement(spans.position_ranges))
    return replace(with_removed(store, settings, record, removed), boxes=cover(_boxes_of(spans, settings)))


def with_removed(store: Store, settings: Settings, record: SegmentRecord, positions: Ints) -> SegmentRecord:
    """Write the set of all the positions that a segment has lost, and return its record with that."""
    if not len(positions):
        return record
    blob = store.write(new_key("removed"), stretch_pages(positions, settings.page_bytes))
    return replace(record, removed=blob, removed_count=len(positions))


def _boxes_of(spans: Spans, settings: Settings) -> Ints:
    length = settings.whole_length
    rows = spans.lengths // length if length else 1
    stops = np.full_like(spans.starts, length) if length else spans.starts + spans.lengths
    return np.column_stack([spans.series, spans.series + rows, spans.starts, stops])


def _in_order(parts: Sequence[Piece | Bundle], progress: Progress) -> tuple[Iterable[Array], Spans]:
    """Return a segment's samples in chunks, and its spans. With a bundle among the parts, all are merged in memory."""
    bundles = [part for part in parts if isinstance(part, Bundle)]
    pieces = [part for part in parts if isinstance(part, Piece)]
    if pieces:
        pieces, spans = lay_out(pieces)
        if not bundles:
            return converted(pieces, progress), spans
    progress.advance(size_of(bundles))
    if pieces:
        bundles.append(
            Bundle(spans.series, spans.starts, spans.lengths, np.concatenate([*converted(pieces, progress)]))
        )
    series, starts, lengths, values = Bundle.merged(bundles)
    continues = (series[1:] == series[:-1]) & (starts[1:] == (starts + lengths)[:-1])
    firsts = np.flatnonzero(np.append(True, ~continues))
    positions = (np.cumsum(lengths) - lengths)[firsts]
    return [values], Spans(series[firsts], starts[firsts], positions, np.diff(positions, append=len(values)))


def lay_out(pieces: list[Piece]) -> tuple[list[Piece], Spans]:
    """Return the pieces in order, and their spans. A piece that continues the one before it joins its span."""
    pieces = sorted(pieces, key=lambda piece: piece[:2])
    rows: list[list[int]] = []
    position = 0
    end = None
    for piece in pieces:
        if piece[:2] != end:
            rows.append([piece.series, piece.start, position, 0])
        rows[-1][3] += piece.values.size
        position += piece.values.size
        end = piece.series_and_start(len(piece.values))
    return pieces, Spans(*np.array(rows).T.copy())


def converted(pieces: list[Piece], progress: Progress) -> Iterator[Array]:
    """Yield the pieces' samples in chunks, as they are stored: band-passed, or in their stored dtype."""
    for is_short, group in groupby(pieces, _is_short):
        if is_short:  # these are joined, since each chunk takes some work on its way to the pages
            while some := list(islice(group, max(CHUNK // _SHORT_PIECE, 1))):
                chunk = np.concatenate([np.asarray(piece.values) for piece in some], dtype=some[0].dtype)
                progress.advance(chunk.size)
                yield chunk
            continue
        for piece in group:
            for chunk in chunks(piece.values):
                progress.advance(chunk.size)
                yield piece.bandpass.apply(chunk) if piece.bandpass else chunk.astype(piece.dtype, copy=False)


def _is_short(piece: Piece) -> bool:
    return piece.values.size <= _SHORT_PIECE and piece.values.ndim == 1 and not piece.bandpass
