"""Writing a segment's trees, one for each window length."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard._util.intervals import count_up
from lumberyard._util.progress import Progress
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.samples import as_samples
from lumberyard.encoding.basis import TIER, Basis, BasisKind, fit_basis
from lumberyard.encoding.codes import Entries, encode
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.segment import Spans
from lumberyard.store import Blob, Store, Traffic
from lumberyard.store.manifest import Settings
from lumberyard.tree.layout import EntrySpec
from lumberyard.tree.regions import tree_pages
from lumberyard.write.transaction import new_key

_FITTED_WINDOWS = 4096  # a basis is fitted to no more windows than this...
_FITTED_SAMPLES = 1 << 22  # ...and to no more samples than this
_FITTED_ONE_IN = 16  # entries of a small segment, whose build would otherwise be mostly the fitting...
_LEAST_FITTED = 512  # ...but to this many windows, if it has them
_ENTRIES_A_TASK = 4096


def write_trees(
    store: Store, settings: Settings, windows: Iterable[int], column: Column, spans: Spans, progress: Progress
) -> dict[int, Blob]:
    """Write the trees, and return their blobs by length. A length without a usable window gets no tree."""
    trees = {window: _write_tree(store, settings, window, column, spans, progress) for window in windows}
    return {window: blob for window, blob in trees.items() if blob}


def entry_positions(spans: Spans, entry_spec: EntrySpec, whole: bool) -> Ints:
    """Return the positions that a tree indexes.

    These are the multiples of the stride, or the starts of whole series, from which an entry lies inside one span.
    """
    step = entry_spec.length if whole else entry_spec.stride
    firsts = -(-spans.positions // step) * step
    lasts = spans.positions + spans.lengths - entry_spec.length
    return count_up(firsts, np.maximum((lasts - firsts) // step + 1, 0), step)


def basis_for(column: Column, positions: Ints, window: int, settings: Settings) -> Basis:
    """Return a basis that is fitted to a random sample of the entries at these positions."""
    entry_spec = EntrySpec.of(window, settings.whole)
    share = max(len(positions) // _FITTED_ONE_IN, _LEAST_FITTED)
    count = min(_FITTED_WINDOWS, _FITTED_SAMPLES // window, share, len(positions))
    chosen = np.sort(np.random.default_rng(0).choice(positions, count, replace=False))
    column.require_each(chosen, entry_spec.length, Traffic())
    examples = np.lib.stride_tricks.sliding_window_view(column.values, entry_spec.length)[chosen]
    return fit_basis(examples, cast(BasisKind, settings.basis), entry_spec.tiers)


def encoded(column: Column, positions: Ints, basis: Basis, progress: Progress) -> tuple[Entries, Ints]:
    """Return the entries at these positions, and the rows of those entries that have no missing sample."""
    samples = as_samples(column.pages.data, column.values.dtype)
    entries = Entries.empty(positions, len(basis.steps) // TIER)

    def encode_from(first: int) -> Ints:
        part = entries.select(slice(first, first + _ENTRIES_A_TASK))
        progress.advance(len(column.values) / 2 * len(part.positions) / len(positions))
        return first + encode(samples, basis, part)

    kept = parallel_map(encode_from, range(0, len(positions), _ENTRIES_A_TASK))
    return entries, np.concatenate([positions[:0], *kept])


def _write_tree(
    store: Store, settings: Settings, window: int, column: Column, spans: Spans, progress: Progress
) -> Blob | None:
    positions = entry_positions(spans, EntrySpec.of(window, settings.whole), settings.whole)
    if not len(positions):
        progress.advance(len(column.values))
        return None
    basis = basis_for(column, positions, window, settings)
    blob = None
    entries, kept = encoded(column, positions, basis, progress)
    if len(kept):
        pages = tree_pages(entries, kept, basis, settings.leaf_entries, settings.region_entries)
        blob = store.write(new_key(f"tree{window}"), pages)
    progress.advance(len(column.values) / 2)
    return blob
