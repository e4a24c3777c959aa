"""The classic iSAX lookup: the indexed entries that have a pattern's word."""

from collections.abc import Iterator

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.compiled.samples import Samples
from lumberyard.encoding.basis import MAX_CODE, TIER, UNIT, WORD_LENGTH, Basis
from lumberyard.encoding.codes import project
from lumberyard.search.engines.protocol import Round
from lumberyard.search.execution.query import Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree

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
        leaf_directory = tree.leaf_directory(stats)
        leaf_pages = leaf_directory.leaf_pages
        leaves = [leaf_directory.routes.leaves_with_prefix(word, self._bits) for word in words]
        tree.pages.require(leaf_pages[np.concatenate(leaves)], stats)
        self._query.collector.engines.add("tree")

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


def _may_have(codes: Array, word: Bytes, bits: int, basis: Basis) -> Array:
    """Return, for each code, whether it lies in the word's cell, give or take its rounding."""
    steps = basis.steps[_COLUMNS] * UNIT
    low, high = ((edge / steps).clip(-MAX_CODE, MAX_CODE) for edge in basis.cells(word, bits))
    return ((codes[:, _COLUMNS] >= low - 1) & (codes[:, _COLUMNS] <= high + 1)).all(axis=1)
