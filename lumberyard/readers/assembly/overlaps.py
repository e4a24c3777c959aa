"""Recordings that overlap, because samples were sent again or the clock was set back."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from lumberyard._util.lazy import Values, chunks, end_to_end, item
from lumberyard._util.times import SECOND, iso_text
from lumberyard.readers.assembly.joining import Part
from lumberyard.readers.source import Source
from lumberyard.series import Series
from lumberyard.timing.numberer import times_of

# The most that a clock is taken to have been set back: the longer of these. It covers a leap second.
_CLOCK_STEP_SECONDS = 2
_CLOCK_STEP_SAMPLES = 2


def with_overlaps_aligned(parts: list[Part]) -> list[Part]:
    """Return the parts, with times in place of a start wherever one overlaps another of the same name and rate."""
    aligned = list(parts)
    recordings = [(one.start, number) for number, (one, _) in enumerate(parts) if one.rate and one.start is not None]
    furthest: dict[tuple[str, Fraction | None], Series] = {}  # the part that ends last so far
    for _, number in sorted(recordings):
        series, source = parts[number]
        if series.times is not None or series.values.ndim == 2 or not len(series.values):
            continue
        key = series.name, series.rate
        earlier = furthest.get(key)
        times = _overlapping_times(earlier, series, source) if earlier else None
        if times is not None:
            series = replace(series, times=times)
            aligned[number] = Part(series, source)
        if not earlier or item(times_of(series), -1) > item(times_of(earlier), -1):
            furthest[key] = series
    return aligned


def _overlapping_times(earlier: Series, later: Series, source: Source) -> Values | None:
    """Return the times of `later` if it begins before `earlier` ends, and otherwise None. Both have one rate.

    Samples that both hold get the earlier times, which makes them duplicates even if the clocks differ a little. But a
    few overlapping samples with new values show that the clock was set back. They follow the earlier ones instead.
    """
    assert later.rate and later.start is not None and earlier.start is not None
    step = SECOND / later.rate
    first = round((later.start - earlier.start) / step)
    count = min(len(later.values), len(earlier.values) - first)
    if count <= 0:
        return None
    shared = slice(first, first + count)
    later_times = times_of(later)
    earlier_times = times_of(earlier)
    is_short = count <= _CLOCK_STEP_SECONDS * later.rate or count <= _CLOCK_STEP_SAMPLES
    could_be_clock_step = is_short and first > 0 and len(later.values) > 2 * count and step >= 2
    if not could_be_clock_step or source.options.duplicates or _agree(earlier.values[shared], later.values[:count]):
        return end_to_end([earlier_times[shared], later_times[count:]])
    source.warn(f"the clock of {later.name} went back at {iso_text(later.start)}; all samples were kept, in order")
    # At half steps, the samples soon catch up with their own times.
    half_steps = item(earlier_times, -1) + np.arange(1, 2 * count + 1) * int(step / 2)
    return end_to_end([np.maximum(half_steps, later_times[: 2 * count]), later_times[2 * count :]])


def _agree(values: Values, others: Values) -> bool:
    """Return whether the samples are equal wherever neither is missing."""
    pairs = zip(chunks(values), chunks(others), strict=True)
    return all(((one == other) | np.isnan(one) | np.isnan(other)).all() for one, other in pairs)
