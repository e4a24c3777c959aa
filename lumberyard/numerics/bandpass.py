"""A band-pass filter that can stop and go on, so that appends leave no seam."""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from lumberyard._util.arrays import Array, Floats
from lumberyard._util.intervals import runs
from lumberyard.errors import InputError

Band = tuple[float, float]  # in Hz
_CORNERS = 4


class Bandpass:
    """A causal Butterworth filter. It starts, and starts again after missing samples, as if the signal had always
    had its first value, so an offset causes no ringing."""

    def __init__(self, band: Band, rate: Fraction, state: list[float] | None = None) -> None:
        self._sections, self._at_rest = _design(band, rate)
        self.state = state

    def apply(self, values: Array) -> Floats:
        """Filter the next samples of one series or, with two axes, whole series."""
        from scipy.signal import sosfilt

        samples = values.astype(np.float64)
        if samples.ndim == 2:
            with np.errstate(invalid="ignore"):
                return sosfilt(self._sections, samples, zi=self._at_rest[:, None] * samples[:, :1])[0]
        filtered = np.full(len(samples), np.nan)
        for start, stop in runs(np.isfinite(samples)):
            continues = start == 0 and self.state is not None
            state = np.array(self.state).reshape(-1, 2) if continues else self._at_rest * samples[start]
            filtered[start:stop], state = sosfilt(self._sections, samples[start:stop], zi=state)
            self.state = state.ravel().tolist()
        if len(samples) and not np.isfinite(filtered[-1]):
            self.state = None
        return filtered


@lru_cache(maxsize=16)
def _design(band: Band, rate: Fraction) -> tuple[Floats, Floats]:
    from scipy.signal import butter, sosfilt_zi  # slow to import, and most indexes have no filter

    if not 0 < band[0] < band[1] < rate / 2:
        raise InputError(
            f"A band-pass needs 0 < low < high < {float(rate) / 2:g} Hz, which is half the rate; "
            f"not {band[0]:g} to {band[1]:g} Hz."
        )
    sections = butter(_CORNERS, band, "bandpass", fs=float(rate), output="sos")
    return sections, sosfilt_zi(sections)
