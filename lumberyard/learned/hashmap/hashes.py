"""The two hash functions from keys to slots: a learned one, which is the keys' CDF, and a random one."""

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard.compiled.jit import kernel
from lumberyard.learned.hashing import Hashes, hash_each, mixed, random_slot
from lumberyard.learned.numeric_keys import DTYPES, ordinal_of
from lumberyard.learned.rmi import RMI
from lumberyard.learned.string_keys import Strings, common_prefix, string_numbers


class LearnedHash:
    """A key's estimated rank, scaled to the slots: exact at every `step`-th of the sorted keys, and linear between."""

    def __init__(self, keys: Array | Strings, slots: int, step: int) -> None:
        self._prefix = common_prefix(keys) if isinstance(keys, Strings) else np.empty(0, np.uint8)
        numbers = self._numbers(keys)
        self._knots = np.concatenate([numbers[::step], numbers[-1:]])
        self._rmi = RMI(self._knots[1:-1])
        self._sizes = (step, len(numbers), slots)
        self.nbytes = self._prefix.nbytes + self._knots.nbytes + self._rmi.nbytes

    def _numbers(self, keys: Array | Strings) -> Array:
        return string_numbers(keys, self._prefix) if isinstance(keys, Strings) else keys

    def __call__(self, keys: Array | Strings) -> Ints:
        numbers = self._numbers(keys)
        pieces = self._rmi.searchsorted(numbers, "right")
        kind = DTYPES.index(numbers.dtype)
        return _interpolate(numbers.view(np.int64), kind, pieces, self._knots.view(np.int64), *self._sizes)


class RandomHash:
    nbytes = 0

    def __init__(self, slots: int) -> None:
        self._slots = slots

    def __call__(self, keys: Array | Strings) -> Ints:
        if isinstance(keys, Strings):
            return _random_slots(hash_each(keys.content, keys.offsets[:-1], keys.offsets[1:]), self._slots)
        return _random_slots((keys + 0).view(np.uint64), self._slots)  # adding turns -0.0 into 0.0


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
def _random_slots(states: Hashes, slots: int) -> Ints:
    hashes = np.empty(len(states), np.int64)
    for row, state in enumerate(states):
        hashes[row] = random_slot(mixed(state), slots)  # unmixed, keys that differ only in high bits would cluster
    return hashes
