"""Series on their way into an index."""

from dataclasses import dataclass

from lumberyard.arrays import Array

MIN_LENGTH = 4  # of a pattern, a window or a whole series


@dataclass(frozen=True)
class Series:
    """One named series or, if `values` has two axes, one series a row, each named `name` + its row number."""

    name: str
    values: Array

    @property
    def count(self) -> int:
        return len(self.values) if self.values.ndim == 2 else 1
