"""The series of an index, or of anything that `build` reads, in one form."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lumberyard.domains.oscillations.scanner import Chunks
from lumberyard.errors import InputError
from lumberyard.following import is_chosen
from lumberyard.index import Index, survey
from lumberyard.lazy import CHUNK, Values
from lumberyard.readers import Data, Intake
from lumberyard.series import Series
from lumberyard.times import Moment
from lumberyard.timing.clock import Timeline
from lumberyard.timing.moments import Axis, Calendar, skipped_note
from lumberyard.timing.placing import Placer
from lumberyard.toolkit import SeriesInfo, read_chunks

Names = str | Iterable[str] | None


class Recording(NamedTuple):
    name: str
    samples: range
    timeline: Timeline
    chunks: Callable[[range], Chunks]  # reads some of its samples in order, and skips long holes

    def within(self, start: int, stop: int) -> range:
        """Return those of its samples that lie from `start` up to `stop`."""
        return range(max(self.samples.start, start), min(self.samples.stop, stop))


def between(
    recordings: list[Recording], calendar: Calendar, since: Moment | None, until: Moment | None
) -> list[tuple[Recording, range]]:
    """Return the recordings that these limits apply to, each with its samples between them."""
    axes = [Axis(one.name, one.samples.stop, one.timeline) for one in recordings]
    pairs = list(zip(recordings, calendar.between(axes, since, until), strict=True))
    if skipped := [one.name for one, samples in pairs if samples is None]:
        logging.getLogger("lumberyard").warning("%s", skipped_note(skipped))
    return [(one, one.within(samples.start, samples.stop)) for one, samples in pairs if samples is not None]


def recordings_of(data: Data | Index, series: Names, reading: dict[str, Any]) -> tuple[list[Recording], Calendar]:
    """Return the chosen series, and the calendar that gives times their meaning in them."""
    if isinstance(data, Index):
        if given := [name for name, value in reading.items() if value]:
            raise InputError(f"{given[0]} says how to read a file, and this is an index. Leave it out.")
        stored = {one.name: one for one in data.series()}
        info = data.info()
        calendar = Calendar(info.zone, info.is_dated)
        return [stored_recording(data, stored[name]) for name in _chosen(list(stored), series)], calendar
    intake = data if isinstance(data, Intake) else survey(data, **reading)
    surveyed = {one.name: one for one in intake.series}
    placer = intake.options.placer()
    calendar = Calendar(intake.options.zone, any(one.is_dated for one in intake.series))
    return [_surveyed_recording(surveyed[name], placer) for name in _chosen(list(surveyed), series)], calendar


def stored_recording(index: Index, series: SeriesInfo) -> Recording:
    timeline = _regular(series.timeline, series.samples, series.name)
    return Recording(series.name, series.samples, timeline, partial(_stored_chunks, index, series.name))


def as_globs(series: Names) -> list[str]:
    return [series] if isinstance(series, str) else list(series or ())


def _chosen(names: list[str], series: Names) -> list[str]:
    globs = as_globs(series)
    for glob in globs:
        if not any(is_chosen(name, [glob]) for name in names):
            raise InputError(f"No series' name fits {glob!r}. The names begin: {', '.join(map(repr, names[:10]))}.")
    return [name for name in names if is_chosen(name, globs)]


def _regular(timeline: Timeline | None, samples: range, name: str) -> Timeline:
    if timeline is None:
        raise InputError(
            f"Series {name!r} has no times, so it has no frequencies. Read or build it with --rate (rate=)."
        )
    if not timeline.clock.is_regular or len(timeline.clock.eras(samples)) > 1:
        raise InputError(
            f"Series {name!r} is not evenly sampled. Read or build it with --resample (resample=), "
            "or choose others with --series."
        )
    return timeline


def _surveyed_recording(series: Series, placer: Placer) -> Recording:
    if series.values.ndim > 1:
        raise InputError("Oscillations are found in long series. Read the data without whole=True.")
    clock, numbering = placed = placer.as_new(series)
    marks = np.concatenate([np.empty((0, 2), np.int64), *map(np.asarray, numbering.marks)])
    timeline = _regular(clock and Timeline(clock, lambda *_: marks), range(numbering.stop), series.name)
    stretches = list(placer.stretches(series.values, placed))
    return Recording(series.name, range(numbering.stop), timeline, partial(_surveyed_chunks, stretches))


def _surveyed_chunks(stretches: list[tuple[int, Values]], samples: range) -> Chunks:
    for first, values in stretches:
        for start in range(max(first, samples.start), min(first + len(values), samples.stop), CHUNK):
            yield start, np.asarray(values[start - first : min(start + CHUNK, samples.stop) - first])


def _stored_chunks(index: Index, name: str, samples: range) -> Chunks:
    return read_chunks(index, name, samples.start, samples.stop) if samples else iter(())
