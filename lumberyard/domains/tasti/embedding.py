"""From records to points, with no labels: their principal axes."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import xxhash

from lumberyard.arrays import Array, Floats, Singles
from lumberyard.domains.tasti.windows import Windows
from lumberyard.encoding import znormalize
from lumberyard.errors import InputError
from lumberyard.readers.numbers import as_numbers

Records = Array | Windows

_SAMPLE = 4096  # records that the axes are fitted to; fewer if they are wider than this
_CHUNK = 1 << 20  # numbers read at once
_REACH = 100  # in usual deviations. Values are drawn in to here, so that a spike neither takes an axis nor overflows.


def as_records(given: Any) -> Records:
    """A row for each record. Images and the like are flattened."""
    if isinstance(given, Windows):
        return given
    with suppress(ValueError):  # records of several shapes are refused below
        given = np.asanyarray(given)
        if given.ndim > 2:
            given = given.reshape(len(given), -1)
    records = as_numbers("The array of records", given)
    if not records.size:
        raise InputError("There are no records. Give an array with a row of numbers for each.")
    return records.reshape(len(records), -1)


def fingerprint(records: Records) -> str:
    """The same for the same values in the same order, whatever their dtype."""
    digest = xxhash.xxh3_128(repr(records.shape).encode())
    for rows in _chunks(records):
        digest.update(np.ascontiguousarray(records[rows], "<f8").data)
    return digest.hexdigest()


def embed(records: Records, dimensions: int) -> Singles:
    """The same for every seed."""
    random = np.random.default_rng(0)
    size = min(len(records), _SAMPLE, max(_SAMPLE**2 // records.shape[1], 2 * dimensions))
    sample = _read(records, np.sort(random.choice(len(records), size, replace=False)))
    centre = np.median(sample, axis=0)
    deviations = np.abs(sample - centre).max(axis=1)
    unit = np.median(deviations[deviations > 0]) if deviations.any() else 1

    def scaled(values: Floats) -> Singles:
        with np.errstate(over="ignore"):
            return ((values - centre) / unit).clip(-_REACH, _REACH).astype(np.float32)

    axes = _principal_axes(scaled(sample), dimensions, random) if dimensions < len(centre) else None
    points = np.empty((len(records), min(dimensions, len(centre))), np.float32)
    for rows in _chunks(records):
        values = scaled(_read(records, rows))
        points[rows] = values if axes is None else values @ axes
    return points


def _principal_axes(sample: Singles, count: int, random: np.random.Generator) -> Singles:
    """By subspace iteration, whose cost grows only linearly with the records' width. Distances need only the span."""
    centred = sample - sample.mean(axis=0)
    axes = random.standard_normal((sample.shape[1], count), np.float32)
    for _ in range(6):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def _chunks(records: Records) -> Iterator[slice]:
    step = max(_CHUNK // records.shape[1], 1)
    return (slice(first, first + step) for first in range(0, len(records), step))


def _read(records: Records, rows: slice | Array) -> Floats:
    values = np.asarray(records[rows], np.float64)
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        row = np.arange(len(records))[rows][~is_finite][0]
        raise InputError(f"Record {row} holds NaN or infinity. Fill it in, or leave it out.")
    return znormalize(values) if isinstance(records, Windows) and records.normalize else values
