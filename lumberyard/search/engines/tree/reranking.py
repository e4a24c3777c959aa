"""Letting a tree's accelerators change the order in which its leaves are read. No order can change an exact answer."""

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard.encoding.basis import COARSEST, TIER
from lumberyard.encoding.codes import Projected
from lumberyard.search.engines.tree.bucket import is_absent
from lumberyard.snapshot.accelerators import BLOOM, LSH
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic

_RECONSIDERED = 128  # leaves; the others come after them, as they were
_NEAREST = (2 * COARSEST) ** 2  # centres that are nearer than this are all alike
_UNLIKELY = 1e-4


def rerank_leaves(
    tree: Tree, projected: Projected, centroid_distances: Array, own_leaves: Array, traffic: Traffic
) -> tuple[Array, set[str]]:
    """Return new centroid distances, by which leaves are read in order, and the kinds of accelerator that were used."""
    accelerators = tree.accelerators
    leaf_directory = tree.leaf_directory(traffic)
    (points, words, _, _) = projected
    weight, skips_empty, _ = accelerators.tuning
    centroid_distances = centroid_distances.astype(np.float64)
    kinds = set[str]()
    if weight:
        leaves = centroid_distances.argsort()[:_RECONSIDERED]
        regions = leaf_directory.region_leaves.searchsorted(leaves, "right") - 1
        expected = np.empty(len(leaves))
        for region in np.unique(regions).tolist():
            lsh, arrays = accelerators.of(LSH, region, traffic)
            shares = arrays["shares"][leaves[regions == region] - leaf_directory.region_leaves[region]]
            expected[regions == region] = shares @ lsh.bin_scores(points[:, :TIER]).mean(axis=0)
        doubt = np.log(centroid_distances[leaves] + _NEAREST) - weight * np.log(expected + _UNLIKELY)
        centroid_distances[leaves[doubt.argsort()]] = np.linspace(0, centroid_distances[leaves[-1]], len(leaves))
        kinds.add(LSH)
    if skips_empty:
        pairs = zip(map(leaf_directory.region_of, own_leaves), words, strict=True)
        own_leaves = own_leaves[[not is_absent(tree, region, word, traffic) for region, word in pairs]]
        kinds.add(BLOOM)
    centroid_distances[own_leaves] = -1
    return centroid_distances, kinds
