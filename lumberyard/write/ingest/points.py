"""Appending single points of many series, as collectors send them. Each point is stored or refused on its own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard._util.times import iso_text
from lumberyard.readers import Survey
from lumberyard.series import Series
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.write.ingest.batch import Batch
from lumberyard.write.ingest.bulk import plan_bulk
from lumberyard.write.ingest.planning import AppendPlan, fetch_catalogue, plan_one_by_one
from lumberyard.write.ingest.refusals import RefusedRows


class Point(NamedTuple):
    name: str
    time: int  # nanoseconds since 1970
    value: float


class Points(NamedTuple):
    """Points of many series, as columns and in any order."""

    names: Sequence[str]  # distinct
    series: Ints  # for each point, the position of its series in `names`
    times: Ints  # nanoseconds since 1970
    values: Floats
    omits_repeats: bool = True  # their sender may leave out unchanged values

    @classmethod
    def of(cls, points: Iterable[Point], omits_repeats: bool = True) -> "Points":
        names, times, values = list(zip(*points, strict=True)) or ((), (), ())
        positions = {name: position for position, name in enumerate(dict.fromkeys(names))}
        series = np.fromiter(map(positions.__getitem__, names), np.int64, len(names))
        return cls(list(positions), series, np.array(times, np.int64), np.array(values, np.float64), omits_repeats)


def plan_points(snapshot: Snapshot, points: Points) -> tuple[AppendPlan, dict[int, str]]:
    """Return the plan for the points that can be stored, and why each other point is refused, by its number.

    Of several values for one time, the first that is not NaN counts, as it would if they came in separate appends.

    The build's `resample`, `fill` and `max_gap` do not apply. A stored mean cannot take in one more point, and a filled
    hole would refuse a point that comes late, so points are stored as they are.
    """
    order = np.lexsort((np.isnan(points.values), points.times, points.series))
    series = points.series[order]
    times = points.times[order]
    values = points.values[order]
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = (series[1:] != series[:-1]) | (times[1:] != times[:-1])
    first_values = values[is_first][is_first.cumsum() - 1]
    reasons = {
        int(order[row]): f"Series {points.names[series[row]]!r} was sent two values for {iso_text(int(times[row]))}: "
        f"{first_values[row]}, and then {values[row]}."
        for row in np.flatnonzero((values != first_values) & ~np.isnan(values))
    }

    counts = np.bincount(series[is_first], minlength=len(points.names))
    batch = Batch(points.names, counts, values[is_first], times[is_first], omits_repeats=points.omits_repeats)
    fetch_catalogue(snapshot)
    bulk, is_planned = plan_bulk(snapshot, batch)
    positions = {points.names[position]: position for position in np.flatnonzero(~is_planned & (counts > 0)).tolist()}
    others = [_series_of(batch, position) for position in positions.values()]
    refused = list[RefusedRows]()
    plan = plan_one_by_one(snapshot, Survey(others), bulk, refused)

    for name, refused_times, reason in refused:
        rows = slice(*series.searchsorted([positions[name], positions[name] + 1])) if name in positions else slice(0)
        for number in order[rows][np.isin(times[rows], refused_times)].tolist():
            reasons.setdefault(number, reason)
    return plan, dict(sorted(reasons.items()))


def _series_of(batch: Batch, position: int) -> Series:
    assert batch.times is not None
    rows = slice(batch.edges[position], batch.edges[position + 1])
    return Series(batch.names[position], batch.values[rows], batch.times[rows], omits_repeats=batch.omits_repeats)
