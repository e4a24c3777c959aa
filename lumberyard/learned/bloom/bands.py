"""Bloom filters side by side in one array of bits, one for each band of scores. One band is a plain filter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.learned.hashing import ODD, Hashes, random_slot
from lumberyard.learned.saving import Arrays


@dataclass(frozen=True)
class Bands:
    """Band b has the scores from `cuts[b - 1]` to below `cuts[b]`, and the bits up to `stops[b]`.

    `probes` is the number of hash functions of each band. A band with none lets everything pass. A band with probes
    but no bits holds no key, and lets nothing pass.
    """

    cuts: Ints
    stops: Ints
    probes: Bytes
    bits: Bytes

    @classmethod
    def empty(cls, cuts: Ints, sizes: Ints, probes: Ints) -> Self:
        return cls(cuts, sizes.cumsum(), probes.astype(np.uint8), np.zeros(-(-sizes.sum() // 8), np.uint8))

    def add(self, hashes: Hashes, scores: Ints) -> None:
        _set(hashes, self.cuts.searchsorted(scores, "right"), self.stops, self.probes, self.bits)

    def contains(self, hashes: Hashes, scores: Ints) -> NDArray[np.bool_]:
        return _test(hashes, self.cuts.searchsorted(scores, "right"), self.stops, self.probes, self.bits)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.to_arrays().values())

    def to_arrays(self) -> Arrays:
        return {"cuts": self.cuts, "stops": self.stops, "probes": self.probes, "bits": self.bits}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        cuts, stops = (arrays[name].astype(np.int64, casting="equiv") for name in ("cuts", "stops"))
        probes, bits = (arrays[name].astype(np.uint8, casting="equiv") for name in ("probes", "bits"))
        # The kernels check no bounds.
        if not (
            stops.shape == probes.shape == (len(cuts) + 1,)
            and cuts.ndim == 1
            and (np.diff(cuts) > 0).all()
            and (np.diff(stops, prepend=0) >= 0).all()
            and bits.shape == (-(-int(stops[-1]) // 8),)
        ):
            raise ValueError("the bands do not fit their bits")
        return cls(cuts, stops, probes, bits)


@helper
def _bit(key_hash: Any, probe: int, start: int, stop: int) -> Any:
    """Return the bit that a probe tests. Each probe hashes afresh, since double hashing collides in small bands."""
    return start + random_slot(key_hash + np.uint64(probe) * ODD, stop - start)


@kernel
def _set(hashes: Hashes, bands: Ints, stops: Ints, probes: Bytes, bits: Bytes) -> None:
    for row, band in enumerate(bands):
        for probe in range(probes[band]):
            bit = _bit(hashes[row], probe, stops[band - 1] if band else 0, stops[band])
            bits[bit >> 3] |= 1 << (bit & 7)


@kernel
def _test(hashes: Hashes, bands: Ints, stops: Ints, probes: Bytes, bits: Bytes) -> NDArray[np.bool_]:
    found = np.empty(len(hashes), np.bool_)
    for row, band in enumerate(bands):
        start = stops[band - 1] if band else 0
        is_set = 1
        if start == stops[band]:
            is_set = probes[band] == 0
        else:
            for probe in range(probes[band]):  # no early exit: a mispredicted branch costs more than the probes
                bit = _bit(hashes[row], probe, start, stops[band])
                is_set &= bits[bit >> 3] >> (bit & 7)
        found[row] = is_set
    return found
