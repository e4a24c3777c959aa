"""A pattern: read from whatever the user gave, or from the index itself, and checked."""

import os
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Floats
from lumberyard.errors import InputError
from lumberyard.readers import Survey, has_names_or_times, read_series
from lumberyard.search.request.options import Options
from lumberyard.search.scope.alignment import align, read_window
from lumberyard.series import MIN_LENGTH, Series
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.clock import Clock
from lumberyard.timing.numberer import Numberer

MAX_LENGTH = 1 << 20


class Pattern(NamedTuple):
    """A pattern's checked samples, with what its names and times say about them."""

    values: Floats  # one axis, or a column for each channel
    step: Fraction | None = None  # between its samples, in nanoseconds, if it came with times
    headings: tuple[str, ...] = ()  # of its columns, if it came with names
    lags: tuple[int, ...] = ()  # by how many samples each column starts later, if they start at different times
    source: int | None = None  # the global offset of its window, if it was taken from the index


def as_pattern(data: Any) -> Pattern:
    """Return the pattern in an array, a pandas, Polars or ObsPy object, a file, or what `survey` made of one."""
    if isinstance(data, Pattern):
        return data
    if type(data) is np.ndarray or not (isinstance(data, Survey | str | os.PathLike) or has_names_or_times(data)):
        return Pattern(checked_values(data))
    surveyed = data if isinstance(data, Survey) else read_series(data)
    numberer = surveyed.options.numberer()
    columns, clocks = map(list, zip(*(column_of(series, numberer) for series in surveyed.series), strict=True))
    step = clocks[0].step if clocks[0] else None
    if step and any(clock and abs(clock.step / step - 1) > 0.02 for clock in clocks):
        raise InputError("The series in the pattern have different steps. Bring them to one with --resample.")

    lags = [0] * len(columns)
    if step and all(clocks):
        lags = [round((clock.origin - clocks[0].origin) / step) for clock in clocks]
    # In a table with one column of times, a channel that starts later has empty cells above its first sample.
    present = [np.flatnonzero(np.isfinite(column)) for column in columns]
    if len(columns) > 1 and _are_staggered(present):
        lags = [lag + int(rows[0]) for lag, rows in zip(lags, present, strict=True)]
        columns = [column[rows] for column, rows in zip(columns, present, strict=True)]
    if len({len(column) for column in columns}) > 1:
        raise InputError("The series in the pattern differ in length. Cut them alike, or choose one by --value-column.")
    headings = tuple(series.name for series in surveyed.series)
    start_together = len(set(lags)) == 1
    return Pattern(checked_values(np.column_stack(columns)), step, headings, () if start_together else tuple(lags))


def as_patterns(data: Iterable[Any]) -> list[Pattern]:
    """Return what `as_pattern` makes of each item. The rows of a sound matrix are checked all at once."""
    if type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "iuf" and len(data):
        checked_values(data[0])
        rows = np.array(data, np.float64, order="C")
        if np.isfinite(rows).all():
            return list(map(Pattern, rows))
    return list(map(as_pattern, data))


def column_of(series: Series, numberer: Numberer) -> tuple[Array, Clock | None]:
    """Return one series of a pattern as its samples and its clock, or raise if it has a gap."""
    clock, numbering = numbered = numberer.as_new(series)
    _check_length(numbering.stop, repr(series.name))
    (_, values), *others = numberer.stretches(series.values, numbered)
    if others or len(numbering.breaks) or (len(numbering.runs) > 1 and not np.isfinite(values).all()):
        raise InputError("The pattern has a gap in its times. Cut it there, or see --fill and --max-gap.")
    return np.asarray(values), clock


def _are_staggered(present: list[Array]) -> bool:
    """Whether each column has the same number of samples, in one run, and the runs begin in different rows."""
    is_one_run = all(len(rows) and rows[-1] - rows[0] + 1 == len(rows) == len(present[0]) for rows in present)
    return is_one_run and len({rows[0] for rows in present}) > 1


def stored_pattern(snapshot: Snapshot, series_id: int, start: int, stop: int, options: Options) -> Pattern:
    """Return a stretch of the index as a pattern, with the other channels that the options name."""
    listing = snapshot.catalogue.listing_of(series_id)
    _check_length(stop - start, "this stretch")
    alignment = None
    if options.channels:
        alignment = align(snapshot, len(options.channels), options.channels, options.lags)
        if series_id not in alignment.ids[:, 0]:
            raise InputError(f"Name the stretch by a series of the first channel, {options.channels[0]!r}.")
    source = series_id * snapshot.series_spacing + start
    if ((snapshot.breaks > source) & (snapshot.breaks < source + stop - start)).any():
        raise InputError(f"Samples {start} up to {stop} span a gap in time. Choose a stretch on one side of it.")
    values = checked_values(read_window(snapshot, alignment, series_id, start, stop - start))
    step = next((step for samples, step in snapshot.steps_of(listing) if start in samples), None)
    return Pattern(values, step, source=source)


def named_patterns(surveyed: Survey) -> dict[str, Any]:
    """Return each series, and each row of a matrix, as a pattern of its own."""
    patterns: dict[str, Any] = {}
    for series in surveyed.series:
        if series.values.ndim == 2:
            patterns |= {f"{series.name}{number}": row for number, row in enumerate(np.asarray(series.values))}
        else:
            patterns[series.name] = Survey([series], surveyed.options)
    return patterns


def checked_values(values: ArrayLike) -> Floats:
    """Return a float64 copy of a pattern's samples, with one axis or a column for each channel."""
    try:
        samples = np.asanyarray(values)
        if samples.dtype.kind not in "biufO":
            raise TypeError(f"it holds {samples.dtype.name}")
        samples = samples.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A pattern must be real numbers: {error}.") from error
    if type(samples) is not np.ndarray:
        samples = np.asarray(np.ma.filled(samples, np.nan))
    if samples.ndim == 2 and 1 in samples.shape:
        samples = samples.ravel()
    if samples.ndim not in (1, 2) or not MIN_LENGTH <= len(samples) <= MAX_LENGTH or not samples.size:
        size = f"{len(samples):,}" if samples.ndim == 1 else f"shape {samples.shape}"
        raise InputError(
            f"A pattern has from {MIN_LENGTH} to {MAX_LENGTH:,} samples, with a column for each channel, "
            f"but this has {size}."
        )
    if not np.isfinite(samples).all():
        where = tuple(np.argwhere(~np.isfinite(samples))[0])
        raise InputError(
            f"The pattern has {samples[where]} at sample {where[0]}. Fill it in, or cut the pattern there."
        )
    return samples


def _check_length(length: int, subject: str) -> None:
    if length > MAX_LENGTH:
        raise InputError(f"A pattern has up to {MAX_LENGTH:,} samples, but {subject} has {length:,}.")
