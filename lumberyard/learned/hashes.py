"""From keys to slots: by their distribution, or by chance."""

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.learned.numeric import DTYPES, ordinal_of
from lumberyard.learned.rmi import RMI
from lumberyard.learned.strings import Text, digests_of, prefixes_of, shared_start


class LearnedHash:
    """A key's estimated rank, scaled to the slots: exact at every `step`-th of the sorted keys, and linear between."""

    def __init__(self, keys: Array | Text, slots: int, step: int) -> None:
        self._shared = shared_start(keys) if isinstance(keys, tuple) else np.empty(0, np.uint8)
        numbers = self._numbers(keys)
        self._knots = np.concatenate([numbers[::step], numbers[-1:]])
        self._rmi, self._sizes = RMI(self._knots[1:-1]), (step, len(numbers), slots)
        self.nbytes = self._shared.nbytes + self._knots.nbytes + self._rmi.nbytes

    def _numbers(self, keys: Array | Text) -> Array:
        return prefixes_of(keys, self._shared) if isinstance(keys, tuple) else keys

    def __call__(self, keys: Array | Text) -> Ints:
        numbers = self._numbers(keys)
        pieces, kind = self._rmi.searchsorted(numbers, "right"), DTYPES.index(numbers.dtype)
        return _interpolate(numbers.view(np.int64), kind, pieces, self._knots.view(np.int64), *self._sizes)


class RandomHash:
    nbytes = 0

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def __call__(self, keys: Array | Text) -> Ints:
        return _scatter(digests_of(keys) if isinstance(keys, tuple) else (keys + 0).view(np.uint64), self._slots)


@kernel
def _interpolate(bits: Ints, kind: int, pieces: Ints, knots: Ints, step: int, count: int, slots: int) -> Ints:
    hashes = np.empty_like(pieces)
    for row, piece in enumerate(pieces):
        low, high = ordinal_of(knots[piece], kind), ordinal_of(knots[piece + 1], kind)
        ordinal = min(max(ordinal_of(bits[row], kind), low), high)
        share = float(np.uint64(ordinal) - np.uint64(low)) / max(float(np.uint64(high) - np.uint64(low)), 1.0)
        # Half a rank up, so that rounding does not push evenly spaced keys into their neighbours' slots.
        rank = piece * step + share * min(step, count - 1 - piece * step) + 0.5
        hashes[row] = min(int(rank * (slots / count)), slots - 1)
    return hashes


@kernel
def _scatter(bits: Array, slots: int) -> Ints:
    """SplitMix64's mixing, modulo the slots."""
    hashes = np.empty(len(bits), np.int64)
    for row, mixed in enumerate(bits):
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        hashes[row] = (mixed ^ mixed >> np.uint64(31)) % np.uint64(slots)
    return hashes
