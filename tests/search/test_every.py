"""Matches that start only once in a period."""

from datetime import timedelta

import naive
import numpy as np
import polars
import pytest
import signals
from helpers import TINY

from lumberyard import InputError


def check(matches, data, pattern, allowed, **choice):
    profiles = {number: naive.profile(values, pattern) for number, values in enumerate(data)}
    for distances, _ in profiles.values():
        distances[~np.isin(np.arange(len(distances)), allowed)] = np.inf
    naive.check_choice(matches, profiles, len(pattern), 1, **choice)


@pytest.mark.slow
@pytest.mark.parametrize("period", [1, 2, 7, 48, 5000, 10**30])
@pytest.mark.parametrize("kind", [signals.walk, signals.missing, signals.flat_stretches])
def test_periods_of_samples(build, random, kind, period):
    data = [kind(random, 90_000), kind(random, 3000)]
    index, pattern = build(dict(zip("ab", data, strict=True)), [48], segment_samples=50_000), signals.walk(random, 48)
    check(index.search(pattern, every=period), data, pattern, range(0, 90_000, period))
    check(index.search(pattern, every=period, since=11), data, pattern, range(11, 90_000, period))
    check(index.search(pattern, every=period, until=2000), data, pattern, range(0, 2000 - 47, period))


@pytest.mark.parametrize("every", ["2min", timedelta(minutes=2), np.timedelta64(120 * 10**9, "ns"), 360])
def test_a_pattern_from_the_index_sets_the_phase(build, random, every):
    values = signals.walk(random, 20_000)
    index = build({"a": values}, rate=3, start="2026-03-01T10:00:07", **TINY)
    matches = index.search_like("a", 1001, "+20s", k=99, every=every)
    check(matches, [values], values[1001:1061], range(1001 % 360, 20_000, 360), k=99, like=(0, 1001))


def test_days_begin_at_the_zones_midnight_and_not_after_a_gap(build, random):
    steps = random.integers(20, 40, 1000)
    steps[150] = 2000
    times = polars.Series(np.datetime64("2026-03-20T00:00", "us") + steps.cumsum() * np.timedelta64(1, "m"))
    local = times.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin")
    index = build(polars.DataFrame({"time": local, "a": signals.walk(random, 1000)}), zone="Europe/Berlin")
    is_first = local.dt.date().is_first_distinct() & (local.dt.hour() < 5)
    expected = [start for start in np.flatnonzero(is_first).tolist() if 0 < start <= 996 and not 147 <= start < 150]
    assert sorted(index.search(signals.walk(random, 4), k=999, every="1d").starts) == expected


@pytest.mark.parametrize(
    ("every", "cause"),
    [
        (0, "whole number"),
        (2.5, "whole number"),
        ("48", "whole number"),
        ("daily", "no length of time"),
        ("1ns", "over"),
    ],
)
def test_a_bad_period(build, random, every, cause):
    with pytest.raises(InputError, match=cause):
        build(signals.walk(random, 99), rate=1).search(np.arange(4), every=every)


def test_a_time_needs_a_clock_and_a_period_needs_windows(build, random):
    index = build({"a": signals.walk(random, 99)})
    with pytest.raises(InputError, match="no times"):
        index.search(np.arange(4), every="1d")
    with pytest.raises(InputError, match="no times"):
        index.search_like("a", 0, "+1d")
    with pytest.raises(InputError, match="Whole series"):
        build(np.eye(4), whole=True).search(np.arange(4), every=2)


@pytest.mark.parametrize("like", ["60:90", "60..150", "60..+90", "2024-01-01T01:00:00..+90min", "2014-12-25:60..150"])
def test_a_lone_series_needs_no_name(run, random, like):
    np.save("2014-12-25", signals.walk(random, 999))
    run("build", "index", "2014-12-25.npy", "--rate", "1/60", "--start", "2024-01-01")
    assert run("query", "index", "--like", like).stdout == run("query", "index", "--like", "2014-12-25:60:90").stdout
    run("append", "index", "2014-12-25.npy", "--name", "other")
    assert "Name the series" in run("query", "index", "--like", "60:90", fails=True).stderr


def test_far_and_odd_moments(build, random):
    pattern, hourly = signals.walk(random, 8), {"a": signals.walk(random, 3000)}
    index = build(hourly, rate="1/3600", start="1969-12-01T00:00Z", zone="-05:00")
    assert set(index.search(pattern, every=7, since=np.datetime64("1970-01-01")).starts % 7) == {31 * 24 % 7}
    assert set(index.search(pattern, every="1d", since="0001-01-01T02:00Z").starts % 24) == {2}
    assert not index.search(pattern, every="1d", since=10**30)
    assert len(build(hourly, rate="1/3600", start="2261-08-01").stretch("a", 0, "+9999d")) >= 3000
    with pytest.raises(InputError, match="no length"):
        index.stretch("a", 0, "+1.5")


def test_times_that_were_rounded_lose_no_period(build, random):
    times = np.datetime64("2026-01-01", "ms") + np.rint(np.arange(900) * 1000 / 30).astype(int)
    index = build(polars.DataFrame({"time": times, "a": signals.walk(random, 900)}))
    matches = index.search(np.arange(4), k=99, every="1s", since="2026-01-01T00:00:00.0331")
    assert sorted(matches.starts) == list(range(2, 900, 30))
