"""Which windows a run covers, and the numbers of their entries.

Entries are numbered along the series, and know nothing of segments. So a run is the same however its samples are
divided, and holds when they are merged or compacted.
"""

import zlib
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Bytes, Ints
from lumberyard.encoding.basis import TIER
from lumberyard.tree.layout import EntrySpec

MAX_ENTRIES = 1 << 32  # of a run, since a leaf stores their numbers as uint32


class Shape(NamedTuple):
    """The entries of a global index. They are those of a tree, with more tiers, which are stored in half the bits."""

    window: int
    whole: bool

    @property
    def entry_spec(self) -> EntrySpec:
        entry_spec = EntrySpec.of(self.window, self.whole)
        pairs_of_tiers = min(-(-entry_spec.length // (2 * (TIER - 1))), 3 if self.whole else 2)
        return entry_spec._replace(tiers=2 * pairs_of_tiers)

    @property
    def overhang(self) -> int:
        """How many samples of a stretch start no window. A whole series counts as starting at all of its samples."""
        return 0 if self.whole else self.window - 1

    def starts_in(self, samples: Ints) -> Ints:
        """Return the starts of the windows that lie inside a set of intervals."""
        return intervals.union(samples - np.array([0, self.overhang]))

    def starts_touching(self, samples: Ints) -> Ints:
        """Return the starts of the windows that have any of these samples."""
        return intervals.union(intervals.union(samples) - np.array([self.overhang, 0]))


class Numbering:
    """The entries of the windows that start in some intervals of global offsets. Each interval begins with one."""

    def __init__(self, starts: Ints, shape: Shape) -> None:
        self._firsts = starts[:, 0].copy()
        self._phases = shape.entry_spec.stride
        self._step = shape.window if shape.whole else self._phases
        counts = -(-(starts[:, 1] + self._phases - 1 - self._firsts) // self._step)
        self._edges = np.cumulative_sum(counts, include_initial=True)
        self.count = int(self._edges[-1])

    def offsets_of(self, numbers: Ints) -> Ints:
        """Return the global offset of each entry's first sample."""
        rows = self._edges.searchsorted(numbers, "right") - 1
        return self._firsts[rows] + (numbers - self._edges[rows]) * self._step

    def entries_of(self, starts: Ints) -> Ints:
        """Return the numbers of the entries of some of its windows. Both are sets of intervals."""
        rows = self._firsts.searchsorted(starts[:, :1], "right") - 1
        offsets = starts + np.array([0, self._phases - 1]) - self._firsts[rows]
        return intervals.union(self._edges[rows] - (-offsets // self._step))


def pack_starts(starts: Ints, series_spacing: int) -> Bytes:
    """Return a page with a set of global offsets, in a form that outlasts a change of the series' spacing."""
    series, firsts = np.divmod(starts[:, 0], series_spacing)
    steps = np.diff([series, firsts, starts[:, 1] - starts[:, 0]], prepend=0).astype("<i8")
    return np.frombuffer(zlib.compress(steps.tobytes()), np.uint8)


def unpack_starts(page: Bytes, series_spacing: int) -> Ints:
    steps = np.frombuffer(zlib.decompress(page.data), "<i8").reshape(3, -1)
    series, firsts, lengths = steps.cumsum(axis=1)
    # Once long series have been removed, the spacing may be less than where they began. The order must hold.
    offsets = series * series_spacing + np.minimum(firsts, series_spacing - 1)
    return np.column_stack([offsets, offsets + lengths])
