"""Appending single points of many series, as collectors send them. Each point is stored or refused on its own."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.times import iso_text
from lumberyard.readers import ReadOptions, Survey
from lumberyard.series import Series
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.write.ingest.planning import SeriesWrite, plan_writes
from lumberyard.write.ingest.refusals import RefusedRows
from lumberyard.write.ingest.strays import set_strays_aside


class Point(NamedTuple):
    name: str
    time: int  # nanoseconds since 1970
    value: float


def plan_point_writes(
    snapshot: Snapshot, points: Sequence[Point]
) -> tuple[Snapshot, list[SeriesWrite], dict[int, str]]:
    """Return the snapshot to append to, what can be stored, and why each other point is refused, by its number.

    Of several values for one time, the first counts, as it would if they came in separate appends.

    The build's `resample`, `fill` and `max_gap` do not apply. A stored mean cannot take in one more point, and a filled
    hole would refuse a point that comes late, so points are stored as they are.
    """
    values_of = defaultdict[str, dict[int, float]](dict)
    reasons = {}
    for number, (name, time, value) in enumerate(points):
        first = values_of[name].setdefault(time, value)
        if math.isnan(first):
            values_of[name][time] = value
        elif value != first and not math.isnan(value):
            reasons[number] = f"Series {name!r} was sent two values for {iso_text(time)}: {first}, and then {value}."

    refused = list[RefusedRows]()
    series = [_in_time_order(name, values) for name, values in values_of.items()]
    snapshot, surveyed = set_strays_aside(snapshot, Survey(series, ReadOptions()))
    series_writes = plan_writes(snapshot, surveyed, refused)

    reason_at = {(rows.name, time): rows.reason for rows in refused for time in rows.times.tolist()}
    for number, (name, time, _) in enumerate(points):
        if (name, time) in reason_at:
            reasons.setdefault(number, reason_at[name, time])
    return snapshot, series_writes, reasons


def _in_time_order(name: str, value_at: dict[int, float]) -> Series:
    times = sorted(value_at)
    values = np.array([value_at[time] for time in times], np.float64)
    return Series(name, values, np.array(times, np.int64), omits_repeats=True)
