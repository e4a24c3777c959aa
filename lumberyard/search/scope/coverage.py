"""Coverage warnings: noticing when holes hide windows, so that a poor answer is not taken for the best there is."""

from collections.abc import Sequence

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.times import iso_text
from lumberyard.search.scope.alignment import Alignment
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic

_FEW_WINDOWS = 0.5  # of the windows that a series' samples would have without holes between them
_NAMED_SERIES = 3
_NAMED_HOLES = 3
_NOTHING = np.empty((0, 2), np.int64)


def hole_notes(snapshot: Snapshot, window_sets: list[WindowSet], length: int, allowed: Ints) -> tuple[str, ...]:
    """Return a sentence for each series that holes leave short of windows, among those with `allowed` starts."""
    if snapshot.settings.whole:
        return ()
    present = _present(snapshot)
    owners = present[:, 0] // snapshot.series_spacing
    if not len(snapshot.breaks) and np.diff(owners).all():
        return ()
    ids, rows = np.unique(owners, return_inverse=True)
    possible = np.bincount(rows, present[:, 1] - present[:, 0]).astype(np.int64) - length + 1
    starts = np.concatenate([_NOTHING, *(window_set.global_ranges for window_set in window_sets)])
    left = np.bincount(ids.searchsorted(starts[:, 0] // snapshot.series_spacing), starts[:, 1] - starts[:, 0], len(ids))
    _, chosen = intervals.overlaps((ids[:, None] + np.arange(2)) * snapshot.series_spacing, allowed)
    short = np.intersect1d(np.flatnonzero(left < _FEW_WINDOWS * possible), chosen)

    if len(snapshot.breaks):  # some of them may be changes of step, which are no holes
        for row in short.tolist():
            if (windows := _windows_within_steps(snapshot, int(ids[row]), present, length)) is not None:
                possible[row] = windows
        short = short[left[short] < _FEW_WINDOWS * possible[short]]

    notes = [
        f"Holes leave {int(left[row]):,} of {possible[row]:,} windows of {length:,} samples in "
        + _describe(snapshot, int(ids[row]), present[rows == row])
        for row in short[:_NAMED_SERIES]
    ]
    if len(short) > _NAMED_SERIES:
        notes.append(f"The same goes for {len(short) - _NAMED_SERIES:,} more series.")
    remedy = "--fill, --max-gap or --resample" if len(snapshot.breaks) else "--fill or --resample"
    return (*notes, f"Use a shorter pattern, or build with {remedy}.") if notes else ()


def _windows_within_steps(snapshot: Snapshot, series_id: int, present: Ints, length: int) -> int | None:
    """Return how many windows a series that changed its step would have without holes, or None if it never did."""
    steps = snapshot.steps_of(snapshot.catalogue.listing_of(series_id))
    if len(steps) < 2:
        return None
    eras = np.array([(samples.start, samples.stop) for samples, _ in steps]) + series_id * snapshot.series_spacing
    pieces, rows = intervals.overlaps(eras, present)
    return int((np.bincount(rows, pieces[:, 1] - pieces[:, 0]) - length + 1).clip(0).sum())


def channel_notes(
    snapshot: Snapshot, window_sets: list[WindowSet], alignment: Alignment, lags: Sequence[int], allowed: Ints
) -> tuple[str, ...]:
    """Return a sentence for each channel whose holes hide windows that other channels have."""
    if snapshot.settings.whole or not window_sets:
        return ()
    length = window_sets[0].length
    windows = intervals.union(np.concatenate([window_set.global_ranges for window_set in window_sets]))
    keys = [alignment.keys_in(windows, channel)[0] for channel in range(alignment.ids.shape[1])]
    in_any = intervals.union(np.concatenate(keys))
    # At the ends of a recording, the lags alone leave some channels without windows.
    spread = min(max(lags, default=0) - min(lags, default=0), snapshot.max_length)
    inner = intervals.union(in_any, bridge=snapshot.max_length - length) + np.array([spread, -spread])
    in_any, _ = intervals.overlaps(inner, in_any)

    notes: list[str] = []
    series_count = 0
    for channel, channel_keys in enumerate(keys):
        hidden, _ = intervals.overlaps(in_any, intervals.complement(channel_keys))
        hidden, _ = intervals.overlaps(hidden[hidden[:, 1] - hidden[:, 0] >= length], allowed)
        groups = alignment.group_of((hidden[:, 0] + snapshot.max_length) // snapshot.series_spacing)
        for group in np.unique(groups).tolist():
            series_count += 1
            if len(notes) < _NAMED_SERIES:
                series_id = int(alignment.ids[group, channel])
                hidden_starts = hidden[groups == group] + alignment.shifts(np.array([group]), channel)
                stretches = [(first, stop + length - 2) for first, stop in hidden_starts[:_NAMED_HOLES].tolist()]
                notes.append(
                    f"Channel {snapshot.label_of(series_id, 0)[0]!r} lacks samples where others have them, so "
                    f"{int(np.diff(hidden_starts).sum()):,} windows cannot match: from "
                    f"{_listed(snapshot, series_id, stretches, len(hidden_starts))}."
                )
    if series_count > len(notes):
        notes.append(f"The same goes for {series_count - len(notes):,} more channels.")
    return (*notes, "To search those stretches, leave that channel out of the pattern.") if notes else ()


def _present(snapshot: Snapshot) -> Ints:
    """Return the global offsets of the samples that are not missing, as a set of intervals."""
    parts = [_NOTHING]
    for segment in snapshot.segments:
        spans = segment.spans(Traffic())
        positions = np.column_stack([spans.positions, spans.positions + spans.lengths])
        pieces, rows = intervals.overlaps(positions, intervals.complement(segment.contents(Traffic()).missing))
        parts.append(pieces + (snapshot.global_ranges_of(spans) - positions)[rows])
    return intervals.union(np.concatenate(parts))


def _describe(snapshot: Snapshot, series_id: int, present: Ints) -> str:
    """Return the end of a note: a series' name, its longest unbroken stretch, and where its first holes are."""
    breaks = snapshot.breaks[slice(*snapshot.breaks.searchsorted([present[0, 0] + 1, present[-1, 1]]))]
    hole_starts = np.sort(np.append(present[:-1, 1], breaks))
    hole_stops = np.sort(np.append(present[1:, 0], breaks))
    longest = (np.append(hole_starts, present[-1, 1]) - np.append(present[0, 0], hole_stops)).max()
    named = list(zip((hole_starts[:_NAMED_HOLES] - 1).tolist(), hole_stops.tolist(), strict=False))
    holes = _listed(snapshot, series_id, named, len(hole_stops))
    name = snapshot.label_of(series_id, 0)[0]
    return f"{name!r}, whose longest unbroken stretch has {longest:,}. They lie from {holes}."


def _listed(snapshot: Snapshot, series_id: int, stretches: Sequence[tuple[int, int]], count: int) -> str:
    """Return the first few of `count` stretches as text, given the global offsets of their two ends."""

    def when(global_offset: int) -> str:
        sample = global_offset - series_id * snapshot.series_spacing
        time = snapshot.label_of(series_id, sample)[1]
        return f"sample {sample:,}" if time is None else iso_text(time)

    more = f"; and {count - len(stretches):,} more" if count > len(stretches) else ""
    return "; ".join(f"{when(first)} to {when(last)}" for first, last in stretches) + more
