"""Finding the irregular series in a batch whose new rows cannot prove a change of step.

A change is proved by a run of steps that are alike. If a few new rows end such a run, it holds the series' last stored
steps too. Where two of those differ, there is no such run, and the rows simply follow the others.
"""

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard.snapshot.anchors import anchors_of
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.changes import PROOF, TOLERANCE
from lumberyard.timing.steps import SETTLED
from lumberyard.write.ingest.batch import Batch

_MOST_ROWS = PROOF // 2  # new rows of one series
_LAST_STEPS = PROOF - _MOST_ROWS  # stored steps that lie in any run which those rows end
_WIDEST_RUN = (1 + TOLERANCE) / (1 - TOLERANCE) * 1.001  # the longest step of a run over its shortest


def stays_erratic(snapshot: Snapshot, batch: Batch, fields: Array, elapsed: Ints, is_asked: Array) -> Array:
    """Return whether each series is one of those asked about, and goes on as irregularly as before.

    `elapsed` is the time from the row or sample before each row.
    """
    is_erratic = is_asked & (fields["max_gap"] > 0) & (fields["length"] >= SETTLED) & fields["has_anchors"]
    is_erratic &= (batch.counts <= _MOST_ROWS) & batch.in_all_rows(elapsed > 0) & (not batch.omits_repeats)
    positions = np.flatnonzero(is_erratic)
    if len(positions):
        positions = positions[fields["id"][positions].argsort()]
        steps = np.diff(_last_times(snapshot, fields.take(positions)))
        is_erratic[positions] = np.fmax.reduce(steps, axis=1) > _WIDEST_RUN * np.fmin.reduce(steps, axis=1)
    return is_erratic


def _last_times(snapshot: Snapshot, fields: Array) -> Array:
    """Return a row for each series, with the times of its last samples before its end. It is NaN without an anchor."""
    ids = fields["id"]
    last_times = fields["last_time"]
    owners, samples, times = anchors_of(snapshot.anchor_tables, ids, (int(last_times.min()), int(last_times.max()))).T
    rows = ids.searchsorted(owners)
    columns = samples - (fields["length"] - _LAST_STEPS - 1)[rows]
    (recent,) = (columns >= 0).nonzero()
    matrix = np.full((len(ids), _LAST_STEPS + 1), np.nan)
    matrix[rows[recent], columns[recent]] = times[recent] - last_times[rows[recent]]
    return matrix
