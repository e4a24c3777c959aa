"""One suite for the `Index` interface. Each test runs on a folder, on HBase, and through the service."""

import ast
import logging
import pickle
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import naive
import naive_detection
import numpy as np
import pandas as pd
import pytest
import signals
from collectors import tcollector
from naive_pairs import AllPairs
from scipy.signal import butter, sosfilt, sosfilt_zi
from serving import serving

import lumberyard
from lumberyard import Index, InputError, LumberyardError, ScanLimitError
from lumberyard.search.request.options import OPTIONS

_random = np.random.default_rng(0)
# The usual index has a sample a minute, from midnight in Tokyo on.
DATA = {
    "pump_in": signals.walk(_random, 4000),
    "pump_out": signals.walk(_random, 4000).astype(np.float32),
    "fan_in": signals.walk(_random, 3000),
    "fan_out": (100 * signals.walk(_random, 3000)).astype(np.int32),
    "=<b>é": signals.missing(_random, 2000),
}
BY_ID = dict(enumerate(DATA.values()))
FIRST_TIME = np.datetime64("2026-02-28T15:00", "ns")
MINUTE = np.timedelta64(1, "m")
PATTERN = DATA["pump_in"][500:564] + 0.3 * _random.standard_normal(64)
SMOOTH = sosfilt(butter(4, 0.04, output="sos"), _random.standard_normal(8200))[200:]


@pytest.fixture(scope="module", params=["folder", "hbase", "http"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def location(kind, request, tmp_path_factory):
    """Where the index is stored. Each test builds over the last one's."""
    folder = tmp_path_factory.mktemp("conformance")
    return request.getfixturevalue("hbase").location(folder) if kind == "hbase" else folder


@pytest.fixture(scope="module")
def address(kind, location):
    """What `lumberyard.open` is given."""
    if kind != "http":
        yield location
        return
    lumberyard.build(location, PATTERN, [])
    with serving(location, "--writable") as served:
        yield served.url


def wait_until(condition):
    """A service takes a moment to notice another writer's change."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def make(location, address):
    """Return a function that builds an index, and opens it in the way that is being tested."""
    with ExitStack() as open_indexes:

        def make(data, windows=(64,), **keywords):
            with lumberyard.build(location, data, windows, overwrite=True, **keywords) as built:
                version = built.version
            index = open_indexes.enter_context(lumberyard.open(address))
            wait_until(lambda: index.version == version)
            index.refresh()
            return index

        yield make


@pytest.fixture
def index(make):
    return make(DATA, rate="1/60", start="2026-03-01", zone="Asia/Tokyo")


def timed(values, step, start="2026-03-01"):
    return pd.Series(values, pd.date_range(start, periods=len(values), freq=step))


def names_in(index):
    return [series.name for series in index.series()]


# Searching


def ask_in_every_way(index, **options):
    """Yield the answers of all three searches, each with its pattern and with the window that it must leave out."""
    yield index.search(PATTERN, **options), PATTERN, None
    patterns = [PATTERN[:20], DATA["fan_in"][100:300]]
    for matches, pattern in zip(index.search_many(patterns, **options), patterns, strict=True):
        yield matches, pattern, None
    yield index.search_like("pump_in", 900, 964, **options), DATA["pump_in"][900:964], (0, 900)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3, "exclusion": 0},
        {"radius": 4.0},
        {"min_correlation": 0.9},
        {"dtw": 3},
        {"normalize": False},
        {"level": (-np.inf, np.median(DATA["pump_in"]))},
        {"amplitude": (4, np.inf)},
        {"since": np.int64(600), "until": 2500},
    ],
    ids=lambda options: "-".join(options) or "defaults",
)
def test_an_answer_is_the_oracles(index, options):
    answers = list(ask_in_every_way(index, **options))
    assert len(answers[0][0]) > 0
    for matches, pattern, like in answers:
        naive.check(matches, BY_ID, pattern, like=like, **options)
        assert matches.exact
        np.testing.assert_array_equal(matches.pattern, pattern)


def test_none_is_the_default_and_infinity_is_no_limit(index):
    naive.check(index.search(PATTERN, **dict.fromkeys(OPTIONS)), BY_ID, PATTERN)
    unlimited = {"radius": np.inf, "level": (None, None), "time_budget": np.inf, "scan_limit": np.inf}
    naive.check(index.search(PATTERN, 10, **unlimited), BY_ID, PATTERN)


@pytest.mark.parametrize(("series", "ids"), [("fan_*", [2, 3]), (["=<b>é", "*_out"], [1, 3, 4])])
def test_series_are_chosen_by_name_or_glob(index, series, ids):
    for matches, pattern, _ in ask_in_every_way(index, series=series):
        naive.check(matches, {series_id: BY_ID[series_id] for series_id in ids}, pattern)


def test_series_are_chosen_by_tags(make):
    names = ["cpu{dc=d1,host=web1}", "cpu{dc=d1,host=web10}", "cpu{dc=d2,host=web1}", "cpu{dc=d2,host=db}", "plain"]
    index = make(dict(zip(names, DATA.values(), strict=True)))
    for where, ids in [({"host": "web1"}, [0, 2]), ({"dc": "d2", "host": {"db", "w*0"}}, [3]), ("dc=d1", [0, 1])]:
        naive.check(index.search(PATTERN, where=where), {series_id: BY_ID[series_id] for series_id in ids}, PATTERN)
        assert [series.id for series in index.series(where=where)] == ids
        assert [series.id for series in index.series(ids[0] + 1, where=where)] == ids[1:]
    assert list(index.series(where="dc=d9")) == []


def test_an_appended_table_brings_its_tags(index):
    times = pd.date_range("2026-03-01", periods=100, freq="min", tz="UTC")
    index.append(pd.concat(pd.DataFrame({"host": host, "time": times, "load": SMOOTH[:100]}) for host in "ab"))
    assert {match.series for match in index.search(PATTERN, where="host=b")} == {"b"}


@pytest.mark.parametrize("every", [120, "2h"])
def test_matches_start_once_in_a_period(index, every):
    matches = index.search(PATTERN, 99, series="pump_in", since=20, every=every)
    distances, correlations = naive.profile(DATA["pump_in"], PATTERN)
    distances[np.arange(len(distances)) % 120 != 20] = np.inf
    naive.check_choice(matches, {0: (distances, correlations)}, len(PATTERN), 1, k=99)


@pytest.mark.parametrize("options", [{"exact": False}, {"epsilon": 0.5}, {"time_budget": 0}], ids=str)
def test_an_approximate_answer_keeps_what_it_promises(make, random, options):
    values = signals.noise(random, 100_000)
    index = make(values)
    matches = index.search(PATTERN, exclusion=0, **options)
    distances, _ = naive.profile(values, PATTERN)
    best = np.sort(distances)[: len(matches)]
    assert not matches.exact
    np.testing.assert_allclose(matches.distances, distances[matches.starts], atol=1e-6)
    assert (matches.distances <= matches.factor * best + 1e-6).all()
    assert matches.factor <= 1 + options.get("epsilon", np.inf) + 1e-9
    is_proved = matches.distances < matches.unseen_bound
    np.testing.assert_allclose(matches.distances[is_proved], best[is_proved], atol=1e-6)


def test_the_scan_limit_holds_only_where_samples_cross_a_network(make, kind, random):
    values = signals.walk(random, 100_000)
    index = make(values, [])
    if kind == "hbase":
        with pytest.raises(ScanLimitError, match="--scan-limit"):
            index.search(values[:20], scan_limit=0.1)
    assert index.search(values[:20], scan_limit=9 if kind == "hbase" else 0.1)[0].start == 0


def test_matches_have_names_times_and_samples(index):
    matches = index.search(PATTERN, 30)
    assert len({match.series for match in matches}) > 2
    for rank, match in enumerate(matches):
        assert match.series == list(DATA)[match.id]
        assert match.time == FIRST_TIME + match.start * MINUTE
        np.testing.assert_array_equal(matches.samples(rank), DATA[match.series][match.start :][:64], strict=True)
    assert matches.to_dict()["matches"][0]["time"] == "2026-02-28T23:20:00Z"
    assert matches.to_dataframe()["start"].tolist() == matches.starts.tolist()
    assert list(pickle.loads(pickle.dumps(matches))) == list(matches)
    assert matches.stats.engine and matches.stats.candidates >= 30


def test_an_answer_and_a_batch_may_be_empty(index):
    assert list(index.search(PATTERN, radius=0)) == []
    assert index.search_many([]) == []


def test_whole_series(make, random):
    rows = random.standard_normal((50, 32))
    index = make({"row": rows}, None, whole=True)
    naive.check(index.search(rows[7] + 0.1 * rows[8], 5), dict(enumerate(rows)), rows[7] + 0.1 * rows[8], k=5)
    assert index.append({"more": -rows[:3]}) == (96, range(50, 53), 0)
    assert index.search(-rows[2])[0][:3] == ("more/2", 0, 0)


def test_a_bucket_holds_the_pattern_and_shrinks_with_more_bits(make, random):
    rows = random.standard_normal((2000, 32)).cumsum(axis=1)
    index = make(rows, None, whole=True, basis="paa")
    coarse = index.bucket(rows[7], 1)
    fine = index.bucket(rows[7], 8)
    is_above_zero = naive.znormalize(rows).reshape(2000, 16, 2).mean(axis=2) > 0
    assert set(coarse.ids) == set(np.flatnonzero((is_above_zero == is_above_zero[7]).all(axis=1)))
    assert fine.ids.tolist() == [7]
    assert list(index.bucket(rows[7], 1, k=1)) == coarse[:1] == list(fine)


# Patterns


def test_channels_and_lags(index):
    pattern = np.column_stack([DATA["fan_in"][700:764], DATA["fan_out"][720:784]])
    options = {"channels": ["*_in", "*_out"], "lags": [0, 20]}
    pairs = {0: [BY_ID[0], BY_ID[1]], 2: [BY_ID[2], BY_ID[3]]}
    for matches in (index.search(pattern, **options), *index.search_many([pattern, pattern], **options)):
        naive.check(matches, pairs, pattern, lags=[0, 20])
        np.testing.assert_array_equal(matches.samples(0), pattern)
    like = index.search_like("fan_in", 700, "+64", **options)
    naive.check(like, pairs, pattern, lags=[0, 20], like=(2, 700))


def test_headings_choose_the_channels(index):
    frame = pd.DataFrame({name: DATA[name][700:764] for name in ("fan_out", "fan_in")})
    assert index.search(frame)[0][:3] == ("fan_out", 700, 0)
    matches = index.search(frame.set_axis(["out", "in"], axis=1), channels=["fan_in", "fan_out"])
    assert matches[0][:3] == ("fan_in", 700, 0)
    np.testing.assert_array_equal(matches.pattern, frame[["fan_in", "fan_out"]])
    answers = index.search_many([frame, frame[["fan_in", "fan_out"]]])
    assert [answer[0][:3] for answer in answers] == [("fan_out", 700, 0), ("fan_in", 700, 0)]


def test_the_times_of_a_patterns_columns_are_its_lags(index):
    later = timed(DATA["fan_out"][720:784], "1min", "2020-01-01T00:20")
    frame = pd.DataFrame({"fan_in": timed(DATA["fan_in"][700:764], "1min", "2020-01-01"), "fan_out": later})
    matches = index.search(frame)
    assert matches[0][:3] == ("fan_in", 700, 0)
    assert "[0, 20]" in matches.notes[0]
    assert index.search(frame, lags=[0, 0])[0].distance > 0


def test_a_pattern_may_be_a_list_a_file_or_a_survey(index, tmp_path):
    np.save(tmp_path / "pattern.npy", PATTERN)
    for pattern in (PATTERN.tolist(), tmp_path / "pattern.npy", lumberyard.survey(PATTERN)):
        naive.check(index.search(pattern), BY_ID, PATTERN)


def test_a_pattern_with_another_step_is_resampled(make, caplog):
    index = make({"slow": timed(SMOOTH[::4], "60s")})
    pattern = timed(SMOOTH[4000:4400], "15s")
    with caplog.at_level(logging.WARNING, "lumberyard"):
        answers = [index.search(pattern), *index.search_many([pattern, pattern])]
    assert caplog.text.count("resampled to 100 samples") == 1
    for matches in answers:
        assert (matches[0].start, len(matches.pattern)) == (1000, 100)
        naive.check(matches, {0: SMOOTH[::4]}, matches.pattern)
    naive.check(index.search(pattern, resample_pattern=False), {0: SMOOTH[::4]}, pattern.to_numpy())


def test_each_series_is_searched_at_its_own_step(make):
    index = make({"fast": timed(SMOOTH, "15s"), "slow": timed(SMOOTH[::4], "60s")})
    matches = index.search(timed(SMOOTH[4000:4400], "15s"), 2)
    assert [match[:2] for match in matches] == [("fast", 4000), ("slow", 1000)]
    assert matches.lengths.tolist() == [400, 100]
    np.testing.assert_array_equal(matches.samples(1), SMOOTH[4000:4400:4])
    assert index.search_like("slow", 1000, "+100")[0][:2] == ("fast", 4000)


@pytest.mark.slow
def test_a_band_pass_filters_series_appends_and_raw_patterns(make, random):
    raw = random.standard_normal(9000) + 8 * np.sin(np.arange(9000) / 80) + 500
    index = make({"a": raw[:6000]}, rate=100, bandpass=(2, 15))
    index.append({"a": raw[6000:]})
    sections = butter(4, (2, 15), "bandpass", fs=100, output="sos")
    filtered, _ = sosfilt(sections, raw, zi=sosfilt_zi(sections) * raw[0])
    assert index.bandpass == index.info().bandpass == (2, 15)
    np.testing.assert_allclose(index.read("a"), filtered, atol=1e-8)

    pattern = raw[5700:6300]
    for matches in (index.search(pattern), *index.search_many([pattern, pattern], filter_pattern=True)):
        assert matches[0].start == 5700
        naive.check(matches, {0: filtered}, matches.pattern)
    assert "was filtered" in index.search(pattern).notes[0]
    naive.check(index.search(pattern, filter_pattern=False), {0: filtered}, pattern)


# Discovery


def test_discords_motifs_and_the_profile(make):
    data = {name: values[:700] for name, values in DATA.items()}
    by_id = dict(enumerate(data.values()))
    index = make(data, rate="1/60", start="2026-03-01", zone="Asia/Tokyo")
    discords = index.discords("30min", 3, series=["=*", "pump_in"], since="2026-03-01T01:00", past_only=True)
    AllPairs(by_id, 30, series=[0, 4], since=60, past_only=True).check_discords(discords, 3)
    assert list(discords.names) == [list(data)[number] for number in discords.ids]
    np.testing.assert_array_equal(discords.neighbor_times, FIRST_TIME + discords.neighbor_starts * MINUTE)

    motifs = index.motifs(30, 2, series="pump_in", against="fan_in", normalize=False, radius=np.inf, max_occurrences=4)
    AllPairs(by_id, 30, [0], against=[2], normalize=False).check_motifs(motifs, 2, is_against=True)
    assert (list(motifs.counts), list(motifs.occurrences.motifs)) == ([6, 6], [0] * 4 + [1] * 4)

    profile = index.profile(30, series="=<b>é", exclusion="1h")
    AllPairs(by_id, 30, [4], exclusion=60).check_profile(profile)
    frame = profile.to_dataframe()
    assert list(frame.neighbor_time.isna()) == list(frame.neighbor_series.isna()) == list(np.isinf(profile.distances))
    assert np.isinf(profile.distances).any()


def test_anomalies_and_regimes(make):
    values = np.sin(np.arange(2000) / np.repeat([3, 5], 1000)) + 0.1 * SMOOTH[:2000]
    values[1500] += 1
    index = make({"a": values})
    (anomaly,) = index.anomalies(1, since=1200)
    assert (anomaly.series, anomaly.start <= 1500 < anomaly.start + anomaly.length) == ("a", True)
    assert abs(index.regimes("a")[0] - 1000) < 32


# Detection and related series


def test_detect_and_the_distance_profile(index):
    network = {"fan_in": DATA["fan_in"][900:960], "fan_out": (DATA["fan_out"][910:970], "10min", 2)}
    found = index.detect({"pump": [DATA["pump_in"][500:564]], "fan": network}, min_correlation=0.999, separation="1h")
    assert [(row.label, row.series, row.start) for row in found] == [("pump", "pump_in", 500), ("fan", "fan_in", 900)]
    assert (found[1].time, found[1].channels.keys()) == (FIRST_TIME + 900 * MINUTE, network.keys())
    trace = index.distance_profile(PATTERN, "=<b>é", normalize=False, since="2026-03-01T01:00")
    np.testing.assert_allclose(trace, naive_detection.distance_profile(DATA["=<b>é"][60:], PATTERN, normalize=False))


def test_related(index):
    others = {name: (np.arange(len(values)), values.astype(float), 1) for name, values in DATA.items()}
    times, values, _ = others.pop("pump_in")
    names, lags, correlations = zip(*naive_detection.related(times[60:120], values[60:120], 1, others, 5), strict=True)
    found = index.related("pump_in", "2026-03-01T01:00", "+1h", max_lag="5min")
    assert (tuple(found.names), tuple(found.lags), found.step) == (names, lags, 60)
    np.testing.assert_allclose(found.correlations, correlations)


# Reading and describing


@pytest.mark.parametrize(
    ("start", "stop"),
    [
        (1000, 1256),
        (1000, "+256"),
        ("sample:1000", "+256min"),
        ("2026-03-01T16:40", "2026-03-01T20:56"),  # in the index's zone
        ("2026-03-01T07:40Z", "+256"),
        (FIRST_TIME + 1000 * MINUTE, pd.Timestamp("2026-03-01T06:56", tz="America/New_York")),
    ],
    ids=str,
)
def test_every_method_reads_times_and_lengths_alike(index, start, stop):
    values = DATA["pump_in"][1000:1256]
    assert index.stretch("pump_in", start, stop) == range(1000, 1256)
    np.testing.assert_array_equal(index.read("pump_in", start, stop), values)
    assert index.envelope("pump_in", start, stop, 2).edges.tolist() == [1000, 1128, 1256]
    naive.check(index.search_like("pump_in", start, stop), BY_ID, values, like=(0, 1000))
    naive.check(index.search(PATTERN, since=start), BY_ID, PATTERN, since=1000)
    naive.check(index.search(PATTERN, until=start), BY_ID, PATTERN, until=1000)


def test_samples_are_read_as_they_were_given(index):
    for name, values in DATA.items():
        assert index.stretch(name) == range(len(values))
        np.testing.assert_array_equal(index.read(name), values, strict=True)
    np.testing.assert_array_equal(index.read("fan_out", 2990), DATA["fan_out"][2990:], strict=True)
    assert len(index.read("fan_out", 5, 5)) == 0


@pytest.mark.parametrize("columns", [40, 10_000])
def test_an_envelope_has_the_extremes_and_times_of_its_columns(make, random, columns):
    values = signals.walk(random, 40_000)
    values[3000:5000] = np.nan
    first_time = np.datetime64("2026-03-01T00:00:00.123456789")
    index = make({"a": values}, [], rate=1000, start=first_time)
    envelope = index.envelope("a", columns=columns)
    assert (len(envelope.lows), envelope.edges[0], envelope.edges[-1]) == (columns, 0, 40_000)
    np.testing.assert_allclose(envelope.lows, np.fmin.reduceat(values, envelope.edges[:-1]), rtol=1e-6)
    np.testing.assert_allclose(envelope.highs, np.fmax.reduceat(values, envelope.edges[:-1]), rtol=1e-6)
    np.testing.assert_array_equal(envelope.times, first_time + envelope.edges.astype("timedelta64[ms]"))


def test_the_index_and_its_series_are_described(index, location, address):
    info = index.info()
    assert (info.series, info.samples, info.windows, info.zone) == (5, 16_000, (64,), "Asia/Tokyo")
    assert info == lumberyard.open(location).info()
    assert index.bandpass is None
    assert str(address) in repr(index)
    expected = [(name, series_id, range(len(DATA[name]))) for series_id, name in enumerate(DATA)]
    assert [series[:3] for series in index.series()] == expected
    assert [series[:3] for series in index.series(first_id=3)] == expected[3:]
    assert index.series_info("=<b>é")[:3] == expected[4]
    assert index.series_info("fan_in").timeline.time_of(77) == FIRST_TIME + 77 * MINUTE


def test_an_irregular_series_keeps_its_times(make, random):
    times = pd.to_datetime(1_700_000_000 + random.integers(1, 9, 3000).cumsum(), unit="s")
    index = make({"a": pd.Series(DATA["fan_in"], times), "bare": PATTERN})
    assert index.series_info("a").timeline.time_of(2077) == times[2077]
    assert index.series_info("bare").timeline is None
    assert index.stretch("a", times[50], times[90]) == range(50, 90)
    assert index.search(DATA["fan_in"][800:864])[0].time == times[800]
    assert index.search(PATTERN)[0].time is None


# Mistakes

MISTAKES = {
    "unknown series": (lambda index: index.read("nope"), "no series named 'nope'"),
    "unknown series to describe": (lambda index: index.series_info("nope"), "no series named 'nope'"),
    "unknown series to search like": (lambda index: index.search_like("nope", 0, 64), "no series named 'nope'"),
    "glob that fits nothing": (lambda index: index.search(PATTERN, series="x*"), "x\\*"),
    "short pattern": (lambda index: index.search([1, 2]), "from 4"),
    "missing sample": (lambda index: index.search_many([PATTERN, [1, 2, np.nan, 4]]), "nan at sample 2"),
    "no matches": (lambda index: index.search(PATTERN, k=0), "k must"),
    "reversed limits": (lambda index: index.search(PATTERN, level=(2, 1)), "level must"),
    "too few channels": (lambda index: index.search(np.ones((9, 2)), channels=["fan_in"]), "channel"),
    "no time": (lambda index: index.stretch("fan_in", "soon"), "soon"),
    "negative sample": (lambda index: index.read("fan_in", -5), "-5"),
    "past the end": (lambda index: index.read("fan_in", 2990, 9999), "It has 0 up to 3000"),
    "no columns": (lambda index: index.envelope("fan_in", columns=0), "column"),
    "bucket without a tree": (lambda index: index.bucket(PATTERN[:50]), "only the index's windows"),
    "too many bits": (lambda index: index.bucket(PATTERN, bits=9), "bits"),
    "other values": (lambda index: index.append({"fan_in": timed([7.0, 8.0], "1min")}), "other values"),
    "missing file": (lambda index: index.append("no-such-file.csv"), "no-such-file.csv"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_an_input_error_and_changes_nothing(index, mistake):
    call, cause = MISTAKES[mistake]
    version = index.version
    with pytest.raises(InputError, match=cause):
        call(index)
    assert index.version == version


def test_an_unknown_keyword_is_a_type_error(index):
    with pytest.raises(TypeError, match=r"search\(\) has no option 'radios'.* radius,"):
        index.search(PATTERN, radios=3)
    with pytest.raises(TypeError, match="rat"):
        index.append({"a": PATTERN}, rat=3)


# Appending


def test_an_append_extends_and_adds_series(index, location):
    shares = []
    data = {"fan_in": PATTERN, "new": np.int16([1, 2])}
    assert index.append(data, progress=shares.append) == (66, range(5, 6), 0)
    assert shares[-1] == 1
    across_the_seam = np.concatenate([DATA["fan_in"][-30:], PATTERN[:34]])
    for reader in (index, lumberyard.open(location)):
        assert reader.search(across_the_seam)[0][:3] == ("fan_in", 2970, 0)
        np.testing.assert_array_equal(reader.read("new"), data["new"], strict=True)


def test_appended_times_are_in_the_zone_of_the_index_and_repeats_are_skipped(index):
    values = np.concatenate([DATA["fan_in"][-10:], PATTERN])
    assert index.append({"fan_in": timed(values, "1min", "2026-03-03T01:50")}) == (64, range(5, 5), 10)
    index.append({"fan_in": [5.0, 6.0]}, start="2026-03-03T04:00", rate="1/60")
    expected = np.concatenate([PATTERN, np.full(56, np.nan), [5, 6]])
    np.testing.assert_array_equal(index.read("fan_in", 3000), expected)


def test_an_append_takes_the_keywords_for_reading(make):
    index = make({"a": timed(np.arange(50.0), "1min")})
    index.append({"a": timed([52.0, 53.0], "1min", "2026-03-01T01:52")}, zone="Europe/Paris", fill=2)
    assert index.read("a").tolist() == list(range(54))


def test_resampled_appends_may_overlap_and_complete_a_step(make):
    rows = timed(np.arange(600.0), "10s")
    index = make({"a": rows[:303]}, resample="1min")
    index.append({"a": rows[243:]}, resample="1min")
    np.testing.assert_array_equal(index.read("a"), rows.resample("1min").mean())


@pytest.mark.parametrize("duration", ["2min", timedelta(minutes=2), np.timedelta64(2, "m")], ids=repr)
def test_a_duration_for_reading_may_have_any_type(make, duration):
    index = make({"a": timed(np.arange(50.0), "2min")})
    later = timed([51.0, 52.0], "2min", "2026-03-01T01:42")
    index.append({"a": later}, fill=duration, max_gap=duration, resample=duration)
    assert index.read("a").tolist() == list(range(53))


def test_the_repeats_that_a_collector_left_out_come_back(index, tmp_path):
    values = np.concatenate([np.arange(100), np.full(25, 99), np.arange(100)])
    points = tcollector(zip(range(1_700_000_000, 1_700_002_250, 10), values, strict=True))
    assert len(points) < len(values)
    (tmp_path / "points.txt").write_text("".join(f"put cpu {second} {value}\n" for second, value in points))
    index.append(tmp_path / "points.txt")
    np.testing.assert_array_equal(index.read("cpu"), values)


def test_samples_of_any_dtype_are_appended_unchanged(index):
    data = {
        "odd": np.float32([np.inf, -np.inf, np.nan, 0.1]),
        "large": np.uint64([2**64 - 1, 2**53 + 1]),
        "flags": np.array([True, False]),
    }
    index.append(data)
    for name, values in data.items():
        np.testing.assert_array_equal(index.read(name), values, strict=name != "flags")


def test_a_second_sensors_file_is_told_apart_by_its_label(make, tmp_path):
    def day_of(sensor, day):
        path = tmp_path / f"{sensor}-{day}.csv"
        rows = [f"2026-03-{day} {hour:02}:00,{sensor},{day}\n" for hour in range(24)]
        path.write_text("time,sensor,temp\n" + "".join(rows))
        return path

    index = make(day_of("a", 10), [])
    for sensor, day in [("b", 10), ("a", 11), ("b", 11), ("b", 12)]:
        index.append(day_of(sensor, day))
    assert names_in(index) == ["temp", "b"]
    assert index.read("temp").tolist() == [10] * 24 + [11] * 24
    assert index.read("b").tolist() == [10] * 24 + [11] * 24 + [12] * 24


def test_a_survey_stores_nothing_until_it_is_appended(index):
    surveyed = index.survey({"new": PATTERN}, rate=1, start="2026-03-01")
    assert [(outline.name, outline.samples) for outline in surveyed.outlines()] == [("new", 64)]
    assert names_in(index) == list(DATA)
    assert index.append(surveyed).samples == 64
    assert index.search(PATTERN)[0] == ("new", 0, 0, 1, 5, FIRST_TIME)


# Maintenance, which a service refuses


@pytest.fixture
def refused_by_a_service(kind):
    """Return a function that says whether the index is served, after checking that it then refuses the calls."""

    def refused(*calls):
        if kind != "http":
            return False
        for call in calls:
            with pytest.raises(InputError, match="own location"):
                call()
        return True

    return refused


def test_removing_and_compacting(index, refused_by_a_service):
    if refused_by_a_service(lambda: index.remove("fan_*"), index.compact):
        return
    assert index.remove("fan_*", dry_run=True).samples == -6000
    assert index.remove("fan_*").dropped == ["fan_in", "fan_out"]
    bytes_before = index.info().sample_bytes
    index.compact()
    assert index.info().sample_bytes < bytes_before
    naive.check(index.search(PATTERN), {series_id: BY_ID[series_id] for series_id in (0, 1, 4)}, PATTERN)


def test_changing_windows_changes_trees_and_no_answer(index, refused_by_a_service):
    if refused_by_a_service(lambda: index.change_windows(add=[32]), index.nodes):
        return
    index.change_windows(add=[32], drop=[64])
    assert index.info().windows == (32,)
    assert {node.window for node in index.nodes()} <= {32}
    naive.check(index.search(PATTERN[:32]), BY_ID, PATTERN[:32])


def test_a_recall_without_a_global_index_misses_nothing(index):
    assert list(index.search(PATTERN, recall=0.5)) == list(index.search(PATTERN))


@pytest.mark.slow
def test_accelerators_change_no_answer(make, refused_by_a_service, random):
    values = signals.walk(random, 100_000)
    index = make(values)
    if refused_by_a_service(index.accelerate, index.drop_accelerators):
        return
    bytes_without = index.info().index_bytes
    (verdict,) = index.accelerate()
    assert index.info().index_bytes > bytes_without
    naive.check(index.search(PATTERN), {0: values}, PATTERN)
    rough = index.search(-values[: verdict.window], recall=0.9)
    assert (len(rough), rough.exact, rough.expected_recall) == (10, False, 0.9)
    index.drop_accelerators()
    assert index.info().index_bytes == bytes_without


def test_a_sound_index_is_checked_and_preloaded(index, refused_by_a_service):
    if refused_by_a_service(index.check, index.preload, lambda: index.snapshot):
        return
    assert index.check() == []
    assert index.snapshot.size == 16_000
    index.preload()
    assert index.search(PATTERN).stats.bytes_fetched == 0


# The life of an open index


def test_refreshing_shows_another_writers_change(index, location, kind):
    version = index.version
    assert not index.refresh()
    lumberyard.open(location).append({"new": PATTERN})
    if kind == "http":
        wait_until(lambda: index.version != version)
    else:
        assert names_in(index) == list(DATA)
    assert index.refresh()
    assert index.version != version
    assert index.search(PATTERN)[0][:3] == ("new", 0, 0)
    assert not index.refresh()


def test_after_its_own_change_an_index_has_nothing_to_refresh(index):
    index.append({"new": PATTERN})
    assert not index.refresh()


def test_a_pickle_is_small_and_opens_the_newest_state(index):
    content = pickle.dumps(index)
    index.append({"new": PATTERN})
    assert len(content) < 400
    assert pickle.loads(content).search(PATTERN)[0][:3] == ("new", 0, 0)


def test_the_page_is_served_until_the_index_is_closed(index, refused_by_a_service):
    if not refused_by_a_service(index.explore):
        url = index.explore().url
        assert lumberyard.open(url).info() == index.info()
        index.close()
        with pytest.raises(lumberyard.LocationError):
            lumberyard.open(url)


def test_a_stored_stretch_keeps_its_step_as_a_template(make):
    bump = np.hanning(81) * np.sin(np.linspace(0, 9, 81))
    fine = pd.Series(np.pad(bump, (200, 120)), pd.date_range("2026-03-01", periods=401, freq="30min"))
    index = make({"fine": fine, "coarse": fine[::2]})
    template = index.pattern("fine", 200, "+81")
    np.testing.assert_array_equal(template.values, bump)
    found = index.detect({"bump": template}, min_correlation=0.99)
    assert [(row.series, row.start, row.length) for row in found] == [("fine", 200, 81), ("coarse", 100, 41)]


def test_a_stored_stretch_of_several_channels_is_lined_up_by_time(make):
    values = pd.Series(np.arange(100.0) ** 2, pd.date_range("2026-03-01", periods=100, freq="1min"))
    index = make({"a_in": values, "a_out": -values[10:]})
    pattern = index.pattern("a_in", 30, "+8", channels=["*_in", "*_out"])
    np.testing.assert_array_equal(pattern.values, np.outer(values[30:38], [1, -1]))
    assert index.pattern("a_in", 30, "+8", channels=["a_in"]).values.tolist() == values[30:38].tolist()
    with pytest.raises(InputError, match="first channel"):
        index.pattern("a_out", 30, "+8", channels=["*_in", "*_out"])


def test_a_closed_index_says_so(index):
    with index as entered:
        assert entered is index
        matches = index.search(PATTERN)
    index.close()  # a second time does no harm
    with pytest.raises(LumberyardError, match="was closed"):
        index.search(PATTERN)
    np.testing.assert_array_equal(matches.samples(0), DATA["pump_in"][500:564])


# This suite's own completeness

SYNTAX = list(ast.walk(ast.parse(Path(__file__).read_text())))


def untested_members(interface):
    """Return the public methods and properties that this file never uses as `index.name`."""
    used = {node.attr for node in SYNTAX if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "index"}
    return {name for name in dir(interface) if not name.startswith("_")} - used


def test_standing_queries(make):
    index = make({"a": PATTERN}, [], rate=4)
    index.add_standing_query("given", PATTERN, radius=np.inf, level=(None, 5), where={"dc": ["d1", "d2"]})
    index.add_standing_query("stored", like=("a", 8, "+5s"), min_correlation=0.9, exclusion="2s")
    given, stored = index.standing_queries()
    assert (given.pattern.values.tolist(), given.options.where) == (PATTERN.tolist(), {"dc": ("d1", "d2")})
    assert (stored.pattern.values.tolist(), stored.pattern.step) == (PATTERN[8:28].tolist(), 250_000_000)
    with pytest.raises(InputError, match="Another standing query"):
        index.add_standing_query("given", PATTERN, radius=1)
    for name in ("given", "stored"):
        index.remove_standing_query(name)
    assert index.standing_queries() == []


def test_this_suite_uses_every_public_method():
    class Grown(Index):
        def new_method(self): ...

    assert untested_members(Index) == set()
    assert untested_members(Grown) == {"new_method"}


def test_this_suite_sets_every_option():
    keywords = {node.arg for node in SYNTAX if isinstance(node, ast.keyword)}
    keys = {getattr(key, "value", None) for node in SYNTAX if isinstance(node, ast.Dict) for key in node.keys}
    assert OPTIONS.keys() - keywords - keys == set()
