"""Matches in data as it arrives."""

import fnmatch
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from lumberyard.errors import InputError, LocationError
from lumberyard.index import Index
from lumberyard.matches import Match
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import as_pattern
from lumberyard.snapshot.description import SeriesInfo

_Key = tuple[int, str]  # a series' id and name

Report = TypeVar("Report")

_log = logging.getLogger("lumberyard")
_NAMES_A_SEARCH = 1000  # as many as a service takes
_PATIENCE = 2.0  # seconds without new samples, after which a match at a series' very end is taken as final


def keep_polling(poll: Callable[[], Iterable[Report]], interval: float) -> Iterator[Report]:
    """For ever. While the index cannot be reached, wait for it."""
    was_reached = True
    while True:
        try:
            yield from poll()
            was_reached = True
        except LocationError as error:
            if was_reached:
                _log.warning("%s Still watching.", error)
            was_reached = False
        time.sleep(interval)


def is_chosen(name: str, globs: Iterable[str]) -> bool:
    """With no names or shell patterns, every series is."""
    return not globs or any(name == glob or fnmatch.fnmatchcase(name, glob) for glob in globs)


class _Track:
    """How far one series has been searched."""

    def __init__(self, series: SeriesInfo, first: int, stop: int) -> None:
        self.first, self.stop = first, stop  # the next start to look at, and the end of the samples seen
        self.held: tuple[Match, float] | None = None  # a match that the next sample may improve on, and since when
        self._note_end(series)

    def follow(self, series: SeriesInfo) -> None:
        """Late rows move the starts after them, which makes no sample new."""
        end, shift = self._end or _landmark(self._series), 0
        if series.timeline and end:
            shift = int(series.timeline.samples_at(np.array([end[0]]))[0]) - end[1]
        self._note_end(series)
        self.first, self.stop = self.first + shift, self.stop + shift
        if series.samples.stop < self.stop:  # it has been replaced
            self.first, self.stop, self.held = 0, 0, None
        elif self.held:
            self.held = self.held[0]._replace(start=self.held[0].start + shift), self.held[1]

    def _note_end(self, series: SeriesInfo) -> None:
        """Marks must be read before they change. A bare clock can be asked later, which most series never need."""
        self._end = _landmark(series) if series.timeline and series.timeline.clock.has_marks else None
        self._series = series


def _landmark(series: SeriesInfo) -> tuple[int, int] | None:
    """The time of a series' end, and the number of the first sample that has it."""
    if not series.timeline or not series.samples:
        return None
    end = series.timeline.times_of(np.array([series.samples[-1]]))
    return int(end[0]), int(series.timeline.samples_at(end)[0])


class Watcher:
    """Reports each match once, and none that lay in the index when it was made.

    Windows that end in new samples are searched, less the exclusion zone of the last match that was reported.
    """

    def __init__(self, index: Index, pattern: Any, series: str | Sequence[str] = (), **options: Any) -> None:
        checked, self._pattern = Options(series=series, **options), as_pattern(pattern)
        if checked.radius is None and checked.min_correlation is None:
            raise InputError("Say how near a match must be, with --radius (radius=) or --min-correlation.")
        if self._pattern.values.ndim > 1 or {checked.k, checked.since, checked.until, checked.every} != {None}:
            raise InputError("A watch takes a pattern of one channel, and none of -k, --since, --until and --every.")
        self._index, self._globs = index, checked.series or ()
        self._options = {name: one for name, one in options.items() if one is not None}
        self._length = length = len(self._pattern.values)
        if (info := index.info()).whole and info.windows != (length,):
            raise InputError(f"This index compares whole series of {info.windows[0]} samples, not {length}.")
        self._zone = checked.exclusion_for(length)
        self._searched = index.version
        self._tracks = {key: _Track(one, one.samples.stop - length + 1, one.samples.stop) for key, one in self._list()}
        self._holding: list[_Track] = []

    def poll(self) -> list[Match]:
        """The matches that are new since the last call, by series and start."""
        self._index.refresh()
        version = self._index.version  # it also shows what this process appended
        found = []
        if version != self._searched:
            found, self._searched = self._search_what_grew(), version
            self._holding = [track for track in self._tracks.values() if track.held]
        for track in self._holding:
            if track.held and time.monotonic() - track.held[1] >= _PATIENCE:
                found.append(match := track.held[0])
                track.first, track.held = match.start + self._zone + 1, None
        return sorted(found, key=lambda match: (match.id, match.start))

    def follow(self, interval: float = 0.2) -> Iterator[Match]:
        return keep_polling(self.poll, interval)

    def _list(self) -> Iterator[tuple[_Key, SeriesInfo]]:
        for one in self._index.series():
            if is_chosen(one.name, self._globs):
                yield (one.id, one.name), one

    def _search_what_grew(self) -> list[Match]:
        """No track moves on until every search is done, so a poll that fails loses nothing."""
        tracks, grown, by_first = dict[_Key, _Track](), dict[_Key, int](), defaultdict(list)
        for key, series in self._list():
            track = tracks[key] = self._tracks.get(key) or _Track(series, 0, 0)
            if series.samples.stop != track.stop and key in self._tracks:
                track.follow(series)
            if (stop := series.samples.stop) != track.stop:
                grown[key] = stop
                if stop - (first := max(track.first, series.samples.start)) >= self._length:
                    by_first[first].append(series.name)
        found = [
            match
            for first, names in by_first.items()
            for part in (names[done : done + _NAMES_A_SEARCH] for done in range(0, len(names), _NAMES_A_SEARCH))
            for match in self._index.search(self._pattern, series=part, since=f"sample:{first}", **self._options)
            if match.start + self._length <= grown.get((match.id, match.series), 0)
        ]
        for key, stop in grown.items():
            track = tracks[key]
            track.first, track.stop, track.held = max(track.first, stop - self._length + 1), stop, None
        self._tracks = tracks
        return [match for match in sorted(found, key=lambda match: match.start) if self._is_final(match)]

    def _is_final(self, match: Match) -> bool:
        track = self._tracks[match.id, match.series]
        if match.start + self._length == track.stop and match.start and match.distance and self._zone:
            track.held, track.first = (match, time.monotonic()), match.start
            return False
        track.first = max(track.first, match.start + self._zone + 1)
        return True
