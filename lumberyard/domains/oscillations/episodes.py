"""From hits to episodes."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats
from lumberyard._util.times import iso_text
from lumberyard.domains.oscillations.bank import WINDOW
from lumberyard.domains.oscillations.scanner import Hit
from lumberyard.timing.clock import Timeline

Kind = Literal["growing", "sustained", "damped"]

_FREQUENCY_STEP = 1.35  # the largest ratio between the frequencies of successive hits
_LONGEST_PAUSE = 2  # windows without a hit that end a track. A glitch spoils a little over one.
# The next four are a track's age, in windows since its first hit.
_LASTING = 0.5  # from here on, it is more than a passing likeness
_ONSET = 0.75  # up to here, windows may begin before the oscillation does
_PAST_ONSET = 1.0  # from here on, enough windows begin after it to report a kind
_LONG = 2.5  # from here on, the change in amplitude gives the kind better than the patterns' labels do

_LEAST_DAMPING = 0.0075  # the least that the labels can tell from no damping
_LEAST_EARLY_DAMPING = 0.0125  # the same while few windows are past the onset
_SAME_MODE = 0.1  # the largest relative difference in frequency
_LEAST_CHANGE = math.log(1.5)  # in amplitude, over a long episode that is not sustained
_FEWEST_VOTES = 4
_MOST_HITS = 1024


class Episode(NamedTuple):
    series: str
    start: int
    stop: int  # the sample after its last
    start_time: np.datetime64
    stop_time: np.datetime64
    kind: Kind
    frequency: float  # in Hz
    damping: float  # the damping ratio: 0.05 is 5%, and growth is negative
    amplitude: float  # in its strongest window, from the middle to a peak
    ambient: float  # the level that the floor was relative to at its start
    correlation: float  # of its best window with the nearest pattern
    ongoing: bool

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "start_time": iso_text(self.start_time), "stop_time": iso_text(self.stop_time)}


class Track:
    """Hits that follow each other at about one frequency. A long track keeps an even sample of them."""

    def __init__(self, hit: Hit) -> None:
        self.start = hit.start
        self.stop = hit.start + hit.length
        self.open_until = hit.found_at + _LONGEST_PAUSE * hit.length
        self._announced: Kind | None = None
        self._count_to_review = 0
        self._first = self._last = self._strongest = hit
        self._correlation = hit.correlation  # the best of its hits'
        self._window = hit.length  # the longest of its hits'
        self._hits = [hit]  # one in every `_stride`
        self._stride = 1
        self._count = 1

    @property
    def is_lasting(self) -> bool:
        return self._count > _LASTING * WINDOW and self._age >= _LASTING

    def touches(self, other: "Track") -> bool:
        margin = self._strongest.length // 2
        return self.start - margin < other.stop and other.start < self.stop + margin

    @property
    def strength(self) -> float:
        """Ranks overlapping tracks. A lasting one outranks the jolt at its end, but not every ringdown during it."""
        return self._strongest.amplitude * self._strongest.length * (4 if self.is_lasting else 1)

    def continues_with(self, hit: Hit) -> bool:
        low, high = hit.frequency / _FREQUENCY_STEP, hit.frequency * _FREQUENCY_STEP
        is_near = low <= self._last.frequency <= high or low <= self._strongest.frequency <= high
        return is_near and hit.found_at <= self.open_until

    def add(self, hit: Hit) -> None:
        self._last = hit
        self.start = min(self.start, hit.start)
        self.stop = max(self.stop, hit.start + hit.length)
        self._correlation = max(self._correlation, hit.correlation)
        self._window = max(self._window, hit.length)
        self.open_until = hit.found_at + _LONGEST_PAUSE * self._window
        if hit.amplitude > self._strongest.amplitude:
            self._strongest = hit
        if self._count % self._stride == 0:
            self._hits.append(hit)
            if len(self._hits) > _MOST_HITS:
                self._hits = self._hits[::2]
                self._stride *= 2
        self._count += 1

    def announce_kind(self) -> bool:
        """Return whether its kind is new since the last call, and remember the kind."""
        if not self.is_lasting or self._age < _PAST_ONSET or self._count < self._count_to_review:
            return False
        self._count_to_review = self._count + 1 + self._count // 32  # a few more hits do not sway many
        before = self._announced
        self._announced = self.labels(ongoing=True)[0]
        return self._announced != before

    def labels(self, ongoing: bool = False) -> tuple[Kind, float, float]:
        """Return the kind, the frequency in cycles a sample, and the damping ratio."""
        hits = np.array(self._hits)
        if ongoing:  # its onset looks like growth, and it has no end yet to offset that
            hits = hits[hits[:, 0] >= min(self._first.found_at + _ONSET * self._first.length, hits[-_FEWEST_VOTES, 0])]
        _, starts, lengths, frequencies, dampings, amplitudes, _, correlations = hits.T
        weights = correlations**2 / (1.001 - correlations**2)  # a partly filled window has little weight
        frequency = _main_frequency(frequencies, weights * amplitudes**2 * lengths)
        if self._age >= _LONG:
            growth = _growth(starts + lengths / 2, amplitudes)
            damping = -growth / (2 * math.pi * frequency)
            is_sustained = abs(growth) * (self.stop - self.start) < _LEAST_CHANGE
        else:
            damping = _median(dampings, weights)
            is_sustained = abs(damping) < (_LEAST_EARLY_DAMPING if ongoing else _LEAST_DAMPING)
        return "sustained" if is_sustained else "damped" if damping > 0 else "growing", frequency, damping

    def as_episode(self, series: str, timeline: Timeline, samples: range, ongoing: bool) -> Episode:
        start = max(self.start, samples.start)  # windows may overhang the data
        stop = min(self.stop, samples.stop)
        kind, frequency, damping = self.labels(ongoing)
        return Episode(
            series, start, stop, timeline.time_of(start), timeline.time_of(stop), kind,
            frequency * float(timeline.clock.rate), damping, self._strongest.amplitude, self._first.ambient,
            self._correlation, ongoing,
        )  # fmt: skip

    @property
    def _age(self) -> float:
        return (self.stop - self.start) / self._window - 1


def _median(values: Floats, weights: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _main_frequency(frequencies: Floats, weights: Floats) -> float:
    """Return the mean of the frequencies near the median. The mean of all could lie between two modes."""
    is_main = abs(frequencies / _median(frequencies, weights) - 1) <= _SAME_MODE
    return float(np.average(frequencies, weights=weights * is_main))


def _growth(middles: Floats, amplitudes: Floats) -> float:
    """Return the growth of the amplitude's logarithm per sample, as the median over pairs of hits half a track apart.

    It is 0 unless three quarters of the pairs agree on the direction, which they do not in a beat.
    """
    half = (len(middles) + 1) // 2
    spans = middles[half:] - middles[:-half]
    changes = np.log(amplitudes[half:] / amplitudes[:-half])
    low, middle, high = np.quantile(changes / spans.clip(1), [0.25, 0.5, 0.75])
    return float(middle) if low * high > 0 else 0.0
