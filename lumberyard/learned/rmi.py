"""The recursive model index: a model of where sorted keys lie, and exact searches that start from its guess."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.checks import whole_number
from lumberyard.arrays import Array, Ints
from lumberyard.errors import InputError
from lumberyard.learned.experts import ERROR, MAX_KEYS, fit_experts
from lumberyard.learned.numeric import DTYPES, as_keys, as_numbers, find_equal, nearest
from lumberyard.learned.roots import Root, linear_roots, network_root
from lumberyard.learned.saving import Arrays, Saved
from lumberyard.learned.strings import Text, are_strings, as_text, flat_text, prefixes_of, search_strings, shared_start
from lumberyard.learned.windows import EXACT, LEFT, RIGHT, WINDOW, search

# Together these keep the model under 2% of the keys' bytes.
_KEYS_PER_EXPERT, _KEYS_PER_PIECE = 96, 256
_MAX_PIECES = 4096  # the root stays in the fastest cache
_SAMPLE_KEYS = 1 << 17  # on which roots are fitted and compared
_SIDES = {"left": LEFT, "right": RIGHT}


class RMI(Saved):
    """An index of sorted numbers or strings, which may repeat. The model decides its speed, never its answers.

    The root is linear in `pieces` pieces, or a network with these `hidden` widths. It picks one of `experts` lines.
    An int64, uint64 or float64 array is not copied, and must not change afterwards.
    """

    def __init__(
        self,
        sorted_keys: ArrayLike,
        *,
        experts: int | None = None,
        pieces: int | None = None,
        hidden: Sequence[int] = (),
        seed: int = 0,
    ) -> None:
        if not isinstance(hidden, list | tuple):
            raise InputError(f"hidden={hidden!r} is no list of widths. Give one like (16, 16), or () for no network.")
        hidden = [whole_number("A hidden width", width) for width in hidden]
        seed = whole_number("seed", seed, 0, 2**32 - 1)
        self._hold(flat_text(sorted_keys) if are_strings(sorted_keys) else as_keys(sorted_keys))
        if pieces is None:
            pieces = min(max(len(self) // _KEYS_PER_PIECE, 64 if hidden else 1), _MAX_PIECES)
        pieces = whole_number("pieces", pieces, most=MAX_KEYS)

        sample = self._bits[:: len(self) // _SAMPLE_KEYS + 1].copy().view(self._dtype)
        root = min(linear_roots(sample, pieces), key=lambda root: _search_cost(sample, root))
        self._fit(network_root(sample, root.axis, pieces, hidden, seed) if hidden else root, experts)

    def _hold(self, keys: Array | Text) -> None:
        self._strings: Text | None = None
        if isinstance(keys, Text):
            self._strings, self._shared = keys, shared_start(keys)
            numbers = prefixes_of(keys, self._shared)
        else:
            numbers = keys
        self._count, self._dtype = len(numbers), numbers.dtype
        if self._count > MAX_KEYS:
            raise InputError(f"An RMI holds at most {MAX_KEYS:,} keys, not {self._count:,}. Split them among several.")
        if (descents := numbers[1:] < numbers[:-1]).any():
            raise InputError(f"Key {descents.argmax() + 1} is below the one before it. Sort the keys first.")
        if self._count < WINDOW:
            numbers = np.pad(numbers, (0, WINDOW - self._count), "edge" if self._count else "constant")
        self._bits = numbers.view(np.int64)

    def _fit(self, root: Root, experts: int | None) -> None:
        if root.axis[0] != DTYPES.index(self._dtype):
            raise InputError(f"The model was not made for {self._dtype} keys. Make a new RMI for them.")
        count = _experts_for(len(self)) if experts is None else whole_number("experts", experts, most=MAX_KEYS)
        self._root, self._experts = root, fit_experts(self._bits, *root, count)[0]

    def refitted(self, sorted_keys: ArrayLike) -> Self:
        """An RMI of other keys of the same dtype. It keeps this root, so it is quick to make."""
        other = object.__new__(type(self))
        other._hold(flat_text(sorted_keys) if self._strings else as_keys(sorted_keys))
        other._fit(self._root, None)
        return other

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """Of all but the keys themselves. For strings that includes eight bytes of each."""
        return self._root.nbytes + self._experts.nbytes + (self._bits.nbytes if self._strings else 0)

    @property
    def max_error(self) -> int:
        """No guess is more positions from the answer. For strings, it is from the first with the same eight bytes."""
        return int(self._experts[:, ERROR].max())

    def lookup(self, keys: ArrayLike) -> Ints:
        """The first position of each key, or -1 if it is absent."""
        return self._search(keys, EXACT)

    def searchsorted(self, keys: ArrayLike, side: Literal["left", "right"] = "left") -> Ints:
        """How many keys are below each of these, or with `side="right"`, not above. NaN is above all."""
        if side not in _SIDES:
            raise InputError(f'There is no side {side!r}. Give "left" or "right".')
        return self._search(keys, _SIDES[side])

    def range(self, low: ArrayLike, high: ArrayLike) -> tuple[Ints, Ints]:
        """The starts and stops of the keys from `low` to `high`, inclusive."""
        starts, stops = self._search(low, LEFT), self._search(high, RIGHT)
        if not self._strings and (np.isnan(as_numbers(low)).any() or np.isnan(as_numbers(high)).any()):
            raise InputError("A range cannot end at NaN. For an open end, give infinity.")
        try:
            stops = np.maximum(starts, stops)
        except ValueError:
            raise InputError(f"Shapes {starts.shape} and {stops.shape} differ. Give a high for each low.") from None
        return np.minimum(starts, stops), stops

    def _search(self, keys: Any, mode: int) -> Ints:
        if self._strings:
            text, shape = as_text(keys)
            prefixes = prefixes_of(text, self._shared)
            starts, stops = self._run(prefixes, LEFT), self._run(prefixes, RIGHT)
            return search_strings(self._strings, text, starts, stops, mode).reshape(shape)[()]
        if type(keys) is np.ndarray and keys.dtype == self._dtype and keys.ndim == 1:
            return self._run(keys, mode)
        if not len(self) and are_strings(keys):  # an empty list does not say what it would hold
            return np.full(np.shape(keys), -1 if mode == EXACT else 0, np.int64)[()]
        if mode == EXACT:
            return find_equal(lambda numbers: self._run(numbers, EXACT), keys, self._dtype)

        numbers = as_numbers(keys)
        neighbours, signs = nearest(numbers.ravel(), self._dtype)
        positions = self._run(neighbours, mode)
        if (passed := signs > 0 if mode == LEFT else signs < 0).any():  # these lie on the neighbour's other side
            positions[passed] = self._run(neighbours[passed], RIGHT if mode == LEFT else LEFT)
        return positions.reshape(numbers.shape)[()]

    def _run(self, numbers: Array, mode: int) -> Ints:
        queries = np.ascontiguousarray(numbers).view(np.int64)
        return search(self._bits, self._count, queries, mode, *self._root, self._experts)

    def to_arrays(self) -> Arrays:
        """The keys and the root. Loading fits the experts again, so their errors hold on that processor."""
        keys = self._strings.to_arrays() if self._strings else {"keys": self._bits[: len(self)].view(self._dtype)}
        return {**keys, **self._root.to_arrays(), "experts": np.array(len(self._experts), np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        rmi = object.__new__(cls)
        rmi._hold(Text.from_arrays(arrays) if "content" in arrays else as_keys(arrays["keys"]))
        rmi._fit(Root.from_arrays(arrays), arrays["experts"].item())
        return rmi


def _search_cost(sample: Array, root: Root) -> float:
    return fit_experts(sample.view(np.int64), *root, _experts_for(len(sample)))[1]


def _experts_for(keys: int) -> int:
    return max(keys // _KEYS_PER_EXPERT, 1)
