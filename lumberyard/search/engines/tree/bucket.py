"""The classic iSAX lookup: the indexed entries that have a pattern's word."""

from collections.abc import Container, Iterator

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.compiled.samples import Samples
from lumberyard.encoding.basis import MAX_CODE, TIER, UNIT, WORD_LENGTH, Basis
from lumberyard.encoding.codes import project
from lumberyard.search.engines.protocol import Round
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.accelerators import BITS, BLOOM, RMI, sortable
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic

_LETTERS = np.arange(WORD_LENGTH)
_COLUMNS = _LETTERS + (_LETTERS >= TIER - 1)  # each symbol's byte in a code, skipping the first tier's norm


class BucketEngine:
    """Lists the entries of one tree that have the pattern's word, at `bits` a symbol."""

    def __init__(self, query: Query, window_set: WindowSet, tree: Tree, bits: int) -> None:
        self._query = query
        self._window_set = window_set
        self._tree = tree
        self._bits = bits
        self._basis = tree.leaf_directory(query.stats).directory.basis

    def screen(self) -> Iterator[Round]:
        window_set = self._window_set
        # Each phase of the stride has a word of its own.
        words = self._words_at(self._query.metric.samples, np.arange(self._tree.entry_spec.stride))
        positions, phases = self._entries_near(words)
        is_window = window_set.holds(positions - phases)
        positions = positions[is_window]
        phases = phases[is_window]
        # A leaf keeps codes but no words, so the samples have the last say.
        window_set.require_each(positions - phases, self._query.stats)
        dropped_bits = 8 - self._bits
        has_word = self._words_at(window_set.samples, positions) >> dropped_bits == words[phases] >> dropped_bits
        yield [[self._query.candidates(window_set, (positions - phases)[has_word.all(axis=1)])]]

    def _words_at(self, samples: Samples, positions: Ints) -> Bytes:
        return project(samples, positions, self._basis.vectors, self._basis.breakpoints)[1]

    def _entries_near(self, words: Bytes) -> Ints:
        """Return the positions of the entries whose codes allow one of the words, and the number of that word."""
        tree = self._tree
        stats = self._query.stats
        leaf_pages = tree.leaf_directory(stats).leaf_pages
        kinds = tree.accelerators.blobs.keys() & {RMI, BLOOM} if self._bits >= BITS else set[str]()
        leaves = [leaves_of(tree, word, self._bits, kinds, stats) for word in words]
        tree.pages.require(leaf_pages[np.concatenate(leaves)], stats)
        self._query.collector.engines |= {"tree", *kinds}

        entries = [np.empty((0, 2), np.int64)]
        for phase, phase_leaves in enumerate(leaves):
            for leaf in phase_leaves.tolist():
                positions, codes, _, _ = tree.leaf(leaf, stats)
                positions = positions[_may_have(codes, words[phase], self._bits, self._basis)]
                entries.append(np.column_stack([positions, np.full(len(positions), phase)]))
                stats.leaves += 1
                stats.codes += len(codes)
                stats.bytes_read += len(tree.pages.page(leaf_pages[leaf], stats))
        return np.concatenate(entries).T.copy()


def leaves_of(tree: Tree, word: Bytes, bits: int, kinds: Container[str], traffic: Traffic) -> Ints:
    """Return the numbers of the leaves that may hold a word, narrowed by the accelerators of these `kinds`."""
    leaf_directory = tree.leaf_directory(traffic)
    reached = leaf_directory.routes.leaves_with_prefix(word, bits)
    regions = leaf_directory.regions_of(reached)
    leaves = [np.empty(0, np.int64)]
    for region in np.unique(regions).tolist():
        if BLOOM in kinds and is_absent(tree, region, word, traffic):
            continue
        if RMI in kinds:
            leaves.append(leaf_directory.region_leaves[region] + _leaves_by_rmi(tree, region, word, traffic))
        else:
            leaves.append(reached[regions == region])
    return np.unique(np.concatenate(leaves))


def is_absent(tree: Tree, region: int, word: Bytes, traffic: Traffic) -> bool:
    """Return True if a region's Bloom filter proves that none of its entries has the word."""
    return not tree.accelerators.of(BLOOM, region, traffic).model.contains(word[None] >> 8 - BITS)[0]


def _leaves_by_rmi(tree: Tree, region: int, word: Bytes, traffic: Traffic) -> Ints:
    """Return the leaves that may hold a word, counted from the region's first leaf.

    Sorted by word, a region's entries form runs that each lie in one leaf. The RMI has the last word of each run.
    """
    rmi, arrays = tree.accelerators.of(RMI, region, traffic)
    key = sortable(word[None])
    first, stop = (int(rmi.searchsorted(key, side=side)[0]) for side in ("left", "right"))
    has_next_run = stop == first or (stop < len(arrays["leaves"]) and bool(arrays["joins"][stop]))
    return arrays["leaves"][first : stop + has_next_run].astype(np.int64)


def _may_have(codes: Array, word: Bytes, bits: int, basis: Basis) -> Array:
    """Return, for each code, whether it lies in the word's cell, give or take its rounding."""
    steps = basis.steps[_COLUMNS] * UNIT
    low, high = ((edge / steps).clip(-MAX_CODE, MAX_CODE) for edge in basis.cells(word, bits))
    return ((codes[:, _COLUMNS] >= low - 1) & (codes[:, _COLUMNS] <= high + 1)).all(axis=1)
