"""What a search returns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Protocol, overload

from lumberyard.arrays import Array, Floats, Ints
from lumberyard.store import Traffic


@dataclass
class Stats(Traffic):
    """The work behind one answer."""

    engine: str = ""  # those that took part, joined by "+": tree, summary, fft, direct, flat
    leaves: int = 0  # tree leaves opened
    codes: int = 0  # codes in those leaves
    candidates: int = 0  # windows compared with the pattern sample by sample
    bytes_read: int = 0  # looked at, whether or not they had to be fetched
    seconds: float = 0.0


class Source(Protocol):
    """Where matches look up what they do not carry."""

    def name_of(self, series_id: int) -> str: ...
    def samples_of(self, series_id: int, start: int, stop: int) -> Array: ...


class Match(NamedTuple):
    series: str
    start: int
    distance: float
    correlation: float
    id: int
    time: None = None


@dataclass(frozen=True, eq=False, repr=False)
class Matches(Sequence[Match]):
    """Matches, best first: a sequence of `Match`, and the same as arrays."""

    ids: Ints
    starts: Ints
    distances: Floats
    correlations: Floats
    length: int  # of the pattern, and so of each match
    exact: bool
    unseen_bound: float  # no window that the search skipped is nearer; infinite if it skipped none that could match
    stats: Stats
    _source: Source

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
        distance, correlation = float(self.distances[rank]), float(self.correlations[rank])
        return Match(self._source.name_of(series_id), start, distance, correlation, series_id)

    def __iter__(self) -> Iterator[Match]:
        return (self[rank] for rank in range(len(self)))

    def __repr__(self) -> str:
        best = f", best {self[0]}" if len(self) else ""
        return f"<{len(self)} {'exact' if self.exact else 'approximate'} matches{best}>"

    def samples(self, rank: int) -> Array:
        """The stored samples of one match."""
        start = int(self.starts[rank])
        return self._source.samples_of(int(self.ids[rank]), start, start + self.length)

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain values, ready for JSON."""
        bound = {} if self.exact else {"unseen_bound": self.unseen_bound if math.isfinite(self.unseen_bound) else None}
        return {
            "matches": [one._asdict() for one in self],
            "exact": self.exact,
            **bound,
            "stats": asdict(self.stats),
        }
