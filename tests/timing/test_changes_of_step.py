"""A series changes its step, keeps every row, and is searchable on both sides."""

import naive
import numpy as np
import pandas as pd
import pytest
import signals
from helpers import TINY

import lumberyard
from lumberyard import InputError
from lumberyard.watching import Watcher

SECOND = 10**9
START = 1_700_000_000 * SECOND


def times_of(*eras, pause=7):
    """For pairs of a step in seconds and a count of rows. The logger pauses between them."""
    parts, start = [], START
    for step, count in eras:
        parts.append(start + np.rint(np.arange(count) * step * 1000).astype(np.int64) * 10**6)
        start = parts[-1][-1] + int(pause * SECOND)
    return np.concatenate(parts)


def timed(times, values):
    return pd.Series(values, pd.to_datetime(times), name="a")


def in_batches(build, rows, size, **options):
    index = build(rows[:size], [16], **TINY, **options)
    for first in range(size, len(rows), size):
        assert index.append(rows[first : first + size]).samples == len(rows[first : first + size])
    return index


def steps_of(index):
    found = index.snapshot.steps_of(index.snapshot.catalogue.get("a"))
    return [(float(step / SECOND), len(samples)) for samples, step in found]


def check(index, times, values, borders):
    """Each row is a sample with its own time, and the windows are those that span no border."""
    info = index.series_info("a")
    samples = np.arange(len(times))
    np.testing.assert_array_equal(index.read("a"), values, strict=True)
    np.testing.assert_array_equal(info.timeline.times_of(samples), times)
    np.testing.assert_array_equal(info.timeline.samples_at(times), samples)
    np.testing.assert_array_equal(info.timeline.samples_at(times + 1), samples + 1)
    assert [info.timeline.timed_sample(sample).time for sample in samples.tolist()] == times.tolist()
    distances, correlations = naive.profile(values, values[-16:])
    for border in borders:
        distances[border - 15 : border] = np.inf
    matches = index.search(values[-16:], k=1000, exclusion=0)
    assert sorted(matches.starts) == np.flatnonzero(np.isfinite(distances)).tolist()
    naive.check_choice(index.search(values[-16:], k=9), {info.id: (distances, correlations)}, 16, 1, k=9)
    assert [one.time.astype(int) for one in matches] == times[matches.starts].tolist()
    assert index.check() == []


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 7, 50, 1000])
@pytest.mark.parametrize("steps", [(60, 15, 60), (15, 60, 15), (1, 3600, 10), (60, 45, 100)])
def test_any_batches_give_the_same_series(build, random, steps, size):
    eras = list(zip(steps, (50, 40, 30), strict=True))
    times, values = times_of(*eras, pause=0.7), (signals.walk(random, 120) * 1000).astype(np.float32)
    index = in_batches(build, timed(times, values), size)
    assert steps_of(index) == eras
    check(index, times, values, [50, 90])
    assert index.append(timed(times, values)).skipped == 120
    index.compact()
    check(index, times, values, [50, 90])


def test_a_file_that_is_read_in_chunks(build, random, small_batches):
    times, values = times_of((60, 50), (15, 40), (1 / 30, 100)), signals.walk(random, 190)
    index = build(timed(times, values), [16], **TINY)
    assert steps_of(index) == [(60, 50), (15, 40), (1 / 30, 100)]
    check(index, times, values, [50, 90])


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 40, 1000])
def test_a_jittery_series_changes_its_step(build, random, size):
    times = times_of((1, 60), (60, 40), (15, 40), pause=2) + random.integers(0, 30, 140) * 10**6
    values = signals.walk(random, 140)
    index = in_batches(build, timed(times, values), size)
    assert [(round(step), count) for step, count in steps_of(index)] == [(1, 60), (60, 40), (15, 40)]
    check(index, times, values, [60, 100])


def test_a_step_that_is_written_coarsely(build, random):
    times, values = times_of((0.01, 100), (1 / 360, 400)), signals.walk(random, 500)
    index = build(timed(times[:100], values[:100]))
    index.append(timed(times[100:], values[100:]))
    assert steps_of(index) == [(0.01, 100), (1 / 360, 400)]
    check(index, times, values, [100])


@pytest.mark.slow
@pytest.mark.parametrize("size", [11, 10_000])
def test_lost_rows_and_events_are_no_change(build, random, size):
    lossy = START + np.cumsum([1] * 200 + [4] * 15 + [1] * 200) * SECOND
    assert steps_of(in_batches(build, timed(lossy, signals.walk(random, 415)), size)) == [(1, 460)]
    events = START + np.cumsum([*random.integers(1, 9, 200), *[1] * 30, *random.integers(1, 9, 200)]) * SECOND
    assert len(steps_of(in_batches(build, timed(events, signals.walk(random, 430)), size))) == 1


def test_a_stated_rate_changes_the_step_at_once(build):
    index = build({"a": np.arange(5.0)}, rate=1, start="2024-01-01")
    with pytest.raises(InputError, match=r"step of 1s, and the new data one of 250ms\. Give the new data's --start"):
        index.append({"a": [5.0, 6]}, rate=4)
    index.append({"a": [5.0, 6]}, rate=4, start="2024-01-01T00:01")
    index.append({"a": [7.0]})
    assert steps_of(index) == [(1, 5), (0.25, 3)]
    assert index.series_info("a").timeline.time_of(7) == np.datetime64("2024-01-01T00:01:00.5")


@pytest.mark.parametrize("order", [(2, 1, 0), (0, 2, 1), (1, 0, 2)])
def test_late_batches_keep_their_own_step(build, random, order):
    times, values = times_of((60, 50), (15, 50), (100, 50)), signals.walk(random, 150)
    first, *others = (timed(times, values)[50 * number :][:50] for number in order)
    index = build(first, [16], **TINY)
    for rows in others:
        index.append(rows)
    assert steps_of(index) == [(60, 50), (15, 50), (100, 50)]
    check(index, times, values, [50, 100])


def test_rows_whose_absence_looked_like_a_change_undo_it(build, random):
    times, values = times_of((15, 201)), signals.walk(random, 201)
    index = build(timed(times[:100], values[:100]), [16], **TINY)
    index.append(timed(times[100::4], values[100::4]))
    assert steps_of(index) == [(15, 100), (60, 26)]
    index.append(timed(times, values))
    assert steps_of(index) == [(15, 201)]
    check(index, times, values, [])


def test_holes_are_filled_for_a_duration_at_each_step(build):
    times = times_of((60, 60), (15, 60))
    kept = np.delete(np.arange(120), [20, 21, 90, 91])
    stored = build(timed(times[kept], kept * 1.0), fill="1min").read("a")
    np.testing.assert_array_equal(stored, np.where(np.isin(np.arange(120), [20, 21]), np.nan, np.arange(120)))


def test_a_max_gap_or_whole_series_keep_one_step(build, random):
    rows = timed(times_of((60, 40), (200, 40)), signals.walk(random, 80))
    assert build(rows, max_gap="1h").search(rows.to_numpy()[30:50])[0].start == 30
    assert build(rows, whole=True).search(rows.to_numpy())[0].distance < 1e-6


def test_a_band_pass_needs_one_step(build, random):
    rows = timed(times_of((0.01, 200), (0.005, 200), pause=0.01), signals.walk(random, 400))
    index = build(rows[:200], bandpass=(2, 15))
    with pytest.raises(InputError, match="Add --resample 10ms"):
        index.append(rows[200:])
    assert index.append(rows[200:], resample="10ms").samples == 100


@pytest.mark.slow
def test_a_watch_reports_each_match_once_across_changes(tmp_path, random):
    times, values = times_of((15, 60), (60, 60), (15, 60)), signals.walk(random, 180)
    pattern = signals.walk(random, 20)
    for start in (35, 90, 150):
        values[start : start + 20] = pattern
    rows = timed(times, values)
    index = lumberyard.build(tmp_path, rows[:33])
    watcher, found = Watcher(index, pattern, min_correlation=0.9999), []
    for row in range(33, 180):
        index.append(rows[row : row + 1])
        found += watcher.poll()
    assert [one.time.astype(int) for one in found] == times[[35, 90, 150]].tolist()
