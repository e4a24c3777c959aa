"""A pattern, checked and z-normalised."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lumberyard.arrays import Floats
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.samples import LANES, Samples, as_samples
from lumberyard.encoding.moments import moments
from lumberyard.errors import InputError
from lumberyard.readers import Intake, has_names_or_times, read_series
from lumberyard.series import MIN_LENGTH

MAX_LENGTH = 1 << 20
_FLOAT64 = np.dtype(np.float64)


class Given(NamedTuple):
    """A checked pattern, and its own step in nanoseconds if it came with times."""

    values: Floats
    step: Fraction | None = None
    headings: tuple[str, ...] = ()


def as_pattern(data: Any) -> Given:
    """From an array, a pandas, Polars or ObsPy object, a file, or what `survey` made of one."""
    if isinstance(data, Given):
        return data
    if type(data) is np.ndarray or not (isinstance(data, Intake | str | os.PathLike) or has_names_or_times(data)):
        return Given(check_pattern(data))
    intake = data if isinstance(data, Intake) else read_series(data)
    placer, columns, step = intake.options.placer(), [], None
    for series in intake.series:
        clock, numbering = placed = placer.as_new(series)
        if numbering.stop > MAX_LENGTH:
            raise InputError(f"A pattern has up to {MAX_LENGTH:,} samples, but {series.name!r} has {numbering.stop:,}.")
        (_, values), *others = placer.stretches(series.values, placed)
        if others or len(numbering.breaks) or (len(numbering.runs) > 1 and not np.isfinite(values).all()):
            raise InputError("The pattern has a gap in its times. Cut it there, or see --fill and --max-gap.")
        columns.append(np.asarray(values))
        step = clock.step if clock else None
    if len({len(column) for column in columns}) > 1:
        raise InputError("The series in the pattern differ in length. Choose one, as with --value-column.")
    return Given(check_pattern(np.column_stack(columns)), step, tuple(one.name for one in intake.series))


def named_patterns(intake: Intake) -> dict[str, Any]:
    """Each series, and each row of a matrix, as a pattern of its own."""
    patterns: dict[str, Any] = {}
    for series in intake.series:
        if series.values.ndim == 2:
            patterns |= {f"{series.name}{number}": row for number, row in enumerate(np.asarray(series.values))}
        else:
            patterns[series.name] = Intake([series], intake.options)
    return patterns


def batches_of(given: Sequence[Given], size: int) -> list[list[int]]:
    """The patterns' numbers, in batches of one shape."""
    by_shape = defaultdict(list)
    for number, one in enumerate(given):
        by_shape[one.values.shape].append(number)
    return [alike[first : first + size] for alike in by_shape.values() for first in range(0, len(alike), size)]


def check_pattern(values: ArrayLike) -> Floats:
    """A copy of the pattern: one axis, or a column for each channel."""
    try:
        given = np.asanyarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it holds {given.dtype.name}")
        given = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A pattern must be real numbers: {error}.") from error
    if type(given) is not np.ndarray:
        given = np.asarray(np.ma.filled(given, np.nan))
    if given.ndim == 2 and 1 in given.shape:
        given = given.ravel()
    if given.ndim not in (1, 2) or not MIN_LENGTH <= len(given) <= MAX_LENGTH or not given.size:
        raise InputError(
            f"A pattern has from {MIN_LENGTH} to {MAX_LENGTH:,} samples, with a column for each channel, "
            f"but this has shape {given.shape}."
        )
    if not np.isfinite(given).all():
        where = tuple(np.argwhere(~np.isfinite(given))[0])
        raise InputError(f"The pattern has {given[where]} at sample {where[0]}. Fill it in, or cut the pattern there.")
    return given


class Pattern:
    """One channel of a checked pattern. Its arrays are padded to whole vectors."""

    def __init__(self, given: Floats) -> None:
        self.length = len(given)
        self.raw = np.zeros(self.length + LANES)
        self.raw[: self.length] = given
        self.padded, self.level, self.norm = _normalize(as_samples(self.raw.view(np.uint8), _FLOAT64), self.raw)
        self.values = self.padded[: self.length]
        self.samples = as_samples(self.padded.view(np.uint8), _FLOAT64)


@kernel
def _normalize(samples: Samples, raw: Floats) -> tuple[Floats, float, float]:
    """The z-normalised values, their mean and their centred norm. `samples` is a view of `raw`."""
    length, values = len(raw) - LANES, np.zeros(len(raw))
    scale, origin, mean, norm, _ = moments(samples, 0, length, raw)
    factor = math.sqrt(length) / norm if norm > 0.0 else 0.0
    for sample in range(length):
        values[sample] = (raw[sample] * scale - origin - mean) * factor
    return values, (origin + mean) / scale, norm / scale
