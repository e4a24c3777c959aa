"""A run's top, which is all that a client must load, and the directories that it has read since."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints, Singles
from lumberyard.encoding.basis import WORD_LENGTH, Basis
from lumberyard.global_index.leaves import DIRECTORY_ROW, POINT, leaf_size, numbers_in, unpack_directory
from lumberyard.learned.regions import RegionModel
from lumberyard.store import Pages, Traffic
from lumberyard.store.packing import pack, unpack
from lumberyard.store.pages import Want
from lumberyard.tree.layout import GROUP, GROUP_BYTES
from lumberyard.tree.leaves import as_groups

_MODEL = "model_"


class Model(Protocol):
    """What divides a run into regions. `RegionModel` describes the members."""

    arrays: dict[str, Array]

    def assign(self, points: Array) -> Array: ...

    def costs(self, points: Array) -> Singles: ...


def as_stored(basis: Basis) -> Basis:
    """Return the basis with its vectors rounded as a top stores them. Estimates need no more."""
    return basis._replace(vectors=basis.vectors.astype(np.float16).astype(np.float64))


def pack_top(basis: Basis, model: Model, starts: Bytes, regions: Ints) -> Bytes:
    """Return a top's page. `regions` has a row for each: its volume, its number of leaves, and their bytes."""
    own: dict[str, Array] = {
        "vectors": basis.vectors.astype(np.float16),
        "steps": basis.steps.astype(np.uint8),
        "starts": starts,
        "volumes": regions[:, 0].astype(np.uint8),
        "leaves": regions[:, 1].astype(np.uint32),
        "sizes": regions[:, 2],
    }
    of_model = {_MODEL + name: array for name, array in model.arrays.items()}
    return pack(own | of_model)


class Top:
    """A run's basis and model, and where its pages are.

    Each leaf has a *slot* in some arrays, which are filled as directories are read. A region's slots are whole groups.
    """

    restore_model = staticmethod(RegionModel)

    def __init__(self, page: Bytes, volumes: Sequence[Pages]) -> None:
        arrays = unpack(page)
        self.volumes = volumes
        no_breakpoints = np.zeros((WORD_LENGTH, 255))  # a search needs no words
        self.basis = Basis(arrays["vectors"].astype(np.float64), no_breakpoints, arrays["steps"].astype(np.int64))
        self.model: Model = self.restore_model(_with_prefix(arrays, _MODEL))
        self.packed_starts = arrays["starts"]

        self.region_volumes = arrays["volumes"].astype(np.int64)
        self.region_leaves = arrays["leaves"].astype(np.int64)
        self.filled_regions = np.flatnonzero(self.region_leaves)
        self._first_pages = self._starts_in_volumes(self.region_leaves + (self.region_leaves > 0))
        self._first_bytes = self._starts_in_volumes(arrays["sizes"] + DIRECTORY_ROW * self.region_leaves)
        self._directory_bytes = self._first_bytes + arrays["sizes"]
        self._is_read = np.zeros(len(self.region_leaves), np.bool_)

        self.first_slots = np.cumulative_sum(-(-self.region_leaves // GROUP) * GROUP, include_initial=True)
        slots = int(self.first_slots[-1])
        self.centres = np.zeros((slots // GROUP, POINT * GROUP), np.int8)
        self.leaf_sizes, self.leaf_pages, self.leaf_offsets = (np.zeros(slots, np.int64) for _ in range(3))

    def lacking_directories(self, regions: Ints) -> list[Want]:
        """Return the pages of those directories that have not been read."""
        wants: list[Want] = []
        for region in regions[~self._is_read[regions]].tolist():
            volume, number = self._directory_of(region)
            start = self._directory_bytes[region]
            volume.locate(number, np.array([start, start + DIRECTORY_ROW * self.region_leaves[region]]))
            wants.append((volume, slice(number, number + 1)))
        return wants

    def read_directories(self, regions: Ints) -> None:
        """Fill the slots of these regions, whose directories must be ready."""
        for region in regions[~self._is_read[regions]].tolist():
            volume, number = self._directory_of(region)
            sizes, centres = unpack_directory(volume.data[volume.edges[number] : volume.edges[number + 1]])
            page_sizes = leaf_size(sizes, len(self.basis.steps))
            edges = self._first_bytes[region] + np.cumulative_sum(page_sizes, include_initial=True)
            volume.locate(number - len(sizes), edges)

            first = int(self.first_slots[region])
            slots = slice(first, first + len(sizes))
            self.leaf_sizes[slots] = sizes
            self.leaf_pages[slots] = np.arange(number - len(sizes), number)
            self.leaf_offsets[slots] = edges[:-1]
            groups = self.centres[first // GROUP : self.first_slots[region + 1] // GROUP]
            groups[:, :GROUP_BYTES], groups[:, GROUP_BYTES:] = map(as_groups, np.hsplit(centres, 2))
            self._is_read[region] = True

    def regions_of(self, slots: Ints) -> Ints:
        return self.first_slots.searchsorted(slots, "right") - 1

    def entries_in(self, slot: int) -> Array:
        """Return the numbers of the entries in a leaf, whose directory must have been read."""
        volume = self.volumes[self.region_volumes[self.regions_of(np.array([slot]))[0]]]
        page = volume.page(int(self.leaf_pages[slot]), Traffic())
        return numbers_in(page, int(self.leaf_sizes[slot]), len(self.basis.steps))

    def _directory_of(self, region: int) -> tuple[Pages, int]:
        return self.volumes[self.region_volumes[region]], int(self._first_pages[region] + self.region_leaves[region])

    def _starts_in_volumes(self, sizes: Ints) -> Ints:
        """Return, for each region, the sum of the sizes of those before it in its volume."""
        starts = sizes.cumsum() - sizes
        return starts - starts[self.region_volumes.searchsorted(self.region_volumes)]


def _with_prefix(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
