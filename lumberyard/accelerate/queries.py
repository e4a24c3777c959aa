"""Queries to train and to judge by. They resemble the data, but none is in the index."""

import numpy as np

from lumberyard.arrays import Bytes, Floats, Ints
from lumberyard.compiled.samples import Samples, copy_as_samples
from lumberyard.encoding import znormalize
from lumberyard.encoding.codes import project
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic

# Each use has a part of the segment to itself, so what is judged comes from other records, or another time.
TRAINING, SETTING, JUDGING = (0.0, 0.6), (0.6, 0.8), (0.8, 1.0)

_ADMIXTURE = 0.3


def made_up(window_set: WindowSet, part: tuple[float, float], count: int) -> Floats:
    """Rows that each blend a stored window with a little of another."""
    assert window_set.segment
    low, high = (int(share * (window_set.count - 1)) for share in part)
    starts = window_set.starts_at(np.random.default_rng(low).integers(low, high + 1, 2 * count))
    window_set.require_each(starts, Traffic())
    windows = znormalize(
        np.lib.stride_tricks.sliding_window_view(window_set.segment.column.values, window_set.length)[starts]
    )
    return np.nan_to_num(windows[:count] + _ADMIXTURE * windows[count:])


def words_of(tree: Tree, queries: Floats) -> Bytes:
    """Of their first phase."""
    return projected(tree, copy_as_samples(queries), np.arange(len(queries)) * queries.shape[1])[1]


def projected(tree: Tree, samples: Samples, positions: Ints) -> tuple[Floats, Bytes]:
    """The coordinates and the words, in the tree's basis, of the stretches that start at these positions."""
    basis = tree.guide(Traffic()).directory.basis
    return project(samples, positions, basis.vectors, basis.breakpoints)[:2]
