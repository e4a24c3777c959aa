"""What a search returns."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, overload

import numpy as np

from lumberyard.arrays import Array, Floats, Ints
from lumberyard.errors import LumberyardError
from lumberyard.extras import import_extra
from lumberyard.store import Traffic
from lumberyard.times import iso_text


@dataclass
class Stats(Traffic):
    """The work behind one answer."""

    engine: str = ""  # those that took part, joined by "+": tree, summary, fft, envelope, direct, flat
    accelerators: str = ""  # the same for the learned ones: rmi, bloom, lsh
    leaves: int = 0  # tree leaves opened
    codes: int = 0  # codes in those leaves
    candidates: int = 0  # windows compared with the pattern sample by sample
    bytes_read: int = 0  # looked at, whether or not they had to be fetched
    seconds: float = 0.0


class Match(NamedTuple):
    series: str
    start: int
    distance: float
    correlation: float
    id: int
    time: np.datetime64 | None  # of its first sample, in UTC, if its series has times

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "time": None if self.time is None else iso_text(self.time)}


@dataclass(eq=False, repr=False)
class Matches(Sequence[Match]):
    """Matches, best first: a sequence of `Match`, and the same as arrays."""

    ids: Ints
    starts: Ints
    distances: Floats
    correlations: Floats
    pattern: Floats
    normalized: bool
    exact: bool
    unseen_bound: float  # no window that the search passed over is nearer; infinite for an exact answer
    factor: float  # proved: each distance is at most this many times the exact answer's of the same rank
    stats: Stats
    notes: tuple[str, ...]  # what the user should know, such as that holes left few windows
    _label: Callable[[int, int], tuple[str, np.datetime64 | None]]
    _read: Callable[[int, int], Array]

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, rank: int) -> Match: ...
    @overload
    def __getitem__(self, rank: slice) -> list[Match]: ...
    def __getitem__(self, rank: int | slice) -> Match | list[Match]:
        if isinstance(rank, slice):
            return [self[one] for one in range(len(self))[rank]]
        series_id, start = int(self.ids[rank]), int(self.starts[rank])
        name, time = self._label(series_id, start)
        return Match(name, start, float(self.distances[rank]), float(self.correlations[rank]), series_id, time)

    def __iter__(self) -> Iterator[Match]:
        columns = (column.tolist() for column in (self.ids, self.starts, self.distances, self.correlations))
        for series_id, start, distance, correlation in zip(*columns, strict=True):
            name, time = self._label(series_id, start)
            yield Match(name, start, distance, correlation, series_id, time)

    def __repr__(self) -> str:
        best = f", best {self[0]}" if len(self) else ""
        return f"<{len(self)} {'exact' if self.exact else 'approximate'} matches{best}>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has the names and times, but cannot reach the index."""
        labels = {place: self._label(*place) for place in zip(self.ids.tolist(), self.starts.tolist(), strict=True)}
        return {**vars(self), "_label": partial(_look_up, labels), "_read": _out_of_reach}

    def samples(self, rank: int) -> Array:
        """The stored samples of one match, in the shape of the pattern."""
        return self._read(int(self.ids[rank]), int(self.starts[rank]))

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with a row for each match. Needs the `pandas` extra."""
        pandas = import_extra("pandas", "pandas")
        types = {"series": str, "start": "int64", "distance": float, "correlation": float, "id": "int64"}
        frame = pandas.DataFrame(list(self), columns=Match._fields).astype(types)
        return frame.assign(time=pandas.to_datetime(frame["time"], utc=True))

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain values, ready for JSON."""
        matches = [one.to_dict() for one in self]
        proof = {} if self.exact else {"unseen_bound": self.unseen_bound, "factor": self.factor}
        proof_for_json = {name: value if math.isfinite(value) else None for name, value in proof.items()}
        notes = {"notes": list(self.notes)} if self.notes else {}
        return {"matches": matches, "exact": self.exact, **proof_for_json, **notes, "stats": dict(vars(self.stats))}


def _look_up(labels: dict[Any, Any], *place: int) -> Any:
    return labels[place]


def _out_of_reach(series_id: int, start: int) -> Array:
    raise LumberyardError("Copied or pickled matches have no samples. Open the index and use its 'read'.")
