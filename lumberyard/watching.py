"""Matches in data as it arrives."""

import fnmatch
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lumberyard.errors import InputError, LocationError
from lumberyard.index import Index
from lumberyard.matches import Match
from lumberyard.search.options import Options
from lumberyard.search.pattern import as_pattern
from lumberyard.snapshot.description import SeriesInfo

Key = tuple[int, str]  # a series' id and name

_log = logging.getLogger("lumberyard")
_NAMES_A_SEARCH = 1000  # as many as a service takes
_PATIENCE = 2.0  # seconds without new samples, after which a match at a series' very end is taken as final


class Watcher:
    """Reports each match once, and none that lay in the index when it was made.

    Windows that end in new samples are searched, less the exclusion zone of the last match that was reported.
    """

    def __init__(self, index: Index, pattern: Any, series: str | Sequence[str] = (), **options: Any) -> None:
        checked, self._pattern = Options(series=series, **options), as_pattern(pattern)
        if checked.radius is None and checked.min_correlation is None:
            raise InputError("Say how near a match must be, with --radius (radius=) or --min-correlation.")
        if self._pattern.values.ndim > 1 or any(x is not None for x in (checked.k, checked.since, checked.until)):
            raise InputError("A watch takes a pattern of one channel, and none of -k, --since and --until.")
        self._index, self._globs, self._options = (
            index,
            checked.series or (),
            {name: one for name, one in options.items() if one is not None},
        )
        self._length = length = len(self._pattern.values)
        if (info := index.info()).whole and info.windows != (length,):
            raise InputError(f"This index compares whole series of {info.windows[0]} samples, not {length}.")
        self._zone = checked.zone_for(length)
        self._searched = index.version
        stored = {(one.id, one.name): one for one in index.series()}
        self._stops = {key: one.samples.stop for key, one in stored.items()}
        self._landmarks = {key: _landmark(one) for key, one in stored.items()}
        self._firsts = {key: stop - length + 1 for key, stop in self._stops.items()}  # the next start to look at
        self._held: dict[Key, tuple[Match, float]] = {}  # that the next sample may improve on

    def poll(self) -> list[Match]:
        """The matches that are new since the last call, by series and start."""
        self._index.refresh()
        version = self._index.version  # it also shows what this process appended
        found = self._search_what_grew() if version != self._searched else []
        self._searched = version
        for key, (match, since) in list(self._held.items()):
            if time.monotonic() - since >= _PATIENCE:
                found.append(match)
                self._firsts[key] = match.start + self._zone + 1
                del self._held[key]
        return sorted(found, key=lambda match: (match.id, match.start))

    def follow(self, interval: float = 0.2) -> Iterator[Match]:
        """Poll for ever. While the index cannot be reached, wait for it."""
        was_reached = True
        while True:
            try:
                yield from self.poll()
                was_reached = True
            except LocationError as error:
                if was_reached:
                    _log.warning("%s Still watching.", error)
                was_reached = False
            time.sleep(interval)

    def _follow_renumbering(self, key: Key, series: SeriesInfo) -> None:
        """Late rows move the starts after them, which makes no sample new."""
        if series.timeline and (landmark := self._landmarks.get(key)):
            shift = int(series.timeline.samples_at(np.array([landmark[0]]))[0]) - landmark[1]
            self._firsts[key] = self._firsts.get(key, 0) + shift
            self._stops[key] += shift
            if key in self._held:
                match, since = self._held[key]
                self._held[key] = match._replace(start=match.start + shift), since
        self._landmarks[key] = _landmark(series)

    def _search_what_grew(self) -> list[Match]:
        series, by_first = {(one.id, one.name): one for one in self._index.series()}, defaultdict(list)
        stops = {key: one.samples for key, one in series.items()}
        for key, one in series.items():
            if one.samples.stop != self._stops.setdefault(key, 0):
                self._follow_renumbering(key, one)
        for key, held in stops.items():
            first = max(self._firsts.get(key, 0) if held.stop >= self._stops.get(key, 0) else 0, held.start)
            is_chosen = not self._globs or any(key[1] == x or fnmatch.fnmatchcase(key[1], x) for x in self._globs)
            if held.stop != self._stops.get(key) and is_chosen and held.stop - first >= self._length:
                by_first[first].append(key)
        found = [
            match
            for first, keys in by_first.items()
            for done in range(0, len(keys), _NAMES_A_SEARCH)
            for match in self._index.search(
                self._pattern,
                series=[name for _, name in keys[done : done + _NAMES_A_SEARCH]],
                since=first,
                **self._options,
            )
            if match.start + self._length <= stops.get((match.id, match.series), range(0)).stop
        ]
        self._stops = {key: held.stop for key, held in stops.items()}
        for key in (key for keys in by_first.values() for key in keys):
            self._firsts[key] = self._stops[key] - self._length + 1
            self._held.pop(key, None)
        return [match for match in sorted(found, key=lambda match: match.start) if self._is_final(match)]

    def _is_final(self, match: Match) -> bool:
        key = match.id, match.series
        if match.start + self._length == self._stops[key] and match.start and match.distance and self._zone:
            self._held[key], self._firsts[key] = (match, time.monotonic()), match.start
            return False
        self._firsts[key] = max(self._firsts[key], match.start + self._zone + 1)
        return True


def _landmark(series: SeriesInfo) -> tuple[int, int] | None:
    """The time of a series' end, and the number of the first sample that has it."""
    if not series.timeline or not series.samples:
        return None
    end = series.timeline.times_of(np.array([series.samples[-1]]))
    return int(end[0]), int(series.timeline.samples_at(end)[0])
