"""Appending single points of many series, as collectors send them. Each point is stored or refused on its own."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lumberyard.readers import Intake, ReadOptions
from lumberyard.series import Series
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.times import iso_text
from lumberyard.write.admission import Arrival, admit
from lumberyard.write.refusals import RefusedRows


class Point(NamedTuple):
    name: str
    time: int  # nanoseconds since 1970
    value: float


def admit_points(snapshot: Snapshot, points: Sequence[Point]) -> tuple[list[Arrival], dict[int, str]]:
    """Return what can be stored, and the reason for each refused point by its position in `points`.

    Of several values for one time, the first counts, as it would if they came in separate appends.
    """
    values_of = defaultdict[str, dict[int, float]](dict)
    reasons = {}
    for position, (name, time, value) in enumerate(points):
        first = values_of[name].setdefault(time, value)
        if math.isnan(first):
            values_of[name][time] = value
        elif value != first and not math.isnan(value):
            reasons[position] = f"Series {name!r} was sent two values for {iso_text(time)}: {first}, and then {value}."

    refused = list[RefusedRows]()
    series = [_in_time_order(name, values) for name, values in values_of.items()]
    arrivals = admit(snapshot, Intake(series, ReadOptions()), refused)

    reason_at = {(rows.name, time): rows.reason for rows in refused for time in rows.times.tolist()}
    for position, (name, time, _) in enumerate(points):
        if (name, time) in reason_at:
            reasons.setdefault(position, reason_at[name, time])
    return arrivals, reasons


def _in_time_order(name: str, value_at: dict[int, float]) -> Series:
    times = sorted(value_at)
    return Series(name, np.array([value_at[time] for time in times], np.float64), np.array(times, np.int64))
