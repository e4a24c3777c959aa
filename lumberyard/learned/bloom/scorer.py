"""The classifier: logistic regression on a key's hashed n-grams, with weights of four bits.

A score is a sum of integers, so a key gets the same one on every processor. That is why none is ever missed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array, Bytes, Codes, Ints
from lumberyard._util.extras import import_extra
from lumberyard.compiled.jit import helper, kernel
from lumberyard.learned.bloom.keys import TEXT, Keys
from lumberyard.learned.hashing import HALF, ODD, mixed
from lumberyard.learned.saving import Arrays

Slots = NDArray[np.int32]

_LONGEST_GRAM = 5
_MOST_BYTES_READ = 96  # of each key
_MOST_GRAMS = (_MOST_BYTES_READ + 2) * _LONGEST_GRAM
_EDGE = 256  # stands before and after a key, so that prefixes and suffixes are grams of their own
_LEVELS = 16
_MOST_EXAMPLES, _MOST_EXAMPLE_BYTES = 500_000, 8_000_000  # of keys, and of non-keys. They bound the memory.


@dataclass(frozen=True)
class Scorer:
    """Each gram is hashed to a slot, whose code picks one of 16 levels. A key's score is the sum of those levels."""

    codes: Bytes  # two to a byte, the first in the low half
    levels: Codes

    @classmethod
    def train(cls, keys: Keys, non_keys: Keys, *, nbytes: int, seed: int) -> Self:
        from scipy.sparse import csr_matrix  # slow to import, and queries do without it

        keys, non_keys = _examples(keys), _examples(non_keys)
        labels = np.arange(len(keys) + len(non_keys)) < len(keys)
        order = np.random.default_rng(seed).permutation(len(labels))  # once, so that epochs read memory in order
        starts = np.concatenate([keys.starts, non_keys.starts + len(keys.data)])[order]
        stops = np.concatenate([keys.stops, non_keys.stops + len(keys.data)])[order]
        data = np.concatenate([keys.data, non_keys.data])
        slots, offsets = _list_grams(data, starts, stops, keys.kind != TEXT, 2 * nbytes)
        grams = csr_matrix((np.ones(len(slots), np.float32), slots, offsets), (len(labels), 2 * nbytes))
        weights = _classifier(len(keys) / len(non_keys)).fit(grams, labels[order]).coef_[0]
        codes, levels = _quantised(weights, np.sqrt(np.ones(len(labels), np.float32) @ grams))
        return cls((codes[::2] | codes[1::2] << 4).astype(np.uint8), levels)

    def __call__(self, keys: Keys) -> Ints:
        """Return each key's score, which is higher the more it looks like the keys that were trained on."""
        return _score(keys.data, keys.starts, keys.stops, keys.kind != TEXT, self.codes, self.levels)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.levels.nbytes

    def to_arrays(self) -> Arrays:
        return {"codes": self.codes, "levels": self.levels}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        codes = arrays["codes"]
        levels = arrays["levels"]
        if codes.ndim != 1 or len(codes) == 0 or levels.shape != (_LEVELS,):
            raise ValueError("the model's tables have the wrong shapes")
        return cls(codes.astype(np.uint8, casting="equiv"), levels.astype(np.int8, casting="equiv"))


def _examples(keys: Keys) -> Keys:
    """Return the first few keys to train on. In the order of their hashes, those are a fair sample."""
    bytes_read = np.minimum(keys.stops - keys.starts, _MOST_BYTES_READ)[:_MOST_EXAMPLES].cumsum()
    return keys[: bytes_read.searchsorted(_MOST_EXAMPLE_BYTES, "right")]


def _classifier(keys_per_non_key: float) -> Any:
    return import_extra("sklearn.linear_model", "learned").SGDClassifier(
        "log_loss",
        alpha=1e-6,
        learning_rate="constant",
        eta0=0.02,
        average=True,
        max_iter=5,
        tol=None,
        shuffle=False,
        random_state=0,
        # A non-key among the high scores costs far more bits than a key among the low ones.
        class_weight={True: 1, False: np.clip(3 * keys_per_non_key, 1, 8)},
    )


def _quantised(weights: Array, importance: Array) -> tuple[Bytes, Codes]:
    """Return a 4-bit code for each weight, and the 16 levels, by Lloyd's algorithm.

    Even steps would be too coarse for most weights, or would cut off the few large ones.
    """
    levels = np.linspace(weights.min(), weights.max(), _LEVELS) * 0.7
    for _ in range(20):
        codes = np.searchsorted((levels[1:] + levels[:-1]) / 2, weights)
        totals = np.bincount(codes, importance, _LEVELS)
        np.divide(np.bincount(codes, weights * importance, _LEVELS), totals, out=levels, where=totals > 0)
    return codes.astype(np.uint8), np.rint(levels * 127 / (np.abs(levels).max() or 1)).astype(np.int8)


@helper
def _grams(key: Bytes, is_positional: bool, slot_count: int, slots: Slots) -> int:
    """Write the slot of each of the key's n-grams, and return their number. In a row, their positions count too."""
    length = min(len(key), _MOST_BYTES_READ)
    count = 0
    for first in range(-1, length):
        state: Any = np.uint64((first + 2) << 9 if is_positional else 512)
        for at in range(first, min(first + _LONGEST_GRAM, length + 1)):
            state = mixed(state + np.uint64(key[at] if 0 <= at < length else _EDGE))
            slots[count] = ((state * ODD) >> HALF) * np.uint64(slot_count) >> HALF
            count += 1
    return count


@kernel
def _list_grams(data: Bytes, starts: Ints, stops: Ints, is_positional: bool, slot_count: int) -> tuple[Slots, Ints]:
    capacity = 0
    for row in range(len(starts)):
        capacity += min((stops[row] - starts[row] + 2) * _LONGEST_GRAM, _MOST_GRAMS)
    slots = np.empty(capacity, np.int32)
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        key = data[starts[row] : stops[row]]
        offsets[row + 1] = offsets[row] + _grams(key, is_positional, slot_count, slots[offsets[row] :])
    return slots[: offsets[-1]], offsets


@kernel
def _score(data: Bytes, starts: Ints, stops: Ints, is_positional: bool, codes: Bytes, levels: Codes) -> Ints:
    scores = np.empty(len(starts), np.int64)
    slots = np.empty(_MOST_GRAMS, np.int32)
    for row in range(len(starts)):
        score = 0
        for gram in range(_grams(data[starts[row] : stops[row]], is_positional, 2 * len(codes), slots)):
            score += levels[codes[slots[gram] >> 1] >> 4 * (slots[gram] & 1) & 15]
        scores[row] = score
    return scores
