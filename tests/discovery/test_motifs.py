"""Motifs equal the all-pairs oracle's, both by the pruned join and from each window's nearest neighbour."""

import math
import time
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import signals
from helpers import TINY
from naive_pairs import AllPairs

from lumberyard import InputError
from lumberyard.discovery.effort import Effort
from lumberyard.discovery.motifs import finding
from lumberyard.discovery.motifs.finding import find_motifs
from lumberyard.discovery.motifs.pruned import blocks, join
from lumberyard.discovery.motifs.pruned.entries import PHASES
from lumberyard.discovery.motifs.pruned.leaves import LEAF, Entries, as_leaves
from lumberyard.discovery.pairs import Terms, select_pairs
from lumberyard.encoding.basis import TIER
from lumberyard.search.scope.selection import Filters


def terms(length, against=None, past_only=False, exclusion=None, normalize=True, **filters):
    count = len(filters.get("channels", "1"))
    return Terms(Filters(length, count, **filters), against, past_only, exclusion, normalize)


@pytest.fixture
def pruned(monkeypatch):
    """Little data takes the route of much data, and never gives it up for its cost."""
    monkeypatch.setattr(join, "_LEAST_GAIN", 0)
    monkeypatch.setattr(blocks, "_TRIAL_SHARE", math.inf)


@pytest.fixture
def check(monkeypatch, pruned):
    """Return a function that compares the motifs of both routes with the oracle's, and returns them."""

    def check(index, asked, oracle, k=4):
        with monkeypatch.context() as patch:
            patch.setattr(join, "_LEAST_GAIN", math.inf)
            from_nearest = find_motifs(index._searcher, asked, k, occurrences=0)
        for found in (from_nearest, find_motifs(index._searcher, asked, k, occurrences=0)):
            oracle.check_motifs(found, k, asked.against is not None)
            assert (found.exact, found.proved) == (True, len(found.ids))
        return found

    return check


def all_pairs(data, length, exclusion=None, **keywords):
    return AllPairs(data, length, exclusion=length - 1 if exclusion is None else exclusion, **keywords)


def planted(random, copies, size=1200, length=50, noise=0.05):
    """Return noise with a shape at each of some starts."""
    values = random.standard_normal(size)
    shape = 3 * random.standard_normal(length)
    # No two copies have a like sample beside them, or a pair shifted by one could be the closest by chance.
    shape[[0, -1]] = -3
    for number, start in enumerate(copies):
        values[[start - 1, start + length]] = number - 2
    for start in copies:
        values[start : start + length] = shape + noise * random.standard_normal(length)
    return values


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("kind", signals.KINDS)
def test_awkward_signals(build, random, check, kind, normalize):
    values = kind(random, 1000)
    length = int(random.choice([4, 9, 26, 41, 70]))
    oracle = all_pairs({0: values}, length, normalize=normalize)
    check(build({"a": values}, []), terms(length, normalize=normalize), oracle)


def test_raw_distances_that_vanish_tie(build, random, check):
    values = signals.smooth(random, 400) * 1e-200
    check(build({"a": values}, []), terms(8, normalize=False), all_pairs({0: values}, 8, normalize=False))


@pytest.mark.parametrize("stride", [1, 3, 7, 13, 21, 31])
@pytest.mark.parametrize("kind", [signals.smooth, signals.quiet_after_spike, signals.missing, signals.steps])
def test_the_pruned_join_loses_no_pair_within_its_radius(build, random, pruned, monkeypatch, kind, stride):
    monkeypatch.setattr(join, "_stride_for", lambda pairs: stride)
    values = kind(random, 900)
    is_raw = bool(random.integers(2))
    distances = all_pairs({0: values}, 40, normalize=not is_raw).distances
    radius = np.quantile(distances[np.isfinite(distances)], 0.01) * 1.001 + 1e-6
    searcher = build({"a": values}, [])._searcher
    pairs = select_pairs(searcher.selector, terms(40, exclusion=39, normalize=not is_raw))
    monkeypatch.setattr(blocks, "_SPARE_COUPLES", 10**7)
    close = join.pruned_join(searcher, pairs, 1000, radius, Effort())
    is_found = np.zeros(distances.shape, bool)
    is_found[close.couples.firsts, close.couples.seconds] = True
    assert close.is_complete
    np.testing.assert_array_equal(is_found | is_found.T, distances <= radius)


def test_the_entries_of_the_two_sides_meet_once_on_every_diagonal():
    for stride, phases in PHASES.items():
        assert set(phases) <= set(range(stride))
        assert sorted((one - other) % stride for one, other in permutations(phases, 2)) == list(range(1, stride))


@pytest.mark.parametrize("spread", [1, 3000])
def test_leaves_hold_each_entry_with_its_own_code_and_part_the_widest_coordinate(random, spread):
    size = 300 * LEAF
    codes = random.integers(-1, 2, (2, size, TIER)).astype(np.int16)
    codes[0, :, 5] = 4 * random.integers(-spread, spread + 1, size)
    fractions = random.random(size, np.float32)
    leaves = as_leaves(Entries(np.arange(size, dtype=np.int32), fractions.copy(), codes.copy()))
    np.testing.assert_array_equal(np.sort(leaves.positions), np.arange(size))
    np.testing.assert_array_equal(leaves.energy_fractions, fractions[leaves.positions])
    np.testing.assert_array_equal(leaves.least_fractions, leaves.energy_fractions.reshape(-1, LEAF).min(axis=1))
    by_leaf = codes[:, leaves.positions].reshape(2, -1, LEAF, TIER).astype(int)
    np.testing.assert_array_equal(leaves.codes.transpose(0, 1, 3, 2, 4).reshape(by_leaf.shape), by_leaf)
    np.testing.assert_array_equal(leaves.half_squares, (by_leaf**2).sum(axis=3).cumsum(axis=0) // 2)
    np.testing.assert_array_equal(leaves.boxes, np.stack([by_leaf[0].min(axis=1), by_leaf[0].max(axis=1)], axis=1))
    assert np.median(np.ptp(by_leaf[0, :, :, 5], axis=1)) < spread / 10


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, {}),
        ({"series": ("a", "c")}, {"series": [0, 2]}),
        ({"since": 100, "until": 330}, {"since": 100, "until": 330}),
        ({"series": ("b",), "against": ("a", "c")}, {"series": [1], "against": [0, 2]}),
        ({"series": ("b",), "until": 200, "against": ("*",)}, {"series": [1], "until": 200, "against": [0, 1, 2]}),
        ({"past_only": True}, {"past_only": True}),
        ({"past_only": True, "since": 90}, {"past_only": True, "since": 90}),
        ({"exclusion": 0}, {"exclusion": 0}),
        ({"exclusion": 200}, {"exclusion": 200}),
    ],
    ids=lambda keywords: "-".join(keywords),
)
@pytest.mark.parametrize("kind", [signals.smooth, signals.periodic])
def test_terms_across_series_segments_and_blocks(build, random, check, monkeypatch, kind, asked, expected):
    monkeypatch.setattr(join, "_BLOCK_BYTES", 20_000)
    data = dict(zip("abc", np.split(kind(random, 1100), [400, 750]), strict=True))
    index = build(data, [32], segment_samples=300, **TINY)
    check(index, terms(32, **asked), all_pairs(dict(enumerate(data.values())), 32, **expected))


@pytest.mark.parametrize("normalize", [True, False])
def test_channels(build, random, check, normalize):
    first, second, third, fourth = (signals.smooth(random, 500) for _ in range(4))
    second[100:400] = 2  # flat in one channel only
    third[50:200] = fourth[50:200] = 1  # flat in both
    fourth[300] = np.nan
    index = build({"a/x": first, "a/y": second, "b/x": third, "b/y": fourth}, [])
    oracle = all_pairs({0: [first, second], 2: [third, fourth]}, 40, normalize=normalize)
    check(index, terms(40, channels=("*/x", "*/y"), normalize=normalize), oracle)


@pytest.mark.parametrize("normalize", [True, False])
def test_whole_series_have_their_near_duplicates_as_motifs(build, random, check, normalize):
    rows = random.standard_normal((300, 24)).cumsum(axis=1)
    rows[250] = rows[7] + 1e-3 * random.standard_normal(24)
    rows[[40, 41, 42]] = rows[200]
    rows[[3, 4]] = [[1], [2]]
    oracle = all_pairs(dict(enumerate(rows)), 24, normalize=normalize)
    found = check(build(rows, whole=True), terms(24, normalize=normalize), oracle, k=6)
    assert list(zip(found.ids, found.neighbor_ids, strict=True))[:3] == [(40, 41), (42, 200), (7, 250)]


def test_a_pair_that_may_stand_in_either_order_has_the_earlier_window_first(build, random, pruned):
    found = build({"a": signals.walk(random, 1000)}, []).motifs(32, k=8, against="a", max_occurrences=0)
    assert len(found) == 8
    assert (found.starts < found.neighbor_starts).all()


def test_many_short_series_some_shorter_than_a_window(build, random, check):
    data = [signals.walk(random, size) for size in random.integers(5, 50, 60)]
    index = build({f"s{number}": values for number, values in enumerate(data)}, [])
    check(index, terms(24), all_pairs(dict(enumerate(data)), 24), k=500)


def test_a_series_shorter_than_two_windows_has_no_motif(build, random, check):
    values = signals.walk(random, 63)
    index = build({"a": values}, [])
    assert "no two windows" in check(index, terms(32), all_pairs({0: values}, 32)).notes[-1]
    assert len(check(index, terms(31), all_pairs({0: values}, 31)).ids) == 1


def test_gaps_and_removed_samples_part_a_repeat(build, random, check):
    values = planted(random, [100, 400, 700, 1000])
    seconds = random.uniform(0.7, 1.3, len(values)).cumsum() + 500 * (np.arange(len(values)) >= 425)
    index = build({"a": pd.Series(values, pd.to_datetime(1.8e9 + seconds, unit="s"))}, [], max_gap="10s")
    index.remove("a", since=720, until=730)
    values[720:730] = np.nan
    found = check(index, terms(50), all_pairs({0: values}, 50, gaps=[(0, 425)]))
    assert (found.starts[0], found.neighbor_starts[0]) == (100, 1000)


def test_flat_stretches_are_no_motif(build, random):
    values = planted(random, [500, 900])
    values[:400] = 7
    found = find_motifs(build({"a": values}, [])._searcher, terms(50), 1)
    assert (found.starts[0], found.neighbor_starts[0]) == (500, 900)


@pytest.mark.parametrize("past_only", [False, True])
def test_repeats_too_many_to_list_are_taken_from_the_start(build, random, check, monkeypatch, past_only):
    monkeypatch.setattr(blocks, "_SPARE_COUPLES", 0)
    values = np.concatenate([signals.walk(random, 300), np.arange(500.0), signals.walk(random, 200)])
    oracle = all_pairs({0: values}, 32, past_only=past_only)
    found = check(build({"a": values}, []), terms(32, past_only=past_only), oracle, k=9)
    assert np.count_nonzero(found.distances == 0) == 7


def test_a_join_that_gives_up_leaves_its_radius_to_the_other_route(build, random, check, monkeypatch):
    monkeypatch.setattr(blocks, "_TRIAL_SHARE", -math.inf)
    values = signals.noise(random, 1000)
    check(build({"a": values}, []), terms(40), all_pairs({0: values}, 40))


def test_a_radius_that_proves_too_small_takes_another_round(build, random, check, monkeypatch):
    monkeypatch.setattr(finding, "pruned_join", lambda *given: join.pruned_join(*given[:2], 1, *given[3:]))
    values = signals.walk(random, 1000)
    check(build({"a": values}, []), terms(40), all_pairs({0: values}, 40))


def test_the_two_routes_agree_on_more_data_than_the_oracle_can_take(build, random, monkeypatch):
    searcher = build({"a": signals.walk(random, 60_000), "b": signals.smooth(random, 20_000)}, [])._searcher
    monkeypatch.setattr(join, "_LEAST_GAIN", math.inf)
    expected = find_motifs(searcher, terms(100), 40, occurrences=0)
    monkeypatch.setattr(join, "_LEAST_GAIN", 0)
    monkeypatch.setattr(finding, "nearest_neighbors", None)
    np.testing.assert_allclose(find_motifs(searcher, terms(100), 40, occurrences=0)[:5], expected[:5], atol=1e-9)


# Occurrences


def test_a_motif_lists_its_other_occurrences(build, random):
    copies = [100, 300, 350, 800, 1100]
    values = planted(random, copies)
    searcher = build({"a": values}, [])._searcher
    found = find_motifs(searcher, terms(50), 3)
    others = found.occurrences
    starts = others.starts[others.motifs == 0]
    assert sorted([found.starts[0], found.neighbor_starts[0], *starts]) == copies
    expected = all_pairs({0: values}, 50).distances[found.starts[0], starts]
    np.testing.assert_allclose(others.distances[others.motifs == 0], np.sort(expected))
    assert np.count_nonzero(others.motifs == 2) < 3  # a chance likeness in noise does not occur everywhere
    assert find_motifs(searcher, terms(50), 1, occurrences=2).occurrences.starts.tolist() == starts[:2].tolist()
    assert len(find_motifs(searcher, terms(50), 1, radius=0).occurrences.starts) == 0


def test_occurrences_pass_the_filters(build, random):
    values = planted(random, [100, 300, 500, 800, 1000])
    searcher = build({"a": values[:700], "b": values[700:]}, [])._searcher
    for asked, count in [({}, 3), ({"since": 200}, 1), ({"past_only": True, "series": ("a",)}, 1), ({"until": 400}, 2)]:
        assert len(find_motifs(searcher, terms(50, **asked), 1).occurrences.ids) == count


# Long work


def test_progress_rises_to_one(build, random, pruned):
    shares = []
    find_motifs(build({"a": signals.walk(random, 40_000)}, [])._searcher, terms(64), 3, Effort(progress=shares.append))
    assert shares == sorted(shares)
    assert 0 < np.median(sorted(set(shares))) < 1 == shares[-1]


def test_an_error_from_progress_stops_the_work(build, random, pruned):
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find_motifs(build({"a": signals.walk(random, 5000)}, [])._searcher, terms(64), 3, Effort(progress=interrupt))


def test_without_time_the_best_so_far_are_real_pairs_and_unproved(build, random, pruned):
    values = signals.walk(random, 1000)
    found = find_motifs(build({"a": values}, [])._searcher, terms(40), 3, Effort(time.perf_counter()))
    assert (found.exact, found.proved) == (False, 0)
    assert len(found.ids) > 0
    expected = all_pairs({0: values}, 40).distances[found.starts, found.neighbor_starts]
    np.testing.assert_allclose(found.distances, expected)


@pytest.mark.parametrize(
    ("length", "k", "words"), [(3, 1, "length"), (101, 1, "shorter"), (8, 0, "k"), (8, 10**9, "k")]
)
def test_what_cannot_be_served_is_refused(build, random, length, k, words):
    with pytest.raises(InputError, match=words):
        find_motifs(build({"a": signals.walk(random, 100)}, [])._searcher, terms(length), k)


def test_a_note_says_when_a_count_is_only_the_cap(build, random):
    index = build({"a": np.sin(np.arange(2000) * np.pi / 20) + 0.01 * signals.noise(random, 2000)}, [])
    capped, whole = (index.motifs(32, k=1, max_occurrences=most) for most in (10, 100))
    assert capped.counts[0] == 12 and "count of 12 may occur more often" in capped.notes[0]
    assert 45 < whole.counts[0] <= 50 and not whole.notes
