"""ObsPy's objects, miniSEED and SAC, compared with what ObsPy makes of them."""

import shutil

import numpy as np
import obspy
import pytest

import lumberyard
from lumberyard import InputError
from lumberyard.readers import has_names_or_times
from lumberyard.timing.numberer import times_of

START = obspy.UTCDateTime("2026-03-14T10:00:00.25")


def trace(values, channel="BHZ", after=0.0, rate=20.0):
    header = {"network": "XX", "station": "STA", "channel": channel, "sampling_rate": rate, "starttime": START + after}
    return obspy.Trace(np.asarray(values, np.int32), header)


@pytest.fixture
def counts(random):
    return random.integers(-5000, 5000, 3000)


@pytest.fixture
def stream(counts):
    return obspy.Stream([trace(values, f"BH{axis}") for values, axis in zip(counts.reshape(3, -1), "ZNE", strict=True)])


def test_a_stream_keeps_its_names_order_rate_and_times(stream, tmp_path):
    stream.write(tmp_path / "a.mseed")
    for data in (stream, stream.traces, tmp_path / "a.mseed"):
        outlines = list(lumberyard.survey(data).outlines())
        assert [one.name for one in outlines] == ["XX.STA..BHZ", "XX.STA..BHN", "XX.STA..BHE"]
        assert {(1 / one.step, one.first) for one in outlines} == {(20, np.datetime64(START.ns, "ns"))}
    match = lumberyard.build(tmp_path / "index", stream, []).search(stream[1].slice(START + 5, START + 9))[0]
    assert (match.series, match.time, match.distance) == ("XX.STA..BHN", np.datetime64((START + 5).ns, "ns"), 0)


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_gap_in_a_stream_is_missing_samples(counts, tmp_path, is_merged):
    stream = obspy.Stream([trace(counts[:100]), trace(counts[140:300], after=7)])
    index = lumberyard.build(tmp_path, {"z": stream.merge() if is_merged else stream}, [])
    np.testing.assert_array_equal(index.read("z"), [*counts[:100], *[np.nan] * 40, *counts[140:300]])


def test_a_trace_without_a_header_is_a_bare_array(counts):
    (series,) = lumberyard.survey(obspy.Trace(counts)).series
    assert (series.name, series.rate, series.is_dated) == ("series", None, False)
    assert [has_names_or_times(one) for one in (obspy.Trace(counts), counts, [1, 2], [])] == [True, False, False, False]


def saved(path, *traces):
    obspy.Stream(list(traces)).write(str(path), reclen=512)
    return path


def samples_and_times(data, **options):
    (series,) = lumberyard.survey(data, **options).series
    return np.asarray(series.values).tolist(), np.asarray(times_of(series)) - START.ns


@pytest.mark.parametrize("offset", [0, 1e-4, -1e-4, 0.02])
@pytest.mark.parametrize("resent", [1, 10, 500])
def test_samples_that_were_sent_again_count_once(counts, tmp_path, offset, resent):
    first, second = trace(counts[:2000]), trace(counts[2000 - resent :], after=(2000 - resent) / 20 + offset)
    files = [saved(tmp_path / "b.mseed", second), saved(tmp_path / "a.mseed", first)]
    for data in (saved(tmp_path / "both.mseed", first, second), files, obspy.Stream([first, second, first])):
        values, times = samples_and_times(data)
        assert values == counts.tolist()
        assert np.abs(times - np.arange(3000) * 5e7).max() <= abs(offset) * 1.001e9


@pytest.mark.parametrize("step", [-0.01, -0.03, -0.12, -1, 0.02])
def test_samples_stay_in_order_after_a_small_step_of_the_clock(counts, tmp_path, step):
    path = saved(tmp_path / "a.mseed", trace(counts[:2000]), trace(counts[2000:], after=100 + step))
    index = lumberyard.build(tmp_path / "index", path, [])
    assert index.read("XX.STA..BHZ").tolist() == counts.tolist()
    assert index.series_info("XX.STA..BHZ").timeline.time_of(2100) == np.datetime64((START + 105 + step).ns, "ns")


def test_a_long_overlap_with_other_values_needs_a_choice(counts, tmp_path):
    path = saved(tmp_path / "a.mseed", trace(counts[:1000]), trace(counts[1000:2000], after=25.0001))
    with pytest.raises(InputError, match=r"recordings overlap\. Choose with --duplicates"):
        lumberyard.survey(path)
    assert samples_and_times(path, duplicates="first")[0] == [*counts[:1000], *counts[1500:2000]]
    assert samples_and_times(path, duplicates="last")[0] == [*counts[:500], *counts[1000:2000]]


@pytest.mark.parametrize("drift", [4, -4])
def test_a_drifting_clock_keeps_its_times(counts, tmp_path, drift):
    records = [trace(one, after=number * (1000 + drift), rate=0.1) for number, one in enumerate(counts.reshape(30, -1))]
    index = lumberyard.build(tmp_path / "index", saved(tmp_path / "a.mseed", *records), [])
    assert index.read("XX.STA..BHZ").tolist() == counts.tolist()
    times = index.series_info("XX.STA..BHZ").timeline.times_of(np.arange(0, 3000, 100))
    assert times.tolist() == [one.stats.starttime.ns for one in records]


def test_noise_records_and_a_whole_second_of_ticks(counts, tmp_path, caplog):
    record = bytearray(saved(tmp_path / "a.mseed", trace(counts[:100])).read_bytes())
    record[28:30] = (10_000).to_bytes(2)
    noise = b"000002".ljust(512)
    (tmp_path / "day").write_bytes(noise + record + noise)
    values, times = samples_and_times(tmp_path / "day")
    assert (values, times[0]) == (counts[:100].tolist(), 750_000_000)
    assert "passed over 1,024 bytes" in caplog.text


@pytest.mark.filterwarnings("ignore:.*fractional second")
def test_public_seed_files_are_read_as_obspy_reads_them(shared_data, tmp_path):
    paths = [*shared_data.glob("formats/*.mseed")]
    assert len(paths) == 5
    for path in paths:
        expected = [(x.id, x.stats.starttime.ns, x.stats.sampling_rate, x.data.tolist()) for x in obspy.read(path)]
        for given in (path, shutil.copy(path, tmp_path / "no_suffix")):
            found = lumberyard.survey(given).series
            assert [(x.name, x.start, x.rate, np.asarray(x.values).tolist()) for x in found] == expected, path


@pytest.mark.parametrize(("name", "byteorder"), [("a[1].SAC", "<"), ("XX.STA.BHZ", "<"), ("XX.STA.BHZ", ">")])
def test_sac(counts, tmp_path, name, byteorder):
    trace(counts, rate=100).write(str(tmp_path / name), "SAC", byteorder=byteorder)
    index = lumberyard.build(tmp_path / "index", [tmp_path], [])
    timeline = index.series_info("XX.STA..BHZ").timeline
    assert (timeline.clock.rate, timeline.clock.origin) == (100, START.ns)
    assert index.read("XX.STA..BHZ").tolist() == counts.tolist()


def test_value_column_chooses_channels(stream, tmp_path):
    for data in (stream, saved(tmp_path / "a.mseed", *stream)):
        assert [x.name[-3:] for x in lumberyard.survey(data, value_column=["BHE", 1]).series] == ["BHE", "BHZ"]
        with pytest.raises(InputError, match=r"no series 'HHZ'.* XX\.STA\.\.BHZ"):
            lumberyard.survey(data, value_column="HHZ")
