"""What the demo searches: a made-up heartbeat, or a stretch of the user's own series."""

import numpy as np

from lumberyard._util.arrays import Array, Singles
from lumberyard.errors import InputError

PATTERN_LENGTH = 256
_BEATS = 7000
_ODD_BEATS = 12
# Rows of (centre, width, height): the bumps that make up one beat.
_NORMAL = np.array([(60, 9, 0.12), (112, 3, -0.12), (120, 3.5, 1.0), (128, 3, -0.22), (205, 16, 0.28)])
_ODD = np.array([(105, 11, 0.95), (135, 12, -0.75), (200, 20, -0.35)])


def synthetic_heartbeat(seed: int = 0) -> tuple[Singles, Singles, Array]:
    """Return a noisy, drifting signal with a few odd beats; another odd beat as the pattern; and where those start."""
    random = np.random.default_rng(seed)
    time = np.arange(PATTERN_LENGTH)[:, None]

    def beat(bumps: Array) -> Array:
        centres, widths, heights = (bumps * random.normal(1, (0.004, 0.06, 0.08), bumps.shape)).T
        return np.exp(-0.5 * ((time - centres) / widths) ** 2) @ heights

    starts = np.cumsum(random.integers(270, 320, _BEATS))
    odd = np.sort(random.choice(starts, _ODD_BEATS, replace=False))
    signal = random.normal(0, 0.02, starts[-1] + PATTERN_LENGTH)
    signal += 0.15 * np.sin(np.arange(len(signal)) / 700)
    for start in starts:
        signal[start : start + PATTERN_LENGTH] += beat(_ODD if start in odd else _NORMAL)
    pattern = beat(_ODD) + random.normal(0, 0.02, PATTERN_LENGTH)
    return signal.astype(np.float32), pattern.astype(np.float32), odd


def liveliest_window(values: Array) -> tuple[int, int]:
    """Return the start and length of a stretch with a wide swing and no missing sample, to use as a pattern."""
    length = max(min(PATTERN_LENGTH, len(values) // 16), 4)
    step = length * max(len(values) // length // 10_000, 1)
    if len(values) >= length:
        windows = np.lib.stride_tricks.sliding_window_view(values, length)[::step]
        usable = np.flatnonzero(np.isfinite(windows).all(axis=1))
        if len(usable):
            return int(usable[np.ptp(windows[usable].astype(np.float64), axis=1).argmax()]) * step, length
    raise InputError(f"The demo needs {length} samples in a row with none missing. Try a longer series.")
