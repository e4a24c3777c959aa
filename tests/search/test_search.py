"""Exact search, through the planner, against the oracle."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
import signals
from helpers import TINY

import lumberyard
from lumberyard.store import FolderStore


@pytest.fixture(params=["copying", "hbase"])
def usual_store(request, usual_store):
    return request.getfixturevalue("hbase").store if request.param == "hbase" else usual_store


def check(index, data, pattern, **options):
    matches = index.search(pattern, **options)
    naive.check(matches, dict(enumerate(data.values() if isinstance(data, dict) else data)), pattern, **options)
    assert matches.exact
    return matches


def random_options(random, length):
    options = [
        {},
        {"k": 1},
        {"k": int(random.integers(2, 60))},
        {"radius": random.uniform(0, 0.7) * length**0.5},
        {"radius": random.uniform(0, 2) * length**0.5, "k": 5},
        {"min_correlation": random.uniform(0.6, 1)},
        {"min_correlation": random.uniform(-1, 0.6), "k": 20},
    ][random.integers(7)]
    return {**options, "exclusion": [None, None, 0, int(random.integers(3 * length))][random.integers(4)]}


@pytest.mark.slow
@pytest.mark.parametrize("basis", ["fitted", "paa"])
@pytest.mark.parametrize("kind", signals.KINDS)
def test_windows_across_every_border(build, random, kind, basis):
    data = {name: kind(random, size) for name, size in {"a": 5000, "short": 30, "b": 2500}.items()}
    index = build(data, [6, 21, 64, 200], basis=basis, segment_samples=int(random.integers(2000, 9000)), **TINY)
    for length in (4, 6, 21, 23, 40, 64, 70, 160, 200, 333):
        check(index, data, signals.pattern_for(random, data["a"], length), **random_options(random, length))


@pytest.mark.slow
@pytest.mark.parametrize("kind", signals.KINDS)
def test_windows_over_many_chunks(build, random, kind):
    data = {"a": kind(random, 90_000)}
    index = build(data, [48])
    for length in (5, 30, 48, 150):
        check(index, data, signals.pattern_for(random, data["a"], length), k=int(random.integers(1, 30)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", signals.KINDS)
def test_a_wide_radius_over_chunks_and_seams(build, random, kind):
    data = {"a": kind(random, 80_000), "b": kind(random, 900)}
    index = build(data, [], segment_samples=60_000)
    for length in (20, 150):
        pattern, exclusion = signals.pattern_for(random, data["a"], length), int(random.integers(4, 4 * length))
        check(index, data, pattern, min_correlation=random.uniform(-1, 0.5))
        check(index, data, pattern, min_correlation=0, exclusion=exclusion)
        check(index, data, pattern, k=500, exclusion=exclusion // 8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(signals.smooth, {"min_correlation": 0}), (signals.counter, {}), (signals.periodic, {}), (signals.steps, {})],
)
def test_few_windows_are_measured_where_most_are_alike(build, random, kind, options):
    values = kind(random, 600_000)
    matches = build({"a": values}, []).search(values[5000:5600], **options)
    assert matches.stats.candidates < len(values) / 10


@pytest.mark.parametrize("length", [700, 1500, 4096])
@pytest.mark.parametrize("kind", [signals.walk, signals.noise, signals.quiet_after_spike])
def test_long_patterns(build, random, kind, length):
    data = {"a": kind(random, length + 6000)}
    check(build(data), data, signals.pattern_for(random, data["a"], length), k=3)


@pytest.mark.parametrize("basis", ["fitted", "paa"])
@pytest.mark.parametrize("kind", signals.KINDS)
def test_whole_series(build, random, kind, basis):
    length = int(random.choice([4, 9, 17, 50, 130]))
    rows = kind(random, 700 * length).reshape(-1, length)
    index = build(rows, whole=True, basis=basis, segment_samples=16 * 300, **TINY)
    for pattern in [*(signals.pattern_for(random, rows.ravel(), length) for _ in range(3)), np.ones(length)]:
        matches = check(index, rows, pattern, **random_options(random, length))
        assert [match.series for match in matches] == [str(row) for row in matches.ids]


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("kind", signals.KINDS)
def test_whole_series_among_noise(build, random, kind, normalize):
    rows = signals.noise(random, (9000, 150)).astype(np.float64)
    rows[::9] = kind(random, 1000 * 150).reshape(-1, 150).astype(np.float64).clip(-1e150, 1e150)
    patterns = [signals.noise(random, 150), signals.noise(random, 150) * 3 + 1]
    answers = build(rows, whole=True, store_type=FolderStore).search_many(patterns, normalize=normalize)
    for pattern, matches in zip(patterns, answers, strict=True):
        profiles = naive.znormalize(rows) - naive.znormalize(pattern) if normalize else rows - pattern
        expected = np.sort(np.linalg.norm(profiles, axis=1))[:10]
        np.testing.assert_allclose(matches.distances, expected, 1e-9)


@pytest.mark.parametrize(("length", "engine"), [(128, "tree"), (140, "tree"), (500, "summary"), (50, "fft")])
def test_each_engine_finds_the_first_and_last_window(build, random, length, engine):
    values = signals.walk(random, 30_011)
    index = build({"a": values}, [128])
    for start in (0, len(values) - length):
        matches = index.search(values[start : start + length] * 3 - 7, radius=0.5)
        assert (matches[0].start, matches[0].distance, matches.stats.engine) == (start, 0, engine)


@pytest.mark.slow
@pytest.mark.parametrize("length", [32, 20, 200])
def test_every_window_is_found_from_its_own_samples(build, random, length):
    values = signals.smooth(random, 4000)
    index = build({"a": values}, [32], segment_samples=2100, **TINY)
    windows = np.lib.stride_tricks.sliding_window_view(values, length)
    assert [matches[0].start for matches in index.search_many(windows, radius=1e-6)] == list(range(len(windows)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [signals.walk, signals.flat_stretches, signals.missing, signals.steps])
def test_flat_patterns(build, random, kind):
    data = {"a": kind(random, 4000), "b": kind(random, 3000)}
    index = build(data, [64], segment_samples=3000, **TINY)
    for length in (4, 64, 300):
        for options in (
            {},
            {"k": 400},
            {"radius": 0},
            {"radius": length**0.5, "exclusion": 0},
            {"min_correlation": 0.3},
        ):
            check(index, data, np.full(length, 7.5), **options)


def test_a_flat_window_is_at_root_m_and_does_not_correlate(build, random):
    data = {"flat": np.full(3000, 3.0), "noise": signals.noise(random, 3000)}
    index, pattern = build(data), signals.noise(random, 256)
    matches = check(index, data, pattern, k=3)
    assert [match[:4] for match in matches] == [("flat", start, 16, 0) for start in (0, 65, 130)]
    assert not index.search(pattern, min_correlation=0.45)


@pytest.mark.parametrize("length", [16, 64, 160])
def test_thousands_of_identical_windows_tie_by_series_then_start(build, random, length):
    values = np.tile(signals.smooth(random, 8), 4000)
    index = build({"z": values[:400], "a": values}, [64])
    matches = index.search(values[:length], k=100, exclusion=0)
    expected = [("z", start) for start in range(0, 401 - length, 8)] + [("a", 8 * n) for n in range(100)]
    assert [match[:2] for match in matches] == expected[:100]
    assert not matches.distances.any()


def test_a_late_match_can_displace_two_earlier_ones(build, random):
    """Each limit must survive this, whatever order the windows are seen in."""
    data = {"a": np.sin(np.arange(20_000) / 3) + 0.3 * signals.noise(random, 20_000)}
    index = build(data, [40], **TINY)
    for exclusion in (19, 25, 38, 400, 3000):
        for length in (40, 60):
            check(index, data, np.sin(np.arange(length) / 3), k=6, exclusion=exclusion)


def test_fewer_than_k_matches_are_not_padded(build, random):
    data = {"a": signals.walk(random, 100), "empty": np.empty(0), "nothing": np.full(500, np.nan)}
    assert len(check(build(data), data, data["a"][:80], k=10**30, exclusion=10)) == 2
    assert len(build(data).search(signals.walk(random, 200))) == 0


def test_the_radius_is_inclusive(build, random):
    index, pattern = build({"a": signals.walk(random, 9000)}), signals.walk(random, 256)
    fifth = index.search(pattern)[4]
    assert index.search(pattern, radius=fifth.distance)[-1] == fifth
    assert index.search(pattern, min_correlation=fifth.correlation)[-1] == fifth
    assert len(index.search(pattern, radius=fifth.distance - 1e-8)) == 4


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", "?"])
def test_samples_keep_their_dtype(build, random, dtype):
    top = np.iinfo(dtype).max if np.dtype(dtype).kind in "iu" else 1.9
    data = {"a": (random.random(3000) * 0.999 * top * random.integers(2, size=3000)).astype(dtype)}
    index = build(data, [32])
    assert np.array_equal(index.read("a"), data["a"])
    assert index.info().sample_bytes == 3000 * (4 if dtype == "f2" else np.dtype(dtype).itemsize)
    for length in (32, 50):
        check(index, data, signals.pattern_for(random, data["a"], length))


def test_series_of_different_dtypes_keep_their_order(build, random):
    values = signals.few_levels(random, 2500)
    data = {"a": values.astype("f8"), "b": values.astype("i2"), "c": values.astype("f8")}
    assert check(build(data, [32]), data, values[100:132], k=3).ids.tolist() == [0, 1, 2]


@pytest.mark.parametrize("options", [{"k": 7}, {"min_correlation": 0.5}])
def test_a_batch_equals_its_single_searches(build, random, options):
    values = np.concatenate([kind(random, 50_000) for kind in (signals.noise, signals.walk, signals.counter)])
    index = build({"a": values}, [64])
    patterns = [signals.pattern_for(random, values, length) for length in [64, 10, 300, 40] * 5 + [40] * 40]
    patterns.append(np.zeros(40))
    for pattern, matches in zip(patterns, index.search_many(patterns, **options), strict=True):
        alone = index.search(pattern, **options)
        np.testing.assert_equal((matches.starts, matches.distances), (alone.starts, alone.distances))
    assert index.search_many([]) == []


@pytest.mark.slow
def test_eight_threads_share_one_index(build, random):
    values = signals.walk(random, 300_000)
    patterns = [signals.walk(random, length) for length in [128, 30, 400, 128] * 20]
    expected = [list(matches) for matches in build({"a": values}, [128]).search_many(patterns)]
    index = build({"a": values}, [128], segment_samples=200_000)
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda pattern: list(index.search(pattern)), patterns)) == expected


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.posix
def test_a_forked_process_can_search(tmp_path, random):
    values = signals.walk(random, 200_000)
    index = lumberyard.build(tmp_path, values)
    index.search(values[:50])
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    context.Process(target=lambda: answers.put(index.search(values[777:827])[0].start), daemon=True).start()
    assert answers.get(timeout=30) == 777
