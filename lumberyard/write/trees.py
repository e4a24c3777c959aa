"""Indexing one window length over a segment's samples."""

from typing import cast

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.samples import Samples
from lumberyard.encoding.basis import BasisKind, fit_basis
from lumberyard.encoding.codes import Entries, encode
from lumberyard.intervals import count_up
from lumberyard.progress import Progress
from lumberyard.snapshot.segment import Contents
from lumberyard.store import Blob, Store
from lumberyard.store.manifest import Settings
from lumberyard.threads import parallel_map
from lumberyard.tree.layout import Shape
from lumberyard.tree.regions import tree_pages
from lumberyard.write.transaction import new_key

_FITTED_WINDOWS, _FITTED_SAMPLES = 4096, 1 << 22  # a basis is fitted to no more than either
_ENTRIES_A_TASK = 4096


def write_tree(
    store: Store,
    settings: Settings,
    window: int,
    values: Array,
    samples: Samples,
    contents: Contents,
    progress: Progress,
) -> Blob | None:
    """Returns None if the segment holds no usable window of this length."""
    shape = Shape.of(window, settings.whole)
    positions = _entry_positions(contents, shape.length, window if settings.whole else shape.stride)
    if not len(positions):
        progress.advance(len(values))
        return None
    count = min(_FITTED_WINDOWS, _FITTED_SAMPLES // window, len(positions))
    chosen = np.sort(np.random.default_rng(0).choice(positions, count, replace=False))
    examples = np.lib.stride_tricks.sliding_window_view(values, shape.length)[chosen]
    basis = fit_basis(examples, cast(BasisKind, settings.basis), shape.tiers)

    entries = Entries.empty(positions, shape.tiers)

    def encode_from(first: int) -> Ints:
        part = entries.select(slice(first, first + _ENTRIES_A_TASK))
        progress.advance(len(values) / 2 * len(part.positions) / len(positions))
        return first + encode(samples, basis, part)

    kept = np.concatenate(parallel_map(encode_from, range(0, len(positions), _ENTRIES_A_TASK)))
    blob = None
    if len(kept):
        pages = tree_pages(entries, kept, basis, settings.leaf_entries, settings.region_entries)
        blob = store.write(new_key(f"tree{window}"), pages)
    progress.advance(len(values) / 2)
    return blob


def _entry_positions(contents: Contents, length: int, step: int) -> Ints:
    """Each multiple of `step` from which `length` samples lie inside one span."""
    firsts = -(-contents.positions // step) * step
    lasts = contents.positions + contents.lengths - length
    return count_up(firsts, np.maximum((lasts - firsts) // step + 1, 0), step)
