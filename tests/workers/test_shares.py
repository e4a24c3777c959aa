"""Shares of an index, without any other process."""

import numpy as np
import pytest
import signals
from helpers import TINY

from lumberyard._util.intervals import count_up
from lumberyard.search.distribution.shares import Share
from lumberyard.search.scope import finding
from lumberyard.search.scope.selection import Filters, Selector
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.workers.ownership import Shares


def windows_of(window_sets):
    ranges = np.concatenate([np.empty((0, 2), int), *(window_set.global_ranges for window_set in window_sets)])
    return count_up(ranges[:, 0], ranges[:, 1] - ranges[:, 0])


@pytest.mark.parametrize(
    "filters",
    [
        Filters(50),
        Filters(900),
        Filters(50, series=("b",), since=700),
        Filters(50, 2, channels=("b", "a"), lags=(0, 9)),
    ],
)
def test_each_window_belongs_to_the_share_of_its_first_sample(build, random, filters):
    index = build(
        {"a": signals.missing(random, 3000), "b": signals.walk(random, 2500)}, [], segment_samples=700, **TINY
    )
    selector = Searcher(index.snapshot).selector
    keys = [record.samples.key for record in index.snapshot.manifest.segments]
    shares = [Share(selector, keys[first::3]) for first in range(3)]
    scopes = [share.select(filters) for share in shares]

    for channel, window_sets in enumerate(selector.select(filters).window_sets):
        parts = [windows_of(scope.window_sets[channel]) for scope in scopes]
        assert sorted(np.concatenate(parts)) == sorted(windows_of(window_sets))
    for share, scope in zip(shares, scopes, strict=True):
        starts = windows_of(scope.window_sets[0])
        assert [other.owns(starts).sum() for other in shares] == [len(starts) * (other is share) for other in shares]


def test_in_one_process_the_one_share_is_the_whole_index(build, random):
    searcher = Searcher(build(signals.walk(random, 3000), [], segment_samples=700).snapshot)
    counts = searcher.map_shares(lambda _, share, length: share.select(Filters(length)).window_count, 100)
    assert counts == [2901]
    assert searcher.map_tasks(lambda local, task: local.snapshot.size + task, [1, 2]) == [3001, 3002]


def test_a_share_finds_again_only_the_windows_that_a_change_touches(build, random, monkeypatch):
    """Appends extend series and fill holes, so seams lead from old segments to new ones and back."""
    monkeypatch.setattr(finding, "_MANY_ROWS", 1)
    with_hole = signals.walk(random, 2500)
    with_hole[1000:1300] = np.nan
    index = build({"a": signals.walk(random, 3000), "b": with_hole}, [], segment_samples=400, rate=1, **TINY)
    fillings = iter(np.datetime64(0, "s") + np.arange(1000, 1300, 60))
    shares = None
    inherited = 0
    firsts = [None] * 3
    for step in range(15):
        if step % 3 == 2:
            index.append({"b": signals.walk(random, 60)}, start=next(fillings))
        else:
            index.append({name: signals.walk(random, int(random.choice([1, 30, 150]))) for name in "ab"})
        snapshot = index.snapshot
        shares = Shares(snapshot.segments.records, 3, shares)
        scopes = [Share(Selector(snapshot), keys).select(Filters(50)) for keys in shares.keys]
        everything = windows_of(Selector(Snapshot.newest(snapshot.store)).select(Filters(50)).window_sets[0])
        for number, (keys, scope) in enumerate(zip(shares.keys, scopes, strict=True)):
            own = everything[Share(Selector(snapshot), keys).owns(everything)]
            assert sorted(windows_of(scope.window_sets[0])) == sorted(own)
            inherited += scope.window_sets[0][0] is firsts[number]
            firsts[number] = scope.window_sets[0][0]
        assert sum(scope.window_count for scope in scopes) == len(everything)
        assert [*map(set, shares.among(shares.sizes))] == [*map(set, shares.keys)]
    assert inherited > 15
