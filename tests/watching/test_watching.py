"""Restores, rebuilds, removals and stray points neither repeat a watch's reports nor blind it."""

import numpy as np
import pandas as pd
import pytest
from grid_signals import RATE, ambient, eventful

import lumberyard
from lumberyard.domains.oscillations import IndexMonitor
from lumberyard.watching import Watcher, keep_polling

SHAPE = 30 * np.sin(np.arange(64) / 7)
STARTS = [100, 600, 1100, 1600, 2100]


@pytest.fixture(params=["undated", "regular", "irregular"])
def data(request, random):
    """A series with the shape at each of `STARTS`."""
    values = random.standard_normal(2500)
    for start in STARTS:
        values[start : start + 64] += SHAPE
    steps = random.integers(4, 9, 2500) if request.param == "irregular" else np.full(2500, 10)
    times = pd.to_datetime(1_700_000_000 + steps.cumsum(), unit="s")
    return values if request.param == "undated" else pd.Series(values, times)


def watch(folder):
    """Returns a function that polls, and gives the starts that are reported."""
    watcher = Watcher(lumberyard.open(folder), SHAPE, "a", radius=2)
    return lambda: [match.start for match in watcher.poll()]


@pytest.mark.parametrize("undo", ["restore", "remove the end", "remove, then restore"])
@pytest.mark.parametrize("kept", [1000, 1166])  # the second ends just after a match, whose neighbours then come again
def test_going_back_repeats_nothing_and_new_matches_still_come(tmp_path, data, undo, kept):
    index = lumberyard.build(folder := tmp_path / "index", {"a": data[:500], "b": data[:99]}, [])
    poll = watch(folder)
    index.append({"a": data[500:kept]})
    lumberyard.copy(folder, tmp_path / "backup")
    index.append({"a": data[kept:2000]})
    assert poll() == [600, 1100, 1600]
    if undo == "remove, then restore":
        index.remove("a")
        assert poll() == []
    if undo == "remove the end":
        index.remove("a", since=f"sample:{kept}")
    else:
        lumberyard.copy(tmp_path / "backup", folder, overwrite=True)
    assert poll() == []
    index.append({"a": data[kept:]})
    assert poll() == [2100]


def test_other_data_in_the_place_of_a_removed_end_are_searched(tmp_path, data):
    index = lumberyard.build(tmp_path, {"a": data}, [])
    poll = watch(tmp_path)
    index.remove("a", since="sample:1300")
    assert poll() == []
    corrected = data[1300:1500].copy()
    corrected[50:114] += SHAPE
    index.append({"a": corrected})
    assert poll() == [1350]


def test_a_rebuild_with_other_ids_and_numbers_reports_only_what_it_adds(tmp_path, data):
    lumberyard.build(tmp_path, {"a": data[:2000]}, [])
    poll = watch(tmp_path)
    dropped = 300 * isinstance(data, pd.Series)
    lumberyard.build(tmp_path, {"first": data[:99], "a": data[dropped:]}, [], overwrite=True)
    assert poll() == [2100 - dropped]


@pytest.mark.parametrize("data", ["undated"], indirect=True)
def test_other_data_under_an_old_name_are_all_new(tmp_path, data):
    index = lumberyard.build(tmp_path, {"a": data, "b": data}, [])
    poll = watch(tmp_path)
    index.remove("a")
    index.append({"a": data[50:900]})
    assert poll() == [50, 550]


@pytest.mark.parametrize("data", ["regular", "irregular"], indirect=True)
@pytest.mark.parametrize(("when", "is_stored_at_first"), [("2025", False), ("2136", True)])
def test_a_stray_point_does_not_blind_a_watch(tmp_path, data, when, is_stored_at_first):
    stray = pd.Series([1.0], pd.to_datetime([when]))
    index = lumberyard.build(tmp_path, {"a": pd.concat([data[:500], stray]) if is_stored_at_first else data[:500]}, [])
    poll = watch(tmp_path)
    if not is_stored_at_first:
        index.append({"a": stray})
    found = poll()
    for first in range(500, 2500, 125):
        index.append({"a": data[first : first + 125]})
        found += poll()
    assert found == STARTS[1:]


@pytest.mark.slow
@pytest.mark.parametrize("data", ["regular"], indirect=True)
@pytest.mark.parametrize("step", ["5s", "20s"])
def test_a_pattern_with_another_step(tmp_path, data, step):
    pattern = pd.Series(SHAPE, data.index[:64]).resample(step).mean().interpolate()
    index = lumberyard.build(tmp_path, {"a": data[:500]}, [])
    watcher, found = Watcher(index, pattern, min_correlation=0.98), []
    for first in range(500, 2000, 25):
        index.append({"a": data[first : first + 25]})
        found += watcher.poll()
    assert [match.start for match in found] == pytest.approx(STARTS[1:4], abs=1)


def test_following_outlasts_damage(tmp_path, data, monkeypatch):
    lumberyard.build(tmp_path / "backup", {"a": data[:1000]}, [])
    lumberyard.build(folder := tmp_path / "index", {"a": data[:500]}, [])
    poll = watch(folder)
    (folder / "lumberyard.json").unlink()
    monkeypatch.setattr("time.sleep", lambda _: lumberyard.copy(tmp_path / "backup", folder, overwrite=True))
    assert next(keep_polling(poll, 0)) == 600


def ended(monitor):
    return [episode.kind for episode in monitor.poll() if not episode.ongoing]


def test_the_oscillation_monitor_through_a_rebuild_a_restore_and_a_stray_point(tmp_path, random):
    old, new, newest = (np.append(eventful(random), ambient(random)) for _ in range(3))
    reading = {"rate": RATE, "start": "2024-01-01"}
    index = lumberyard.build(folder := tmp_path / "index", {"f": old}, [], **reading)
    lumberyard.copy(folder, tmp_path / "backup")
    monitor = IndexMonitor(lumberyard.open(folder), "f")
    lumberyard.build(folder, {"first": old[:99], "f": np.append(old, new)}, [], overwrite=True, **reading)
    assert ended(monitor) == ["growing", "sustained", "damped"]

    lumberyard.copy(tmp_path / "backup", folder, overwrite=True)
    assert monitor.poll() == []
    index.append({"f": new})
    assert monitor.poll() == []

    index.append({"f": [0.0]}, start="2025-01-01")
    assert monitor.poll() == []
    resumed = np.datetime64("2024-01-01") + np.timedelta64((len(old) + len(new)) * 10**9 // RATE, "ns")
    index.append({"f": newest}, start=resumed)
    assert ended(monitor) == ["growing", "sustained", "damped"]


def test_the_oscillation_monitor_goes_on_after_a_change_of_step(tmp_path, random):
    index = lumberyard.build(tmp_path, {"f": ambient(random)[:600]}, [], rate=RATE // 3, start="2024-01-01")
    monitor = IndexMonitor(index)
    index.append({"f": np.append(eventful(random), ambient(random))}, rate=RATE, start="2024-01-01T00:01")
    assert ended(monitor) == ["growing", "sustained", "damped"]
