"""One region's models, each as a page."""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard.accelerate import queries
from lumberyard.arrays import Bytes, Floats, Ints
from lumberyard.encoding.basis import TIER
from lumberyard.learned import RMI, LearnedBloom, NeuralLSH
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot import accelerators
from lumberyard.snapshot.accelerators import BITS, sortable
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic
from lumberyard.store.packing import pack

_NON_KEYS_A_REGION, _MOST_QUERY_SAMPLES = 1500, 1 << 24
_FPR, _WORST_FPR = 0.01, 0.05  # the second holds for queries unlike any that were seen
_KEYS_A_MODEL_BYTE = 80
_MOST_BINS, _FEWEST_IN_A_BIN = 32, 100


def train_regions(window_set: WindowSet, tree: Tree, regions: Sequence[int]) -> Iterator[dict[str, Bytes]]:
    assert window_set.segment
    region_count = len(tree.guide(Traffic()).region_leaves) - 1
    count = min(_NON_KEYS_A_REGION * region_count, _MOST_QUERY_SAMPLES // window_set.length)
    taught, taught_homes = _strangers(window_set, tree, queries.TRAINING, count)
    tested, tested_homes = _strangers(window_set, tree, queries.SETTING, count)
    for region in regions:
        positions, leaves = _entries_of(tree, region)
        window_set.segment.column.require_each(positions, tree.shape.length, Traffic())
        points, words = queries.projected(tree, window_set.samples, positions)
        yield {
            accelerators.RMI: _rmi_page(words, leaves),
            accelerators.BLOOM: _bloom_page(words, taught[taught_homes == region], tested[tested_homes == region]),
            accelerators.LSH: _lsh_page(points[:, :TIER], leaves),
        }


def _strangers(window_set: WindowSet, tree: Tree, part: tuple[float, float], count: int) -> tuple[Bytes, Ints]:
    """The words of made-up queries, and the region that each falls in."""
    guide, words = tree.guide(Traffic()), queries.words_of(tree, queries.made_up(window_set, part, count))
    return words, guide.region_leaves.searchsorted(guide.routes.leaves_of(words), "right") - 1


def _entries_of(tree: Tree, region: int) -> tuple[Ints, Ints]:
    """Their positions, and the numbers of their leaves in the region."""
    guide = tree.guide(Traffic())
    own = slice(*guide.region_leaves[region : region + 2])
    tree.pages.require(guide.leaf_pages[own], Traffic())
    positions = [tree.leaf(leaf, Traffic())[0] for leaf in range(own.start, own.stop)]
    return np.concatenate(positions), np.arange(len(positions)).repeat(guide.leaf_sizes[own])


def _rmi_page(words: Bytes, leaves: Ints) -> Bytes:
    """For each run of one leaf: its last word, its leaf, and whether it `joins` the run before by sharing a word."""
    keys = sortable(words)
    order = np.lexsort((leaves, keys))
    keys, leaves = keys[order], leaves[order]
    firsts = np.flatnonzero(np.diff(leaves, prepend=-1))
    lasts = np.append(firsts[1:], len(keys)) - 1
    beside = {
        "leaves": leaves[firsts].astype(np.min_scalar_type(leaves.max())),
        "joins": keys[firsts] == keys[firsts - 1],
    }
    return pack(RMI(keys[lasts]).to_arrays() | beside)


def _bloom_page(words: Bytes, taught: Bytes, tested: Bytes) -> Bytes:
    keys, non_keys, held_out = (symbols >> 8 - BITS for symbols in (words, taught, tested))
    model_bytes = len(keys) // _KEYS_A_MODEL_BYTE + 16
    bloom = LearnedBloom(keys, non_keys, _FPR, held_out=held_out, worst_fpr=_WORST_FPR, model_bytes=model_bytes)
    return pack(bloom.to_arrays())


def _lsh_page(points: Floats, leaves: Ints) -> Bytes:
    """With the model go the `shares` of each bin that lie in each leaf."""
    bins = min(max(len(points) // _FEWEST_IN_A_BIN, 1), _MOST_BINS)
    lsh = NeuralLSH(bins, hidden=(64,), neighbours=10, epochs=20, sample=6000).fit(points)
    counts = np.zeros((leaves.max() + 1, bins), np.float32)
    np.add.at(counts, (leaves, lsh.assignments), 1)
    return pack(lsh.without_rows().to_arrays() | {"shares": (counts / counts.sum(axis=0).clip(1)).astype(np.float16)})
