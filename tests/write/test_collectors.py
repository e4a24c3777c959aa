"""The flat stretches that collectors leave out come back, and outages stay holes."""

import numpy as np
import pytest
from collectors import everything, tcollector, telegraf_dedup
from serving import serving

import lumberyard
from lumberyard.write.ingest.points import Point

SECOND = 10**9
START = 1_700_000_400


def readings_of(values, step=15, start=START):
    """NaN stands for an outage."""
    return [(start + step * row, float(value)) for row, value in enumerate(values) if np.isfinite(value)]


def put_lines(path, points):
    path.write_text("".join(f"put a {time} {value}\n" for time, value in points))
    return path


@pytest.fixture(params=["one by one", "batches", "one file", "files"])
def deliver(request, tmp_path):
    """Make an index of series "a" from a collector's points."""

    def deliver(points):
        size = {"one by one": 1, "batches": 9, "one file": len(points), "files": 25}[request.param]
        batches = [points[first : first + size] for first in range(0, len(points), size)]
        if "file" in request.param:
            first, *others = (put_lines(tmp_path / f"{number}.txt", one) for number, one in enumerate(batches))
            index = lumberyard.build(tmp_path / "index", first)
            for path in others:
                index.append(path)
            return index
        index = lumberyard.build(tmp_path / "index", {"other": np.arange(9.0)}, rate=1, start="2023-01-01")
        for batch in batches:
            assert index.append_points([Point("a", time * SECOND, value) for time, value in batch])[1] == {}
        return index

    return deliver


def check(index, readings):
    """The series has these readings, and no other values."""
    values = index.read("a")
    samples = np.flatnonzero(np.isfinite(values))
    info = index.series_info("a")
    times = info.timeline.times_of(samples + info.samples.start) // SECOND
    assert list(zip(times.tolist(), values[samples].tolist(), strict=True)) == readings
    assert index.check() == []


def steps_of(index):
    return [step / SECOND for _, step in index.snapshot.steps_of(index.snapshot.catalogue.get("a"))]


def flat(count, value=0):
    return np.full(count, float(value))


@pytest.mark.slow
@pytest.mark.parametrize(("send", "step"), [(tcollector, 15), (telegraf_dedup, 10), (everything, 15)])
@pytest.mark.parametrize("first", ["busy", "idle", "long idle"])
def test_a_spike_between_flat_stretches_is_found(deliver, random, send, step, first):
    lead = {"busy": random.random(40), "idle": flat(73), "long idle": flat(2173 if send is not everything else 50)}
    values = np.concatenate([lead[first], flat(131), [9], flat(70), flat(24, 3), random.random(30)])
    readings = readings_of(values, step)
    index = deliver(send(readings))
    check(index, readings)
    assert steps_of(index) == [step]
    spike = len(lead[first]) + 131
    match = index.search(values[spike - 50 : spike + 50], series="a")[0]
    assert (match.start, match.distance) == (spike - 50, pytest.approx(0, abs=1e-6))


def test_a_lone_spike_shows_an_idle_series_step(deliver):
    readings = readings_of([*flat(811), 5, *flat(41)])
    check(deliver(tcollector(readings)), readings)


def test_level_shifts_refine_the_step_that_telegraf_seemed_to_have(deliver):
    readings = readings_of([*flat(144), *flat(78, 1), *flat(67, 2), *flat(61, 1)], 10)
    check(deliver(telegraf_dedup(readings)), readings)


@pytest.mark.slow
@pytest.mark.parametrize("send", [tcollector, everything])
def test_an_outage_stays_a_hole(deliver, random, send):
    short, middling, long = flat(5, np.nan), flat(30, np.nan), flat(240, np.nan)
    busy = random.random(40)
    values = [*busy, *short, *flat(21, 1), *long, *flat(21, 1), *middling, *flat(21, 1), *short, *busy]
    check(deliver(send(readings_of(values))), readings_of(values))


def test_an_outage_longer_than_telegrafs_silence_stays_a_hole(deliver, random):
    values = [*random.random(40), *flat(121), *flat(100, np.nan), *flat(61), *flat(100, np.nan), *random.random(9)]
    check(deliver(telegraf_dedup(readings_of(values, 10))), readings_of(values, 10))


@pytest.mark.slow
@pytest.mark.parametrize("send", [tcollector, everything])
@pytest.mark.parametrize("steps", [(15, 60), (60, 15)])
def test_a_change_of_step_among_repeats(deliver, random, send, steps):
    before, after = (np.repeat(np.arange(40.0), random.choice([1, 2, 7], 40))[:-1] for _ in steps)
    readings = readings_of([*before, 99], steps[0])
    readings += readings_of([98, *after, 99], steps[1], readings[-1][0] + 4)
    index = deliver(send(readings))
    assert steps_of(index) == list(steps)
    check(index, readings)


def test_a_collector_that_drifts(deliver, random):
    """tcollector's collectors sleep for their interval, and cut the time to seconds."""
    values = np.array([*flat(300), *random.random(30), *flat(100), 9, *flat(100), 1])
    readings = [(START + int(row * 15.04), value) for row, value in enumerate(values)]
    np.testing.assert_array_equal(deliver(tcollector(readings)).read("a"), values)


@pytest.mark.slow
def test_events_with_equal_values_get_no_others(deliver, random):
    readings = [(time, 1.0) for time in (START + random.integers(1, 90, 80).cumsum()).tolist()]
    check(deliver(readings), readings)


def test_a_late_point_replaces_a_restored_repeat(deliver, random):
    readings = readings_of([*random.random(40), 0, 5, 6, 0, 0, 1])
    index = deliver(readings[:41] + readings[43:])
    for time, value in readings[41:43]:
        assert index.append_points([Point("a", time * SECOND, value)])[1] == {}
    check(index, readings)
    assert "other values stored" in index.append_points([Point("a", readings[41][0] * SECOND, 7)])[1][0]


def test_an_earlier_file_gets_its_repeats_too(tmp_path, random):
    readings = readings_of([*random.random(20), *flat(100), *random.random(60)])
    index = lumberyard.build(tmp_path / "index", put_lines(tmp_path / "later.txt", readings[130:]))
    index.append(put_lines(tmp_path / "earlier.txt", tcollector(readings[:130])))
    check(index, readings)


def test_other_files_keep_their_holes(tmp_path):
    rows = [f"{time},{value}\n" for time, value in readings_of([*range(40), 7, np.nan, 7])]
    (tmp_path / "a.csv").write_text("time,a\n" + "".join(rows))
    assert np.isnan(lumberyard.build(tmp_path / "index", tmp_path / "a.csv").read("a")[41])


@pytest.mark.slow
def test_over_http(tmp_path, random):
    values = [*flat(900), *random.random(30), *flat(70), 9, *flat(41), 1]
    readings = readings_of(values)
    readings += readings_of(random.random(40), 60, readings[-1][0] + 9)
    points = [{"metric": "a", "timestamp": time, "value": value, "tags": {}} for time, value in tcollector(readings)]
    lumberyard.build(tmp_path, {"other": np.arange(9.0)}, rate=1, start="2023-01-01")
    with serving(tmp_path, "--writable") as served:
        for first in range(0, len(points), 10):
            assert served.call("/api/put", points[first : first + 10])[0] == 204
        assert served.call("/api/put", {**points[0], "timestamp": 2**32 - 1})[0] == 400
        local, remote = lumberyard.open(tmp_path), lumberyard.open(served.url)
        assert remote.series_info("a").timeline.clock == local.series_info("a").timeline.clock
        assert (remote.series_info("a").timeline.times_of(np.arange(len(readings))) // SECOND).tolist() == [
            time for time, _ in readings
        ]
    check(local, readings)


@pytest.mark.parametrize("send", [tcollector, telegraf_dedup, everything])
@pytest.mark.parametrize("seed", range(2))
def test_no_point_is_lost_whatever_a_collector_does(build, random, send, seed):
    readings, time = [], START
    for _ in range(8):
        step = int(random.choice([10, 15, 60, 300]))
        values = np.repeat(random.integers(0, 9, 25), random.choice([1, 1, 1, 2, 9], 25))
        readings += readings_of(values, step, time)
        time = readings[-1][0] + int(random.choice([step, 31, 5000]))
    points = list(dict.fromkeys(send(readings)))
    index = build({"other": np.arange(9.0)}, rate=1, start="2023-01-01", page_marks=7)
    done = oldest = 0
    while done < len(points):
        batch = points[max(done - int(random.choice([0, 0, 3])), oldest) :][: random.choice([1, 5, 12, 60])]
        assert index.append_points([Point("a", time * SECOND, value) for time, value in batch])[1] == {}
        done = max(done, points.index(batch[-1]) + 1)
        if random.random() < 0.08:
            oldest = int(random.integers(oldest, done))
            index.remove("a", before=np.datetime64(points[oldest][0], "s"))
            index.compact()
    info, stored = index.series_info("a"), index.read("a")
    times, values = np.array(points[oldest:]).T
    # A point that repeats its neighbours may have given way to restored ones at another step.
    is_telling = np.diff(values, prepend=np.nan, append=np.nan).astype(bool)
    is_telling = is_telling[1:] | is_telling[:-1]
    times = times[is_telling].astype(np.int64) * SECOND
    samples = info.timeline.samples_at(times)
    np.testing.assert_array_equal(info.timeline.times_of(samples), times)
    np.testing.assert_array_equal(stored[samples - info.samples.start], values[is_telling])
    assert index.check() == []


@pytest.mark.parametrize("count", [1, 40])
def test_a_series_that_was_trimmed_to_nothing_goes_on(build, tmp_path, random, count):
    index = build(put_lines(tmp_path / "a.txt", readings_of(random.random(40))))
    index.remove("a", before="2024-01-01")
    readings = readings_of(random.random(count), 60, START + 9000)
    assert index.append_points([Point("a", time * SECOND, value) for time, value in readings])[1] == {}
    check(index, readings)
