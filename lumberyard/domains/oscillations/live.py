"""Episodes in data as it arrives.

An episode is reported as `ongoing` when it is first seen and when its kind changes, and once more when it has ended.
Those last reports are what `find_oscillations` gives for the same samples.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.times import Rate, Time, exact_rate, nanoseconds
from lumberyard.domains.oscillations.criteria import Criteria
from lumberyard.domains.oscillations.detector import WARM_UP, Detector
from lumberyard.domains.oscillations.episodes import Episode
from lumberyard.domains.oscillations.recordings import Names, Recording, as_globs, stored_recording
from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.readers.numbers import as_numbers
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.toolkit import SeriesInfo
from lumberyard.watching import keep_polling
from lumberyard.watching.following import Change, Follower

_REMEMBERED = 1000  # ended episodes of each series
_LEAST_SAMPLES = 32  # with fewer, a stored series' step may still change


class Monitor:
    """For samples that you push. Every series begins at `start`. `criteria` are as for `find_oscillations`."""

    def __init__(self, rate: Rate, start: Time | None = None, **criteria: Any) -> None:
        self._timeline = Timeline(Clock.of(exact_rate(rate), 0 if start is None else nanoseconds(start)))
        self._criteria = Criteria(**criteria)
        self._detectors: dict[str, Detector] = {}

    def push(self, samples: Mapping[str, ArrayLike]) -> list[Episode]:
        """Take the next samples of any of the series, with NaN for each that was lost. Returns the new reports."""
        arrays = {
            name: as_numbers(f"Series {name!r}", [values] if np.isscalar(values) else values)
            for name, values in samples.items()
        }
        if any(values.ndim > 1 for values in arrays.values()):
            raise InputError("Push one row of samples for each series, not a matrix.")
        reports = []
        for name, values in arrays.items():
            if name not in self._detectors:
                self._detectors[name] = Detector(name, self._timeline, self._criteria, 0)
            detector = self._detectors[name]
            reports += detector.feed(detector.position, values) + detector.new_reports()
        return reports

    def finish(self) -> list[Episode]:
        """End every series, and return the episodes that were still open."""
        detectors = self._detectors
        self._detectors = {}
        return [episode for detector in detectors.values() for episode in detector.finish()]


class IndexMonitor:
    """For an index that grows. Episodes that had ended when this was made are not reported."""

    def __init__(self, index: Index, series: Names = None, **criteria: Any) -> None:
        self._index = index
        self._criteria = Criteria(**criteria)
        self._version = index.version
        self._follower = Follower(index, as_globs(series), _LEAST_SAMPLES)
        self._detectors: dict[str, Detector] = {}
        self._ended = defaultdict[str, deque[Episode]](lambda: deque(maxlen=_REMEMBERED))
        self._cut_off: dict[str, list[Episode]] = {}  # reported before a series lost its end, which may come again
        self._unreported = []
        for name, bookmark in self._follower.bookmarks.items():
            if len(bookmark.series.samples) >= _LEAST_SAMPLES:
                self._detectors[name], under_way = self._warmed_up(self._eras(bookmark.series)[-1], bookmark.stop)
                self._unreported += under_way

    def poll(self) -> list[Episode]:
        """Return the reports that are new since the last call."""
        self._index.refresh()
        if (version := self._index.version) != self._version:
            changes, names = self._follower.changes()
            for name in self._detectors.keys() - names:
                self._finish(name)
            for change in changes:
                if len(change.series.samples) >= _LEAST_SAMPLES:
                    self._catch_up(change)
            self._version = version
        reports = self._unreported
        self._unreported = []
        return reports

    def follow(self, interval: float = 0.2) -> Iterator[Episode]:
        return keep_polling(self.poll, interval)

    def _catch_up(self, change: Change) -> None:
        name = change.series.name
        *earlier, latest = self._eras(change.series)
        if change.shift is None:
            self._finish(name)
        if change.is_new_series:
            self._ended.pop(name, None)
        if change.shift is None:
            self._cut_off[name] = list(self._ended[name])
        for era in earlier:
            if era.samples.stop > change.new.start:
                if era.timeline.clock.is_regular:
                    self._scan(era, change)
                self._finish(name)
        self._scan(latest, change)
        self._follower.accept(change)

    def _scan(self, era: Recording, change: Change) -> None:
        """Report the episodes in those new samples that lie in one era."""
        name = era.name
        if name in self._detectors and self._detectors[name].timeline.clock.rate != era.timeline.clock.rate:
            self._finish(name)
        if change.shift != 0 or name not in self._detectors:
            self._detectors[name] = self._warmed_up(era, change.new.start)[0]
        detector = self._detectors[name]
        detector.timeline = era.timeline
        for chunk in era.chunks(era.within(detector.position, change.new.stop)):
            self._report(detector.feed(*chunk))
        self._report(detector.new_reports())

    def _finish(self, name: str) -> None:
        if name in self._detectors:
            self._report(self._detectors.pop(name).finish())

    def _warmed_up(self, era: Recording, stop: int) -> tuple[Detector, list[Episode]]:
        """Return a detector that has seen the samples just before `stop`, and the episodes that are under way there."""
        detector = Detector(era.name, era.timeline, self._criteria, era.samples.start)
        for chunk in era.chunks(era.within(stop - WARM_UP * detector.horizon, stop)):
            detector.feed(*chunk)
        return detector, detector.new_reports()

    def _eras(self, series: SeriesInfo) -> list[Recording]:
        """Return a recording for each step that the series has had. Refuse the series if it is irregular now."""
        eras = stored_recording(self._index, series).eras()
        eras[-1].check_regular()
        return eras

    def _report(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            if not any(_are_same(episode, earlier) for earlier in self._cut_off.get(episode.series, ())):
                self._unreported.append(episode)
                if not episode.ongoing:
                    self._ended[episode.series].append(episode)


def _are_same(episode: Episode, earlier: Episode) -> bool:
    overlaps = episode.start_time < earlier.stop_time and earlier.start_time < episode.stop_time
    return bool(overlaps) and math.isclose(episode.frequency, earlier.frequency, rel_tol=0.1)
