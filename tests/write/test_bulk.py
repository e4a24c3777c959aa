"""Series that are planned in bulk get what they would get one by one."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import lumberyard
from lumberyard.write.ingest import bulk, planning
from lumberyard.write.ingest.points import Points

SECOND = 10**9
START = 1_700_000_000 * SECOND


def histories(random, count):
    """Yield the times and values of series that behave in all the ways that collectors' do."""
    for number in range(36):
        step = [15 * SECOND, SECOND // 10, 600 * SECOND][number % 7 % 3]
        steps = np.full(count, step)
        kind = number % 6
        if kind == 1:  # jitter of whole milliseconds
            steps += np.diff(random.integers(-2, 3, count + 1)) * 10**6
        elif kind == 2:  # lost points
            steps *= np.where(random.random(count) < 0.06, random.integers(2, 200, count), 1)
            steps[:35] = step
        elif kind == 3:  # a change of step
            steps[45:] *= 4
        elif kind == 4:
            steps += random.integers(step // 50, size=count)
        values = random.integers(3 if number % 5 == 0 else 10**6, size=count).astype(float)
        yield START + random.integers(3) * 10**6 + steps.cumsum(), values


def contents(index):
    described = {}
    for info in index.series():
        values = index.read(info.name)
        times = info.timeline and info.timeline.times_of(np.array(info.samples)).tolist()
        clock = info.timeline and info.timeline.clock
        breaks = index.snapshot.breaks - info.id * index.snapshot.series_spacing
        own_breaks = breaks[(breaks >= 0) & (breaks < index.snapshot.series_spacing)].tolist()
        described[info.name] = info.samples, clock, times, np.nan_to_num(values, nan=-1).tolist(), own_breaks
    return described


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Make a change to two indexes, of which the second plans every series on its own. Counts the others."""
    indexes = [lumberyard.build(None, {"other": pd.Series([1.0], pd.to_datetime([START]))}, []) for _ in range(2)]
    in_bulk = []

    def planned(snapshot, batch, states):
        in_bulk.append(len(batch.names))
        return plan(snapshot, batch, states)

    def change(make):
        results = [make(indexes[0])]
        with monkeypatch.context() as patch:
            patch.setattr(bulk, "FEWEST_SERIES", 10**9)
            patch.setattr(planning, "FEWEST_SERIES", 10**9)
            results.append(make(indexes[1]))
        assert results[0] == results[1]

    plan = bulk._planned
    monkeypatch.setattr(bulk, "_planned", planned)
    return change, indexes, in_bulk


@pytest.mark.parametrize("omits_repeats", [True, False])
def test_points(both_ways, random, omits_repeats):
    change, indexes, in_bulk = both_ways
    times, values = map(np.array, zip(*histories(random, 90), strict=True))
    names = [f"cpu{{host={number}}}" for number in range(len(times))]
    sent = np.zeros(len(names), int)
    offered = 0
    while (sent < 90).any():
        stops = np.minimum(sent + random.integers(random.choice([2, 4, 14]), size=len(names)), 90)
        series, rows = ((np.arange(90) >= sent[:, None]) & (np.arange(90) < stops[:, None])).nonzero()
        order = random.permutation(len(rows))
        points = Points(names, series[order], times[series, rows][order], values[series, rows][order], omits_repeats)
        change(lambda index, points=points: index.append_points(points))
        offered += np.count_nonzero(stops > sent)
        sent = stops
    assert contents(indexes[0]) == contents(indexes[1])
    assert indexes[0].check() == []
    assert sum(in_bulk) > offered / 2


@pytest.mark.parametrize("at_once", [1, 40])
def test_a_few_late_or_missed_first_scrapes_leave_a_series_regular(both_ways, random, at_once):
    change, indexes, _ = both_ways
    delays = [
        {},
        {0: 0.003},
        {0: 8},
        {0: -15},
        {0: -15, 1: -15},
        {3: 0.004, 20: 0.003},
        {5: 0.203, 6: 0.1, 9: 1, 30: 1},
    ]
    delays += [dict(enumerate(random.random(40)))]
    names = [f"up{{job={number}}}" for number in range(len(delays) * 3)]
    seconds = np.array([[15 * row + delay.get(row, 0) for row in range(40)] for delay in delays] * 3)
    times = START + np.rint(seconds * 1000).astype(int) * 10**6
    for first in range(0, 40, at_once):
        sent = times[:, first : first + at_once].ravel()
        points = Points(names, np.arange(len(names)).repeat(at_once), sent, random.random(len(sent)), False)
        change(lambda index, points=points: index.append_points(points))
    assert contents(indexes[0]) == contents(indexes[1])
    for name, own_times, delay in zip(names, times, delays, strict=False):
        timeline = indexes[0].series_info(name).timeline
        assert timeline.clock.is_regular == (len(delay) < 40)
        assert timeline.times_of(np.flatnonzero(np.isfinite(indexes[0].read(name)))).tolist() == own_times.tolist()


def test_irregular_series_go_in_bulk_until_they_settle_on_a_step(both_ways, random):
    change, indexes, in_bulk = both_ways
    steps = random.integers(SECOND, 60 * SECOND, (12, 110))
    steps[:4, 60:] = 900 * SECOND  # a change of step, which 16 of these prove
    steps[4, 70] *= 500  # a gap
    times = START + steps.cumsum(axis=1)
    names = [f"door {number}" for number in range(12)]
    for first, stop in pairwise([0, 40, *range(41, 60), 62, 70, 73, 76, 77, 78, 85, 93, 110]):
        sent = times[:, first:stop].ravel()
        points = Points(names, np.arange(12).repeat(stop - first), sent, random.random(len(sent)), False)
        change(lambda index, points=points: index.append_points(points))
    assert in_bulk[:19] == [12] * 19
    assert contents(indexes[0]) == contents(indexes[1])
    assert [len(indexes[0].series_info(name).timeline.clock.earlier) for name in names] == [1] * 4 + [0] * 8


@pytest.mark.parametrize("fill", [None, 2])
def test_new_series_that_are_alike_share_a_plan(random, monkeypatch, fill):
    steps = {"even": np.full(50, SECOND), "erratic": random.integers(SECOND, 9 * SECOND, 50)}
    steps["holed"] = np.where(np.arange(50) == 20, 2, 1) * SECOND
    columns = [np.arange(50), np.arange(50) + 1, random.random(50), np.where(np.arange(50) == 9, np.nan, 1)]
    data = {
        f"{kind} {number}": pd.Series(values, pd.to_datetime(START + own.cumsum()))
        for kind, own in steps.items()
        for number, values in enumerate(columns)
    }
    shared = []
    write_like = planning._write_like
    monkeypatch.setattr(planning, "_write_like", lambda *arguments: shared.append(1) or write_like(*arguments))
    index = lumberyard.build(None, data, fill=fill)
    assert len(shared) == (0 if fill else 4)
    monkeypatch.setattr(planning, "_is_stored_as_it_came", lambda *_: False)
    assert contents(index) == contents(lumberyard.build(None, data, fill=fill))


def test_surveys(both_ways, random):
    change, indexes, in_bulk = both_ways
    names = list("abcdef")
    times = pd.to_datetime(START + 10 * SECOND * np.arange(40))
    change(lambda index: index.append(pd.DataFrame(np.ones((40, 6), np.float32), times, names)))
    change(lambda index: index.append({name: np.arange(3) for name in "uvwxyz"}))
    change(lambda index: index.append({name: [7, 8] for name in "abcdefuvwxyz"}))
    change(lambda index: index.append({name: [9.5] for name in names}, start=times[-1] + pd.Timedelta("30s")))
    change(lambda index: index.append({name: [1, 2] for name in names}, start="2023-12-01T00:00:03", rate=0.1))
    assert in_bulk == [6, 12, 6, 6]
    assert contents(indexes[0]) == contents(indexes[1])
    assert [one.name for one in indexes[0].series()] == ["other", *"abcdefuvwxyz"]
    assert indexes[0].check() == []


def test_a_mapping_of_many_vectors_is_read_as_a_few_are(build):
    index = build({"m": np.ones((9, 2)), "a": np.ones(9)}, [], rate=1, start="2026-03-01")
    data = {f"s{number}": [number, 2.5] if number % 2 else np.arange(3, dtype="i2") for number in range(70)}
    many = index.survey(data, start="2026-03-02")
    few = [index.survey({name: values}, start="2026-03-02").series[0] for name, values in data.items()]
    assert repr(many.series) == repr(few)
    numbered = index.survey(dict(enumerate(data.values())))
    assert [one.name for one in numbered.series] == [*map(str, range(70))]
    for name, values, cause in [("m", [1.0], "stored as 2 series"), ("a", ["x"], "holds str"), ("a", [1, [2]], "rows")]:
        with pytest.raises(lumberyard.InputError, match=cause):
            index.append(data | {name: values})
