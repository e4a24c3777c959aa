"""Planning how each incoming series is stored: its id, its clock, its band-pass and the pieces to write."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.lazy import Values, are_known_equal, item
from lumberyard.errors import InputError
from lumberyard.numerics.bandpass import Bandpass
from lumberyard.readers import ReadOptions, Survey
from lumberyard.series import Series, split_row_name
from lumberyard.snapshot.catalogue import Ends, Listing
from lumberyard.snapshot.description import Difference
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store.manifest import Settings
from lumberyard.store.pages import LAST_PAGE, Traffic, require_together
from lumberyard.timing.clock import LATEST
from lumberyard.timing.numberer import Numberer
from lumberyard.timing.numbering import can_be_numbered
from lumberyard.write.blobs.pieces import Piece
from lumberyard.write.ingest.batch import batch_of
from lumberyard.write.ingest.bulk import FEWEST_SERIES, BulkWrite, plan_bulk
from lumberyard.write.ingest.extension import Extension, extend
from lumberyard.write.ingest.refusals import RefusedRows, RefusedRowsError
from lumberyard.write.ingest.strays import refuse_strays, set_strays_aside

_log = logging.getLogger("lumberyard")
_FILTER_STATES = 8  # are kept, so that the filter can go on exactly if the last appends are removed


class SeriesWrite(NamedTuple):
    """The plan for one incoming series."""

    listing: Listing  # as it will be, but for the filter's state, which writing the pieces advances
    pieces: list[Piece]
    extension: Extension
    is_new: bool
    rows: int  # the samples that came

    def final_listing(self) -> Listing:
        """Return the listing with the band-pass's last states. Call this after the pieces have been written."""
        ends = [(piece.start + len(piece.values), piece.bandpass.state) for piece in self.pieces if piece.bandpass]
        if not ends or self.pieces[-1].values.ndim == 2:  # whole series never go on
            return self.listing
        history = [*self.listing.filter_history, *ends][-_FILTER_STATES:]
        return self.listing._replace(filter_state=ends[-1][1], filter_history=history)


class AppendPlan(NamedTuple):
    """All that an append will store."""

    snapshot: Snapshot  # to append to. It is unpublished if strays were moved aside.
    series_writes: Sequence[SeriesWrite]
    bulk: BulkWrite | None = None

    def difference(self) -> Difference:
        """Return what the append adds and skips, for its caller."""
        rows = sum(write.rows for write in self.series_writes)
        skipped = sum(write.extension.skipped for write in self.series_writes)
        new_series = sum(write.listing.rows for write in self.series_writes if write.is_new)
        if self.bulk:
            rows += len(self.bulk.bundle.values)
            new_series += len(self.bulk.new_names)
        first_id = self.snapshot.manifest.next_id
        return Difference(rows - skipped, range(first_id, first_id + new_series), skipped)


def as_for_append(snapshot: Snapshot, reading: Mapping[str, Any]) -> ReadOptions:
    """Return the options for an append with these keywords, and with the index's defaults for the others."""
    snapshot.manifest.check_changeable()  # before a long read
    return ReadOptions.for_append(reading, snapshot.settings.zone, snapshot.settings.timing)


def plan_append(snapshot: Snapshot, surveyed: Survey) -> AppendPlan:
    """Return the plan for a survey: in bulk for the series that suit that, and one by one for the others."""
    fetch_catalogue(snapshot)
    batch = batch_of(surveyed) if len(surveyed.series) >= FEWEST_SERIES else None
    if batch is None:
        return plan_one_by_one(snapshot, surveyed)
    for takes_new in (True, False):
        bulk, is_planned = plan_bulk(snapshot, batch, takes_new)
        planned = set(compress(batch.names, is_planned.tolist()))
        others = [series for series in surveyed.series if series.name not in planned]
        # New series get their ids in the survey's order, so all of them must go the same way.
        if not (bulk and bulk.new_names) or (snapshot.catalogue.ids_named([one.name for one in others]) >= 0).all():
            break
    if bulk and bulk.new_names:
        tags = {series.name: series.tags for series in surveyed.series}
        bulk = bulk._replace(new_tags=[tags[name] for name in bulk.new_names])
    return plan_one_by_one(snapshot, replace(surveyed, series=others), bulk)


def fetch_catalogue(snapshot: Snapshot) -> None:
    """From a remote store, fetch in one trip what any append reads first."""
    if snapshot.store.is_remote:
        anchors = [(table.pages, LAST_PAGE) for table in snapshot.anchor_tables]
        require_together(snapshot.catalogue.overview() + anchors, Traffic())


def plan_one_by_one(
    snapshot: Snapshot, surveyed: Survey, bulk: BulkWrite | None = None, refused: list[RefusedRows] | None = None
) -> AppendPlan:
    """Return the plan for these series, after any that were planned in bulk. Stored strays are moved aside first."""
    snapshot, surveyed = set_strays_aside(snapshot, surveyed)
    reserved_ids = len(bulk.new_names) if bulk else 0
    return AppendPlan(snapshot, plan_writes(snapshot, surveyed, refused, reserved_ids), bulk)


def plan_writes(
    snapshot: Snapshot, surveyed: Survey, refused: list[RefusedRows] | None = None, reserved_ids: int = 0
) -> list[SeriesWrite]:
    """Return how each series joins the index. Nothing is written.

    Rows that cannot be stored raise an error, unless `refused` is given. Then they are listed there, and the other
    rows are planned. In that case every series must have `times`.
    """
    snapshot.manifest.check_changeable()
    numberer = surveyed.options.numberer()
    is_live = refused is not None
    snapshot.catalogue.look_up(series.name for series in surveyed.series)
    next_id = snapshot.manifest.next_id + reserved_ids
    longest = max(snapshot.max_length, 1)

    # For each kind of series, the last that was new and is stored as it came. Many share their length and times.
    models: dict[Hashable, tuple[Series, SeriesWrite]] = {}

    def plan_write(series: Series) -> SeriesWrite:
        values = series.values
        kind = values.shape, values.dtype, series.rate, series.start, series.times is None, series.omits_repeats
        if kind in models and _is_new_and_alike(snapshot, series, models[kind][0]):
            write = _write_like(models[kind][1], series, next_id)
        else:
            is_resampled = surveyed.options.resample is not None and series.times is not None
            write = _series_write(snapshot, series, next_id, numberer, is_resampled, is_live)
            if _is_stored_as_it_came(series, write):
                models[kind] = series, write
        series_count = next_id + write.is_new * series.count
        if not can_be_numbered(series_count, max(longest, write.listing.length)):
            raise InputError(
                f"With {series.name!r}, the count of series times the longest one's steps is too large, so the samples "
                "cannot be numbered. Check the times, or use --resample."
            )
        return write

    writes = []
    undated = []
    for series in surveyed.series:
        write = plan_write(series) if refused is None else _without_refused_rows(plan_write, series, refused)
        if write is None:
            continue
        writes.append(write)
        longest = max(longest, write.listing.length)
        if write.is_new:
            next_id += series.count
            if snapshot.settings.is_dated and not series.is_dated:
                undated.append(series.name)

    if numberer.max_gap and "max_gap" not in surveyed.options.inherited:
        _warn_if_regular(writes)
    if undated:
        if surveyed.options.rate is not None:
            raise InputError("The other series are dated, so a new one needs its --start (start=) too.")
        _log.warning("Series without a start, such as %r, get no times among dated ones.", undated[0])
    return writes


def _is_stored_as_it_came(series: Series, write: SeriesWrite) -> bool:
    """Return whether a series is new, and its plan owes nothing to its values."""
    if not write.is_new or series.values.ndim == 2 or series.omits_repeats or len(write.pieces) != 1:
        return False
    return write.pieces[0].values is series.values and not write.pieces[0].bandpass


def _is_new_and_alike(snapshot: Snapshot, series: Series, model: Series) -> bool:
    if series.times is not None and model.times is not None and not are_known_equal(series.times, model.times):
        return False
    return not snapshot.catalogue.find(series.name)


def _write_like(model: SeriesWrite, series: Series, series_id: int) -> SeriesWrite:
    """Return the plan for a new series that differs from the model's only in its name and its values."""
    like = model.listing
    listing = Listing(series_id, series.name, like.length, like.clock, tags=series.tags, ends=like.ends)
    extension = Extension(model.extension.numbered, [(0, series.values)], model.extension.replaced)
    rows = 0 if series.is_moved else series.values.size
    return SeriesWrite(listing, [Piece(series_id, 0, series.values)], extension, True, rows)


def _warn_if_regular(writes: list[SeriesWrite]) -> None:
    """Warn once that `max_gap` does not close the holes of regular series."""
    for write in writes:
        if write.listing.clock and len(write.extension.numbered.numbering.runs) > 1:
            _log.warning("--max-gap is for irregular series. %r is regular, so see --fill.", write.listing.name)
            return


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
    # Refuse far-future times in live or band-passed appends. In others they may be meant, and can be moved aside later.
    if (is_live or (stored and settings.bandpass)) and series.is_dated and len(series.values):
        refuse_strays(snapshot, series, is_live)
    listing = stored or _new_listing(snapshot, series, next_id)
    if stored:
        extension = extend(snapshot, stored, series, numberer, is_resampled)
    else:
        extension = _begin(settings, series, numberer)
    clock = extension.numbered.clock
    length = extension.numbered.numbering.stop
    pieces = _pieces(settings, listing, extension)
    if clock and not stored and series.times is None:
        clock.check_range(length)
    rows = 0 if series.is_moved else series.values.size
    ends = _ends_after(snapshot, listing, extension)
    return SeriesWrite(listing._replace(clock=clock, length=length, ends=ends), pieces, extension, not stored, rows)


def _ends_after(snapshot: Snapshot, listing: Listing, extension: Extension) -> Ends:
    """Return the ends that a series has once it is extended."""
    clock, numbering = extension.numbered
    old = listing.ends
    starts = [start for start, values in extension.stretches if len(values)]
    if listing.samples and not any(start <= old.start < stop for start, stop in extension.replaced.tolist()):
        starts.append(old.start)
    start = min(starts, default=numbering.stop)
    if clock is None:
        return Ends(start)

    keeps_start = listing.length > 0 and start >= old.start and extension.renumbered_from != 0
    earliest_time = old.earliest_time if keeps_start else clock.origin - clock.precision
    if numbering.anchors:
        anchor = np.asarray(numbering.anchors[-1][-1:])[0].tolist()
    elif not listing.length or extension.renumbered_from == 0:
        anchor = [0, clock.origin]
    elif extension.renumbered_from and (timeline := snapshot.timeline_of(listing)):
        anchor = timeline.timed_sample(extension.renumbered_from - 1)[2:]
    else:
        anchor = [old.anchor_sample, old.anchor_time]
    last_run = int(numbering.runs[-1, 1])
    follows_a_sample = numbering.stop - last_run > 1 or 0 < last_run == listing.length
    is_steady = follows_a_sample and anchor[0] < numbering.stop - 1 if numbering.rows else old.is_steady
    return Ends(start, earliest_time, anchor[0], anchor[1], is_steady)


def _without_refused_rows(
    plan_write: Callable[[Series], SeriesWrite], series: Series, refused: list[RefusedRows]
) -> SeriesWrite | None:
    """Plan the rows that no error blames, and list the others in `refused`. Returns None if no row is left."""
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
        all_times = np.asarray(times)
        raise RefusedRowsError(
            f"Series {name!r} has times outside the years 1678 to 2261. Check their unit, or leave those rows out.",
            all_times[(all_times <= -LATEST) | (all_times >= LATEST)],
        )


def _known_rate(settings: Settings, stored: Listing | None) -> Fraction:
    """Return the rate for data that has only a start: its stored series' rate, or else the index's."""
    if stored and stored.clock:
        return stored.clock.rate
    if settings.rate is None:
        raise InputError("A start needs a rate too. Give the samples a second with --rate (rate=).")
    return Fraction(settings.rate)


def _begin(settings: Settings, series: Series, numberer: Numberer) -> Extension:
    """Return the numbering and the stretches of a series that is not stored yet."""
    if not series.is_dated:
        # Among dated series, one dated 1970 would silently fall to the next removal of old data.
        rate = series.rate or (Fraction(settings.rate) if settings.rate else None)
        _check_filtered_rate(settings, series.name, rate)
        series = replace(series, rate=None if settings.is_dated else rate)
    numbered = numberer.as_new(series, settings.whole)
    clock = numbered.clock
    if series.is_dated and clock:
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
        return Listing(first_id, series.name, 0, tags=series.tags)
    # Rows without a prefix are named by their ids. Others are numbered on from the last with that prefix.
    earlier = snapshot.catalogue.runs.get(series.name)
    if not series.name:
        first_row = first_id
    elif earlier:
        first_row = (earlier[-1].first_row or 0) + earlier[-1].rows
    else:
        first_row = 0
    for name in (listing.name for listing in snapshot.catalogue if listing.first_row is None):
        prefix, row = split_row_name(name)
        if prefix == series.name and row is not None and first_row <= row < first_row + series.count:
            raise InputError(f"One of the new rows would be named {name!r}, as a stored series is. Rename the rows.")
    return Listing(first_id, series.name, 0, None, None, first_row, series.count)
