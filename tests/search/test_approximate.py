import naive
import numpy as np
import pytest
import signals
from helpers import TINY


@pytest.mark.parametrize("kind", signals.KINDS)
def test_distances_are_true_and_nothing_unseen_beats_the_bound(build, random, kind):
    values = kind(random, 20_000)
    index = build({"a": values}, [64], segment_samples=12_000, **TINY)
    for _ in range(4):
        pattern = signals.pattern_for(random, values, 64)
        matches = index.search(pattern, k=20, exact=False, exclusion=0)
        distances, _ = naive.profile(values, pattern)
        assert (matches.exact, len(matches)) == (False, 20)
        assert matches.distances == pytest.approx(distances[matches.starts], abs=1e-7)
        assert np.delete(distances, matches.starts).min() >= min(matches.unseen_bound, matches.distances[-1]) - 1e-5


@pytest.mark.slow
def test_it_reads_two_percent_and_finds_most(build, random):
    index = build({"a": signals.smooth(random, 2_000_000)}, [64])
    patterns = [signals.smooth(random, 64) for _ in range(20)]
    rough, exact = index.search_many(patterns, exact=False), index.search_many(patterns)
    assert max(matches.stats.codes for matches in rough) <= 0.02 * 2_000_000 / 8
    assert np.mean([np.isin(b.starts, a.starts).mean() for a, b in zip(rough, exact, strict=True)]) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("basis", ["fitted", "paa"])
def test_it_reads_the_patterns_own_bucket(build, random, basis):
    rows = signals.noise(random, 3000 * 50).reshape(-1, 50)
    index = build(rows, whole=True, basis=basis, **TINY)
    assert [matches.ids[0] for matches in index.search_many(rows, 1, exact=False)] == list(range(3000))


@pytest.mark.slow
def test_it_gives_k_matches_whenever_there_are_k(build, random):
    index = build({"a": signals.walk(random, 30_000)}, [256])
    assert len(index.search(signals.walk(random, 256), k=12, exact=False, exclusion=1000)) == 12
    assert len(index.search(signals.walk(random, 256), k=12, exact=False, exclusion=30_000)) == 1


def test_a_length_without_a_tree_is_searched_in_full(build, random):
    index, pattern = build({"a": signals.walk(random, 30_000)}, [256]), signals.walk(random, 50)
    matches = index.search(pattern, exact=False)
    assert (list(matches), matches.factor) == (list(index.search(pattern)), 1)


def test_thinning_looks_at_the_clock_and_goes_on_where_it_stopped(build, random, monkeypatch):
    """All windows of a ramp tie, so each must be measured."""
    monkeypatch.setattr("lumberyard.search.execution.measuring._BATCH_WORK", 1)
    data = {0: np.append(np.arange(6000.0), 6000 + signals.walk(random, 6000))}
    index, pattern = build({"a": data[0]}, [256]), np.arange(64) + signals.noise(random, 64)
    naive.check(index.search(pattern, radius=9), data, pattern, radius=9)

    def run_out_of_time(query, windows, window_set):
        query.stats.candidates += windows
        query.collector.deadline = 0

    monkeypatch.setattr("lumberyard.search.execution.query.Query.count_measured", run_out_of_time)
    hurried = index.search(pattern, radius=9, time_budget=1e6)
    assert hurried
    assert not hurried.exact
    assert hurried.stats.candidates < 500
