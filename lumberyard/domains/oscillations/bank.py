"""The labelled patterns. One bank serves every rate and octave, since each octave is halved until it fits.

A pattern is a plane, spanned by two curves. Those of an oscillation are its cosine and its sine, so a window's
projection on the plane is its correlation with the best of all phases. Drift is taken out of windows and curves alike.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lumberyard._util.arrays import Array, Floats, Singles

WINDOW = 24  # samples: 3 to 6 cycles. A well-damped ringdown is over before a longer window is.
SLOWEST = 1 / 8  # cycles a sample
FASTEST = 0.47  # only the first octave has patterns of over twice the slowest frequency
DRIFT_TERMS = 4  # a cubic
DELAY = 7  # samples, of the filter that comes before each halving
_TAPS = np.sinc(np.arange(-DELAY, DELAY + 1) / 2) * np.kaiser(2 * DELAY + 1, 5.6)
LOW_PASS = _TAPS / _TAPS.sum()

_STEPS = 8 * WINDOW  # frequencies are multiples of its inverse
_DAMPING_PERCENTS = (-10, -7, -5, -3.5, -2.5, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3.5, 5, 7, 10, 14, 19)
_RECOVERY_SAMPLES = (0.25, 1, 2, 4)
_SAG_SAMPLES = np.arange(1, 5, 0.5)
_TIME = np.arange(WINDOW)


class Bank(NamedTuple):
    drift: Floats  # orthonormal rows
    oscillations: Singles  # a row for each sample; two orthonormal columns for each pattern, slowest first
    frequencies: Floats  # of each oscillation, in cycles a sample
    dampings: Floats  # its damping ratio, which is negative if it grows
    in_an_octave: int  # how many of them are at most twice as fast as the slowest
    disturbances: Singles  # steps, sags and spikes, which may correlate with a well-damped oscillation


@cache
def bank() -> Bank:
    drift = np.linalg.qr(np.vander(np.linspace(-1, 1, WINDOW), DRIFT_TERMS))[0].T.copy()
    # The first is too slow: a window that is nearest to it belongs to the next octave.
    steps = np.arange(SLOWEST * _STEPS - 1, FASTEST * _STEPS)
    grid = np.meshgrid(steps / _STEPS, np.divide(_DAMPING_PERCENTS, 100), indexing="ij")
    frequencies, dampings = (axis.ravel() for axis in grid)
    waves = np.exp(np.outer(2 * np.pi * frequencies * (1j - dampings / np.sqrt(1 - dampings**2)), _TIME))
    oscillations = _planes(np.stack([waves.real, waves.imag], axis=1), drift)
    in_an_octave = int(np.count_nonzero(frequencies <= 2 * SLOWEST))
    return Bank(drift, oscillations, frequencies, dampings, in_an_octave, _planes(_disturbances(), drift))


def _disturbances() -> Floats:
    """Return pairs of curves: any two steps, any two spikes, and each transient, both as sampled and after halving."""
    pairs = [*combinations(np.tri(WINDOW).T[1:], 2), *combinations(np.eye(WINDOW), 2)]
    finer = _transients(np.arange(-DELAY, 2 * WINDOW - 1 + DELAY) / 2, np.arange(-2, 2 * WINDOW) / 2)
    halved = sliding_window_view(finer, len(LOW_PASS), axis=-1)[..., ::2, :] @ LOW_PASS
    return np.concatenate([pairs, _transients(_TIME, _TIME), halved])


def _transients(times: Array, onsets: Array) -> Floats:
    """Return pairs of a step and what follows it: a ramp, a gradual recovery, or a step back, as in a sag."""
    steps = times >= onsets[:, None]
    elapsed = (times - onsets[:, None]).clip(0)
    recoveries = [steps * np.exp(-elapsed / samples) for samples in _RECOVERY_SAMPLES]
    tails = [elapsed, *recoveries, *(elapsed >= samples for samples in _SAG_SAMPLES)]
    return np.concatenate([np.stack([steps, tail], axis=1) for tail in tails])


def _planes(curves: Floats, drift: Floats) -> Singles:
    """Return two orthonormal columns for each pair of curves, with the drift taken out."""
    _, sizes, axes = np.linalg.svd(curves - curves @ drift.T @ drift, full_matrices=False)
    axes *= sizes[..., None] > 1e-6  # at a window's edge, two curves may be the same
    return np.ascontiguousarray(axes.reshape(-1, WINDOW).T, np.float32)
