"""Giving incoming series their ids, clocks and filters, or the place where they join a stored one."""

import logging
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lumberyard._util.lazy import Values, item
from lumberyard.errors import InputError
from lumberyard.numerics.bandpass import Bandpass
from lumberyard.readers import ReadOptions, Survey
from lumberyard.series import Series, split_row_name
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store.manifest import Settings
from lumberyard.timing.clock import LATEST
from lumberyard.timing.numberer import Numberer
from lumberyard.write.blobs.pieces import Piece
from lumberyard.write.ingest.extension import Extension, extend
from lumberyard.write.ingest.refusals import RefusedRows, RefusedRowsError
from lumberyard.write.ingest.strays import refuse_strays

_log = logging.getLogger("lumberyard")
_FILTER_STATES = 8  # are kept, so that the filter can go on exactly if the last appends are removed


class SeriesWrite(NamedTuple):
    listing: Listing  # as it will be, but for the filter's state, which writing the pieces advances
    pieces: list[Piece]
    extension: Extension
    is_new: bool
    rows: int  # the samples that came

    def final_listing(self) -> Listing:
        ends = [(one.start + len(one.values), one.bandpass.state) for one in self.pieces if one.bandpass]
        if not ends or self.pieces[-1].values.ndim == 2:  # whole series never go on
            return self.listing
        history = [*self.listing.filter_history, *ends][-_FILTER_STATES:]
        return self.listing._replace(filter_state=ends[-1][1], filter_history=history)


def as_for_append(snapshot: Snapshot, options: ReadOptions) -> ReadOptions:
    """Local times that were read as UTC by oversight would land hours off, and look fine."""
    snapshot.manifest.check_changeable()  # before a long read
    return replace(options, zone=options.zone or snapshot.settings.zone)


def plan_writes(snapshot: Snapshot, surveyed: Survey, refused: list[RefusedRows] | None = None) -> list[SeriesWrite]:
    """Return how each series joins the index.

    Rows that cannot be stored raise an error, unless `refused` is given. Then they are listed there, and the other
    rows are admitted. In that case every series must have `times`.
    """
    snapshot.manifest.check_changeable()
    numberer = surveyed.options.numberer()
    next_id = snapshot.manifest.next_id
    longest = max(snapshot.max_length, 1)
    series_writes, undated = [], []

    def plan_write(series: Series) -> SeriesWrite:
        series_write = _series_write(
            snapshot, series, next_id, numberer, surveyed.options.resample is not None, refused is not None
        )
        if (next_id + series_write.is_new * series.count) * 3 * max(longest, series_write.listing.length) > 2**61:
            raise InputError("So many series of so many steps cannot be numbered. Check the times, or use --resample.")
        return series_write

    for one in surveyed.series:
        series_write = plan_write(one) if refused is None else _without_refused_rows(plan_write, one, refused)
        if series_write is None:
            continue
        series_writes.append(series_write)
        longest = max(longest, series_write.listing.length)
        if series_write.is_new:
            next_id += one.count
            undated += [one.name] if snapshot.settings.is_dated and not one.is_dated else []
    regular = (one for one in series_writes if one.listing.clock and len(one.extension.numbered.numbering.runs) > 1)
    if numberer.max_gap and (holed := next(regular, None)):
        _log.warning("--max-gap is for irregular series. %r is regular, so see --fill.", holed.listing.name)
    if undated:
        if surveyed.options.rate is not None:
            raise InputError("The other series are dated, so a new one needs its --start (start=) too.")
        _log.warning("Series without a start, such as %r, get no times among dated ones.", undated[0])
    return series_writes


def _series_write(
    snapshot: Snapshot, series: Series, next_id: int, numberer: Numberer, is_resampled: bool, is_live: bool
) -> SeriesWrite:
    settings = snapshot.settings
    stored = snapshot.catalogue.find(series.name) if series.values.ndim == 1 else None
    if settings.whole and stored:
        raise InputError(f"{series.name!r} is a whole series, which cannot grow. Use another name, or remove it first.")
    if series.times is not None and len(series.times):
        _check_years(series.name, series.times)
    if series.start is not None and series.rate is None:
        series = replace(series, rate=_known_rate(settings, stored))
    # An append may be meant, and later rows can undo it. But a filter's state could not be had back.
    if (is_live or (stored and settings.bandpass)) and series.is_dated and len(series.values):
        refuse_strays(snapshot, series, is_live)
    listing = stored or _new_listing(snapshot, series, next_id)
    extension = (
        extend(snapshot, stored, series, numberer, is_resampled) if stored else _begin(settings, series, numberer)
    )
    clock = extension.numbered.clock
    length = extension.numbered.numbering.stop
    pieces = _pieces(settings, listing, extension)
    if clock and not stored and series.times is None:
        clock.check_range(length)
    rows = 0 if series.is_moved else series.values.size
    return SeriesWrite(listing._replace(clock=clock, length=length), pieces, extension, not stored, rows)


def _without_refused_rows(
    plan_write: Callable[[Series], SeriesWrite], series: Series, refused: list[RefusedRows]
) -> SeriesWrite | None:
    """Admit the rows that no error blames, and list the others in `refused`. Returns None if no row is left."""
    while len(series.values):
        try:
            return plan_write(series)
        except InputError as error:
            times = np.asarray(series.times)
            is_blamed = np.isin(times, error.times if isinstance(error, RefusedRowsError) else ())
            is_blamed |= not is_blamed.any()  # an error that names no row is about them all
            refused.append(RefusedRows(series.name, times[is_blamed], str(error)))
            series = replace(series, times=times[~is_blamed], values=np.asarray(series.values)[~is_blamed])
    return None


def _check_years(name: str, times: Values) -> None:
    if item(times, 0) <= -LATEST or item(times, -1) >= LATEST:
        every = np.asarray(times)
        raise RefusedRowsError(
            f"Series {name!r} has times outside the years 1678 to 2261. Check their unit, or leave those rows out.",
            every[(every <= -LATEST) | (every >= LATEST)],
        )


def _known_rate(settings: Settings, stored: Listing | None) -> Fraction:
    if stored and stored.clock:
        return stored.clock.rate
    if settings.rate is None:
        raise InputError("A start needs a rate too. Give the samples a second with --rate (rate=).")
    return Fraction(settings.rate)


def _begin(settings: Settings, series: Series, numberer: Numberer) -> Extension:
    if not series.is_dated:
        # Among dated series, one dated 1970 would silently fall to the next removal of old data.
        rate = series.rate or (Fraction(settings.rate) if settings.rate else None)
        _check_filtered_rate(settings, series.name, rate)
        series = replace(series, rate=None if settings.is_dated else rate)
    numbered = numberer.as_new(series, settings.whole)
    if series.is_dated and (clock := numbered.clock):
        _check_filtered_rate(settings, series.name, clock.rate if clock.is_regular and not clock.earlier else None)
    if not settings.whole:
        return Extension(numbered, list(numberer.stretches(series.values, numbered)))
    length = settings.windows[0]
    if numbered.numbering.stop != length or len(numbered.numbering.breaks):
        raise InputError(
            f"This index holds whole series of {length} samples without a gap, and {series.name!r} has "
            f"{numbered.numbering.stop:,}, with {len(numbered.numbering.breaks)} gaps. "
            "Resample it, or index its windows."
        )
    if series.values.ndim == 2:
        return Extension(numbered, [(0, series.values)])
    stretches = list(numberer.stretches(series.values, numbered))
    if len(stretches) > 1:
        raise InputError(f"{series.name!r} has a long hole, so it cannot be compared whole. Use --fill, or windows.")
    return Extension(numbered, [(0, np.array(stretches[0][1])[None])])


def _check_filtered_rate(settings: Settings, name: str, rate: Fraction | None) -> None:
    if settings.bandpass and str(rate) != settings.rate:
        raise InputError(
            f"This index is band-passed at {settings.rate} Hz, and {name!r} has {rate or 'no steady rate'}. "
            "Bring it to that rate with --resample."
        )


def _pieces(settings: Settings, listing: Listing, extension: Extension) -> list[Piece]:
    pieces = []
    for start, values in extension.stretches:
        bandpass = None
        if settings.bandpass and settings.rate:
            state = listing.filter_state if start == listing.length else None  # it starts again after a hole
            bandpass = Bandpass(settings.bandpass, Fraction(settings.rate), state)
        pieces.append(Piece(listing.first_id, start, values, bandpass))
    return pieces


def _new_listing(snapshot: Snapshot, series: Series, first_id: int) -> Listing:
    if series.values.ndim == 1:
        return Listing(first_id, series.name, 0)
    # Rows without a prefix are named by their ids. Others are numbered on from the last with that prefix.
    last = snapshot.catalogue.runs.get(series.name, [Listing(0, "", 0, first_row=0, rows=0)])[-1]
    first_row = (last.first_row or 0) + last.rows if series.name else first_id
    for name in snapshot.catalogue.singles:
        prefix, row = split_row_name(name)
        if prefix == series.name and row is not None and first_row <= row < first_row + series.count:
            raise InputError(f"One of the new rows would be named {name!r}, as a stored series is. Rename the rows.")
    return Listing(first_id, series.name, 0, None, None, first_row, series.count)
