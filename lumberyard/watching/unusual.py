"""Reporting new windows that are unlike all that came before them in their series."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.checks import real_number
from lumberyard._util.times import Duration, iso_text
from lumberyard.discovery.questions.answers import Discords
from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.search.request.kinds import Length, Names
from lumberyard.search.scope.steps import Sampling, samples_in
from lumberyard.series import MIN_LENGTH
from lumberyard.snapshot.description import SeriesInfo
from lumberyard.tags import Conditions
from lumberyard.watching.following import Change, Follower
from lumberyard.watching.watcher import keep_polling

_DEFAULT_SCORE = 1.5

# The next three count windows that are laid end to end.
_LEAST_HISTORY = 20  # with less, nothing is usual yet
_MOST_JUDGED = 1000  # what is usual is judged on the later half of the past, or on this much of its end
_USUAL_RANK = 4  # the usual distance is that of this discord, so a few earlier anomalies do not raise it
_GROWTH = 1.25  # it is judged again when the past has grown by this factor, or by all that was judged
_MOST_IN_A_POLL = 100  # for one series
_ROUNDING = 1e-6  # of a window's norm. Exact repeats are nearer than this.


class Unusual(NamedTuple):
    """A new window that is far from every earlier one."""

    series: str
    start: int
    length: int
    time: np.datetime64 | None
    distance: float  # from its nearest earlier neighbour
    score: float  # that distance over the one that is usual for its series

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "time": None if self.time is None else iso_text(self.time)}


@dataclass
class _Baseline:
    """What is known of one series."""

    distance: float = math.inf  # that is usual
    valid_until: int = 0  # the sample from which it must be judged again
    quiet_until: int = 0  # an unusual window that starts before this belongs to the episode that was last reported


class UnusualWatcher:
    """Reports each unusual episode once, and none that lay in the index when it was made.

    Args:
        length: The samples in a window, or a duration such as "6s".
        series: Names or shell patterns. The default is every series.
        where: Watch only the series with these tags, such as {"dc": "d1"}.
        min_score: How many times the usual distance a window must be from its nearest earlier neighbour.
            The default is 1.5.
        normalize: Compare shapes, or values as they are.
    """

    def __init__(
        self,
        index: Index,
        length: int | Duration,
        series: str | Sequence[str] = (),
        *,
        where: Conditions | None = None,
        min_score: float | None = None,
        normalize: bool = True,
    ) -> None:
        if index.info().whole:
            raise InputError("Whole series have no past of their own. Use 'discords' to find those that are unusual.")
        self._index = index
        self._length = Length(MIN_LENGTH).checked("length", length)
        self._min_score = _DEFAULT_SCORE if min_score is None else real_number("min_score", min_score, 1, math.inf)
        self._normalize = normalize
        self._version = index.version
        self._baselines: dict[str, _Baseline] = {}
        window = self._length if isinstance(self._length, int) else MIN_LENGTH
        self._follower = Follower(index, Names().checked("series", series), window, where)
        for bookmark in self._follower.bookmarks.values():
            self._length_in(bookmark.series)  # refuses a duration now, if a series has no times or too long a step

    def poll(self) -> list[Unusual]:
        """Return the unusual windows that are new since the last call, by series and start."""
        self._index.refresh()
        version = self._index.version
        if version == self._version:
            return []
        changes, _ = self._follower.changes()
        found = [self._unusual_in(change) for change in changes]  # nothing moves on if one of these fails
        reports = []
        for change, windows in zip(changes, found, strict=True):
            self._follower.accept(change)
            baseline = self._baselines[change.series.name]
            for window in windows:
                if window.start >= baseline.quiet_until:
                    reports.append(window)
                baseline.quiet_until = window.start + 2 * window.length
        self._version = version
        return reports

    def follow(self, interval: float = 0.2) -> Iterator[Unusual]:
        """Yield unusual windows for ever, polling every `interval` seconds."""
        return keep_polling(self.poll, interval)

    def _unusual_in(self, change: Change) -> list[Unusual]:
        """Return the unusual windows that end in a series' new samples, in order."""
        series = change.series
        if change.shift != 0 or series.name not in self._baselines:  # its samples have other numbers now
            self._baselines[series.name] = _Baseline()
        length = self._length_in(series)
        first_new = max(change.new.start, series.samples.start + _LEAST_HISTORY * length)
        if first_new >= change.new.stop:
            return []
        usual = self._usual_distance(series, length, first_new)
        new = range(first_new - length + 1, change.new.stop)
        found = self._discords(series, length, new, min(len(new) // length, _MOST_IN_A_POLL))
        scored = [Unusual(row.series, row.start, length, row.time, row.distance, row.distance / usual) for row in found]
        return sorted(window for window in scored if window.score >= self._min_score)

    def _usual_distance(self, series: SeriesInfo, length: int, stop: int) -> float:
        """Return how far the more unusual windows of a series' recent past were from all before them.

        Its flatlines do not count, or a few dropouts would raise that above any anomaly.
        """
        baseline = self._baselines[series.name]
        if stop >= baseline.valid_until:
            past = range(series.samples.start, stop)
            judged = past[-min(len(past) // 2, _MOST_JUDGED * length) :]
            distances = self._discords(series, length, judged, _USUAL_RANK, skip_flatlines=True).distances
            if len(distances):
                values = self._index.read(series.name, stop - length, stop)
                scale = 1.0 if self._normalize else float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
                baseline.distance = max(float(distances[-1]), _ROUNDING * scale * math.sqrt(length))
                baseline.valid_until = stop + min(int(len(past) * (_GROWTH - 1)), len(judged))
        return baseline.distance

    def _discords(
        self, series: SeriesInfo, length: int, samples: range, k: int, skip_flatlines: bool = False
    ) -> Discords:
        return self._index.discords(
            length,
            k,
            series=series.name,
            since=f"sample:{samples.start}",
            until=f"sample:{samples.stop}",
            past_only=True,
            exclusion=length - 1,  # or the beginning of an anomaly would be the neighbour of its rest
            normalize=self._normalize,
            skip_flatlines=skip_flatlines,
        )

    def _length_in(self, series: SeriesInfo) -> int:
        if isinstance(self._length, int):
            return self._length
        length = samples_in(self._length, [Sampling.of(series.timeline.clock if series.timeline else None)])
        if length < MIN_LENGTH:
            raise InputError(
                f"That duration is under {MIN_LENGTH} samples of {series.name!r}, which is too few for a window. "
                "Give a longer one, or choose other series."
            )
        return length
