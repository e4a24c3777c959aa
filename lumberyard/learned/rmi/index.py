"""The RMI itself: it fits both stages to sorted keys, and answers exact searches for keys of any dtype."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.checks import whole_number
from lumberyard.errors import InputError
from lumberyard.learned import string_keys
from lumberyard.learned.numeric_keys import DTYPES, EXACT, LEFT, RIGHT, as_keys, as_numbers, cast_keys, find_equal
from lumberyard.learned.rmi.experts import ERROR_BOUND, MAX_KEYS, fit_experts
from lumberyard.learned.rmi.last_mile import SPAN, search
from lumberyard.learned.rmi.root import Root, linear_roots, network_root
from lumberyard.learned.saving import Arrays, Saved
from lumberyard.learned.string_keys import Strings, are_strings, as_strings, flat_strings

# Together these keep the model under 2% of the keys' bytes.
_KEYS_PER_EXPERT = 96
_KEYS_PER_PIECE = 256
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
        self._set_keys(flat_strings(sorted_keys) if are_strings(sorted_keys) else as_keys(sorted_keys))
        if pieces is None:
            pieces = min(max(len(self) // _KEYS_PER_PIECE, 64 if hidden else 1), _MAX_PIECES)
        pieces = whole_number("pieces", pieces, most=MAX_KEYS)

        sample = self._bits[:: len(self) // _SAMPLE_KEYS + 1].copy().view(self._dtype)
        root = min(linear_roots(sample, pieces), key=lambda root: _search_cost(sample, root))
        self._fit(network_root(sample, root.axis, pieces, hidden, seed) if hidden else root, experts)

    def _set_keys(self, keys: Array | Strings) -> None:
        self._strings: Strings | None = None
        if isinstance(keys, Strings):
            self._strings = keys
            self._prefix = string_keys.common_prefix(keys)
            numbers = string_keys.string_numbers(keys, self._prefix)
        else:
            numbers = keys
        self._count = len(numbers)
        self._dtype = numbers.dtype
        if self._count > MAX_KEYS:
            raise InputError(f"An RMI holds at most {MAX_KEYS:,} keys, not {self._count:,}. Split them among several.")
        if (descents := numbers[1:] < numbers[:-1]).any():
            raise InputError(f"Key {descents.argmax() + 1} is below the one before it. Sort the keys first.")
        if self._count < SPAN:
            numbers = np.pad(numbers, (0, SPAN - self._count), "edge" if self._count else "constant")
        self._bits = numbers.view(np.int64)

    def _fit(self, root: Root, experts: int | None) -> None:
        if root.axis[0] != DTYPES.index(self._dtype):
            raise InputError(f"The model was not made for {self._dtype} keys. Make a new RMI for them.")
        count = _experts_for(len(self)) if experts is None else whole_number("experts", experts, most=MAX_KEYS)
        self._root = root
        self._experts = fit_experts(self._bits, *root, count)[0]

    def refitted(self, sorted_keys: ArrayLike) -> Self:
        """Return an RMI of other keys of the same dtype. It keeps this root, so it is quick to make."""
        other = object.__new__(type(self))
        other._set_keys(flat_strings(sorted_keys) if self._strings else as_keys(sorted_keys))
        other._fit(self._root, None)
        return other

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        """The size of the model, without the keys. For strings, it includes eight bytes of each."""
        return self._root.nbytes + self._experts.nbytes + (self._bits.nbytes if self._strings else 0)

    @property
    def max_error(self) -> int:
        """The widest error bound: no predicted position is farther than this from the answer.

        For strings, it is measured to the first key that has the same eight bytes.
        """
        return int(self._experts[:, ERROR_BOUND].max())

    def lookup(self, keys: ArrayLike) -> Ints:
        """Return the first position of each key, or -1 if it is absent."""
        return self._search(keys, EXACT)

    def searchsorted(self, keys: ArrayLike, side: Literal["left", "right"] = "left") -> Ints:
        """Return how many keys are below each of these or, with `side="right"`, not above. NaN is above all."""
        if side not in _SIDES:
            raise InputError(f'There is no side {side!r}. Give "left" or "right".')
        return self._search(keys, _SIDES[side])

    def range(self, low: ArrayLike, high: ArrayLike) -> tuple[Ints, Ints]:
        """Return the start and the stop of the positions whose keys lie from `low` to `high`, inclusive."""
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
            strings, shape = as_strings(keys)
            numbers = string_keys.string_numbers(strings, self._prefix)
            starts, stops = self._search_numbers(numbers, LEFT), self._search_numbers(numbers, RIGHT)
            return string_keys.search_strings(self._strings, strings, starts, stops, mode).reshape(shape)[()]
        if type(keys) is np.ndarray and keys.dtype == self._dtype and keys.ndim == 1:
            return self._search_numbers(keys, mode)
        if not len(self) and are_strings(keys):  # an empty list does not say what it would hold
            return np.full(np.shape(keys), -1 if mode == EXACT else 0, np.int64)[()]
        if mode == EXACT:
            return find_equal(lambda numbers: self._search_numbers(numbers, EXACT), keys, self._dtype)

        numbers = as_numbers(keys)
        cast, signs = cast_keys(numbers.ravel(), self._dtype)
        positions = self._search_numbers(cast, mode)
        if (passed := signs > 0 if mode == LEFT else signs < 0).any():  # these lie on the other side of their cast
            positions[passed] = self._search_numbers(cast[passed], RIGHT if mode == LEFT else LEFT)
        return positions.reshape(numbers.shape)[()]

    def _search_numbers(self, numbers: Array, mode: int) -> Ints:
        queries = np.ascontiguousarray(numbers).view(np.int64)
        return search(self._bits, self._count, queries, mode, *self._root, self._experts)

    def to_arrays(self) -> Arrays:
        """Return the keys and the root. Loading fits the experts again, so that their error bounds hold anywhere."""
        keys = self._strings.to_arrays() if self._strings else {"keys": self._bits[: len(self)].view(self._dtype)}
        return {**keys, **self._root.to_arrays(), "experts": np.array(len(self._experts), np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        rmi = object.__new__(cls)
        rmi._set_keys(Strings.from_arrays(arrays) if "content" in arrays else as_keys(arrays["keys"]))
        rmi._fit(Root.from_arrays(arrays), arrays["experts"].item())
        return rmi


def _search_cost(sample: Array, root: Root) -> float:
    return fit_experts(sample.view(np.int64), *root, _experts_for(len(sample)))[1]


def _experts_for(keys: int) -> int:
    return max(keys // _KEYS_PER_EXPERT, 1)
