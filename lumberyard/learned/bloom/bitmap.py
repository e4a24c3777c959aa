"""The model as a hash function: a score picks a bit, which is set if any key's score picks it too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.learned.saving import Arrays


@dataclass(frozen=True)
class ScoreBitmap:
    """Bit i stands for the score `lowest + i`. Scores are integers, so no finer bitmap could tell more apart."""

    lowest: int
    bits: Bytes

    @classmethod
    def of(cls, scores: Ints) -> Self:
        return cls(int(scores.min()), np.packbits(np.bincount(scores - scores.min()) > 0, bitorder="little"))

    def contains(self, scores: Ints) -> NDArray[np.bool_]:
        offsets = scores - self.lowest
        inside = offsets.clip(0, 8 * len(self.bits) - 1)
        return (offsets == inside) & (self.bits[inside >> 3] >> (inside & 7) & 1 == 1)

    @property
    def nbytes(self) -> int:
        return 8 + self.bits.nbytes

    def to_arrays(self) -> Arrays:
        return {"lowest": np.array(self.lowest, np.int64), "bits": self.bits}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        if arrays["bits"].ndim != 1 or len(arrays["bits"]) == 0:
            raise ValueError("the bitmap has no bits")
        return cls(int(arrays["lowest"]), arrays["bits"].astype(np.uint8, casting="equiv"))
