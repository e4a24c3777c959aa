"""Regular and irregular series, holes, gaps and late data, against the rules written the obvious way."""

import pickle
from fractions import Fraction

import naive
import numpy as np
import pandas as pd
import pytest
import signals
from helpers import TINY

import lumberyard
from lumberyard import InputError

SECOND = 10**9
START = 1_700_000_000 * SECOND


def timed(times, values, name="a"):
    return pd.Series(values, pd.to_datetime(np.asarray(times)), name=name)


def with_holes(random, count):
    return np.cumsum(random.choice([1, 2, 9, 200], count, p=[0.97, 0.015, 0.01, 0.005]))


def steady(random, count):
    numbers = with_holes(random, count)
    return START + numbers * 60 * SECOND, numbers


def thirty_hertz(random, count):
    numbers = with_holes(random, count)
    return START + np.rint(numbers * 1000 / 30).astype(int) * 10**6, numbers


def restarted(random, count):
    times, numbers = steady(random, count)
    return times + np.cumsum(random.random(count) < 0.02) * 13 * SECOND, numbers


def irregular(random, count):
    return START + np.cumsum(
        random.integers(1, 20, count) * random.choice([1, 500], count, p=[0.99, 0.01])
    ) * SECOND, None


def trading_days(random, count):
    return pd.bdate_range("2001-01-01", periods=count).to_numpy("datetime64[ns]").astype(int), None


KINDS = [steady, thirty_hertz, restarted, irregular, trading_days]


def check(index, random, times, numbers, values, max_gap=None, first=0):
    """The index holds these rows as series "a", from sample `first` on."""
    breaks = []
    if numbers is None:
        steps = np.diff(times)
        numbers, breaks = np.arange(len(times)), np.flatnonzero(steps > (max_gap or 10 * np.median(steps))) + 1
    numbers = numbers - numbers[0]
    samples = np.full(numbers[-1] + 1, np.nan)
    samples[numbers] = values
    info, kept = index.series_info("a"), numbers >= first
    np.testing.assert_array_equal(index.read("a"), samples[info.samples.start :])
    assert info.timeline.times_of(numbers[kept]).tolist() == times[kept].tolist()
    assert info.timeline.samples_at(times[kept]).tolist() == numbers[kept].tolist()
    assert info.timeline.samples_at(times[kept] + 1).tolist() == (numbers[kept] + 1).tolist()
    for length in (5, 16, 40):
        pattern, row = signals.walk(random, length), random.integers(kept.argmax(), len(times))
        distances, correlations = naive.profile(samples, pattern)
        for sample in breaks:
            distances[max(sample - length + 1, 0) : sample] = np.inf
        profiles = {info.id: (distances, correlations)}
        matches = index.search(pattern, k=200, series="a")
        naive.check_choice(matches, profiles, length, 1, k=200, since=first)
        assert [one.time.astype(int) for one in matches] == times[numbers.searchsorted(matches.starts)].tolist()
        later = index.search(pattern, series="a", since=np.datetime64(int(times[row]), "ns"))
        naive.check_choice(later, profiles, length, 1, since=numbers[row])
    assert index.check() == []


@pytest.mark.parametrize("kind", KINDS)
def test_matches_have_their_real_times_and_span_no_gap(build, random, kind, small_batches):
    (times, numbers), values = kind(random, 1500), signals.walk(random, 1500)
    index = build(
        {"other": timed(times[::3], values[::3]), "a": timed(times, values)}, [16], segment_samples=999, **TINY
    )
    assert index.series_info("a").timeline.clock.is_regular == (numbers is not None)
    check(index, random, times, numbers, values, index.series_info("a").timeline.clock.max_gap)
    assert pickle.loads(pickle.dumps(matches := index.search(values[:5])))[0] == matches[0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_parts_in_any_order_give_what_one_build_does(build, random, kind, seed):
    (times, numbers), values = kind(random, 1500), signals.walk(random, 1500)
    parts = np.split(np.arange(1500), [1, 3, 300, 301, 310, 500, 900, 1000, 1400])
    max_gap = 200 if kind is irregular else 10 * 86_400
    index = build(timed(times[parts[6]], values[parts[6]]), [16], max_gap=max_gap, **TINY)
    stored = set(parts[6])
    for number in random.permutation(len(parts)):
        rows = np.union1d(parts[number], random.choice(sorted(stored), 5))
        added, _, skipped = index.append(timed(times[rows], values[rows]))
        assert (added, skipped) == (len(set(rows) - stored), len(set(rows) & stored))
        stored |= set(rows)
    if kind is restarted:  # across a hole, the shifts of several restarts may add up to a step
        numbers = np.flatnonzero(np.isfinite(index.read("a")))
    check(index, random, times, numbers, values, max_gap * SECOND)
    index.remove(before=np.datetime64(int(times[700]), "ns"))
    index.compact()
    check(index, random, times, numbers, values, max_gap * SECOND, index.series_info("a").samples.start)
    assert index.append(timed(times, values)).samples == 700
    check(
        index,
        random,
        times,
        np.flatnonzero(np.isfinite(index.read("a"))) if kind is restarted else numbers,
        values,
        max_gap * SECOND,
    )


@pytest.mark.parametrize(
    ("rate", "unit"), [(30, 10**6), (360, 10**6), (120, 1), (Fraction(1, 300), SECOND), (44_100, 1000)]
)
def test_a_regular_series_stores_a_start_and_a_step(build, tmp_path, rate, unit):
    times = np.array([START + round(Fraction(number * SECOND) / rate / unit) * unit for number in range(50_000)])
    index = build(timed(times, np.arange(50_000.0)), [])
    assert index.series_info("a").timeline.clock.rate == rate
    assert not list(tmp_path.glob("*/marks*"))


@pytest.mark.parametrize(("skips", "is_regular"), [(10, True), (11, False)])
def test_nine_steps_in_ten_make_a_series_regular(build, skips, is_regular):
    times = START + np.cumsum([0] + [2] * skips + [1] * (100 - skips)) * SECOND
    assert len(build(timed(times, np.arange(101))).read("a")) == (111 if is_regular else 101)


def test_the_gap_is_ten_median_steps_unless_it_is_given(build):
    rows = timed(START + np.cumsum([0, 1, 2, 3, 2, 20, 1, 2, 3, 21, 2, 1, 3]) * SECOND, np.arange(13) % 5)
    for options, starts in [
        ({}, [0, 1, 2, 3, 4, 5, 9]),
        ({"max_gap": "5s"}, [0, 1, 5, 9]),
        ({"max_gap": 21}, range(10)),
    ]:
        assert sorted(build(rows, **options).search([1, 2, 4, 3], k=99, exclusion=0).starts) == list(starts)
    with pytest.raises(InputError, match="span a gap"):
        build(rows).search_like("a", 7, 11)


@pytest.mark.parametrize("cut", [30, 41, 42, 60])
def test_short_holes_can_be_filled_also_across_an_append(build, cut, small_batches):
    numbers = np.delete(np.arange(200), [20, 43, 44, 45, *range(100, 104)])
    rows = timed(START + numbers * SECOND, np.where(numbers == 42, np.nan, numbers))
    index = build(rows[:cut], fill=4)
    index.append(rows[cut:], fill="4s")
    np.testing.assert_array_equal(index.read("a"), np.arange(200))
    assert np.flatnonzero(np.isnan(build(rows, fill=3).read("a"))).tolist() == [42, 43, 44, 45, 100, 101, 102, 103]


@pytest.mark.parametrize("kind", [thirty_hertz, irregular])
def test_resampling_is_pandas_mean(build, random, kind, small_batches):
    rows = timed(kind(random, 900)[0], signals.missing(random, 900)).replace([np.inf, -np.inf], np.nan)
    step = "250ms" if kind is thirty_hertz else "7min"
    index, expected = build(rows, resample=step), rows.resample(step, origin="epoch").mean()
    np.testing.assert_allclose(index.read("a"), expected, atol=1e-12)
    assert index.series_info("a").timeline.time_of(3) == expected.index[3].to_datetime64()


def test_late_data_fills_a_hole_and_moves_no_start(build, caplog):
    rows = timed(START + np.arange(400) * SECOND, np.arange(400.0) ** 2)
    index = build(rows.drop(rows.index[100:300]).mask(rows == 25))
    assert index.append(rows) == (201, range(0), 199)
    assert index.read("a").tolist() == rows.tolist()
    assert "move" not in caplog.text


def test_other_values_for_stored_times_are_refused(build):
    rows = timed(START + np.arange(100) * SECOND, np.arange(100.0))
    index = build(rows[:50])
    with pytest.raises(InputError, match=r"for 10 of these times, from 2023-11-14T22:14:00Z to 2023-11-14T22:14:09Z"):
        index.append(rows[40:] + 1)
    assert index.info().samples == 50
    assert index.append({"a": [50, 51]}).samples == 2
    assert index.append(rows).skipped == 52


def test_a_start_places_an_array(build):
    index = build({"a": [1, 2, 3]}, rate=1, start="2024-01-01")
    index.append({"a": [3, 4]}, start="2024-01-01T00:00:02")
    index.append({"a": [7]}, start="2024-01-01T00:00:06")
    np.testing.assert_array_equal(index.read("a"), [1, 2, 3, 4, np.nan, np.nan, 7])


def test_a_series_that_arrives_point_by_point(build):
    rows = timed(START + np.array([0, 10, 20, 40, 50]) * SECOND, np.arange(5.0))
    index = build(rows[:1])
    for row in range(1, 5):
        index.append(rows[row : row + 1])
    assert index.series_info("a").timeline.clock == build(rows).series_info("a").timeline.clock
    assert index.read("a").tolist() == [0, 1, 2, 3, 4]


def test_rows_that_share_a_time_are_skipped_one_for_one(build):
    rows = timed(START + np.array([0, 5, 5, 5, 7, 7, 20]) * SECOND, np.arange(7.0))
    index = build(rows[:3], duplicates="keep")
    assert index.append(rows, duplicates="keep") == (4, range(0), 3)
    assert index.read("a").tolist() == list(range(7))


def test_a_query_names_the_holes_that_leave_few_windows(build, random, caplog):
    numbers = np.flatnonzero(np.arange(1000) % 50 != 49)
    index = build({"a": timed(START + numbers * SECOND, signals.walk(random, 980)), "b": timed([START], [1.0])})
    assert not index.search(np.arange(10)).notes and not caplog.text.count("Holes")
    for length, left in ((40, 200), (60, 0)):
        matches = index.search(np.arange(length))
        assert f"Holes leave {left} of {981 - length} windows of {length} samples in 'a'" in matches.notes[0]
        assert "has 49. They lie from 2023-11-14T22:14:08Z to 2023-11-14T22:14:10Z" in matches.notes[0]
        assert matches.to_dict()["notes"][0] in caplog.text
    assert not index.search(np.arange(60), series="b").notes


def test_a_pattern_with_another_step_is_resampled(build, random):
    values = signals.walk(random, 600)
    index = build(timed(START + np.arange(600) * 60 * SECOND, values))
    fine = timed(START // (60 * SECOND) * 60 * SECOND + np.arange(120) * 20 * SECOND, values[100:140].repeat(3))
    assert index.search(fine)[0].start == 100
    matches = index.search(lumberyard.survey(fine, resample="1min"))
    assert (matches[0].start, matches.notes) == (100, ())
    with pytest.raises(InputError, match="gap in its times"):
        index.search(fine.drop(fine.index[50]))


def test_irregular_channels_line_up_only_if_their_times_agree(build, random):
    (times, _), values = irregular(random, 400), signals.walk(random, 800).reshape(2, 400)
    moved = times + (np.arange(400) == 300) * 10**8
    index = build({"a": timed(times, values[0]), "b": timed(times[7:], values[1, 7:]), "c": timed(moved, values[1])})
    start = index.search(values[0, 50:55], series="a")[0].start
    assert index.search(values[:, start : start + 5].T, channels=["a", "b"])[0][:3] == ("a", start, 0)
    with pytest.raises(InputError, match="not sampled at the same times"):
        index.search(values[:, :5].T, channels=["a", "c"])


@pytest.mark.parametrize(("size", "channels"), [(1500, "ab"), (1500, "ba"), (150_000, "ab")])
def test_channels_line_up_again_after_each_step_of_a_clock(build, random, size, channels):
    """In the middle third b's clock is later, so its nearest samples are others. Long ones scan jointly."""
    third = size // 3
    values = {name: random.standard_normal(size) for name in "ab"}
    times = {"a": START + np.arange(size) * 10**7}
    times["b"] = times["a"] + np.repeat([3, 7, 2], third) * 10**6
    index = build({name: timed(times[name], values[name]) for name in "ab"})
    first, second = channels
    nearest = (times[second][:-1] + np.diff(times[second]) // 2).searchsorted(times[first])

    def window(start):
        return np.column_stack([values[first][start : start + 20], values[second][nearest[start] :][:20]])

    def distance(start, other):
        return np.hypot(
            *(naive.profile(*columns)[0][0] for columns in zip(window(start).T, window(other).T, strict=True))
        )

    for start in (100, third - 22, third + 2, 2 * third - 22, 2 * third + 2):
        matches = index.search(window(start), k=3, channels=list(channels))
        assert (matches.starts[0], matches.distances[0]) == (start, 0)
        np.testing.assert_allclose(matches.distances, [distance(start, other) for other in matches.starts], atol=1e-6)
        np.testing.assert_array_equal(index.pattern(first, start, "+20", channels=list(channels)).values, window(start))
    assert index.search(window(third - 10), k=1, channels=list(channels)).distances[0] > 1
    if size < 10_000:
        profile = index.profile(20, channels=list(channels))
        starts = np.flatnonzero(profile.neighbor_starts >= 0)
        assert len(starts) >= size - 3 * 20
        expected = [distance(start, profile.neighbor_starts[start]) for start in starts]
        np.testing.assert_allclose(profile.distances[starts], expected)


def test_a_bandpass_takes_its_rate_from_the_times(build, random):
    numbers, values = np.r_[0:300, 500:800], signals.walk(random, 800)
    rows = timed(START + numbers * 10**7, values[numbers])
    index, plain = build(rows[:400], bandpass=(2, 15)), np.where(np.isin(np.arange(800), numbers), values, np.nan)
    index.append(rows[400:])
    np.testing.assert_array_equal(index.read("a"), build(plain, rate=100, bandpass=(2, 15)).read("series"))
    with pytest.raises(InputError, match="stored filtered up to"):
        index.append(rows)


def test_removing_a_series_removes_its_times(build, tmp_path, random):
    index = build({name: timed(irregular(random, 99)[0], np.arange(99)) for name in "ab"})
    index.remove("a")
    assert index.search(np.arange(4))[0].time is not None
    index.remove("b")
    assert not list(tmp_path.glob("*/marks*"))


@pytest.mark.slow
def test_an_envelope_has_each_columns_extremes(build, random, small_batches):
    times = START + (np.arange(9000) + np.cumsum(random.choice([0, 9, 99], 9000, p=[0.998, 0.001, 0.001]))) * SECOND
    index = build(timed(times, signals.walk(random, 9000)), segment_samples=4999, **TINY)
    values = index.read("a")
    for start, stop, columns in [(0, len(values), 2), (9, 4000, 3), (5, 2900, 300), (40, 45, 9), (-5, 10**9, 1)]:
        edges, lows, highs, times = index.envelope("a", start, stop, columns)
        assert (edges[0], edges[-1], len(lows)) == (max(start, 0), min(stop, len(values)), min(columns, stop - start))
        assert times[-1] == index.series_info("a").timeline.time_of(edges[-1])
        np.testing.assert_array_equal(lows, np.fmin.reduceat(values[: edges[-1]], edges[:-1]))
        np.testing.assert_array_equal(highs, np.fmax.reduceat(values[: edges[-1]], edges[:-1]))


def test_an_append_reads_local_times_in_the_builds_zone(build):
    rows = timed(START + np.arange(20) * 3600 * SECOND, np.arange(20))
    index = build(rows[:10], zone="America/New_York")
    index.append(rows[10:])
    assert index.read("a").tolist() == list(range(20))


def test_another_sensors_rows_are_not_merged_in(build):
    index = build(timed(START + np.arange(40) * 60 * SECOND, np.arange(40)))
    with pytest.raises(InputError, match="take turns"):
        index.append(timed(START + (np.arange(40) * 60 + 30) * SECOND, np.arange(40)))


def test_a_growing_log_can_be_resampled_again_and_again(build):
    rows = timed(np.arange(70) * 60 * SECOND, np.arange(70.0))
    index = build(rows[:35], resample="10min")
    index.append(rows[15:], resample="10min")
    assert index.read("a").tolist() == [4.5 + 10 * step for step in range(7)]


def test_a_patterns_headings_choose_its_channels(build, random):
    frame = pd.DataFrame(signals.walk(random, 400).reshape(-1, 2), columns=["a", "b"])
    assert build(frame).search(frame[["b", "a"]][9:30])[0][:3] == ("b", 9, 0)


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    "steps",
    [[3600] + [10] * 35, [60] + [1] * 35, [1] + [60] * 35, [60] * 35 + [5] * 9, [7, 300, 2, 19, 1, 44] * 7],
    ids=["slow start", "short pause", "quick start", "speeds up", "events"],
)
def test_rows_that_come_one_by_one_are_all_kept(tmp_path, steps, is_constant):
    times = pd.to_datetime(1_700_000_000 + np.cumsum([0, *steps]), unit="s")
    rows = pd.Series(np.ones(len(times)) if is_constant else np.arange(len(times)) % 7.0, times)
    index = lumberyard.build(tmp_path, {"a": rows[:1]})
    for row in range(1, len(rows)):
        assert index.append({"a": rows[row : row + 1]}).samples == 1
    stored, timeline = index.read("a"), index.series_info("a").timeline
    samples = np.flatnonzero(np.isfinite(stored))
    assert stored[samples].tolist() == rows.tolist()
    assert [timeline.time_of(sample) for sample in samples] == list(times)
    assert len(index.search([1, 2, 3, 5], k=3, exclusion=0)) == 3


@pytest.mark.parametrize(
    "milliseconds",
    [[143, 286, 429, 571, 714, 1000], [0, 1001, 2001, 3001, 4002, 5002, 6001, 7002, 8002, 9001, 10001, 11002, 12001]],
)
def test_a_young_series_keeps_its_exact_times_and_skips_what_is_sent_again(build, milliseconds):
    times = pd.to_datetime(1_700_000_000_000 + np.array(milliseconds), unit="ms")
    rows = pd.Series(np.arange(len(times), dtype=float), times)
    index = build({"a": rows[:4]})
    for stop in range(6, len(rows) + 2, 2):
        index.append({"a": rows[:stop]})
    assert index.append({"a": rows}).samples == 0
    samples = np.flatnonzero(np.isfinite(index.read("a")))
    assert [index.series_info("a").timeline.time_of(sample) for sample in samples] == list(times)
