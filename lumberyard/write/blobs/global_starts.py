"""Keeping the global index true to the samples: a window that loses one is no longer covered, whatever follows."""

from dataclasses import replace

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Ints
from lumberyard.global_index.numbering import pack_starts
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store.global_record import GlobalRecord
from lumberyard.write.transaction import new_key


def runs_without(snapshot: Snapshot, global_ranges: Ints) -> tuple[GlobalRecord, ...]:
    """Return the runs' records without the windows that have any of these samples. A run with none left is dropped."""
    records = []
    for run in snapshot.global_runs:
        left, _ = intervals.overlaps(run.starts, intervals.complement(run.shape.starts_touching(global_ranges)))
        if np.array_equal(left, run.starts):
            records.append(run.record)
        elif len(left):
            records.append(covering(snapshot, run.record, left))
    return tuple(records)


def covering(snapshot: Snapshot, record: GlobalRecord, starts: Ints) -> GlobalRecord:
    """Write the set of the windows that a run covers, and return its record with that."""
    blob = snapshot.store.write(new_key("starts"), [pack_starts(starts, snapshot.series_spacing)])
    return replace(record, starts=blob)
