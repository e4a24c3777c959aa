"""Choosing times in many series, whose listings would take longer to read than the search itself."""

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard._util.grouping import distinct_rows
from lumberyard._util.times import Moment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.moments import skipped_note

_TIMING_FIELDS = ("length", "origin", "samples", "seconds", "precision")


def starts_in_many(
    snapshot: Snapshot, ids: Ints | None, since: Moment | None, until: Moment | None, length: int
) -> tuple[Ints, tuple[str, ...]]:
    """Return the global offsets of the windows between two moments, in these single series or else in all.

    Series that are sent together mostly have one clock and length, so the moments are looked up in one of each kind.
    Also returns a note if some series lack such times.
    """
    spacing = snapshot.series_spacing
    if ids is not None and since is None and until is None:
        return intervals.union(ids[:, None] * spacing + np.array([0, spacing - length + 1])), ()
    catalogue = snapshot.catalogue
    states = catalogue.states(ids)
    ids = states["id"]
    own_ids = np.where(states["has_anchors"] | states["has_eras"], ids, -1)
    firsts, kinds = distinct_rows(np.column_stack([*(states[name] for name in _TIMING_FIELDS), own_ids]))
    ranges = snapshot.ranges_between(catalogue.listings_of(ids[firsts]), since, until)
    ends = np.array([(min(one.start, spacing), min(one.stop, spacing)) if one else (0, 0) for one in ranges], np.int64)
    starts = ids[:, None] * spacing + ends[kinds] - np.array([0, length - 1])
    skipped = ids[np.array([samples is None for samples in ranges])[kinds]]
    notes = (skipped_note(catalogue.names_of(skipped)),) if len(skipped) else ()
    return intervals.union(starts[starts[:, 1] > starts[:, 0]]), notes
