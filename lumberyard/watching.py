"""Matches in data as it arrives."""

import fnmatch
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.matches import Match
from lumberyard.search.options import Options
from lumberyard.search.pattern import as_pattern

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
        self._zone = -(-length // 4) if checked.exclusion is None else checked.exclusion
        self._stops = {(one.id, one.name): one.samples.stop for one in index.series()}
        self._firsts = {key: stop - length + 1 for key, stop in self._stops.items()}  # the next start to look at
        self._held: dict[tuple[int, str], tuple[Match, float]] = {}  # that the next sample may improve on

    def poll(self) -> list[Match]:
        """The matches that are new since the last call, by series and start."""
        found = self._search_what_grew() if self._index.refresh() else []
        for key, (match, since) in list(self._held.items()):
            if time.monotonic() - since >= _PATIENCE:
                found.append(match)
                self._firsts[key] = match.start + self._zone + 1
                del self._held[key]
        return sorted(found, key=lambda match: (match.id, match.start))

    def follow(self, interval: float = 0.2) -> Iterator[Match]:
        """Poll for ever."""
        while True:
            yield from self.poll()
            time.sleep(interval)

    def _search_what_grew(self) -> list[Match]:
        stops, by_first = {(one.id, one.name): one.samples for one in self._index.series()}, defaultdict(list)
        for key, held in stops.items():
            first = max(self._firsts.get(key, 0) if held.stop >= self._stops.get(key, 0) else 0, held.start)
            is_chosen = not self._globs or any(key[1] == x or fnmatch.fnmatchcase(key[1], x) for x in self._globs)
            if held.stop != self._stops.get(key) and is_chosen and held.stop - first >= self._length:
                by_first[first].append(key)
        found = [
            match
            for first, keys in by_first.items()
            for match in self._index.search(
                self._pattern, series=[name for _, name in keys], since=first, **self._options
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
