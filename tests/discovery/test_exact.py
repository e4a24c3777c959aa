"""Profiles and discords equal the all-pairs oracle's, by every route that can compute them."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import signals
from helpers import TINY
from naive_pairs import AllPairs

from lumberyard.discovery import discords, flats, join
from lumberyard.discovery.bounds import ladder
from lumberyard.discovery.bounds.following import new_bounds, retrace
from lumberyard.discovery.diagonals import tiles
from lumberyard.discovery.pairs import Terms, select_pairs
from lumberyard.discovery.profile import find_profile
from lumberyard.discovery.tape import read_tape
from lumberyard.search.scope.selection import Filters
from lumberyard.search.searcher import Searcher


@pytest.fixture(params=["bounds", "blocks", "joins"])
def route(request, monkeypatch):
    """Little data takes the routes of much: discords by bounds or by a join, whole or in blocks of a few windows."""
    if request.param == "joins":
        monkeypatch.setattr(join, "_MIN_GUESSED_COST", 0)
        monkeypatch.setattr(discords, "_LEAST_COST_PER_DISCORD", 1e9)
    else:
        monkeypatch.setattr(discords, "_LEAST_COST_PER_DISCORD", 0)
        monkeypatch.setattr(discords, "comparison_cost", lambda pairs: math.inf)
        monkeypatch.setattr(ladder, "_FIRST_SAMPLE", 64)
        monkeypatch.setattr(ladder, "_MAX_SAMPLED_SHARE", 1)
    if request.param == "blocks":
        for module in (discords, flats, join):
            monkeypatch.setattr(module, "_BLOCK_SAMPLES", 400)
        monkeypatch.setattr(tiles, "_STRETCH_RANGE", (5, 5))


@pytest.mark.parametrize("route", ["bounds"], indirect=True)
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("kind", signals.KINDS)
def test_awkward_signals(build, random, route, kind, normalize):
    values = kind(random, 1500)
    length = int(random.choice([4, 9, 16, 33, 70]))
    index = build({"a": values}, windows=[])
    oracle = AllPairs({0: values}, length, normalize=normalize)
    oracle.check_profile(index.profile(length, normalize=normalize))
    oracle.check_discords(index.discords(length, 4, normalize=normalize), 4)


@pytest.mark.parametrize("case", range(8))
def test_any_terms_on_any_series(build, random, route, case):
    length = int(random.choice([5, 16, 31]))
    sizes = [int(random.choice([length, 2 * length - 1, 150, 400])) for _ in range(3)]
    data = [signals.KINDS[random.integers(len(signals.KINDS))](random, size) for size in [500, *sizes]]
    index = build(dict(zip("abcd", data, strict=True)), windows=[16], segment_samples=300, **TINY)
    shared = {
        "normalize": case != 3,
        "exclusion": [None, 0, length, 130][random.integers(4)],
        "past_only": case % 4 == 1,
    }
    if case % 2:
        shared |= {"since": int(random.integers(100)), "until": int(random.integers(200, 600))}
    against = {2: [1, 2], 4: [0, 3], 7: [3]}.get(case)
    named = against and tuple("abcd"[key] for key in against)

    oracle = AllPairs(dict(enumerate(data)), length, series=[0], against=against, **shared)
    oracle.check_profile(index.profile(length, series=("a",), against=named, **shared))
    series = [0, 1] if against else [0, 1, 2, 3]
    oracle = AllPairs(dict(enumerate(data)), length, series=series, against=against, **shared)
    k = int(random.choice([1, 3, 12]))
    oracle.check_discords(index.discords(length, k, series=("[ab]",) if against else None, against=named, **shared), k)


@pytest.mark.parametrize("options", [{}, {"normalize": False}, {"past_only": True}])
def test_several_channels(build, random, route, options):
    groups = {0: [signals.walk(random, 500), signals.smooth(random, 500)], 2: [signals.walk(random, 300)] * 2}
    groups[0][0][100:180] = 1  # flat in one channel, in both, and then in the other
    groups[0][1][140:230] = 2
    groups[0][1][400] = np.nan
    data = {
        f"{group}.{axis}": values for group, both in groups.items() for axis, values in zip("xy", both, strict=True)
    }
    index = build(data, windows=[], **TINY)
    found = index.profile(20, channels=("0.x", "0.y"), **options)
    AllPairs(groups, 20, series=[0], **options).check_profile(found)
    AllPairs(groups, 20, **options).check_discords(index.discords(20, 5, channels=("*.x", "*.y"), **options), 5)


@pytest.mark.parametrize("normalize", [True, False])
def test_a_discord_of_whole_series_is_an_outlier(build, random, route, normalize):
    rows = random.standard_normal((150, 24)).cumsum(axis=1)
    rows[[7, 90]] = 3
    rows[20, 5] = np.nan
    rows[31] = rows[30]
    index = build(rows, whole=True, **TINY)
    data = dict(enumerate(rows))
    AllPairs(data, 24, normalize=normalize).check_discords(index.discords(24, 6, normalize=normalize), 6)
    for row in (7, 20, 31, 60):
        name, _ = index._searcher.snapshot.label_of(row, 0)
        found = index.profile(24, series=(name,), against=("*",), normalize=normalize)
        AllPairs(data, 24, series=[row], against=list(data), normalize=normalize).check_profile(found)


def test_many_short_series(build, random, route):
    data = {key: signals.smooth(random, int(random.integers(8, 40))) for key in range(80)}
    index = build({f"s{key:02}": values for key, values in data.items()}, windows=[])
    for past_only in (False, True):
        AllPairs(data, 16, past_only=past_only).check_discords(index.discords(16, 5, past_only=past_only), 5)


def test_appended_and_removed_samples(build, random, route):
    values = signals.smooth(random, 1000)
    index = build({"a": values[:500]}, windows=[24], **TINY)
    for first in range(500, 1000, 125):
        index.append({"a": values[first : first + 125]})
    index.remove("a", before=60)
    index.remove("a", since=300, until=420)
    values[:60] = values[300:420] = np.nan
    oracle = AllPairs({0: values}, 24)
    found = index.profile(24)
    assert found.first == 60
    oracle.check_profile(found)
    oracle.check_discords(index.discords(24, 5), 5)


def test_no_window_spans_a_gap(build, random, route):
    steps = random.uniform(0.3, 1.7, 700)
    steps[[200, 215, 500]] = 1000
    values = signals.walk(random, 700)
    index = build(pd.Series(values, pd.to_datetime(1.7e9 + steps.cumsum(), unit="s"), name="a"), windows=[])
    oracle = AllPairs({0: values}, 20, gaps=[(0, 200), (0, 215), (0, 500)])
    oracle.check_profile(index.profile(20))
    oracle.check_discords(index.discords(20, 4), 4)


@pytest.mark.parametrize(("growth", "first", "stop"), [(0, 10, 15), (3, 7, 15), (-3, 10, 18), (12, 0, 15)])
def test_a_trail_serves_the_windows_that_begin_or_end_where_its_own_did(build, random, growth, first, stop):
    values = signals.walk(random, 200)
    searcher = build({"a": values}, windows=[])._searcher
    pairs = select_pairs(searcher.selector, Terms(Filters(20, 1)))
    tape = read_tape(searcher.snapshot, pairs)
    bounds = new_bounds(tape, pairs)
    retrace(tape, pairs.rules, bounds, growth, np.array([10]), np.array([110]), np.array([5]))
    np.testing.assert_array_equal(np.flatnonzero(bounds.lags), np.arange(first, stop))
    expected = AllPairs({0: values}, 20).distances.diagonal(100)
    np.testing.assert_allclose(bounds.distances[first:stop], expected[first:stop], rtol=1e-6)


def test_lengths_that_share_work(build, random, route):
    values = signals.smooth(random, 900)
    values[300:330] = 0
    values[600] = np.nan
    index = build({"a": values}, windows=[])
    for length, exclusion in [(20, 0), (21, None), (25, 60), (24, None), (24, None)]:
        AllPairs({0: values}, length, exclusion=exclusion).check_discords(
            index.discords(length, 3, exclusion=exclusion), 3
        )


def test_a_discord_at_the_border_of_two_blocks_is_found_once(build, random, monkeypatch):
    monkeypatch.setattr(discords, "_BLOCK_SAMPLES", 500)
    values = np.sin(np.arange(1000) / 4) + random.normal(0, 0.02, 1000)
    values[512:516] += 2
    AllPairs({0: values}, 32).check_discords(build({"a": values}, windows=[]).discords(32, 4), 4)


@pytest.mark.parametrize("kind", [signals.walk, signals.counter, signals.quiet_after_spike])
def test_long_stretches_keep_their_slack(build, random, monkeypatch, kind):
    """Two series of one stretch each, so that diagonals run for as long as they ever do."""
    monkeypatch.setattr(tiles, "_stretch_length", lambda windows, length: 4096)
    data = [kind(random, 2500), kind(random, 1000)]
    index = build(dict(zip("ab", data, strict=True)), windows=[])
    oracle = AllPairs(dict(enumerate(data)), 40, series=[1], against=[0, 1])
    oracle.check_profile(index.profile(40, series=("b",), against=("*",)))


def test_a_few_windows_are_searched_for_one_by_one(build, random, monkeypatch):
    monkeypatch.setattr(join, "comparison_cost", lambda pairs: math.inf)
    values = signals.flat_stretches(random, 1200)
    index = build({"a": values}, windows=[16], **TINY)
    for options in ({}, {"past_only": True}):
        found = index.profile(16, since=700, until=760, **options)
        AllPairs({0: values}, 16, since=700, until=760, **options).check_profile(found)


class PicklingCluster:
    """Runs tasks here, as three other processes would see them."""

    size = 3
    search = None

    def __init__(self):
        self.tasks = 0

    def map_tasks(self, selector, function, tasks, homes):
        self.tasks += len(tasks)
        function, tasks = pickle.loads(pickle.dumps((function, tasks)))
        return pickle.loads(pickle.dumps([function(Searcher(selector.snapshot), task) for task in tasks]))


def test_work_is_shared_between_processes(build, random, monkeypatch):
    monkeypatch.setattr(discords, "_MIN_SHARED_BLOCK", 100)
    monkeypatch.setattr(join, "_MIN_SHARED_BLOCK", 300)
    values = signals.walk(random, 1200)
    cluster = PicklingCluster()
    searcher = Searcher(build({"a": values}, windows=[])._searcher.snapshot, cluster)
    oracle = AllPairs({0: values}, 30)
    oracle.check_discords(discords.find_discords(searcher, Terms(Filters(30)), 4), 4)
    assert cluster.tasks >= 4
    oracle.check_profile(find_profile(searcher, Terms(Filters(30))))
    assert cluster.tasks >= 14
