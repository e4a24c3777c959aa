"""DTW, the raw distance, gates, filters and channels, alone and together, against the oracle."""

import pickle
from datetime import datetime, timedelta, timezone
from functools import partial

import naive
import numpy as np
import pytest
import signals
from helpers import TINY

from lumberyard import InputError
from lumberyard.search import planner
from lumberyard.store import FolderStore

ORDINARY = [kind for kind in signals.KINDS if kind is not signals.extreme_scales]


@pytest.fixture(params=["copying", "hbase"])
def usual_store(request, usual_store):
    return request.getfixturevalue("hbase").store if request.param == "hbase" else usual_store


def random_question(random, values, length):
    """Keywords that mean the same to the index and to the oracle."""
    finite = values[np.isfinite(values)].astype(float)
    spread = np.median([np.std(part - part[0]) for part in np.array_split(finite, max(len(finite) // length, 1))])
    choices = {
        "dtw": int(random.choice([1, 2, 5, 1000 if length < 30 else 9])),
        "normalize": False,
        "level": (np.quantile(finite, 0.3) * (1 + 1e-13) + 1e-4 * spread, np.inf),
        "amplitude": (spread * 0.9137, spread * 3.01 + 1e-3),
        "since": int(random.integers(len(values) // 2)),
        "until": int(random.integers(len(values) // 2, len(values))),
        "exclusion": int(random.integers(2 * length)),
        "min_correlation": random.uniform(-0.5, 0.9),
    }
    return {
        "k": int(random.integers(1, 25)),
        **{name: value for name, value in choices.items() if random.random() < 0.35},
    }


@pytest.mark.parametrize("kind", ORDINARY)
def test_windows(build, random, kind):
    data = {"a": kind(random, 6000), "b1": kind(random, 2500), "b2": kind(random, 40)}
    index = build(data, [8, 50], segment_samples=int(random.integers(3000, 9000)), **TINY)
    for length in (4, 8, 23, 50, 50, 54, 150) * 2:
        pattern, question = signals.pattern_for(random, data["a"], length), random_question(random, data["a"], length)
        series, ids = [(None, [0, 1, 2]), ("b*", [1, 2]), (["a", "b2"], [0, 2])][random.integers(3)]
        chosen = {number: list(data.values())[number] for number in ids}
        naive.check(index.search(pattern, series=series, **question), chosen, pattern, **question)


@pytest.mark.slow
@pytest.mark.parametrize("question", [{"dtw": 4}, {"normalize": False}, {"dtw": 3, "normalize": False}])
@pytest.mark.parametrize("kind", [signals.walk, signals.noise, signals.missing, signals.full_int16])
def test_many_chunks_and_batches(build, random, kind, question):
    values = kind(random, 70_000)
    patterns = [signals.pattern_for(random, values, 64), signals.smooth(random, 64), np.full(64, 2.0)]
    index = build(values, [64])
    for pattern, matches in zip(patterns, index.search_many(patterns, **question), strict=True):
        naive.check(matches, {0: values}, pattern, **question)
        assert list(index.search(pattern, **question)) == list(matches)


def test_dtw_at_extreme_scales(build, random):
    values = signals.extreme_scales(random, 9000)
    pattern = signals.smooth(random, 40) * 1e-100
    naive.check(build(values).search(pattern, k=50, dtw=3), {0: values}, pattern, k=50, dtw=3)


def test_dtw_by_hand(build):
    index = build(np.array([0, 0, 1, 2, 1, 0]))
    distances = [index.search([0, 1, 2, 1, 0, 0], dtw=band, normalize=False)[0].distance for band in (0, 1, 99)]
    assert distances == [2, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ORDINARY)
def test_whole_series(build, random, kind):
    length = int(random.choice([6, 20, 41]))
    rows = kind(random, 2200 * length).reshape(-1, length)
    index = build(rows, whole=True, **TINY)
    for _ in range(5):
        pattern, question = (
            signals.pattern_for(random, rows.ravel(), length),
            random_question(random, rows.ravel(), length),
        )
        question = {name: value for name, value in question.items() if name not in ("since", "until")}
        series, chosen = [(None, range(2200)), ("*7", range(7, 2200, 10))][random.integers(2)]
        naive.check(index.search(pattern, series=series, **question), {n: rows[n] for n in chosen}, pattern, **question)


@pytest.mark.parametrize("kind", ORDINARY)
def test_channels(build, random, kind):
    check_channels(build, random, kind, random_question)


@pytest.mark.parametrize("kind", signals.KINDS)
def test_channels_scanned_together(build, random, kind, monkeypatch):
    def plain_question(*arguments):
        question = {} if kind is signals.extreme_scales else random_question(*arguments)
        return {name: value for name, value in question.items() if name not in ("dtw", "normalize")}

    monkeypatch.setattr(planner, "_MAX_SCANNED_BY_CHANNEL", -1)
    monkeypatch.setattr(planner, "_MIN_JOINT_RUN", 0)
    monkeypatch.setattr(planner, "_MAX_DIRECT_WINDOWS", 20)
    check_channels(partial(build, store_type=FolderStore), random, kind, plain_question)


@pytest.mark.slow
def test_few_windows_are_measured_in_unrelated_channels(build, random):
    data = {name: signals.walk(random, 150_000) for name in "abcd"}
    pattern = signals.walk(random, 160).reshape(4, 40).T
    matches = build(data, [], store_type=FolderStore, segment_samples=400_000).search(pattern)
    naive.check(matches, {0: list(data.values())}, pattern)
    assert matches.stats.candidates < 30_000


def check_channels(build, random, kind, random_question):
    sizes = {"p_x": 4000, "q_y": 2000, "p_y": 3500, "q_x": 2100, "r_x": 500, "p_z": 4000, "q_z": 2000}
    data = {name: kind(random, size) for name, size in sizes.items()}
    index = build(data, [32], segment_samples=7000, **TINY)
    for length, names in [(32, "xy"), (32, "yzx"), (9, "xy"), (150, "zy"), (32, "xy")]:
        columns = [signals.pattern_for(random, data[f"p_{name}"], length) for name in names]
        if random.random() < 0.2:
            columns[0] = np.ones(length)
        pattern, question = np.column_stack(columns), random_question(random, data["p_x"], length)
        question["lags"] = random.integers(-60, 60, len(names)).tolist() if random.random() < 0.5 else None
        groups = {list(data).index(f"{stem}_{names[0]}"): [data[f"{stem}_{name}"] for name in names] for stem in "pq"}
        naive.check(
            index.search(pattern, channels=[f"*_{name}" for name in names], **question), groups, pattern, **question
        )


def test_channels_default_to_all_series_and_give_their_samples_back(build, random):
    both = signals.walk(random, 8000).reshape(-1, 2)
    index = build({"i": both[:, 0], "ii": both[:, 1]})
    matches = index.search(both[700:800], k=2)
    assert matches[0][:3] == ("i", 700, 0)
    assert np.array_equal(matches.samples(1), both[matches.starts[1] :][:100])
    assert not index.search(both[700:800], lags=[0, 10**12])
    naive.check(index.search(np.ones((9, 2))), {0: list(both.T)}, np.ones((9, 2)))


def test_channels_line_up_by_time(build, random):
    values = signals.walk(random, 3000)
    index = build({"early": values}, rate=10)
    index.append({"late": -values[500:]}, start="1970-01-01T00:00:50")
    matches = index.search(np.column_stack([values, -values])[900:950])
    assert matches[0][:3] == ("early", 900, 0)
    index.append({"slow": values}, rate=5)
    with pytest.raises(InputError, match="different rates"):
        index.search(np.ones((9, 2)), channels=["early", "slow"])


@pytest.mark.slow
def test_channels_of_whole_series(build, random):
    x, y = signals.walk(random, 2 * 1800 * 12).reshape(2, 1800, 12)
    pattern = signals.walk(random, 24).reshape(12, 2)
    matches = build({"x": x, "y": y}, whole=True).search(pattern, channels=["x/*", "y/*"], dtw=2)
    naive.check(matches, dict(enumerate(zip(x, y, strict=True))), pattern, dtw=2)


@pytest.mark.parametrize("question", [{}, {"dtw": 2}, {"exclusion": 0}, {"exclusion": 300, "normalize": False}])
def test_like_leaves_out_its_own_place_only(build, random, question):
    values = signals.walk(random, 5000)
    index = build({"a": values, "copy": values}, [64])
    matches = index.search_like("a", 1000, 1064, **question)
    assert matches[0][:3] == ("copy", 1000, 0)
    naive.check(matches, {0: values, 1: values}, values[1000:1064], like=(0, 1000), **question)


def test_like_with_channels_and_with_whole_series(build, random):
    x, y = signals.walk(random, 6000).reshape(2, -1)
    matches = build({"x": x, "y": y}).search_like("x", 50, 90, channels=["x", "y"], lags=[0, 7])
    naive.check(matches, {0: [x, y]}, np.column_stack([x[50:90], y[57:97]]), lags=[0, 7], like=(0, 50))
    rows = x.reshape(-1, 10)
    for question in ({}, {"dtw": 2}, {"dtw": 2, "normalize": False}):
        matches = build(rows, whole=True).search_like("5", 0, 10, **question)
        naive.check(matches, dict(enumerate(rows)), rows[5], like=(5, 0), **question)


def test_numpy_numbers_mean_what_plain_ones_do(build, random):
    x, y = signals.walk(random, 6000).reshape(2, -1)
    options = {"k": np.uint8(200), "lags": np.array([10, 0], np.uint8), "epsilon": np.float16(0), "dtw": np.int8(1)}
    assert build({"x": x, "y": y}).search(np.column_stack([x[510:574], y[500:564]]), **options)[0][1:3] == (510, 0)


@pytest.mark.parametrize("dtw", [0, 2])
@pytest.mark.parametrize("size", [1e20, 1e200, 1e-200])
def test_raw_patterns_far_from_the_datas_scale(build, random, size, dtw):
    values = random.standard_normal(20_000)
    if size > 1:
        values[[1000, 5000, 9000]] = size
    pattern, question = values[970:1034] * min(size, 1), {"k": 3, "normalize": False, "dtw": dtw}
    naive.check(build(values, [64]).search(pattern, **question), {0: values}, pattern, **question)


@pytest.mark.parametrize("question", [{}, {"dtw": 2}, {"normalize": False}, {"radius": 4}, {"channels": ["a*", "b*"]}])
@pytest.mark.parametrize("kind", [signals.walk, signals.flat_stretches, signals.periodic])
def test_zones_that_cover_the_data(build, random, monkeypatch, kind, question):
    monkeypatch.setattr(planner, "_MIN_WORK_FOR_PASSES", 1 << 16)
    data = {name: kind(random, 4000) for name in ("a1", "a2", "b1", "b2")}
    index, values = build(data, [32], segment_samples=7000), list(data.values())
    pattern, chosen, common = signals.smooth(random, 32), dict(enumerate(values)), dict(question)
    if common.pop("channels", None):
        pattern, chosen = signals.smooth(random, 64).reshape(32, 2), {0: values[::2], 1: values[1::2]}
        common["lags"] = [0, 40]
    for k, exclusion in [(10, 900), (7, 10**9), (10**6, 100)]:
        matches = index.search(pattern, k, exclusion=exclusion, **{**question, **common})
        naive.check(matches, chosen, pattern, k=k, exclusion=exclusion, **common)
        assert matches.exact


@pytest.mark.slow
def test_the_best_match_of_each_series_does_not_measure_every_window(build, random):
    index = build({str(number): signals.walk(random, 50_000) for number in range(20)})
    matches = index.search(signals.walk(random, 256), k=50, exclusion=10**9)
    assert sorted(matches.ids) == list(range(20))
    assert matches.stats.candidates < 200_000


@pytest.mark.parametrize(
    "since",
    [
        "2024-02-29T00:01:40.01Z",
        "2024-02-29 01:01:40.02+01:00",
        np.datetime64("2024-02-29T00:01:40.000000001"),
        "2024-02-29T00:01:40.0000001",
        datetime(2024, 2, 28, 19, 1, 40, 33333, timezone(timedelta(hours=-5))),
        3001,
    ],
)
def test_times_choose_samples_without_drift(build, random, since):
    values = signals.walk(random, 9000)
    index = build(values, rate=30, start="2024-02-29")
    matches = index.search(values[:20], k=999, exclusion=0, since=since, until="2024-02-29T00:01:50")
    assert sorted(matches.starts) == list(range(3001, 3281))
    assert index.search(values[8970:8990])[0].time == np.datetime64("2024-02-29T00:04:59")
    assert np.array_equal(index.read("series", since, "2024-02-29T00:01:50"), values[3001:3300])
    assert [len(index.read("series", match.time)) for match in matches] == [9000 - start for start in matches.starts]


@pytest.mark.slow
def test_a_filter_reads_less_the_more_it_excludes(build, random):
    index, pattern = build(signals.noise(random, 1_000_000)), signals.noise(random, 100)
    read = [index.search(pattern, until=until).stats.bytes_read for until in (None, 200_000, 20_000)]
    assert read[0] > 3 * read[1] > 9 * read[2]


def test_a_name_is_tried_as_it_is_before_as_a_pattern(build):
    index = build({"a[1]": np.arange(9), "a1": np.arange(9)})
    assert [{one.series for one in index.search([1, 2, 3, 4], series=glob)} for glob in ("a[1]", "a[12]")] == [
        {"a[1]"},
        {"a1"},
    ]
    assert not index.search([1, 2, 3, 4], series=[])


@pytest.mark.parametrize("question", [{}, {"dtw": 3}, {"normalize": False}, {"channels": ["a", "b"]}])
@pytest.mark.parametrize("dial", [{"epsilon": 0.05}, {"epsilon": 2}, {"time_budget": 0}, {"exact": False}])
def test_what_an_inexact_answer_claims_is_true(build, random, question, dial):
    index = build({name: signals.smooth(random, 60_000) + signals.noise(random, 60_000) for name in "ab"}, [48], **TINY)
    for length in (48, 48, 160):
        pattern = signals.smooth(random, 2 * length).reshape(2, -1).T[:, : len(question.get("channels", "a"))]
        rough, exact = index.search(pattern, **question, **dial), index.search(pattern, **question)
        assert (rough.exact, len(rough)) == (False, 10)
        assert rough.factor <= 1 + dial.get("epsilon", np.inf) + 1e-6
        assert (rough.distances <= rough.factor * exact.distances + 1e-6).all()
        proved = np.sum(exact.distances < rough.unseen_bound)
        assert rough[:proved] == exact[:proved]
        assert rough.stats.candidates <= 1.5 * exact.stats.candidates + 1000


def test_the_dial_saves_work_and_a_generous_budget_is_exact(build, random):
    index, pattern = build(signals.noise(random, 100_000), []), signals.noise(random, 64)
    answers = [
        index.search(pattern, dtw=8, **dial) for dial in ({"time_budget": 600}, {"epsilon": 3}, {"time_budget": 0})
    ]
    assert (answers[0].exact, answers[0].factor, list(answers[0])) == (True, 1, list(index.search(pattern, dtw=8)))
    # The scan's last bound is nearly the distance, so even the exact search has few candidates.
    assert answers[0].stats.candidates > answers[1].stats.candidates > answers[2].stats.candidates


def test_matches_can_be_pickled(build):
    matches = build(np.arange(99) % 7, rate=2).search(np.arange(7))
    assert list(pickle.loads(pickle.dumps(matches))) == list(matches)


def test_matches_as_a_dataframe(build, random):
    values = signals.walk(random, 900)
    matches = build({"a": values}, rate="1/60", start="2020-01-01").search(values[60:90], k=3)
    frame = matches.to_dataframe()
    assert frame["start"].tolist() == matches.starts.tolist()
    assert (frame["series"][0], frame["time"][0].isoformat()) == ("a", "2020-01-01T01:00:00+00:00")
    empty = build(values).search(values[:9], since=10**6).to_dataframe()
    assert (len(empty), list(empty)) == (0, list(frame))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtw": 0.05}, "dtw must be a whole number"),
        ({"amplitude": (2, 1)}, "lowest and a highest"),
        ({"level": 3}, "lowest and a highest"),
        ({"series": "c*"}, "No series' name fits"),
        ({"series": [3]}, "must be names"),
        ({"since": "2020-01-01"}, "'a' has no times"),
        ({"until": "last week"}, "is no time"),
        ({"since": 30, "until": 10}, "Swap"),
        ({"until": 2.5}, "neither a time nor a sample"),
        ({"channels": ["a", "b"]}, "as many channels"),
        ({"channels": ["a"], "lags": [1, 2]}, "as many lags"),
        ({"epsilon": -1}, "epsilon must be"),
        ({"filter_pattern": True}, "without a band-pass"),
    ],
)
def test_mistakes_are_named(build, options, cause):
    with pytest.raises(InputError, match=cause):
        build({"a": np.arange(50), "b": np.arange(50)}).search(np.arange(9), **options)
