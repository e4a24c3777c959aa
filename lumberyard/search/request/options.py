"""The options of a search, each declared once: its type, its range, its help and its flag.

The keywords of `Index.search`, the service's JSON and the command line's flags are all derived from `Options`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from lumberyard.errors import InputError
from lumberyard.search.request.declaration import Declaration, option
from lumberyard.search.request.kinds import (
    Integer,
    Integers,
    Interval,
    Length,
    Names,
    Number,
    Switch,
    TagConditions,
    TimeOrSample,
)
from lumberyard.tags import Conditions

if TYPE_CHECKING:
    from lumberyard._util.times import Duration, Moment

DEFAULT_K = 10
DEFAULT_SCAN_LIMIT = 1000.0  # megabytes

Range = tuple[float | None, float | None]  # inclusive; None leaves that end open


@dataclass(frozen=True)
class Options(Declaration):
    """The checked options of a search."""

    k: int | None = option(
        Integer(least=1), "-k N", "The most matches. Default: 10, or all within a radius or a lowest correlation."
    )
    _: KW_ONLY
    radius: float | None = option(Number(0, math.inf), "--radius R", "The largest distance that matches.")
    min_correlation: float | None = option(
        Number(-1, 1), "--min-correlation C", "The lowest Pearson correlation that matches."
    )
    exclusion: "int | Duration | None" = option(
        Length(),
        "--exclusion N|DURATION",
        "Skip starts within this many samples of a better match. Default: a quarter pattern.",
    )
    dtw: "int | Duration | None" = option(
        Length(), "--dtw R|DURATION", "Warp time: let samples up to this far apart be paired."
    )
    normalize: bool = option(
        Switch(), "--normalize/--raw", "Z-normalise each window, or compare values as they are.", default=True
    )
    level: Range | None = option(Interval(), "--level LO HI", "The lowest and highest mean of a match.")
    amplitude: Range | None = option(Interval(), "--amplitude LO HI", "Its lowest and highest standard deviation.")
    series: str | Iterable[str] | None = option(
        Names(), "--series GLOB", "Search only the series that fit these names or shell patterns."
    )
    where: Conditions | None = option(
        TagConditions(), "--where KEY=VALUE", "Search only the series with these tags: dc=d1, host=a,b or host=web*."
    )
    since: "Moment | None" = option(
        TimeOrSample(), "--since TIME", "A match lies wholly from this time, or sample:N, on."
    )
    until: "Moment | None" = option(
        TimeOrSample(), "--until TIME", "A match lies wholly before this time, or sample:N."
    )
    every: "int | Duration | None" = option(
        Length(least=1), "--every N|DURATION", "A match starts only once in this many samples, or in a time such as 1d."
    )
    channels: Sequence[str] | None = option(
        Names(), "--channel SERIES", "The series for each column of the pattern. A * stands for the same text in each."
    )
    lags: Sequence[int] | None = option(
        Integers(), "--lag N", "For each channel, the samples by which its window starts later."
    )
    exact: bool = option(
        Switch(), "--exact/--approximate", "Prove the answer, or read only the nearest leaves.", default=True
    )
    recall: float | None = option(
        Number(0.01, 1),
        "--recall R",
        "Read only enough to find this share of the exact matches, on average. Needs 'accelerate' to save anything.",
    )
    epsilon: float | None = option(
        Number(0, 1e6), "--epsilon E", "Stop once each distance is proved within 1 + epsilon times the exact one."
    )
    time_budget: float | None = option(
        Number(0, math.inf), "--time-budget SECONDS", "Stop after about this many seconds."
    )
    filter_pattern: bool | None = option(
        Switch(),
        "--filter-pattern/--no-filter-pattern",
        "Pass the pattern through the index's band-pass. Default: if its energy lies mostly outside the band.",
    )
    resample_pattern: bool = option(
        Switch(),
        "--resample-pattern/--no-resample-pattern",
        "Resample a pattern that has times to each series' step, or compare it sample for sample.",
        default=True,
    )
    scan_limit: float = option(
        Number(0, math.inf), "--scan-limit MB", "The most megabytes to pull from HBase.", default=DEFAULT_SCAN_LIMIT
    )

    @property
    def max_matches(self) -> int | None:
        """The most matches to return, or None for all within the radius or the lowest correlation."""
        if self.k is None:
            return DEFAULT_K if self.radius is None and self.min_correlation is None else None
        return min(self.k, 1 << 48)

    def exclusion_for(self, length: int) -> int:
        """Return the width of the exclusion zone, on each side of a match, for a pattern of this length."""
        return -(-length // 4) if self.exclusion is None else _in_samples("exclusion", self.exclusion)

    @property
    def band(self) -> int:
        """How many samples apart two paired samples may be. It is 0 without DTW."""
        return _in_samples("dtw", self.dtw or 0)

    def durations(self) -> dict[str, str]:
        """Return the options that are still durations. Preparing a request turns them into samples."""
        return {name: value for name in ("exclusion", "dtw") if isinstance(value := getattr(self, name), str)}


def _in_samples(name: str, length: "int | Duration") -> int:
    if not isinstance(length, int):
        raise InputError(f"Here {name} must be a number of samples, since the series' steps are not known beforehand.")
    return length


OPTIONS = Options.options()
