"""What counts as an oscillation."""

import math
from dataclasses import dataclass
from numbers import Real

from lumberyard.domains.oscillations.bank import FASTEST, SLOWEST
from lumberyard.errors import InputError

_DEFAULT_RATIO = 4.0
_SLOWEST_MODE = 0.1  # Hz: inter-area modes lie above this
_MOST_OCTAVES = 20


@dataclass(frozen=True)
class Criteria:
    frequencies: tuple[float, float] | None = None  # in Hz
    min_ratio: float | None = None  # to the ambient level
    min_amplitude: float | None = None  # in the series' unit
    min_correlation: float = 0.85

    def __post_init__(self) -> None:
        for name, most in (("min_ratio", math.inf), ("min_amplitude", math.inf), ("min_correlation", 1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < most):
                raise InputError(f"{name} is a number from 0 to below {most}; not {value!r}.")
        if self.frequencies is not None:
            try:
                low, high = map(float, self.frequencies)
            except (TypeError, ValueError):
                low = high = math.nan
            if not 0 < low < high:
                raise InputError(f"Frequencies are in Hz, with 0 < lowest < highest; not {self.frequencies!r}.")
            vars(self)["frequencies"] = low, high

    @property
    def ratio(self) -> float:
        """The least ratio to the ambient level. A `min_amplitude` replaces its default."""
        if self.min_ratio is not None:
            return self.min_ratio
        return _DEFAULT_RATIO if self.min_amplitude is None else 0

    def octaves(self, rate: float, series: str) -> range:
        """Return the octaves to search, each as the number of times that the rate is halved."""
        low, high = self.frequencies or (min(_SLOWEST_MODE, rate * SLOWEST / 2), math.inf)
        if low >= FASTEST * rate:
            raise InputError(
                f"Series {series!r} has {rate:g} samples a second, so it shows nothing above {FASTEST * rate:g} Hz. "
                "Ask for lower frequencies."
            )
        if low < rate * SLOWEST / 2**_MOST_OCTAVES:
            raise InputError(
                f"{low:g} Hz is too slow for the {rate:g} samples a second of {series!r}. "
                "Give higher --frequencies, or --resample the series."
            )
        first, last = (math.ceil(math.log2(max(rate * SLOWEST / edge, 1))) for edge in (high, low))
        return range(first, last + 1)

    def admits(self, frequency: float) -> bool:
        return self.frequencies is None or self.frequencies[0] <= frequency <= self.frequencies[1]
