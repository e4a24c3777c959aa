"""Approximate search through the global index, against a brute force."""

import json
import math

import naive
import numpy as np
import pytest
import signals
from copying_store import CopyingStore
from serving import serving

import lumberyard
from lumberyard import InputError, ScanLimitError
from lumberyard.accelerate import calibration
from lumberyard.global_index.margins import margins_for
from lumberyard.search import global_planner
from lumberyard.search.distribution.head_start import head_starts
from lumberyard.search.engines.tree.cursor import TreeCursor
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.selection import Filters
from lumberyard.search.searcher import Searcher
from lumberyard.store.global_record import Level
from lumberyard.workers.calls import Job

WINDOW = 64
SIZE = 40_000


@pytest.fixture(scope="module")
def walks():
    """Four series with times and tags. The last has missing samples and a flat stretch."""
    random = np.random.default_rng(1)
    series = [signals.walk(random, SIZE + 101 * number).astype(np.float32) for number in range(4)]
    series[3][5000:5020] = np.nan
    series[3][9000:9500] = 3
    return series


@pytest.fixture(scope="module")
def folder(tmp_path_factory, walks):
    """Their index, in segments so small that many windows span two."""
    folder = tmp_path_factory.mktemp("global") / "index"
    data = {f"s{{n={number},odd={number % 2}}}": values for number, values in enumerate(walks)}
    lumberyard.build(folder, data, [WINDOW], segment_samples=4000).accelerate()
    return folder


@pytest.fixture(scope="module")
def index(folder):
    return lumberyard.open(CopyingStore(folder))


@pytest.fixture(scope="module")
def truths(walks):
    """Unseen patterns, each with its distance from every window."""
    random = np.random.default_rng(2)
    shapes = [naive.znormalize(np.lib.stride_tricks.sliding_window_view(values, WINDOW)) for values in walks]
    patterns = [signals.walk(random, WINDOW) for _ in range(60)]
    products = [naive.znormalize(patterns) @ own.T for own in shapes]
    squares = [WINDOW + (own**2).sum(axis=1) - 2 * product for own, product in zip(shapes, products, strict=True)]
    distances = [np.nan_to_num(np.sqrt(own), nan=np.inf) for own in squares]
    return [(pattern, [own[row] for own in distances]) for row, pattern in enumerate(patterns)]


def nearest(profiles, k, ids):
    left = {number: profiles[number].copy() for number in ids}
    found = set()
    for _ in range(k):
        number = min(left, key=lambda one: left[one].min())
        start = int(left[number].argmin())
        left[number][max(start - WINDOW // 4, 0) : start + WINDOW // 4 + 1] = np.inf
        found.add((number, start))
    return found


def mean_recall(index, truths, k=10, ids=range(4), **options):
    """Also asserts that every match has its true distance, and that what is said to be proved is true."""
    recalls = []
    for pattern, profiles in truths:
        matches = index.search(pattern, k, **options)
        found = {(match.id, match.start) for match in matches}
        assert matches.stats.engine == "global" and not matches.exact and len(found) == k
        assert set(matches.ids) <= set(ids)
        assert np.allclose(matches.distances, [profiles[match.id][match.start] for match in matches], 1e-6)
        missed = nearest(profiles, k, ids) - found
        assert all(matches.unseen_bound <= profiles[number][start] for number, start in missed)
        recalls.append(1 - len(missed) / k)
    return np.mean(recalls)


@pytest.mark.parametrize(
    ("k", "recall", "slack"), [(10, 0.9, 0.03), (10, 0.99, 0.015), (10, 0.6, 0.06), (1, 0.9, 0.03), (40, 0.9, 0.03)]
)
def test_the_recall_that_is_asked_for_is_met(index, truths, k, recall, slack):
    assert mean_recall(index, truths, k, recall=recall) >= recall - slack


@pytest.mark.parametrize("k", [11, 40, 100])
def test_more_matches_never_get_narrower_margins(k):
    levels = (Level(10, 0.99, 8.0, 8.0, 5.0, 0), Level(100, 0.99, 7.0, 6.0, 6.0, 0))
    regions, leaves, candidates = margins_for(levels, 0.99, k)
    assert regions == leaves == 8 and 5 < candidates <= 6


def test_a_lower_recall_reads_less_and_queries_differ(index, truths):
    codes = {
        recall: [index.search(pattern, recall=recall).stats.codes for pattern, _ in truths]
        for recall in (0.6, 0.9, 0.99)
    }
    assert np.mean(codes[0.6]) < np.mean(codes[0.9]) < np.mean(codes[0.99]) < 0.5 * SIZE / 2
    assert len({index.search(pattern, recall=0.99).stats.leaves for pattern, _ in truths}) > 5


def test_approximate_is_a_recall_of_nine_tenths(index, truths):
    pattern, _ = truths[0]
    rough = index.search(pattern, exact=False)
    assert list(rough) == list(index.search(pattern, recall=0.9)) == list(index.search_many([pattern], exact=False)[0])
    assert rough.expected_recall == rough.to_dict()["expected_recall"] == 0.9
    assert index.search(pattern).expected_recall is None


def test_filters_apply_before_ranking(index, truths):
    assert mean_recall(index, truths, ids=[1, 3], where={"odd": "1"}, recall=0.9) >= 0.87
    pattern, _ = truths[0]
    matches = index.search(pattern, since="sample:10000", until="sample:30000", every=2, recall=0.9)
    assert matches.stats.engine == "global" and len(matches) == 10
    assert all(10_000 <= start <= 30_000 - WINDOW and start % 2 == 0 for start in matches.starts)


@pytest.mark.parametrize(
    "options",
    [{"until": 900}, {"k": 101}, {"radius": 2.0}, {"dtw": 2, "until": 3000}, {"normalize": False}, {"recall": 1}],
)
def test_what_it_is_not_calibrated_for_is_exact(index, walks, truths, options):
    pattern, _ = truths[0]
    matches = index.search(pattern, **{"recall": 0.9, **options})
    assert matches.exact and matches.expected_recall is None
    naive.check(matches, dict(enumerate(walks)), pattern, **{k: v for k, v in options.items() if k != "recall"})


def test_other_lengths_and_flat_patterns_are_exact(index, walks, random):
    for pattern in (signals.walk(random, WINDOW + 3), np.ones(WINDOW)):
        naive.check(index.search(pattern, recall=0.9), dict(enumerate(walks)), pattern)


def test_a_stored_window_is_found_even_across_two_segments_and_at_the_ends(index, walks):
    starts = [0, 1, SIZE - WINDOW, *range(3940, 4000, 3), *range(7940, 8000, 3)]
    answers = index.search_many([walks[0][start : start + WINDOW] for start in starts], 1, recall=0.99)
    assert [matches[0][:3] for matches in answers] == [("s{n=0,odd=0}", start, 0) for start in starts]
    assert {matches.stats.engine for matches in answers} == {"global"}


def test_a_pattern_from_the_index_does_not_find_itself(index):
    matches = index.search_like("s{n=1,odd=1}", 700, 700 + WINDOW, exact=False)
    assert matches.stats.engine == "global" and len(matches) == 10
    assert all(abs(match.start - 700) > WINDOW // 4 for match in matches if match.id == 1)


def test_it_gives_exact_search_a_first_limit_and_changes_no_answer(index, walks, truths):
    for (pattern, _), options in zip(truths, [{}, {"k": 1}, {"k": 70, "exclusion": 0}], strict=False):
        matches = index.search(pattern, **options)
        assert matches.exact and matches.stats.engine.startswith("global+")
        naive.check(matches, dict(enumerate(walks)), pattern, **options)


@pytest.mark.parametrize(("few_segments", "is_seeded"), [(32, True), (50, False)])
def test_a_first_limit_takes_the_place_of_the_trees_first_visits(index, truths, monkeypatch, few_segments, is_seeded):
    visited = []
    seed_visit = TreeCursor.seed_visit
    monkeypatch.setattr(TreeCursor, "seed_visit", lambda cursor: visited.append(cursor) or seed_visit(cursor))
    monkeypatch.setattr(global_planner, "_FEW_SEGMENTS", few_segments)
    assert index.search(truths[0][0]).stats.engine.startswith("global+") == is_seeded
    assert bool(visited) != is_seeded


@pytest.mark.parametrize("store", ["copying", "hbase"])
def test_a_cold_search_with_its_names_takes_five_trips(request, folder, index, truths, store, tmp_path):
    location = CopyingStore(folder)
    if store == "hbase":
        location = request.getfixturevalue("hbase").location(tmp_path)
        lumberyard.copy(folder, location)
    cold = lumberyard.open(location)
    traffic = cold.snapshot.store.traffic
    assert list(cold.search(truths[0][0], exact=False)) == list(index.search(truths[0][0], exact=False))
    assert traffic.round_trips == 4 + (store == "hbase")  # only HBase counts the manifest
    with pytest.raises(ScanLimitError):
        cold.search(truths[1][0], exact=False, scan_limit=0.001)


@pytest.mark.usefixtures("hbase")
def test_pages_survive_the_eviction_of_others(hbase, folder, index, truths, tmp_path):
    lumberyard.copy(folder, hbase.location(tmp_path))
    location = hbase.location(tmp_path)
    small = lumberyard.open(f"{location}{'&' if '?' in location else '?'}cache=0.5")
    for pattern, _ in truths[:12]:
        assert list(small.search(pattern, exact=False)) == list(index.search(pattern, exact=False))


def test_whole_series(random):
    rows = random.standard_normal((12_000, 40)).cumsum(axis=1)
    index = lumberyard.build(None, rows, whole=True, segment_samples=40_000)
    (verdict,) = index.accelerate()
    assert verdict.is_kept and verdict.entries == len(rows) and verdict.gain > 0.7
    gone = {match.id for match in index.search(rows[5], 3)}
    index.remove(match.series for match in index.search(rows[5], 3))
    index.append({"late": rows[7] + 1e-3 * random.standard_normal(40)})
    assert not gone & set(index.search(rows[5], exact=False).ids)
    assert list(index.search(rows[7], exact=False).ids[:2]) == [7, len(rows)]

    shapes = naive.znormalize(rows)
    recalls = []
    for pattern in random.standard_normal((80, 40)).cumsum(axis=1):
        distances = np.linalg.norm(shapes - naive.znormalize(pattern), axis=1)
        matches = index.search(pattern, recall=0.9)
        known = matches.ids < len(rows)
        assert "global" in matches.stats.engine and np.allclose(matches.distances[known], distances[matches.ids[known]])
        recalls.append(np.isin(matches.ids, distances.argsort()[:10]).mean())
    assert np.mean(recalls) >= 0.87


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [signals.noise, signals.missing, signals.extreme_scales, signals.periodic, signals.steps, signals.few_levels],
)
def test_awkward_signals_keep_true_distances_and_their_recall(kind, random):
    values = kind(random, 12_000)
    index = lumberyard.build(None, values, [32], segment_samples=2500)
    index.accelerate()
    recalls = []
    for _ in range(12):
        pattern = signals.pattern_for(random, values, 32)
        exact = index.search(pattern)
        naive.check(exact, {0: values}, pattern)
        rough = index.search(pattern, recall=0.9)
        assert np.allclose(rough.distances, naive.profile(values, pattern)[0][rough.starts], atol=1e-6)
        recalls.append(np.mean(rough.distances <= exact.distances[-1] + 1e-9))  # ties count
    assert np.mean(recalls) >= 0.8


def test_a_recall_that_would_read_more_than_a_scan_is_exact(random, monkeypatch):
    values = np.convolve(signals.noise(random, 20_000), np.ones(3), "same").astype(np.float32)
    index = lumberyard.build(None, values, [WINDOW])
    assert index.accelerate()[0].highest_recall > 0.99
    index.drop_accelerators()
    monkeypatch.setattr(calibration, "_FEW_BYTES", 0)  # as if it were large
    assert 0.9 <= index.accelerate()[0].highest_recall < 0.99
    pattern = signals.noise(random, WINDOW)
    assert index.search(pattern, recall=0.99).exact


def test_a_series_with_a_gap_in_every_window_gets_no_recall(random, tmp_path):
    steps = random.integers(500, 1500, 9000) + (np.arange(9000) % 25 == 0) * 10**6
    np.savez(tmp_path / "bursts.npz", time=np.datetime64("2026", "ms") + steps.cumsum(), a=signals.walk(random, 9000))
    (verdict,) = lumberyard.build(None, tmp_path / "bursts.npz", [32]).accelerate()
    assert verdict.highest_recall == 0


def test_without_a_global_index_a_recall_is_met_by_an_exact_search(random):
    values = signals.walk(random, 3000)
    index = lumberyard.build(None, values, [32])
    assert index.accelerate() == []
    naive.check(index.search(values[:32], recall=0.5), {0: values}, values[:32])
    for wrong in (0, 1.5, math.nan, "high"):
        with pytest.raises(InputError, match="recall"):
            index.search(values[:32], recall=wrong)


@pytest.mark.slow
def test_the_service_and_its_client(folder, index, truths):
    pattern, _ = truths[0]
    with serving(folder) as served, lumberyard.open(served.url) as client:
        matches = client.search(pattern, recall=0.95)
        assert served.call("/search", {"pattern": pattern.tolist(), "recall": 2})[0] in (400, 422)
    assert list(matches) == list(index.search(pattern, recall=0.95))
    assert matches.expected_recall == 0.95 and not matches.exact


@pytest.mark.ray
@pytest.mark.slow
def test_workers_answer_through_it_and_begin_exact_searches_with_its_limit(folder, index, walks, truths, monkeypatch):
    patterns = [pattern for pattern, _ in truths[:20]]
    limits = []
    one_round = Job.round
    monkeypatch.setattr(Job, "round", lambda job, order: limits.append(order.limits) or one_round(job, order))
    with lumberyard.open(folder, ray="local", workers=2) as spread:
        rough = spread.search_many(patterns, exact=False)
        assert [*map(list, rough)] == [*map(list, index.search_many(patterns, exact=False))] and not limits
        assert rough[0].expected_recall == 0.9 and len(rough[0].samples(0)) == WINDOW
        exact = spread.search(patterns[0])
        naive.check(exact, dict(enumerate(walks)), patterns[0])
        assert exact.distances[-1] <= limits[0][0][0] < 1.5 * exact.distances[-1]


@pytest.mark.parametrize(
    ("options", "count"), [({"recall": 0.9}, 1), ({"exact": False}, 0), ({"recall": 0.9, "time_budget": 60}, 0)]
)
def test_only_workers_that_leave_nothing_out_are_given_a_limit(index, options, count):
    """The others would lose matches to it, since they may never meet the windows that proved it."""
    searcher = Searcher(index.snapshot)
    request = Request(np.tile([0.0, 1.0], WINDOW // 2), Options(**options), Filters(WINDOW))  # far from all windows
    limits = head_starts(searcher.map_tasks, searcher.selector, [request], math.inf)
    assert [distance < math.inf for distance, _ in limits.values()] == [True] * count


def test_the_command_line(run, folder, index, truths):
    np.save("pattern.npy", truths[0][0])
    answer = json.loads(run("query", folder, "pattern.npy", "--recall", 0.95, "--format", "json").stdout)
    assert answer["expected_recall"] == 0.95
    assert answer["matches"] == index.search(truths[0][0], recall=0.95).to_dict()["matches"]
    assert "90% of the exact matches" in run("query", folder, "pattern.npy", "--approximate").stderr
    assert "highest recall" in run("accelerate", folder).stdout
    assert "global index" in run("info", folder).stdout
    assert index.info().accelerated == (len(truths[0][0]),)
