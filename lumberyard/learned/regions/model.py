"""The model that a global index stores: it puts each entry in a region, and ranks the regions for a query."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from lumberyard._util.arrays import Array, Singles
from lumberyard.learned.regions.clustering import QUICK, THOROUGH, cluster
from lumberyard.learned.regions.layers import Layer, all_costs
from lumberyard.learned.regions.levels import Bins, Router

_LARGEST_BYTE = 127


class RegionModel:
    """Regions of about equal weight, for finite points of norm 1 or so. Equal points always share a region.

    A region may be empty, and where many points are equal, one is heavy.
    """

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        """Make the model whose `arrays` these are. They take about a byte for each dimension of each region."""
        self.arrays = dict(arrays)
        self._regions = _restored(arrays, "region")
        self._groups = _restored(arrays, "group")
        self.count = len(self._regions.centres)

    @staticmethod
    def sample_size(count: int) -> int:
        """Return how many points are worth training on, for this many regions."""
        return THOROUGH.points_a_bin * count

    @classmethod
    def train(cls, sample: Array, count: int, seed: int = 0) -> "RegionModel":
        """Return a model of `count` regions, learned from at least one point. They may be in any order."""
        random = np.random.default_rng(seed)
        regions, groups = cluster(_shuffled(sample, cls.sample_size(count), random), count, THOROUGH, random)
        return cls(_quantised(regions, "region") | _quantised(groups, "group"))

    def assign(self, points: Array) -> Array:
        """Return the region of each point, as int32."""
        return self._router.cheapest(_as_points(points))[0][:, 0]

    def costs(self, points: Array) -> Singles:
        """Return (points, regions) costs, in the units of squared distances. Neighbours lie where the cost is low."""
        points = _as_points(points)
        return all_costs(points, self._layer)[:, : self.count]

    @cached_property
    def _router(self) -> Router:
        return Router(self._regions, self._groups)

    @cached_property
    def _layer(self) -> Layer:
        return Layer.of(*self._regions)


def divide(points: Array, count: int, seed: int = 0) -> Array:
    """Return each point's bin, among `count` of about equal weight. This is quicker than training a model."""
    random = np.random.default_rng(seed)
    bins, groups = cluster(_shuffled(points, QUICK.points_a_bin * count, random), count, QUICK, random)
    return Router(bins, groups).cheapest(_as_points(points))[0][:, 0]


def _shuffled(points: Array, most: int, random: np.random.Generator) -> Singles:
    return _as_points(points[random.choice(len(points), min(most, len(points)), replace=False)])


def _as_points(points: Array) -> Singles:
    """Return the points as the kernels take them: contiguous float32, with an even number of dimensions."""
    points = np.ascontiguousarray(points, np.float32)
    return np.pad(points, ((0, 0), (0, 1))) if points.shape[1] % 2 else points


def _quantised(bins: Bins, name: str) -> dict[str, Array]:
    steps = (np.abs(bins.centres).max(axis=0) / _LARGEST_BYTE).clip(np.finfo(np.float32).tiny)
    return {
        f"{name}_centres": np.rint(bins.centres / steps).astype(np.int8),
        f"{name}_steps": steps,
        f"{name}_biases": bins.biases.astype(np.float16),
    }


def _restored(arrays: Mapping[str, Array], name: str) -> Bins:
    return Bins(arrays[f"{name}_centres"] * arrays[f"{name}_steps"], arrays[f"{name}_biases"].astype(np.float32))
