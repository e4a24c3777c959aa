"""Points from collectors are stored or refused one by one."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lumberyard
from lumberyard.write.ingest.points import Point

START = 1_700_000_000


def point(name, step, value):
    return Point(name, (START + 10 * step) * 10**9, value)


def ramp(length=40):
    return pd.Series(np.arange(float(length)), pd.to_datetime(START + 10 * np.arange(length), unit="s"))


def test_only_the_points_that_conflict_with_stored_ones_are_refused(tmp_path):
    index = lumberyard.build(tmp_path, {"a": ramp(), "b": ramp(), "undated": np.ones(9)}, [])
    points = [point("a", 41, 41), point("a", 3, -1), point("a", 4, 4), point("a", 40, 40), point("b", 39, -1)]
    difference, reasons = index.append_points([*points, point("undated", 0, 1), point("new", 0, 7)])
    assert sorted(reasons) == [1, 4, 5]
    assert "other values stored" in reasons[1] and "without times" in reasons[5]
    assert (difference.samples, difference.skipped) == (3, 1)
    assert [index.read(name).tolist() for name in ("a", "b", "new")] == [[*range(42)], [*range(40)], [7]]


def test_the_first_of_two_values_for_one_time_counts(tmp_path):
    index = lumberyard.build(tmp_path, {"a": ramp()}, [])
    values = [(40, 40), (40, -1), (40, 40), (41, np.nan), (41, 41), (41, np.nan), (42, 42)]
    _, reasons = index.append_points([point("a", *one) for one in values])
    assert list(reasons) == [1] and "two values" in reasons[1]
    assert index.read("a").tolist() == [*range(43)]


def test_a_filtered_series_takes_the_new_points_that_come_with_old_ones(tmp_path):
    index = lumberyard.build(tmp_path, {"a": ramp()}, [], bandpass=(0.005, 0.02))
    _, reasons = index.append_points([point("a", step, step) for step in range(38, 44)])
    assert (list(reasons), len(index.read("a"))) == ([0, 1], 44)


def test_refusing_every_point_changes_nothing(tmp_path):
    index = lumberyard.build(tmp_path, {"a": ramp()}, [])
    version = index.version
    assert list(index.append_points([point("a", 1, -1)])[1]) == [0]
    assert index.append_points([])[1] == {}
    assert index.version == version


def test_an_append_is_still_all_or_nothing(tmp_path):
    index = lumberyard.build(tmp_path, {"a": ramp()}, [])
    with pytest.raises(lumberyard.InputError, match=r"^Series 'a' has other values stored for 39") as refusal:
        index.append({"a": -ramp(50)})
    assert len(index.read("a")) == 40
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
