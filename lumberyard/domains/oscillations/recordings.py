"""The series of an index, or of anything that `build` reads, in one form."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.lazy import CHUNK, Values
from lumberyard._util.times import Moment
from lumberyard.domains.oscillations.scanner import Chunks
from lumberyard.errors import InputError
from lumberyard.index import Index, survey
from lumberyard.readers import Data, Survey
from lumberyard.series import Series
from lumberyard.timing.clock import Timeline
from lumberyard.timing.moments import Axis, Calendar, skipped_note
from lumberyard.timing.numberer import Numberer
from lumberyard.toolkit import SeriesInfo, read_chunks
from lumberyard.watching.following import is_chosen

Names = str | Iterable[str] | None


class Recording(NamedTuple):
    name: str
    samples: range
    timeline: Timeline
    chunks: Callable[[range], Chunks]  # reads some of its samples in order, and skips long holes

    def within(self, start: int, stop: int) -> range:
        """Return those of its samples that lie from `start` up to `stop`."""
        return range(max(self.samples.start, start), min(self.samples.stop, stop))

    def eras(self) -> list["Recording"]:
        """Return a recording for each stretch that has one step, in order. A detector works at one rate."""
        return [self._replace(samples=part, timeline=timeline) for part, timeline in self.timeline.eras(self.samples)]

    def check_regular(self) -> None:
        if not self.timeline.clock.is_regular:
            raise InputError(
                f"Series {self.name!r} is not evenly sampled. Read or build it with --resample (resample=), "
                "or choose others with --series."
            )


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
    surveyed = data if isinstance(data, Survey) else survey(data, **reading)
    by_name = {one.name: one for one in surveyed.series}
    numberer = surveyed.options.numberer()
    calendar = Calendar(surveyed.options.zone, any(one.is_dated for one in surveyed.series))
    return [_surveyed_recording(by_name[name], numberer) for name in _chosen(list(by_name), series)], calendar


def stored_recording(index: Index, series: SeriesInfo) -> Recording:
    timeline = _required(series.timeline, series.name)
    return Recording(series.name, series.samples, timeline, partial(_stored_chunks, index, series.name))


def as_globs(series: Names) -> list[str]:
    return [series] if isinstance(series, str) else list(series or ())


def _chosen(names: list[str], series: Names) -> list[str]:
    globs = as_globs(series)
    for glob in globs:
        if not any(is_chosen(name, [glob]) for name in names):
            raise InputError(f"No series' name fits {glob!r}. The names begin: {', '.join(map(repr, names[:10]))}.")
    return [name for name in names if is_chosen(name, globs)]


def _required(timeline: Timeline | None, name: str) -> Timeline:
    if timeline is None:
        raise InputError(
            f"Series {name!r} has no times, so it has no frequencies. Read or build it with --rate (rate=)."
        )
    return timeline


def _surveyed_recording(series: Series, numberer: Numberer) -> Recording:
    if series.values.ndim > 1:
        raise InputError("Oscillations are found in long series. Read the data without whole=True.")
    clock, numbering = numbered = numberer.as_new(series)
    anchors = np.concatenate([np.empty((0, 2), np.int64), *map(np.asarray, numbering.anchors)])
    timeline = _required(clock and Timeline(clock, lambda *_: anchors), series.name)
    stretches = list(numberer.stretches(series.values, numbered))
    return Recording(series.name, range(numbering.stop), timeline, partial(_surveyed_chunks, stretches))


def _surveyed_chunks(stretches: list[tuple[int, Values]], samples: range) -> Chunks:
    for first, values in stretches:
        for start in range(max(first, samples.start), min(first + len(values), samples.stop), CHUNK):
            yield start, np.asarray(values[start - first : min(start + CHUNK, samples.stop) - first])


def _stored_chunks(index: Index, name: str, samples: range) -> Chunks:
    return read_chunks(index, name, samples.start, samples.stop) if samples else iter(())
