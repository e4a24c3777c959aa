"""A tree's accelerators: its stored learned structures. Each kind is a blob with a page for each region."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import unpack
from lumberyard.store.pages import Want

RMI = "rmi"
BLOOM = "bloom"
LSH = "lsh"
TUNING = "tuning"
BITS = 3  # how many bits of each symbol the RMI and the Bloom filter take as their keys


class Tuning(NamedTuple):
    """How a search uses the accelerators. It is stored, by field name, only if searches gain by them."""

    weight: float = 0.0  # of Neural LSH's score for a leaf, beside the leaf's centroid distance
    skips_empty: bool = False  # whether the pattern's own leaf stops coming first if its bucket is empty
    share: float = 1.0  # of the leaves that an approximate search would read without accelerators


PLAIN = Tuning()


class RegionModel(NamedTuple):
    model: Any
    arrays: Mapping[str, Array]  # all arrays on the model's page


def sortable(symbols: Bytes) -> Array:
    """Return each word as one number: the first bit of every symbol, then the second, then the third."""
    bits = np.unpackbits(symbols[:, None, :], axis=1, count=BITS).reshape(len(symbols), -1)
    padded = np.pad(bits, ((0, 0), (64 - bits.shape[1], 0)))
    return np.packbits(padded, axis=1).view(">u8").ravel().astype(np.uint64)


class Accelerators:
    def __init__(self, blobs: Mapping[str, Pages]) -> None:
        self.blobs = blobs
        self._models: dict[tuple[str, int], RegionModel] = {}

    @cached_property
    def tuning(self) -> Tuning:
        if TUNING not in self.blobs:
            return PLAIN
        fields = unpack(self.blobs[TUNING].page(0, Traffic()))
        return Tuning(**{name: value.item() for name, value in fields.items()})

    def overview(self) -> list[Want]:
        """Return the pages that a search needs before it can order the leaves."""
        return [(self.blobs[kind], slice(None)) for kind in (TUNING, LSH) if kind in self.blobs]

    def of(self, kind: str, region: int, traffic: Traffic) -> RegionModel:
        """Return one region's model of this kind, which is read on first use."""
        if (kind, region) not in self._models:
            from lumberyard import learned

            arrays = unpack(self.blobs[kind].page(region, traffic))
            structure: Any = {RMI: learned.RMI, BLOOM: learned.LearnedBloom, LSH: learned.NeuralLSH}[kind]
            self._models[kind, region] = RegionModel(structure.from_arrays(arrays), arrays)
        return self._models[kind, region]
