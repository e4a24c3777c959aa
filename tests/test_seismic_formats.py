"""ObsPy's objects, miniSEED and SAC, compared with what ObsPy makes of them."""

import numpy as np
import obspy
import pytest

import lumberyard
from lumberyard.readers import has_names_or_times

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
