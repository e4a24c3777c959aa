"""A pattern is compared as its user means it: channel by name, lag by time, at the series' step and in their band."""

import math

import naive
import numpy as np
import obspy
import pandas as pd
import pytest
import signals
from scipy.signal import butter, sosfilt

from lumberyard import InputError
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import stored_pattern
from lumberyard.search.searcher import Searcher

START = pd.Timestamp("2026-03-01")


def timed(values, step, start=START):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq=step))


def smooth(random, size):
    """A signal that keeps its shape when three samples of four are left out."""
    return sosfilt(butter(4, 0.04, output="sos"), random.standard_normal(size + 200))[200:]


@pytest.fixture
def components(random):
    return {name: signals.walk(random, 3000) for name in "ENZ"}


def cut(components, order, start=700):
    return pd.DataFrame({name: components[name][start : start + 64] for name in order})


@pytest.mark.parametrize(
    ("stored", "headings", "channels"),
    [
        ("{}", "{}", "{}"),
        ("{}", "{}", None),
        ("XX.A.BH{}", "{}", "XX.A.BH{}"),
        ("XX.A.BH{}", "XX.B.HH{}", None),
        ("XX.A.BH{}", "XX.A.BH{}", "*.BH{}"),
    ],
)
def test_columns_go_with_the_channels_that_their_headings_name(build, components, stored, headings, channels):
    index = build({stored.format(name): values for name, values in components.items()})
    frame = cut(components, "ZNE").rename(columns=headings.format)
    matches = index.search(frame, channels=channels and [channels.format(name) for name in "ENZ"])
    assert (matches[0].start, matches[0].correlation) == (700, 1)
    np.testing.assert_array_equal(matches.samples(0), matches.pattern)


def test_each_pattern_of_a_batch_has_its_own_order(build, components):
    frames = [cut(components, "ZNE"), cut(components, "NEZ", 900), cut(components, "ENZ", 50)]
    for channels in (None, ["E", "N", "Z"]):
        answers = build(components).search_many(frames, 1, channels=channels)
        assert [(answer[0].start, answer[0].distance) for answer in answers] == [(700, 0), (900, 0), (50, 0)]


def test_channels_may_choose_among_the_columns(build, components):
    index = build(components)
    assert index.search(cut(components, "ZNE"), channels=["E", "Z"])[0][:3] == ("E", 700, 0)
    assert index.search(cut(components, "ZNE"), channels=["N"])[0][:3] == ("N", 700, 0)


def test_headings_that_tell_nothing_leave_the_order_alone(build, components):
    index = build({"x0": components["E"], "x1": components["N"], "x2": components["Z"]})
    for headings in ([0, 1], ["left", "right"]):
        assert index.search(cut(components, "NE").set_axis(headings, axis=1), channels=["x1", "x0"])[0].distance == 0
    frame = cut(components, "NZ").set_axis(["x0", "x1"], axis=1)
    with pytest.raises(InputError, match="'x1' would be compared with 'x2'"):
        index.search(frame, channels=["x1", "x2"])
    assert index.search(frame.to_numpy(), channels=["x1", "x2"])[0].distance == 0


@pytest.mark.parametrize("form", ["stream", "miniseed", "table"])
def test_a_template_keeps_the_lags_of_its_picks(build, components, tmp_path, form):
    index = build({f"XX.A..BH{name}": values for name, values in components.items()}, rate=20, start="2026-03-01")
    picks = {"Z": 700, "N": 745, "E": 690}
    template = obspy.Stream()
    for name, pick in picks.items():
        header = {"network": "XX", "station": "A", "channel": f"BH{name}", "sampling_rate": 20}
        start = obspy.UTCDateTime(2020, 1, 1) + pick / 20
        template += obspy.Trace(components[name][pick : pick + 64].copy(), header | {"starttime": start})
    if form == "miniseed":
        template.write(str(tmp_path / "template.mseed"))
        template = tmp_path / "template.mseed"
    elif form == "table":
        template = pd.DataFrame({x.id: timed(x.data, "50ms", x.stats.starttime.datetime) for x in template})

    matches = index.search(template)
    assert matches[0][:4] == ("XX.A..BHZ", 700, 0, 1)
    assert "[0, 45, -10]" in matches.notes[0]
    assert index.search(template, channels=["*E", "*N", "*Z"])[0][:4] == ("XX.A..BHE", 690, 0, 1)
    assert index.search(template, lags=[0, 0, 0])[0].distance > 0


@pytest.mark.parametrize("nuisance", [0.2, 40])
def test_an_unfiltered_pattern_is_filtered(build, random, nuisance):
    raw = random.standard_normal(20_000) + 8 * np.sin(2 * np.pi * nuisance * np.arange(20_000) / 100) + 500
    index = build({"a": raw}, rate=100, bandpass=(2, 15))
    for length in (100, 600):
        matches = index.search(raw[5000 : 5000 + length])
        assert matches[0].start == 5000 and matches[0].correlation > 0.8
        assert "was filtered" in matches.notes[0]
        np.testing.assert_array_equal(matches.pattern, index.search(raw[5000:][:length], filter_pattern=True).pattern)
    as_given = index.search(raw[5000:5600], filter_pattern=False)
    np.testing.assert_array_equal(as_given.pattern, raw[5000:5600])


@pytest.mark.slow
@pytest.mark.parametrize("band", [(2, 15), (1, 1.2), (20, 45)])
def test_a_filtered_pattern_is_left_alone(build, random, band):
    # Even filtered, this has most of its energy below the band.
    swell = random.standard_normal(6000) + 1e4 * np.sin(np.arange(6000) * 2 * np.pi * band[0] / 3 / 100)
    index = build({"noise": random.standard_normal(6000), "swell": swell}, rate=100, bandpass=band)
    for name in ("noise", "swell"):
        for length in (8, 40, 300, 2000):
            pattern = index.read(name, 3000, 3000 + length)
            matches = index.search(pattern)
            assert (matches[0].distance, matches.notes) == (0, ())
    elsewhere = sosfilt(butter(4, band, "bandpass", fs=100, output="sos"), random.standard_normal(9000))
    for start in range(3000, 8000, 500):
        assert not index.search(elsewhere[start : start + 600]).notes


def test_real_seismic_patterns_are_filtered_only_if_they_are_raw(build, shared_data):
    raw, other = (obspy.read(str(path))[0].data[:400_000] for path in sorted((shared_data / "network").iterdir())[:2])
    index = build({"a": raw}, rate=100, bandpass=(2, 15))
    filtered = sosfilt(butter(4, (2, 15), "bandpass", fs=100, output="sos"), other)
    for start in range(20_000, 400_000, 20_000):
        assert index.search(raw[start : start + 600])[0].start == start
        assert not index.search(filtered[start : start + 600]).notes


@pytest.mark.parametrize(("own", "stored"), [(1, 4), (4, 1), (2, 3)])
def test_a_pattern_is_resampled_to_the_series_step(build, random, own, stored):
    values = smooth(random, 24_000) + 1e9
    index = build({"a": timed(values[::stored], f"{stored}s")})
    pattern = timed(values[6000:6600:own], f"{own}s")
    matches = index.search(pattern)
    assert matches[0].start == 6000 // stored and matches[0].correlation > 0.999
    assert f"resampled to {len(matches.pattern)} samples" in matches.notes[0]
    naive.check(matches, {0: values[::stored]}, matches.pattern)
    np.testing.assert_array_equal(index.search(pattern, resample_pattern=False).pattern, pattern)


def test_resampling_lets_no_tone_fold_into_the_pattern(build, random):
    values = smooth(random, 8000)
    tone = np.sin(2 * np.pi * 0.4 * np.arange(600))
    match = build({"a": timed(values[::2], "20ms")}).search(timed(values[3000:3600] + tone, "10ms"))[0]
    assert match.start == 1500 and match.correlation > 0.98


def test_series_with_different_steps_are_each_searched_at_their_own(build, random):
    values = smooth(random, 12_000)
    index = build({"fast": timed(values, "15s"), "slow": timed(values[::4], "60s"), "bare": values})
    matches = index.search(timed(values[4000:4400], "15s"), k=3)
    assert [match[:2] for match in matches] == [("fast", 4000), ("bare", 4000), ("slow", 1000)]
    assert matches.lengths.tolist() == [400, 400, 100] and matches.exact
    np.testing.assert_array_equal(matches.samples(2), values[4000:4400:4])

    # Distances are those of the pattern's own length, so they rank as correlations do, and one radius serves all.
    many = index.search(timed(values[4000:4400], "15s"), k=30)
    np.testing.assert_allclose(many.distances, np.sqrt(800 * (1 - many.correlations)), atol=1e-5)
    within = index.search(timed(values[4000:4400], "15s"), radius=many[-1].distance + 1e-6)
    assert set(many) <= set(within) and within.distances.max() <= many[-1].distance + 1e-6

    like = index.search_like("slow", 1000, 1100, series=["fast", "slow"])
    assert like[0][:2] == ("fast", 4000) and ("slow", 1000) not in [match[:2] for match in like]


def test_a_step_that_the_pattern_cannot_take(build, random):
    values = smooth(random, 3000)
    index = build({"fast": timed(values, "1s"), "daily": timed(values, "1D")})
    pattern = timed(values[500:600], "1s")
    matches = index.search(pattern)
    assert {match.series for match in matches} == {"fast"} and "left out: 1d" in matches.notes[0]
    with pytest.raises(InputError, match="resample_pattern=False"):
        index.search(pattern, series="daily")
    assert index.search(pattern, series="daily", resample_pattern=False)[0][:3] == ("daily", 500, 0)


def test_a_burst_of_an_irregular_series_finds_itself(build, random):
    steps = random.integers(5, 15, 2000)
    steps[800:900] = 1
    series = pd.Series(signals.walk(random, 2000), START + pd.to_timedelta(steps.cumsum(), "s"))
    assert build({"a": series}).search(series[810:870])[0][:3] == ("a", 810, 0)


def test_a_hole_in_one_channel_is_named(build, random):
    data = {f"c{number}": signals.walk(random, 3000) for number in range(9)}
    pattern = np.column_stack([values[1000:1064] for values in data.values()])
    assert not build(data).search(pattern, lags=[0] * 8 + [200]).notes
    data["c4"][1010:1020] = np.nan
    index = build(data)
    note = index.search(pattern).notes[0]
    assert "'c4'" in note and "73 windows" in note and "sample 947 to sample 1,082" in note
    assert not index.search(pattern, since=1500).notes
    others = [name for name in data if name != "c4"]
    assert index.search(np.delete(pattern, 4, axis=1), channels=others)[0][:3] == ("c0", 1000, 0)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_limits_that_numpy_computed_are_inclusive(build, random, offset):
    values = random.standard_normal(400) * 10 + offset
    index = build({"a": values})
    for start in range(100):
        pattern, window = random.standard_normal(24) * 10 + offset, values[start : start + 24]
        shapes = naive.znormalize([pattern, window])
        limits = [
            {"normalize": False, "radius": np.linalg.norm(pattern - window)},
            {"normalize": False, "dtw": 3, "radius": math.sqrt(naive.warped_squares(window[None], pattern, 3)[0])},
            {"radius": np.linalg.norm(shapes[0] - shapes[1])},
            {"level": (window.mean(), window.mean())},
            {"amplitude": (window.std(), window.std())},
        ]
        for limit in limits:
            assert start in index.search(pattern, exclusion=0, **limit).starts, limit


@pytest.mark.parametrize("length", [32, 50, 200])
def test_a_batch_can_join_an_index_with_itself(build, random, length):
    values = signals.walk(random, 6000)
    snapshot, starts = build({"a": values}, [32]).snapshot, range(0, 5800, 290)
    patterns = [stored_pattern(snapshot, 0, start, start + length, Options()) for start in starts]
    for start, matches in zip(starts, Searcher(snapshot).search(patterns, Options(k=3)), strict=True):
        naive.check(matches, {0: values}, values[start : start + length], k=3, like=(0, start))
