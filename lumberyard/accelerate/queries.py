"""Synthetic queries to train, tune and test accelerators on. They resemble the data, but none is in the index."""

import numpy as np

from lumberyard._util.arrays import Bytes, Floats, Ints
from lumberyard.compiled.samples import Samples, copy_as_samples
from lumberyard.encoding import znormalize
from lumberyard.encoding.codes import project
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic

# Each set comes from its own part of the segment, so test queries are from other records, or from another time.
TRAINING = (0.0, 0.6)
VALIDATION = (0.6, 0.8)
TEST = (0.8, 1.0)

_ADMIXTURE = 0.3


def synthesize(window_set: WindowSet, part: tuple[float, float], count: int) -> Floats:
    """Return `count` rows that each blend a stored window from this part of the segment with a little of another."""
    assert window_set.segment
    low, high = (int(share * (window_set.count - 1)) for share in part)
    starts = window_set.starts_at(np.random.default_rng(low).integers(low, high + 1, 2 * count))
    window_set.require_each(starts, Traffic())
    stored = np.lib.stride_tricks.sliding_window_view(window_set.segment.column.values, window_set.length)
    windows = znormalize(stored[starts])
    return np.nan_to_num(windows[:count] + _ADMIXTURE * windows[count:])


def words_of(tree: Tree, queries: Floats) -> Bytes:
    """Return the iSAX word of the stretch at the start of each query."""
    return projected(tree, copy_as_samples(queries), np.arange(len(queries)) * queries.shape[1])[1]


def projected(tree: Tree, samples: Samples, positions: Ints) -> tuple[Floats, Bytes]:
    """Return the coordinates and the words, in the tree's basis, of the stretches that start at these positions."""
    basis = tree.leaf_directory(Traffic()).directory.basis
    return project(samples, positions, basis.vectors, basis.breakpoints)[:2]
