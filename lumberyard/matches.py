"""What a search returns."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol, TypeVar, overload

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.extras import import_extra
from lumberyard._util.shown import Plotted
from lumberyard._util.times import iso_text, iso_texts
from lumberyard.errors import LumberyardError
from lumberyard.store import Traffic

_ALL = slice(None)
_LABELLED_AT_ONCE = 1 << 16


@dataclass
class Stats(Traffic):
    """The work behind one answer."""

    engine: str = ""  # the engines that took part, joined by "+": global, tree, summary, fft, envelope, direct, flat
    accelerators: str = ""  # "global" if the global index took part
    leaves: int = 0  # tree leaves opened
    codes: int = 0  # codes in those leaves
    candidates: int = 0  # windows compared with the pattern sample by sample
    bytes_read: int = 0  # looked at, whether or not they had to be fetched
    seconds: float = 0.0
    worker_seconds: list[float] = field(default_factory=list)  # each search worker's CPU time, if there are workers

    def joined(self, other: "Stats") -> "Stats":
        """Return the work of two parts of one search together."""
        total = Stats(**{name: value + getattr(other, name) for name, value in vars(self).items()})
        total.worker_seconds = list(map(sum, zip_longest(self.worker_seconds, other.worker_seconds, fillvalue=0.0)))
        for name in ("engine", "accelerators"):
            parts = f"{getattr(self, name)}+{getattr(other, name)}".split("+")
            setattr(total, name, "+".join(dict.fromkeys(filter(None, parts))))
        return total


class Match(NamedTuple):
    """One window that matches a pattern."""

    series: str
    start: int
    distance: float
    correlation: float
    id: int
    time: np.datetime64 | None  # of its first sample, in UTC, if its series has times

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "time": None if self.time is None else iso_text(self.time)}


@dataclass(eq=False, repr=False)
class Matches(Plotted, Sequence[Match]):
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
    _labels: Callable[
        [slice], tuple[list[str], Array]
    ]  # returns the series' names and the times (or NaT) at some ranks
    _read: Callable[[int, int, int], Array]  # a window's samples, given its series' id, its start and its length
    _lengths: Ints | None = None
    is_pattern_filtered: bool = False  # whether the pattern was passed through the index's band-pass
    expected_recall: float | None = None  # the mean recall of such searches, if it is approximate and calibrated

    @property
    def lengths(self) -> Ints:
        """The number of samples in each match. It differs from the pattern's only in a series with another step."""
        return np.full(len(self), len(self.pattern)) if self._lengths is None else self._lengths

    @property
    def has_other_lengths(self) -> bool:
        return self._lengths is not None and bool((self._lengths != len(self.pattern)).any())

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, rank: int) -> Match: ...
    @overload
    def __getitem__(self, rank: slice) -> list[Match]: ...
    def __getitem__(self, rank: int | slice) -> Match | list[Match]:
        if isinstance(rank, slice):
            return list(map(Match._make, self._rows(rank, _as_scalars)))
        rank = range(len(self))[rank]
        return self[rank : rank + 1][0]

    def __iter__(self) -> Iterator[Match]:
        for first in range(0, len(self), _LABELLED_AT_ONCE):
            yield from self[first : first + _LABELLED_AT_ONCE]

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, which has the matches' names and times but no access to the index."""
        return {**vars(self), "_labels": self.labels(), "_read": _refuse_read}

    def labels(self) -> "KnownLabels":
        """Look up the names and times of all matches now, and return them."""
        return KnownLabels(*self._labels(_ALL))

    def samples(self, rank: int) -> Array:
        """Return the stored samples of one match, with a column for each channel if the pattern has several."""
        length = len(self.pattern) if self._lengths is None else int(self._lengths[rank])
        return self._read(int(self.ids[rank]), int(self.starts[rank]), length)

    def to_dataframe(self) -> Any:
        """Return a pandas DataFrame with a row for each match. This needs the `pandas` extra."""
        pandas = import_extra("pandas", "pandas")
        names, times = self._labels(_ALL)
        numbers = self.starts, self.distances, self.correlations, self.ids
        columns = pandas.Series(names, dtype=str), *numbers, pandas.DatetimeIndex(times, tz="UTC")
        return pandas.DataFrame(dict(zip(Match._fields, columns, strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """Return the answer as plain values, ready for JSON."""
        matches = [
            {"series": name, "start": start, "distance": distance, "correlation": correlation, "id": id_, "time": time}
            for name, start, distance, correlation, id_, time in self._rows(_ALL, iso_texts)
        ]
        if self.has_other_lengths:
            for match, length in zip(matches, self.lengths.tolist(), strict=True):
                match["length"] = length
        proof = {} if self.exact else {"unseen_bound": self.unseen_bound, "factor": self.factor}
        proof_for_json = {name: value if math.isfinite(value) else None for name, value in proof.items()}
        recall = {"expected_recall": self.expected_recall} if self.expected_recall else {}
        notes = {"notes": list(self.notes)} if self.notes else {}
        filtered = {"is_pattern_filtered": True} if self.is_pattern_filtered else {}
        return {
            "matches": matches,
            "exact": self.exact,
            **proof_for_json,
            **recall,
            **notes,
            **filtered,
            "stats": dict(vars(self.stats)),
        }

    def _rows(self, ranks: slice, convert: Callable[[Array], list[Any]]) -> Iterator[tuple[Any, ...]]:
        """Return a tuple with the fields of `Match` for each of these ranks, with `convert` applied to the times."""
        names, times = self._labels(ranks)
        numbers = [column[ranks].tolist() for column in (self.starts, self.distances, self.correlations, self.ids)]
        return zip(names, *numbers, convert(times), strict=True)


@dataclass
class KnownLabels:
    """The names and times of matches that have no index to look them up in."""

    names: list[str]
    times: Array

    def __call__(self, ranks: slice) -> tuple[list[str], Array]:
        return self.names[ranks], self.times[ranks]


class _HasNotes(Protocol):
    notes: tuple[str, ...]


_Noted = TypeVar("_Noted", bound=_HasNotes)


class NoteLogger:
    """Logs an answer's notes as warnings, unless they repeat the notes that it logged last."""

    def __init__(self) -> None:
        self._last: tuple[str, ...] = ()

    def logged(self, answer: _Noted) -> _Noted:
        if answer.notes and answer.notes != self._last:
            self._last = answer.notes
            for note in answer.notes:
                logging.getLogger("lumberyard").warning("%s", note)
        return answer


def _as_scalars(times: Array) -> list[np.datetime64 | None]:
    return [None if is_absent else time for time, is_absent in zip(times, np.isnat(times).tolist(), strict=True)]


def _refuse_read(series_id: int, start: int, length: int) -> Array:
    raise LumberyardError("Copied or pickled matches have no samples. Open the index and use its 'read'.")
