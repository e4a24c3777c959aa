"""One point from a wrong clock neither blinds its series nor is lost."""

import time

import numpy as np
import pandas as pd
import pytest
import signals

import lumberyard
from lumberyard import InputError
from lumberyard._util.times import iso_text
from lumberyard.watching import Watcher
from lumberyard.write.ingest.points import Point

SECOND = 10**9
YEAR = 365 * 86_400 * SECOND
START = (int(time.time()) - 86_400) * SECOND
STRAY = START + 9 * YEAR + 7 * SECOND
ASIDE = f"a (dated {iso_text(STRAY)})"


def timed(times, values):
    return pd.Series(values, pd.to_datetime(np.asarray(times)), name="a")


@pytest.fixture
def rows(random):
    return timed(START + np.arange(300) * 15 * SECOND, signals.walk(random, 300))


def points_of(rows):
    return [Point("a", time.value, value) for time, value in rows.items()]


@pytest.mark.parametrize("stored", [0, 1, 100])
def test_a_live_stray_is_refused_alone(build, rows, stored):
    index = build({"a" if stored else "b": rows[: stored or 1]})
    added, reasons = index.append_points([Point("a", STRAY, 1), *points_of(rows[stored:])])
    assert (added.samples, list(reasons)) == (300 - stored, [0])
    assert "over a day in the future" in reasons[0]
    assert index.read("a").tolist() == rows.tolist()
    assert index.append_points([Point("another", STRAY, 1)])[1] == {}


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize("stored", [0, 1, 2, 100])
@pytest.mark.parametrize("size", [1, 100])
def test_a_stored_stray_is_moved_aside_when_its_series_goes_on(build, rows, stored, size, is_live):
    index = build(pd.concat([rows[:stored], timed([STRAY], [42.0])]))
    for first in range(stored, stored + 40, size):
        batch = rows[first : first + size]
        added = index.append_points(points_of(batch))[0] if is_live else index.append(batch)
        assert added.samples == len(batch)
    expected = rows[: stored + max(size, 40)]
    assert index.read("a").tolist() == expected.tolist()
    assert index.search(expected.to_numpy()[-20:])[0].time == expected.index[-20]
    assert index.read(ASIDE).tolist() == [42]
    assert index.series_info(ASIDE).timeline.time_of(0) == np.datetime64(STRAY, "ns")
    assert index.check() == []
    assert index.remove(ASIDE).samples == -1


def test_a_stray_can_be_removed(build, rows):
    index = build(pd.concat([rows[:100], timed([STRAY], [42.0])]))
    assert index.remove("a", since=np.datetime64(STRAY, "ns")).samples == -1
    index.append(rows[100:])
    assert [one.name for one in index.series()] == ["a"]
    assert index.read("a").tolist() == rows.tolist()


@pytest.mark.parametrize("is_stored_first", [True, False])
def test_a_watch_keeps_reporting(tmp_path, rows, random, is_stored_first):
    pattern = signals.walk(random, 20)
    for start in (30, 90, 150):
        rows.iloc[start : start + 20] = pattern
    index = lumberyard.build(tmp_path, rows[:100])
    if is_stored_first:
        index.append(timed([STRAY], [42.0]))
    watcher = Watcher(index, pattern, min_correlation=0.9999)
    index.append(timed([STRAY], [42.0]))
    found = watcher.poll()
    for first in range(100, 300, 25):
        index.append(rows[first : first + 25])
        found += watcher.poll()
    assert [one.start for one in found] == [90, 150]


def test_a_band_passed_series_takes_real_appends(build, rows):
    band = (0.001, 0.01)
    index = build(rows[:100], bandpass=band)
    with pytest.raises(InputError, match="over a day in the future"):
        index.append(timed([STRAY], [42.0]))
    index.append(rows[100:])
    np.testing.assert_allclose(index.read("a"), build(rows, bandpass=band).read("a"), atol=1e-12)

    holding = build(pd.concat([rows[:100], timed([STRAY], [42.0])]), bandpass=band)
    assert holding.append(rows[100:]).samples == 200
    np.testing.assert_allclose(holding.read("a"), build(rows, bandpass=band).read("a"), atol=1e-12)


def test_archives_with_shifted_years_and_forecasts_are_no_strays(build, rows):
    shifted = rows.shift(freq=pd.Timedelta(days=77 * 365))
    index = build(shifted[100:200])
    index.append(shifted[:100])
    assert index.append_points(points_of(shifted[200:]))[1] == {}
    assert index.read("a").tolist() == rows.tolist()

    days = timed(START + np.arange(-50, 9) * 86_400 * SECOND, np.arange(59.0))
    index = build(days[:49])
    assert index.append_points(points_of(days[53:]))[1] == {}
    index.append(days[49:53])
    assert index.read("a").tolist() == days.tolist()


def test_a_clock_that_sticks_at_one_wrong_date_twice_loses_nothing(tmp_path):
    def row(time, value):
        return pd.Series([float(value)], pd.to_datetime([time]), name="a")

    times = pd.date_range("2024-01-01", periods=102, freq="min")
    index = lumberyard.build(tmp_path, pd.Series(np.arange(100.0), times[:100], name="a"), [16])
    for number in (100, 101):
        index.append(row("2106-02-07", -number))
        assert index.append(row(times[number], number)).samples == 1
    stored = [index.read(series.name).tolist() for series in index.series()]
    assert stored == [list(range(102)), [-100], [-101]]


def test_a_stray_that_is_sent_again_is_moved_to_the_same_series(tmp_path, rows):
    stray = timed([STRAY], [42.0])
    index = lumberyard.build(tmp_path, pd.concat([rows[:100], stray]), [16])
    index.append(pd.concat([rows[:200], stray]))
    index.append(rows)
    assert {series.name: index.read(series.name).tolist() for series in index.series()} == {
        "a": rows.tolist(),
        ASIDE: [42],
    }
