"""Cutting series into segments, and writing one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lumberyard.arrays import Array, Floats, Singles
from lumberyard.compiled.samples import PADDING, Samples, as_samples
from lumberyard.encoding.summaries import BLOCK, find_stretches, summarize
from lumberyard.progress import Progress
from lumberyard.snapshot.segment import Column, Contents
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.store.packing import pack, paginate
from lumberyard.threads import parallel_map
from lumberyard.write.transaction import new_key
from lumberyard.write.trees import write_tree

_CHUNK = 1 << 20  # samples converted or summarised at a time


class Piece(NamedTuple):
    """Samples of one series from `start` on or, with two axes, whole series with consecutive ids."""

    series: int
    start: int
    values: Array


def stored_dtype(values: Array) -> np.dtype[Any]:
    """The samples' own dtype, little-endian. The two that kernels cannot read are widened, without loss."""
    dtype = values.dtype.newbyteorder("=")
    return np.dtype({"b1": "u1", "f2": "f4"}.get(dtype.str[1:], dtype))


def plan_segments(pieces: Iterable[Piece], settings: Settings) -> Iterator[list[Piece]]:
    """Group pieces by dtype into segments of about equal size, none above the cap."""
    by_dtype = defaultdict(list)
    for piece in pieces:
        if piece.values.size:
            by_dtype[stored_dtype(piece.values)].append(piece)
    # The cap bounds the memory of a build, which follows the number of entries: far fewer for whole series.
    cap = settings.segment_samples
    if settings.whole:
        cap = max(min(cap // 16, cap * 16 // settings.windows[0]), 1)
    for group in by_dtype.values():
        rows = sum(len(piece.values) for piece in group)
        size = -(-rows // -(-rows // cap))
        segment, room = [], size
        for series, start, values in group:
            while len(values):
                taken = min(room, len(values))
                segment.append(Piece(series, start, values[:taken]))
                series, start = (series + taken, 0) if settings.whole else (series, start + taken)
                values, room = values[taken:], room - taken
                if not room:
                    yield segment
                    segment, room = [], size
        if segment:
            yield segment


def segment_work(samples: int, settings: Settings) -> int:
    """What `write_segment` reports to its `progress` in all."""
    return samples * (1 + len(settings.windows))


def write_segment(store: Store, settings: Settings, pieces: list[Piece], progress: Progress) -> SegmentRecord:
    dtype = stored_dtype(pieces[0].values)
    lengths = np.array([piece.values.size for piece in pieces])
    length = int(lengths.sum())
    chunks = chain(_chunks(pieces, progress), [np.zeros(PADDING, np.uint8)])
    samples_blob = store.write(new_key("samples"), paginate(chunks, settings.page_bytes))

    # All else is derived from what was stored, so the caller's arrays may change or be slow to read.
    column = Column(store.open(samples_blob), dtype, length, settings.page_bytes)
    column.pages.require(slice(None), Traffic())
    samples = as_samples(column.pages.data, dtype)

    means, residuals = _summaries(samples, 0 if settings.whole else length // BLOCK)
    series, starts = np.array([piece[:2] for piece in pieces]).T.copy()
    stretches = find_stretches(column.values, means, residuals)
    contents = Contents(series, starts, np.cumsum(lengths) - lengths, lengths, *stretches)
    filler = np.zeros(-means.nbytes % settings.page_bytes, np.uint8)
    pages = chain(paginate([means, filler, residuals], settings.page_bytes), [pack(contents._asdict())])
    summaries_blob = store.write(new_key("summaries"), pages)

    trees = {
        window: blob
        for window in settings.windows
        if (blob := write_tree(store, settings, window, column.values, samples, contents, progress))
    }
    ids = (pieces[0].series, pieces[-1].series + (len(pieces[-1].values) if settings.whole else 1))
    reach = max(piece.start + piece.values.shape[-1] for piece in pieces)
    return SegmentRecord(dtype.str, length, ids, reach, samples_blob, summaries_blob, trees)


def _chunks(pieces: list[Piece], progress: Progress) -> Iterator[Array]:
    for _, _, values in pieces:
        rows = max(_CHUNK * len(values) // values.size, 1)
        for first in range(0, len(values), rows):
            chunk = values[first : first + rows].astype(stored_dtype(values), copy=False)
            progress.advance(chunk.size)
            yield chunk


def _summaries(samples: Samples, blocks: int) -> tuple[Floats, Singles]:
    means, residuals = np.empty(blocks), np.empty(blocks, np.float32)
    step = _CHUNK // BLOCK
    parallel_map(
        lambda first: summarize(samples, first, means[first : first + step], residuals[first : first + step]),
        range(0, blocks, step),
    )
    return means, residuals
