"""What a user's time or sample number means in a series."""

import re

import numpy as np

from lumberyard.errors import InputError
from lumberyard.text import ELAPSED
from lumberyard.times import DAY, Moment, Time, nanoseconds
from lumberyard.timing.clock import LATEST, Timeline


def time_meant(time: Time, timeline: Timeline | None) -> int:
    """In nanoseconds. A series with no start is dated 1970-01-01, and its times may leave that out."""
    if not (isinstance(time, str) and re.fullmatch(ELAPSED, time)):
        return nanoseconds(time)
    if timeline and not 0 <= timeline.clock.origin < DAY:
        raise InputError(f"These series have dates. Write {time} with one, like 2026-03-01T{time}.")
    return nanoseconds(f"1970-01-01T{time}")


def first_sample_at(moment: Moment, timeline: Timeline | None, series: str) -> int:
    """The number of the first sample taken at or after a moment."""
    if isinstance(moment, bool | float):
        raise InputError(f"{moment!r} is neither a time nor a sample's number, which is a whole number.")
    if isinstance(moment, int | np.integer):
        return int(moment)
    time = min(max(time_meant(moment, timeline), -LATEST), LATEST)
    if timeline is None:
        raise InputError(
            f"Series {series!r} has no times. Give a sample's number, or build it with a rate and a start."
        )
    return int(timeline.samples_at(np.array([time]))[0])
