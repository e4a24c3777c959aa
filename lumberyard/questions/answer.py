"""What a question returns: a table whose columns are arrays."""

import math
from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from lumberyard._util.arrays import Array
from lumberyard._util.extras import import_extra
from lumberyard._util.shown import Plotted
from lumberyard._util.times import iso_texts
from lumberyard.matches import Stats

Texts = NDArray[np.object_]  # strings, or None
Times = NDArray[np.datetime64]  # in nanoseconds and UTC, or NaT

_ROWS_AT_ONCE = 1 << 16


def column(heading: str) -> Any:
    """Declare an array with an entry for each row, and its heading in rows, DataFrames, JSON and CSV."""
    return field(metadata={"heading": heading})


@dataclass(eq=False, repr=False, kw_only=True)
class Answer(Plotted, Sequence[Any]):
    """A sequence of named tuples, and the same as an array for each column.

    A subclass declares its columns with `column`. Its other fields hold what JSON can, or another `Answer`. An answer
    needs its index only for sparklines and pictures, so it can be pickled, and outlives it.
    """

    exact: bool = True  # False if a time budget ran out first
    notes: tuple[str, ...] = ()  # what the user should know
    stats: Stats = field(default_factory=Stats)

    # The index that gave it and the question that was asked, or None. It is no field, since it is not sent or saved.
    origin = cast("tuple[Any, Any] | None", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "origin"}

    @classmethod
    @cache
    def headings(cls) -> dict[str, str]:
        """Return the heading of each column, by the name of its field."""
        return {member.name: member.metadata["heading"] for member in fields(cls) if member.metadata}

    def columns(self) -> dict[str, Array]:
        """Return each column by its heading."""
        return {heading: getattr(self, name) for name, heading in self.headings().items()}

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.headings()))))

    def __getitem__(self, rank: int | slice) -> Any:
        if isinstance(rank, tuple | str):  # as in STUMPY's mp[:, 0], or a DataFrame's found["start"]
            raise TypeError(f"Brackets take a row's number. The columns are attributes: {', '.join(self.headings())}.")
        if not isinstance(rank, slice):
            rank = range(len(self))[rank]
            return self[rank : rank + 1][0]
        cells = [_as_python(values[rank]) for values in self.columns().values()]
        return list(map(_row_type(tuple(self.headings().values())), *cells))

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self), _ROWS_AT_ONCE):
            yield from self[first : first + _ROWS_AT_ONCE]

    def to_dataframe(self) -> Any:
        """Return a pandas DataFrame, with times in UTC. This needs the `pandas` extra."""
        pandas = import_extra("pandas", "pandas")

        def as_series(values: Array) -> Any:
            if values.dtype.kind == "M":
                return pandas.DatetimeIndex(values, tz="UTC")
            return list(values) if values.ndim > 1 else values

        return pandas.DataFrame({heading: as_series(values) for heading, values in self.columns().items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the answer as plain values, ready for JSON, where a number that is not finite is None."""
        headings = self.headings()
        cells = [_as_json(values) for values in self.columns().values()]
        rows = [dict(zip(headings.values(), row, strict=True)) for row in zip(*cells, strict=True)]
        others = [member.name for member in fields(self) if member.name not in headings]
        return {"rows": rows} | {name: _as_json(getattr(self, name)) for name in others}


@cache
def _row_type(headings: tuple[str, ...]) -> Any:
    return namedtuple("Row", headings)


def _as_python(values: Array) -> list[Any]:
    if values.dtype.kind == "M":
        return [None if np.isnat(time) else time for time in values]
    return values.tolist()


def _as_json(value: Any) -> Any:
    match value:
        case Answer():
            return value.to_dict()
        case Stats():
            return dict(vars(value))
        case np.ndarray() if value.dtype.kind == "M":
            return iso_texts(value)
        case np.ndarray() if value.dtype.kind == "f":
            return np.where(np.isfinite(value), value, np.array(None)).tolist()
        case np.ndarray():
            return value.tolist()
        case float() if not math.isfinite(value):
            return None
    return value
