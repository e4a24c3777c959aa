"""Coverage warnings: noticing when holes hide windows, so that a poor answer is not taken for the best there is."""

from collections.abc import Sequence

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.times import iso_text
from lumberyard.search.scope.alignment import Alignment
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.snapshot import Snapshot

_FEW_WINDOWS = 0.5  # of the windows that a series' samples would have without holes between them
_NAMED_SERIES = 3
_NAMED_HOLES = 3
_NOTHING = np.empty((0, 2), np.int64)


class Tally:
    """How many samples and windows each series has in some segments, and which series those leave short of windows.

    It adds to an `earlier` tally, and works only on the series that are in its own segments.
    """

    def __init__(
        self, snapshot: Snapshot, length: int, present: Ints, window_sets: list[WindowSet], earlier: "Tally | None"
    ) -> None:
        spacing = snapshot.series_spacing
        self.present = np.asfortranarray(present)  # the global offsets of the samples that are not missing
        self.parts: list[Tally] = [*earlier.parts, earlier] if earlier else []
        owners = present[:0, 0] if snapshot.settings.whole else present[:, 0] // spacing
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        self._ids = owners[firsts]
        self._counts = np.zeros((2, len(firsts)), np.int64)  # of each series' samples, and of its windows
        if len(firsts):
            self._counts[0] = np.add.reduceat(present[:, 1] - present[:, 0], firsts)
            starts = np.concatenate([_NOTHING, *(window_set.global_ranges for window_set in window_sets)])
            np.add.at(self._counts[1], self._ids.searchsorted(starts[:, 0] // spacing), starts[:, 1] - starts[:, 0])
        samples, windows = self.counts_of(self._ids)
        self.short: Ints = self._ids[windows < _FEW_WINDOWS * (samples - length + 1)]
        if earlier and len(earlier.short):
            self.short = np.union1d(np.setdiff1d(earlier.short, self._ids), self.short)

    def counts_of(self, ids: Ints) -> Ints:
        """Return the numbers of these series' samples and of their windows, with those of the earlier tallies."""
        counts = np.zeros((2, len(ids)), np.int64)
        for part in (*self.parts, self):
            if len(part._ids):
                columns = part._ids.searchsorted(ids, "right") - 1
                counts += part._counts[:, columns] * (part._ids[columns] == ids)
        return counts

    def present_in(self, series_id: int, spacing: int) -> Ints:
        whole_series = np.array([[series_id, series_id + 1]]) * spacing
        parts = [intervals.overlaps(whole_series, part.present)[0] for part in (*self.parts, self)]
        return intervals.union(np.concatenate(parts))


def hole_notes(snapshot: Snapshot, tally: Tally, length: int, breaks: Ints, allowed: Ints) -> tuple[str, ...]:
    """Return a sentence for each series that holes leave short of windows, among those with `allowed` starts."""
    if not len(tally.short):
        return ()
    spacing = snapshot.series_spacing
    _, chosen = intervals.overlaps((tally.short[:, None] + np.arange(2)) * spacing, allowed)
    ids = tally.short[np.unique(chosen)]
    samples, left = tally.counts_of(ids)
    possible = samples - length + 1
    if len(breaks):  # some of them may be changes of step, which are no holes
        for row in np.flatnonzero(snapshot.catalogue.states(ids)["has_eras"]).tolist():
            present = tally.present_in(ids[row], spacing)
            if (windows := _windows_within_steps(snapshot, int(ids[row]), present, length)) is not None:
                possible[row] = windows
    short = np.flatnonzero(left < _FEW_WINDOWS * possible)

    notes = [
        f"Holes leave {int(left[row]):,} of {possible[row]:,} windows of {length:,} samples in "
        + _describe(snapshot, int(ids[row]), tally.present_in(ids[row], spacing), breaks)
        for row in short[:_NAMED_SERIES]
    ]
    if len(short) > _NAMED_SERIES:
        notes.append(f"The same goes for {len(short) - _NAMED_SERIES:,} more series.")
    remedy = "--fill, --max-gap or --resample" if len(breaks) else "--fill or --resample"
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
        # A lag may put a key before its series' first sample.
        origins = (hidden[:, 0] + snapshot.max_length) // snapshot.series_spacing * snapshot.series_spacing
        rows = alignment.rows_of(np.maximum(hidden[:, 0], origins))
        ids = alignment.ids[rows, channel]
        for series_id in dict.fromkeys(ids.tolist()):
            series_count += 1
            if len(notes) < _NAMED_SERIES:
                hidden_starts = (hidden + alignment.shifts(rows, channel)[:, None])[ids == series_id]
                stretches = [(first, stop + length - 2) for first, stop in hidden_starts[:_NAMED_HOLES].tolist()]
                notes.append(
                    f"Channel {snapshot.label_of(series_id, 0)[0]!r} lacks samples where others have them, so "
                    f"{int(np.diff(hidden_starts).sum()):,} windows cannot match: from "
                    f"{_listed(snapshot, series_id, stretches, len(hidden_starts))}."
                )
    if series_count > len(notes):
        notes.append(f"The same goes for {series_count - len(notes):,} more channels.")
    return (*notes, "To search those stretches, leave that channel out of the pattern.") if notes else ()


def _describe(snapshot: Snapshot, series_id: int, present: Ints, breaks: Ints) -> str:
    """Return the end of a note: a series' name, its longest unbroken stretch, and where its first holes are."""
    breaks = breaks[slice(*breaks.searchsorted([present[0, 0] + 1, present[-1, 1]]))]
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
