"""From the times as they were written to UTC, one series at a time and in the order of the file."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from lumberyard._util.arrays import Ints
from lumberyard._util.intervals import union
from lumberyard._util.lazy import Lazy, Values, chunks, end_to_end, item
from lumberyard._util.times import DAY, UNITS, iso_text, zone_named
from lumberyard.readers.options import ReadOptions
from lumberyard.readers.source import Source
from lumberyard.readers.tables import headings
from lumberyard.readers.tables.times.timestamps import TimeReader


class Calendar:
    """Moves the times that a `TimeReader` has read to UTC, by the options' zone or start."""

    def __init__(self, source: Source, options: ReadOptions, reader: TimeReader) -> None:
        self._source = source
        self._options = options
        self._reader = reader
        self._zone = None
        if reader.has_date and reader.has_zone:
            source.note(f"times are from {reader.label}")
        elif reader.has_date:
            name = options.zone or headings.zone_in(reader.heading)
            self._zone = zone_named(name) if name else None
            source.note(f"times are from {reader.label}, in {name or 'UTC, since there is no --zone'}")

    def to_utc(self, times: Values, lines: Values, columns: list[Values]) -> Values | None:
        """Return the times of the rows with these `columns` of values, or None if the times only count rows."""
        reader = self._reader
        keep = self._source.reading.scratch.keep_all
        if not reader.has_unit:
            if _is_even(times):
                self._source.warn(f"{reader.label} has no unit, so it gives no times; see --date-format and --rate")
                return None
            self._source.warn(f"took {reader.label} as seconds; if it is not, give its unit with --date-format")
        if not reader.has_date:
            self._source.note(f"{reader.label} has no date, so times count from --start, or else from 1970-01-01")
            if reader.is_time_of_day:
                times = keep(_past_midnight(np.asarray(times)))
            return _shifted(times, self._options.first_time() or 0)
        if isinstance(self._zone, ZoneInfo):
            return self._from_local(times, lines, columns, self._zone.key)
        offset = self._zone.utcoffset(None) if self._zone else None
        return _shifted(times, -(offset // timedelta(microseconds=1)) * 1000) if offset else times

    def _from_local(self, times: Values, lines: Values, columns: list[Values], zone: str) -> Values:
        """Return local times in UTC, for a zone that may have daylight saving."""
        parts = []
        ambiguous = [np.empty((0, 3), np.int64)]
        first = 0
        for chunk in chunks(times):
            written = pl.Series(chunk).cast(pl.Datetime("ns"))
            early, late = _both_readings(written, zone)
            if early.has_nulls():
                # Some exports keep empty rows for the skipped hour. An hour later, they give way to the real ones.
                values = [np.asarray(column[first : first + len(chunk)]) for column in columns]
                is_filler = early.is_null().to_numpy() & np.isnan(values).all(axis=0)
                early, late = _both_readings(pl.Series(chunk + is_filler * UNITS["h"]).cast(pl.Datetime("ns")), zone)
            if early.has_nulls():
                row = early.is_null().arg_max() or 0
                raise self._source.error(
                    f"the clocks of {zone} skipped {iso_text(chunk[row])[:-1]}. If this one ignores daylight saving, "
                    "give its offset, as in --zone +01:00.",
                    item(lines, first + row),
                )
            rows = (early != late).arg_true().to_numpy().astype(np.int64)
            ambiguous.append(np.column_stack([first + rows, chunk[rows], (late - early).to_numpy()[rows]]))
            parts.append(self._source.reading.scratch.keep(early.to_numpy()))
            first += len(chunk)
        rows, delays = self._second_passes(np.concatenate(ambiguous), times, lines)
        earliest = end_to_end(parts)

        def read(start: int, stop: int) -> Ints:
            utc = np.array(earliest[start:stop])
            inside = slice(*rows.searchsorted([start, stop]))
            utc[rows[inside] - start] += delays[inside]
            return utc

        return Lazy(read, earliest.shape, np.int64)

    def _second_passes(self, ambiguous: Ints, times: Values, lines: Values) -> tuple[Ints, Ints]:
        """Return the rows that mean the second pass through a repeated hour, and how much later than the first it was.

        `ambiguous` has an entry for each row whose local time came twice: its number, that time, and the delay.
        """
        is_second = np.zeros(len(ambiguous), np.bool_)
        is_newest_first = item(times, 0) > item(times, -1)
        for start, stop in union(ambiguous[:, 1:2] + np.arange(2), bridge=DAY).tolist():
            night = np.flatnonzero((ambiguous[:, 1] >= start) & (ambiguous[:, 1] < stop))[
                :: -1 if is_newest_first else 1
            ]
            steps = np.diff(ambiguous[night, 1])
            steps_back = np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)
            if len(steps_back) > 1:
                raise self._source.error(
                    f"{iso_text(start)[:-1]} came twice, as the clocks went back, and the order of rows does not show "
                    "which is which. Sort them as they were measured, or give a fixed --zone and --duplicates.",
                    item(lines, int(ambiguous[night[0], 0])),
                )
            if len(steps_back):
                is_second[night[steps_back[0] + 1 :]] = True
            elif ambiguous[night[0], 0] in (0, len(times) - 1) and len(night) < len(times):
                is_second[night] = True  # the series begins in the repeated hour, and passes through it only once
        return ambiguous[is_second, 0], ambiguous[is_second, 2]


def _both_readings(written: pl.Series, zone: str) -> tuple[pl.Series, pl.Series]:
    """Return the earliest and the latest time in UTC that each local time can mean, or null if it was skipped."""
    early = written.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    late = written.dt.replace_time_zone(zone, ambiguous="latest", non_existent="null")
    return early.dt.epoch("ns"), late.dt.epoch("ns")


def _shifted(times: Values, shift: int) -> Values:
    return Lazy(lambda start, stop: np.asarray(times[start:stop]) + shift, times.shape, np.int64) if shift else times


def _is_even(times: Values) -> bool:
    step = (item(times, -1) - item(times, 0)) / max(len(times) - 1, 1)
    return len(times) < 2 or all((np.abs(np.diff(chunk) - step) < step / 2).all() for chunk in chunks(times, 1))


def _past_midnight(times: Ints) -> Ints:
    """Return times of day with a day added whenever they begin again, or unchanged if that would not sort them."""
    steps = np.diff(times, prepend=times[0])
    for direction in (1, -1):
        days = direction * np.cumsum(direction * steps < -12 * UNITS["h"])
        if (direction * np.diff(times + days * DAY) >= 0).all():
            return times + (days - days.min()) * DAY
    return times
