"""Large integers keep every digit, and times may lie centuries apart."""

import numpy as np
import pandas as pd
import pytest

from lumberyard import InputError

MINUTES = pd.date_range("2024-01-01", periods=200, freq="min")


@pytest.mark.parametrize(("base", "dtype"), [(2**30, "int64"), (2**30, "float64"), (2**60, "int64"), (2**63, "uint64")])
@pytest.mark.parametrize("more", [1, 50])
def test_values_that_differ_slightly_are_not_stored_already(build, base, dtype, more):
    rows = pd.Series(np.arange(200, dtype=dtype) * 1024 + base, MINUTES, name="a")
    index = build(rows.drop(MINUTES[100]))
    with pytest.raises(InputError, match="other values stored for 199 of these times"):
        index.append(rows + more)
    assert index.append(rows) == (1, range(0), 199)
    np.testing.assert_array_equal(index.read("a"), rows)


def test_the_remedy_for_other_values_replaces_them(build):
    rows = pd.Series(np.arange(200.0), MINUTES, name="a")
    index = build(rows)
    rows.iloc[150:] += 0.5
    with pytest.raises(InputError, match="--since sample:150"):
        index.append(rows)
    index.remove("a", since="sample:150")
    index.append(rows)
    np.testing.assert_array_equal(index.read("a"), rows)


def test_a_float32_is_stored_already_when_it_comes_back_as_text(build, random):
    rows = pd.Series(random.random(200), MINUTES, name="a")
    index = build(rows[:100].astype(np.float32))
    index.append(rows[100:])
    as_text = pd.concat([rows[:100].astype(np.float32).astype(str).astype(float), rows[100:]])
    assert index.append(as_text).skipped == 200


@pytest.mark.parametrize("changed", [slice(600, 660), slice(630, 660), slice(600, 900)])
def test_a_resampled_step_that_differs_is_not_stored_already(build, changed):
    rows = pd.Series(np.arange(1800.0), pd.date_range("2024-01-01", periods=1800, freq="s"), name="a")
    index = build(rows, resample="1min")
    other = rows[changed].copy()
    other.iloc[:60] += 100
    with pytest.raises(InputError, match="other values stored for 1 of these times"):
        index.append(other, resample="1min")
    assert index.append(rows[630:], resample="1min").skipped == 20


@pytest.mark.parametrize("stored", [190, 100, 99, 1])
def test_large_integers_stay_exact_around_a_skipped_step(build, stored):
    rows = pd.Series(2**60 + np.arange(200), MINUTES, name="a").drop(MINUTES[[100, 150]])
    index = build(rows[:stored])
    index.append(rows[stored:])
    index.compact()
    read = [index.read("a", *ends).tolist() for ends in ((0, 100), (101, 150), (151, 200))]
    assert [value for part in read for value in part] == rows.tolist()
    assert np.isnan(index.read("a")).sum() == 2


@pytest.mark.parametrize("is_regular", [True, False])
@pytest.mark.parametrize("how", ["together", "shuffled", "appended", "prepended"])
def test_a_jump_of_five_centuries_is_a_gap(build, random, is_regular, how):
    hours = np.arange(50) if is_regular else random.integers(1, 9, 50).cumsum()
    times = np.concatenate([np.datetime64(year, "ns") + hours * np.timedelta64(1, "h") for year in ("1700", "2200")])
    rows = pd.Series(random.random(100), times, name="a")
    parts = {"together": [rows], "shuffled": [rows.sample(frac=1, random_state=0)], "appended": [rows[:50], rows[50:]]}
    first, *others = parts.get(how, [rows[50:], rows[:50]])
    index = build(first)
    for part in others:
        index.append(part)
    matches = index.search(rows.to_numpy()[45:55], k=100, exclusion=0)
    assert sorted(one.time for one in matches) == [*times[:41], *times[50:91]]
    assert index.search(rows.to_numpy()[:10], since="2000-01-01", k=100, exclusion=0).starts.size == 41
    assert index.append(rows).skipped == 100


def test_two_rows_five_centuries_apart(build):
    times = np.array(["1700", "2200", "2201"], "datetime64[ns]")
    rows = pd.Series([1.0, 2, 3], times, name="a")
    index = build(rows[:2])
    index.append(rows[2:])
    samples = np.flatnonzero(np.isfinite(index.read("a")))
    assert [index.series_info("a").timeline.time_of(sample) for sample in samples] == list(times)
