"""Giving incoming series their ids, times and filters, or the place where they continue a stored one."""

import logging
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from lumberyard.bandpass import Bandpass
from lumberyard.errors import InputError
from lumberyard.series import Series, split_row_name
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store.manifest import Settings
from lumberyard.times import Clock, Rate, Time, exact_rate, iso_text, nanoseconds
from lumberyard.write.pieces import Piece

_log = logging.getLogger("lumberyard")


class Arrival(NamedTuple):
    listing: Listing  # as it will be, but for the filter's state, which writing the piece advances
    piece: Piece
    is_new: bool

    def final_listing(self) -> Listing:
        bandpass = self.piece.bandpass
        return self.listing._replace(filter_state=bandpass.state) if bandpass else self.listing


def admit(snapshot: Snapshot, series: Sequence[Series], rate: Rate | None, start: Time | None) -> list[Arrival]:
    settings, next_id, arrivals = snapshot.settings, snapshot.manifest.next_id, []
    if settings.bandpass and rate is not None and str(exact_rate(rate)) != settings.rate:
        raise InputError(f"This index is band-passed at {settings.rate} Hz, not {rate}. Resample the data.")
    new_clock = cache(partial(_new_clock, settings, rate, start))
    for one in series:
        stored = snapshot.catalogue.find(one.name) if one.values.ndim == 1 else None
        if settings.whole:
            _check_whole(one, stored, settings.windows[0])
        if stored:
            _check_continues(stored, rate, start)
        listing = stored or _new_listing(snapshot, one, next_id, new_clock())
        next_id += 0 if stored else one.count
        bandpass = None
        if settings.bandpass and settings.rate:
            bandpass = Bandpass(settings.bandpass, Fraction(settings.rate), listing.filter_state)
        values = np.array(one.values)[None] if settings.whole and one.values.ndim == 1 else one.values
        piece = Piece(listing.first_id, listing.length, values, bandpass)
        listing = listing._replace(length=listing.length + values.shape[-1])
        if listing.clock:
            listing.clock.time_of(0), listing.clock.time_of(listing.length)  # refuse times out of range now
        arrivals.append(Arrival(listing, piece, not stored))
    return arrivals


def _new_clock(settings: Settings, rate: Rate | None, start: Time | None) -> Clock | None:
    """Among dated series, one dated 1970 would silently fall to the next removal of old data."""
    if start is None and settings.is_dated:
        if rate is not None:
            raise InputError("The series of this index are dated, so a new one needs its --start (start=) too.")
        _log.warning("The new series have no times, since no start was given.")
        return None
    rate = settings.rate if rate is None else rate
    if rate is None and start is not None:
        raise InputError("A start needs a rate too. Give the samples a second with --rate (rate=).")
    return None if rate is None else Clock.of(rate, start)


def _new_listing(snapshot: Snapshot, series: Series, first_id: int, clock: Clock | None) -> Listing:
    if series.values.ndim == 1:
        return Listing(first_id, series.name, 0, clock)
    # Rows without a prefix are named by their ids. Others are numbered on from the last with that prefix.
    last = snapshot.catalogue.runs.get(series.name, [Listing(0, "", 0, first_row=0, rows=0)])[-1]
    first_row = (last.first_row or 0) + last.rows if series.name else first_id
    for name in snapshot.catalogue.singles:
        prefix, row = split_row_name(name)
        if prefix == series.name and row is not None and first_row <= row < first_row + series.count:
            raise InputError(f"One of the new rows would be named {name!r}, as a stored series is. Rename the rows.")
    return Listing(first_id, series.name, 0, clock, None, first_row, series.count)


def _check_whole(series: Series, stored: Listing | None, length: int) -> None:
    if stored:
        raise InputError(f"{series.name!r} is a whole series, which cannot grow. Use another name, or remove it first.")
    if series.values.shape[-1] != length:
        raise InputError(
            f"This index holds whole series of {length} samples, and these have {series.values.shape[-1]}. "
            "Resample them."
        )


def _check_continues(stored: Listing, rate: Rate | None, start: Time | None) -> None:
    clock = stored.clock
    if rate is None and start is None:
        return
    if clock is None:
        raise InputError(f"Series {stored.name!r} was made without times. Leave out the rate and the start.")
    if rate is not None and exact_rate(rate) != clock.rate:
        raise InputError(
            f"Series {stored.name!r} has {clock.rate} samples a second, not {rate}. Resample the new data."
        )
    if start is not None and abs(clock.position_of(nanoseconds(start)) - stored.length) > Fraction(1, 2):
        raise InputError(
            f"Series {stored.name!r} goes on at {iso_text(clock.time_of(stored.length))}, not at {start}. "
            "Cut the overlap from the new data, or fill the gap with NaN."
        )
