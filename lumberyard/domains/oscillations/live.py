"""Episodes in data as it arrives.

An episode is reported as `ongoing` when it is first seen and when its kind changes, and once more when it has ended.
Those last reports are what `find_oscillations` gives for the same samples.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.domains.oscillations.criteria import Criteria
from lumberyard.domains.oscillations.detector import Detector
from lumberyard.domains.oscillations.episodes import Episode
from lumberyard.domains.oscillations.recordings import Names, Recording, as_globs, stored_recording
from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.readers.numbers import as_numbers
from lumberyard.times import Rate, Time, exact_rate, nanoseconds
from lumberyard.timing.clock import Clock, Timeline
from lumberyard.watching import is_chosen, keep_polling

_WARM_UP = 20  # horizons of stored samples, from which a series' ambient level is learned
_YOUNG = 32  # samples, below which a stored series' step may still change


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
            reports += detector.feed(detector.position, values) + detector.news()
        return reports

    def finish(self) -> list[Episode]:
        """End every series, and return the episodes that were still open."""
        detectors, self._detectors = self._detectors, {}
        return [episode for detector in detectors.values() for episode in detector.finish()]


class IndexMonitor:
    """For an index that grows. Episodes that had ended when this was made are not reported."""

    def __init__(self, index: Index, series: Names = None, **criteria: Any) -> None:
        self._index, self._globs, self._criteria = index, as_globs(series), Criteria(**criteria)
        self._followed: dict[tuple[int, str], tuple[Detector, np.datetime64]] = {}  # with the last sample's time
        self._version = index.version
        self._unreported = []
        for key, recording in self._recordings().items():
            self._unreported += self._take_up(key, recording, recording.samples.stop)

    def poll(self) -> list[Episode]:
        """The reports that are new since the last call."""
        self._index.refresh()
        if (version := self._index.version) != self._version:
            recordings = self._recordings()
            for key in self._followed.keys() - recordings.keys():
                self._unreported += self._followed.pop(key)[0].finish()
            for key, recording in recordings.items():
                self._catch_up(key, recording)
            self._version = version
        reports, self._unreported = self._unreported, []
        return reports

    def follow(self, interval: float = 0.2) -> Iterator[Episode]:
        return keep_polling(self.poll, interval)

    def _recordings(self) -> dict[tuple[int, str], Recording]:
        return {
            (one.id, one.name): stored_recording(self._index, one)
            for one in self._index.series()
            if is_chosen(one.name, self._globs) and len(one.samples) >= _YOUNG
        }

    def _catch_up(self, key: tuple[int, str], recording: Recording) -> None:
        if key not in self._followed:
            self._take_up(key, recording, recording.samples.start)
        detector, last_time = self._followed[key]
        if recording.timeline.time_of(detector.position - 1) != last_time:  # late rows have moved its samples
            moved_to = int(recording.timeline.samples_at(np.array([last_time.astype(np.int64)]))[0])
            self._take_up(key, recording, max(moved_to, recording.samples.start) + 1)
            detector = self._followed[key][0]
        detector.timeline = recording.timeline
        for piece in recording.pieces(recording.within(detector.position, recording.samples.stop)):
            self._unreported += detector.feed(*piece)
            self._followed[key] = detector, recording.timeline.time_of(detector.position - 1)
        self._unreported += detector.news()

    def _take_up(self, key: tuple[int, str], recording: Recording, stop: int) -> list[Episode]:
        """Begin to follow a series whose samples before `stop` are old. Returns the episodes under way there."""
        detector = Detector(recording.name, recording.timeline, self._criteria, recording.samples.start)
        for piece in recording.pieces(recording.within(stop - _WARM_UP * detector.horizon, stop)):
            detector.feed(*piece)
        self._followed[key] = detector, recording.timeline.time_of(detector.position - 1)
        return detector.news()
