"""Noticing when holes and gaps leave few windows, so that a poor answer is not taken for the best there is."""

import numpy as np

from lumberyard import intervals
from lumberyard.arrays import Ints
from lumberyard.search.areas import Area
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.times import iso_text

_FEW = 0.5  # of the windows that a series' samples would have without holes between them
_NAMED_SERIES, _NAMED_HOLES = 3, 3
_NOTHING = np.empty((0, 2), np.int64)


def shortage_notes(snapshot: Snapshot, areas: list[Area], length: int, allowed: Ints) -> tuple[str, ...]:
    """A sentence for each series that is short of windows, among those that have some of the `allowed` starts."""
    if snapshot.settings.whole:
        return ()
    present = _present(snapshot)
    owners = present[:, 0] // snapshot.pitch
    if not len(snapshot.breaks) and np.diff(owners).all():
        return ()
    ids, rows = np.unique(owners, return_inverse=True)
    possible = np.bincount(rows, present[:, 1] - present[:, 0]).astype(np.int64) - length + 1
    starts = np.concatenate([_NOTHING, *(area.all_ranges[:, :2] + area.all_ranges[:, 2:] for area in areas)])
    left = np.bincount(ids.searchsorted(starts[:, 0] // snapshot.pitch), starts[:, 1] - starts[:, 0], len(ids))
    _, chosen = intervals.overlaps((ids[:, None] + np.arange(2)) * snapshot.pitch, allowed)
    short = np.intersect1d(np.flatnonzero(left < _FEW * possible), chosen)

    notes = [
        f"Holes leave {int(left[row]):,} of {possible[row]:,} windows of {length:,} samples in "
        + _describe(snapshot, int(ids[row]), present[rows == row])
        for row in short[:_NAMED_SERIES]
    ]
    if len(short) > _NAMED_SERIES:
        notes.append(f"The same goes for {len(short) - _NAMED_SERIES:,} more series.")
    remedy = "--fill, --max-gap or --resample" if len(snapshot.breaks) else "--fill or --resample"
    return (*notes, f"Use a shorter pattern, or build with {remedy}.") if notes else ()


def _present(snapshot: Snapshot) -> Ints:
    """The places of the samples that are not missing, as a set of intervals."""
    parts = [_NOTHING]
    for segment in snapshot.segments:
        spans = segment.spans(Traffic())
        positions = np.column_stack([spans.positions, spans.positions + spans.lengths])
        pieces, rows = intervals.overlaps(positions, intervals.complement(segment.contents(Traffic()).missing))
        parts.append(pieces + (snapshot.places_of(spans) - positions)[rows])
    return intervals.union(np.concatenate(parts))


def _describe(snapshot: Snapshot, series_id: int, present: Ints) -> str:
    def when(place: int) -> str:
        sample = place - series_id * snapshot.pitch
        time = snapshot.label_of(series_id, sample)[1]
        return f"sample {sample:,}" if time is None else iso_text(time)

    breaks = snapshot.breaks[slice(*snapshot.breaks.searchsorted([present[0, 0] + 1, present[-1, 1]]))]
    afters, befores = np.sort(np.append(present[1:, 0], breaks)), np.sort(np.append(present[:-1, 1], breaks))
    longest = (np.append(befores, present[-1, 1]) - np.append(present[0, 0], afters)).max()
    named = zip(befores[:_NAMED_HOLES].tolist(), afters.tolist(), strict=False)
    holes = "; ".join(f"{when(before - 1)} to {when(after)}" for before, after in named)
    more = f"; and {len(afters) - _NAMED_HOLES:,} more" if len(afters) > _NAMED_HOLES else ""
    name = snapshot.label_of(series_id, 0)[0]
    return f"{name!r}, whose longest unbroken stretch has {longest:,}. They lie from {holes}{more}."
