"""Series on their way into an index."""

import re
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lumberyard.arrays import Array

MIN_LENGTH = 4  # of a pattern, a window or a whole series


class Values(Protocol):
    """An array, or something that becomes one in `numpy.asarray`, a slice at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> "Values": ...
    def __array__(self) -> Array: ...


@dataclass(frozen=True)
class Series:
    """One named series or, if `values` has two axes, one series a row, each named `name` + its row number."""

    name: str
    values: Values

    @property
    def count(self) -> int:
        return len(self.values) if self.values.ndim == 2 else 1


def split_row_name(name: str) -> tuple[str, int | None]:
    """The prefix and row number that a name would have if it were a row's: "a/12" is ("a/", 12)."""
    found = re.fullmatch(r"(.*/|)(0|[1-9][0-9]{0,17})", name, re.DOTALL)
    return (found[1], int(found[2])) if found else (name, None)
