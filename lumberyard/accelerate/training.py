"""Training one region's RMI, Bloom filter and Neural LSH, and packing each as a page."""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard._util.arrays import Bytes, Floats, Ints
from lumberyard.accelerate import queries
from lumberyard.encoding.basis import TIER
from lumberyard.learned import RMI, LearnedBloom, NeuralLSH
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot import accelerators
from lumberyard.snapshot.accelerators import BITS, sortable
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic
from lumberyard.store.packing import pack

_NON_KEYS_PER_REGION = 1500
_MOST_QUERY_SAMPLES = 1 << 24
_FPR = 0.01
_WORST_FPR = 0.05  # holds even for queries unlike any that were seen
_KEYS_PER_MODEL_BYTE = 80
_MOST_BINS = 32
_FEWEST_IN_A_BIN = 100


def train_regions(window_set: WindowSet, tree: Tree, regions: Sequence[int]) -> Iterator[dict[str, Bytes]]:
    """Yield each region's pages, by the kind of accelerator."""
    assert window_set.segment
    region_count = len(tree.leaf_directory(Traffic()).region_leaves) - 1
    count = min(_NON_KEYS_PER_REGION * region_count, _MOST_QUERY_SAMPLES // window_set.length)
    training, training_regions = _query_words(window_set, tree, queries.TRAINING, count)
    validation, validation_regions = _query_words(window_set, tree, queries.VALIDATION, count)
    for region in regions:
        positions, leaves = _entries_of(tree, region)
        window_set.segment.column.require_each(positions, tree.entry_spec.length, Traffic())
        points, words = queries.projected(tree, window_set.samples, positions)
        non_keys = training[training_regions == region]
        held_out = validation[validation_regions == region]
        yield {
            accelerators.RMI: _rmi_page(words, leaves),
            accelerators.BLOOM: _bloom_page(words, non_keys, held_out),
            accelerators.LSH: _lsh_page(points[:, :TIER], leaves),
        }


def _query_words(window_set: WindowSet, tree: Tree, part: tuple[float, float], count: int) -> tuple[Bytes, Ints]:
    """Return the words of synthetic queries, and the region that each falls in."""
    leaf_directory = tree.leaf_directory(Traffic())
    words = queries.words_of(tree, queries.synthesize(window_set, part, count))
    return words, leaf_directory.regions_of(leaf_directory.routes.leaves_of(words))


def _entries_of(tree: Tree, region: int) -> tuple[Ints, Ints]:
    """Return the positions of a region's entries, and the number of each one's leaf within the region."""
    leaf_directory = tree.leaf_directory(Traffic())
    own = slice(*leaf_directory.region_leaves[region : region + 2])
    tree.pages.require(leaf_directory.leaf_pages[own], Traffic())
    positions = [tree.leaf(leaf, Traffic())[0] for leaf in range(own.start, own.stop)]
    return np.concatenate(positions), np.arange(len(positions)).repeat(leaf_directory.leaf_sizes[own])


def _rmi_page(words: Bytes, leaves: Ints) -> Bytes:
    """Return the page of an RMI over the sorted words, which keeps one key for each run of words in one leaf.

    The key is the run's last word. Beside it are its leaf, and whether it `joins` the run before by sharing a word.
    """
    keys = sortable(words)
    order = np.lexsort((leaves, keys))
    keys = keys[order]
    leaves = leaves[order]
    firsts = np.flatnonzero(np.diff(leaves, prepend=-1))
    lasts = np.append(firsts[1:], len(keys)) - 1
    runs = {
        "leaves": leaves[firsts].astype(np.min_scalar_type(leaves.max())),
        "joins": keys[firsts] == keys[firsts - 1],
    }
    return pack(RMI(keys[lasts]).to_arrays() | runs)


def _bloom_page(words: Bytes, training: Bytes, validation: Bytes) -> Bytes:
    keys, non_keys, held_out = (symbols >> 8 - BITS for symbols in (words, training, validation))
    model_bytes = len(keys) // _KEYS_PER_MODEL_BYTE + 16
    bloom = LearnedBloom(keys, non_keys, _FPR, held_out=held_out, worst_fpr=_WORST_FPR, model_bytes=model_bytes)
    return pack(bloom.to_arrays())


def _lsh_page(points: Floats, leaves: Ints) -> Bytes:
    """Return the page of a Neural LSH model, with the `shares` of each bin that lie in each leaf."""
    bins = min(max(len(points) // _FEWEST_IN_A_BIN, 1), _MOST_BINS)
    lsh = NeuralLSH(bins, hidden=(64,), neighbours=10, epochs=20, sample=6000).fit(points)
    counts = np.zeros((leaves.max() + 1, bins), np.float32)
    np.add.at(counts, (leaves, lsh.assignments), 1)
    return pack(lsh.without_rows().to_arrays() | {"shares": (counts / counts.sum(axis=0).clip(1)).astype(np.float16)})
