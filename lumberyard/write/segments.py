"""Writing one segment."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from lumberyard.arrays import Array
from lumberyard.compiled.samples import PADDING, as_samples
from lumberyard.encoding.summaries import flat_stretches, missing_stretches, summarize
from lumberyard.lazy import chunks
from lumberyard.progress import Progress
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.segment import Spans
from lumberyard.store import Store
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.packing import pack, paginate
from lumberyard.write.pieces import Piece, size_of
from lumberyard.write.transaction import new_key
from lumberyard.write.trees import write_trees


def work_of(samples: int, windows: tuple[int, ...]) -> int:
    """What `write_segment` reports to its `progress` in all."""
    return samples * (1 + len(windows))


def write_segment(
    store: Store, settings: Settings, pieces: list[Piece], windows: tuple[int, ...], progress: Progress
) -> SegmentRecord:
    """Store pieces of one dtype, with a tree for each of `windows`."""
    pieces = sorted(pieces, key=lambda piece: piece[:2])
    dtype, length, spans = pieces[0].dtype, size_of(pieces), _lay_out(pieces)
    content = chain(_chunks(pieces, progress), [np.zeros(PADDING, np.uint8)])
    samples_blob = store.write(new_key("samples"), paginate(content, settings.page_bytes))

    # All else is derived from what was stored, so the caller's arrays may change or be slow to read.
    column = Column(store.open(samples_blob), dtype, length, settings.page_bytes)
    column.pages.require_all()
    levels, shapes = summarize(as_samples(column.pages.data, dtype), length, settings.whole_length)
    blocks = 0 if settings.whole else len(levels)
    flat = flat_stretches(column.values, levels[:blocks], shapes[:blocks])
    missing = flat if settings.whole else missing_stretches(column.values, levels)  # a row is never cut
    filler = np.zeros(-levels.nbytes % settings.page_bytes, np.uint8)
    contents = pack({"spans": np.array(spans), "flat": flat, "missing": missing.astype(np.uint32)})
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
        for chunk in chunks(piece.values):
            progress.advance(chunk.size)
            yield piece.bandpass.apply(chunk) if piece.bandpass else chunk.astype(piece.dtype, copy=False)
