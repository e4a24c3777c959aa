"""One series, from its samples to its episodes. Stored data and live feeds both go through here."""

import math
import re
from collections.abc import Callable

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard.domains.oscillations.criteria import Criteria
from lumberyard.domains.oscillations.episodes import Episode, Track
from lumberyard.domains.oscillations.scanner import FOOTPRINT, Chunks, Hit, Scanner
from lumberyard.timing.clock import Timeline

WARM_UP = 20  # horizons of earlier samples, from which the ambient level is learned
_BATCH = 1 << 16  # samples, scanned at once, which bounds the memory for hits


class Detector:
    """Joins a series' hits into tracks, and decides which of those are episodes.

    A lasting track is one. A brief track is one only if it is damped and no stronger track overlaps it, since a single
    fault jolts every octave.
    """

    def __init__(self, series: str, timeline: Timeline, criteria: Criteria, position: int) -> None:
        self.timeline = timeline
        self._series = series
        self._criteria = criteria
        octaves = criteria.octaves(float(timeline.clock.rate), series)
        self.horizon = FOOTPRINT << octaves[-1]  # samples after which every window on a sample has been seen
        self._scanner = Scanner(criteria, octaves, _full_turn(series), position)
        self._first = position
        self._stop = 1 << 62
        self._pending: list[Track] = []
        self._closed: list[Track] = []  # kept while a pending one may overlap them

    @property
    def position(self) -> int:
        return self._scanner.position

    def learn_ambient(self, read_chunks: Callable[[range], Chunks], first_sample: int) -> None:
        """Before the first `feed`, take the ambient level from the samples that precede it."""
        past = range(max(first_sample, self.position - WARM_UP * self.horizon), self.position)
        self._scanner.learn_ambient(past.start, read_chunks(past))

    def feed(self, start: int, samples: Array) -> list[Episode]:
        """Scan samples, and return the episodes that have ended. Any samples before `start` not yet fed are missing."""
        ended = self._add_hits(self._scanner.skip_to(start)) if start > self.position else []
        for done in range(0, len(samples), _BATCH):
            ended += self._add_hits(self._scanner.scan(samples[done : done + _BATCH]))
        return ended

    def new_reports(self) -> list[Episode]:
        """Return the episodes under way that have begun, or changed their kind, since the last call."""
        reports = [self._describe(track, ongoing=True) for track in self._pending if track.announce_kind()]
        return [episode for episode in reports if self._criteria.admits(episode.frequency)]

    def finish(self) -> list[Episode]:
        """End the series, and return the remaining episodes, with those in the samples that the filters still hold."""
        self._stop = self.position
        return self.feed(self._stop + self.horizon, np.empty(0)) + self._close_tracks(math.inf)

    def _add_hits(self, hits: list[Hit]) -> list[Episode]:
        ended = []
        for hit in hits:
            ended += self._close_tracks(hit.found_at)
            for track in self._pending:
                if track.continues_with(hit):
                    track.add(hit)
                    break
            else:
                self._pending.append(Track(hit))
        return ended + self._close_tracks(self.position)

    def _close_tracks(self, now: float) -> list[Episode]:
        due = [
            track
            for track in self._pending
            if now > track.open_until and (track.is_lasting or now > track.stop + self.horizon)
        ]
        if not due:
            return []
        episodes = [self._describe(track, ongoing=False) for track in due if self._is_episode(track)]
        self._pending = [track for track in self._pending if track not in due]
        self._closed = [track for track in self._closed + due if track.stop > now - 4 * self.horizon]
        return [episode for episode in episodes if self._criteria.admits(episode.frequency)]

    def _is_episode(self, track: Track) -> bool:
        rivals = (
            other for other in self._pending + self._closed if other.strength > track.strength and other.touches(track)
        )
        return track.is_lasting or (_is_credible(track) and not any(map(_is_credible, rivals)))

    def _describe(self, track: Track, ongoing: bool) -> Episode:
        return track.as_episode(self._series, self.timeline, range(self._first, self._stop), ongoing)


def _is_credible(track: Track) -> bool:
    return track.is_lasting or track.labels()[0] == "damped"


def _full_turn(series: str) -> float:
    """Return 360 for a name like VoltageAng or "L1 angle", 2 pi if it also says radians, and 0 for any other."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", series.rpartition("/")[2])}
    if words.isdisjoint({"ang", "angle", "vpha", "ipha"}):
        return 0.0
    return 360.0 if words.isdisjoint({"rad", "radians"}) else 2 * math.pi
