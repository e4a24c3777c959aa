"""From samples to hits: the windows that are above the floor, and whose nearest pattern is an oscillation.

Each octave has the samples of the one before, low-passed and halved. All state moves a sample at a time, so the hits
do not depend on how the samples are split between calls.
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.vectors import load, total
from lumberyard.domains.oscillations.bank import DELAY, DRIFT_TERMS, LOW_PASS, SLOWEST, WINDOW, bank
from lumberyard.domains.oscillations.criteria import Criteria

Chunks = Iterator[tuple[int, Array]]  # the number of a first sample, and the samples

FOOTPRINT = WINDOW + 2 * DELAY  # the most steps of an octave for which one sample affects its windows

_PADDED_LOW_PASS = np.append(0, LOW_PASS)  # to a whole vector
_LEAK = 1e-4  # more than the share of the power that the filter lets through from above an octave into it
_ROUNDING = 4e-7  # of a value that was once a float32, with room to spare
_FLICKER = 0.75  # of the resolution: more than a toggling last digit gives
_CLEARLY_NEARER = 0.6  # as a ratio of squared distances
_SPIKE = 0.6  # of a window's power, in one sample
_MOST_MISSING = WINDOW / 8
_AMBIENT_WINDOWS = 31
_AMBIENT_STRIDE = 4 * WINDOW

# An octave's recent past is in three ring buffers. Each is written twice over, so that any window is contiguous.
_RING = 32
_VALUES, _MISSING, _REMOVED = 0, 2 * _RING, 4 * _RING  # samples; the share that was missing; power filtered out
_LAST, _CHANGE, _TURNS, _RESOLUTION = range(4)  # of the signal: its last sample and step, and what unwraps it


class Hit(NamedTuple):
    found_at: int  # the sample that completed it
    start: int
    length: int
    frequency: float  # in cycles a sample
    damping: float
    amplitude: float  # of a sine with the fitted pattern's power
    ambient: float  # the same for what the nearest pattern usually leaves unexplained
    correlation: float


class Scanner:
    """Finds the hits in one series. `turn` is the size of a full circle for angles, and otherwise 0."""

    def __init__(self, criteria: Criteria, octaves: range, turn: float, position: int) -> None:
        self.position = position
        self._octaves = octaves
        self._limits = float(criteria.ratio), float(criteria.min_amplitude or 0), float(criteria.min_correlation), turn
        self._residuals = np.zeros((octaves.stop, _AMBIENT_WINDOWS))
        self._schedule = np.zeros((octaves.stop, 2), np.int64)  # residuals taken, and the step when the next is due
        self._ambient = np.zeros(octaves.stop)
        self._signal = np.array([np.nan, 0, 0, np.inf])
        self._rings = np.zeros((octaves.stop, 6 * _RING))
        self._rings[:, _MISSING:_REMOVED] = 1

    def learn_ambient(self, start: int, chunks: Chunks) -> None:
        """Before the first `scan`, take the ambient level from earlier samples, and nothing else: no window has any."""
        past = copy.deepcopy(self)
        past.position = start
        for first, samples in chunks:
            past.skip_to(first)
            past.scan(samples)
        self._residuals = past._residuals
        self._schedule = past._schedule
        self._ambient = past._ambient

    def scan(self, samples: Array) -> list[Hit]:
        state = self._rings, self._residuals, self._schedule, self._ambient, self._signal
        values = np.require(samples, np.float64, ["C", "W"])
        rows = _scan(values, self.position, self._octaves.start, self._limits, state, bank()[:])
        self.position += len(values)
        return [Hit(int(row[0]), int(row[1]), int(row[2]), *row[3:]) for row in rows.tolist()]

    def skip_to(self, position: int) -> list[Hit]:
        """Scan missing samples up to a position, and return the hits. Only the first few can change the state."""
        hits = self.scan(np.full(min(position - self.position, (FOOTPRINT + _RING) << self._octaves[-1]), np.nan))
        self.position = position
        return hits


@kernel
def _scan(
    samples: Floats,
    position: int,
    first_octave: int,
    limits: tuple[float, float, float, float],
    state: tuple[Floats, Floats, Ints, Floats, Floats],
    patterns: tuple[Floats, Singles, Floats, Floats, int, Singles],
) -> Floats:
    """Advance the state by these samples, and return a row for each `Hit`."""
    min_ratio, min_amplitude, min_correlation, turn = limits
    rings, residuals, schedule, ambient, signal = state
    drift, oscillations, frequencies, dampings, in_an_octave, disturbances = patterns
    hits = np.empty((2 * len(samples) + len(rings), 8))
    count = 0
    normalized = np.empty(WINDOW, np.float32)
    sums = np.empty(max(oscillations.shape[1], disturbances.shape[1]), np.float32)
    for now in range(position, position + len(samples)):
        sample = samples[now - position]
        is_present = math.isfinite(sample)
        if is_present:
            _follow_signal(sample, turn, signal, rings)
        elif math.isnan(signal[_LAST]):
            continue
        value = signal[_LAST] + signal[_TURNS]
        missing = 1.0 - is_present
        removed = 0.0
        for octave in range(len(rings)):
            step = now >> octave
            row = octave * rings.shape[1]
            for slot in (step % _RING, step % _RING + _RING):
                rings[octave, _VALUES + slot] = value
                rings[octave, _MISSING + slot] = missing
                rings[octave, _REMOVED + slot] = removed
            end = step % _RING + _RING + 1
            window = row + end - WINDOW
            power = _power_without_drift(rings, window, value, drift) if octave >= first_octave else 0.0
            is_due = step >= schedule[octave, 1]
            floor = max(min_ratio * ambient[octave], min_amplitude)
            if power > 0 and (is_due or power >= floor**2) and _sum(rings, window + _MISSING) <= _MOST_MISSING:
                _normalize(rings[octave, end - WINDOW : end], drift, normalized)
                nearest, share = _nearest(normalized, oscillations, in_an_octave if octave else len(frequencies), sums)
                amplitude = math.sqrt(power * share)
                correlation = math.sqrt(share)
                if is_due:
                    residual = math.sqrt(power * (1 - share))
                    ambient[octave] = _note_residual(residual, step, residuals[octave], schedule[octave])
                if (
                    correlation >= min_correlation
                    and frequencies[nearest] >= SLOWEST
                    and amplitude >= max(min_ratio * ambient[octave], min_amplitude, _artefacts(rings, window, signal))
                    and not _is_disturbance(normalized, share, dampings[nearest], disturbances, sums)
                ):
                    scale = 1 << octave
                    start = now - (WINDOW - 1 + DELAY) * scale + DELAY
                    hit = hits[count]
                    hit[0] = now
                    hit[1] = start
                    hit[2] = WINDOW * scale
                    hit[3] = frequencies[nearest] / scale
                    hit[4] = dampings[nearest]
                    hit[5] = amplitude
                    hit[6] = ambient[octave]
                    hit[7] = correlation
                    count += 1
            if step % 2 == 0:
                break
            value = _low_passed(rings, row + end)
            middle = end - 1 - DELAY
            missing = (rings[octave, _MISSING + middle] + rings[octave, _MISSING + middle - 1]) / 2
            removed = _removed(rings[octave], middle, value)
    return hits[:count]


@helper
def _follow_signal(sample: float, turn: float, signal: Floats, rings: Floats) -> None:
    """Note a sample: refine the estimate of the resolution, and count the turns of an angle."""
    change = sample - signal[_LAST]
    if math.isnan(change):
        rings[:, _VALUES:_MISSING] = sample  # as if the series had always had its first value
    elif change:
        bend = abs(change - signal[_CHANGE])  # a whole number of last digits, and a small one even on a steep ramp
        if bend > _ROUNDING * abs(sample):
            signal[_RESOLUTION] = min(signal[_RESOLUTION], bend)
        signal[_CHANGE] = change
        if turn:
            signal[_TURNS] -= turn * np.rint(change / turn)
    signal[_LAST] = sample


@helper
def _low_passed(rings: Floats, end: int) -> float:
    return total(load(rings, end - 16, 16) * load(_PADDED_LOW_PASS, 0, 16))


@helper
def _removed(ring: Floats, middle: int, low_passed: float) -> float:
    """Return the power that all filters so far took out around a sample, as a squared amplitude."""
    return (ring[_REMOVED + middle] + ring[_REMOVED + middle - 1]) / 2 + 2 * (ring[middle] - low_passed) ** 2


@helper
def _sum(rings: Floats, first: int) -> float:
    return total(load(rings, first, 8) + load(rings, first + 8, 8) + load(rings, first + 16, 8))


@helper
def _power_without_drift(rings: Floats, first: int, level: float, drift: Floats) -> float:
    """Return a window's power as a sine's squared amplitude. `level` is subtracted first, to keep the precision."""
    a = load(rings, first, 8) - level
    b = load(rings, first + 8, 8) - level
    c = load(rings, first + 16, 8) - level
    energy = total(a * a + b * b + c * c)
    for term in range(0, DRIFT_TERMS * WINDOW, WINDOW):
        energy -= total(a * load(drift, term, 8) + b * load(drift, term + 8, 8) + c * load(drift, term + 16, 8)) ** 2
    return 2 * energy / WINDOW


@routine
def _normalize(window: Floats, drift: Floats, normalized: Singles) -> None:
    rest = window - window[-1]
    for term in drift:
        weight = 0.0
        for sample in range(WINDOW):
            weight += rest[sample] * term[sample]
        for sample in range(WINDOW):
            rest[sample] -= weight * term[sample]
    normalized[:] = rest / math.sqrt((rest * rest).sum())


@helper
def _nearest(normalized: Singles, planes: Singles, count: int, sums: Singles) -> tuple[int, float]:
    """Return which of the first `count` planes explains the largest share of a window's power, and that share."""
    sums[: 2 * count] = 0
    for sample in range(WINDOW):
        row = planes[sample]
        value = normalized[sample]
        for column in range(2 * count):
            sums[column] += value * row[column]
    nearest, largest = 0, 0.0
    for plane in range(count):
        share = sums[2 * plane] ** 2 + sums[2 * plane + 1] ** 2
        if share > largest:
            nearest, largest = plane, share
    return nearest, min(largest, 1.0)


@helper
def _is_disturbance(normalized: Singles, share: float, damping: float, disturbances: Singles, sums: Singles) -> bool:
    """Return whether a spike or transient explains a window better than the nearest oscillation does.

    `share` and `damping` are that oscillation's. A ringdown begins with a jolt, so it wins a close call.
    """
    for sample in normalized:
        if sample**2 > _SPIKE:
            return True
    unexplained = 1 - _nearest(normalized, disturbances, disturbances.shape[1] // 2, sums)[1]
    return unexplained <= (_CLEARLY_NEARER if damping > 0 else 1) * (1 - share)


@helper
def _artefacts(rings: Floats, window: int, signal: Floats) -> float:
    """Return the largest amplitude that halving and rounding can make. In a clean signal it exceeds the noise."""
    leaked = math.sqrt(_LEAK * _sum(rings, window + _REMOVED) / WINDOW)
    return max(leaked, _ROUNDING * abs(signal[_LAST]), _FLICKER * signal[_RESOLUTION])


@routine
def _note_residual(residual: float, step: int, residuals: Floats, schedule: Ints) -> float:
    """Store a residual, and return the new ambient level: the median of the recent ones."""
    residuals[schedule[0] % _AMBIENT_WINDOWS] = residual
    schedule[0] += 1
    schedule[1] = step + (WINDOW if schedule[0] < _AMBIENT_WINDOWS else _AMBIENT_STRIDE)
    return float(np.median(residuals[: schedule[0]]))
