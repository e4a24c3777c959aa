"""Choosing the engines for each area, and putting the answer together."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from lumberyard.errors import InputError
from lumberyard.matches import Matches
from lumberyard.search.areas import Area, find_areas
from lumberyard.search.engines.flat import search_flat_pattern, search_flat_windows
from lumberyard.search.engines.scan import scan
from lumberyard.search.engines.tree import TreeSearch
from lumberyard.search.query import Options, Pattern
from lumberyard.search.state import Search
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.snapshot.tree import Tree
from lumberyard.store import Traffic
from lumberyard.threads import parallel_map

_MAX_STRETCH = 1.15  # a tree is quicker than a scan for patterns up to this many times its window
_REMEMBERED_LENGTHS = 16


class Planner:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._areas: dict[int, list[Area]] = {}

    def search(self, patterns: Sequence[Pattern], options: Options) -> list[Matches]:
        began = time.perf_counter()
        searches = [Search(pattern, options, self._zone(pattern.length, options)) for pattern in patterns]
        by_length = defaultdict(list)
        for search in searches:
            by_length[search.pattern.length].append(search)
        for length, group in by_length.items():
            _search_areas(group, self._areas_for(length, group[0].stats))
        answers = [self._answer(search) for search in searches]
        elapsed = time.perf_counter() - began
        for answer in answers:
            answer.stats.seconds = elapsed / len(answers)
        return answers

    def _zone(self, length: int, options: Options) -> int:
        snapshot = self.snapshot
        if snapshot.settings.whole:
            if length != snapshot.pitch:
                raise InputError(
                    f"This index compares whole series of {snapshot.pitch} samples, but the pattern has {length}. "
                    "Resample the pattern, or build an index of windows."
                )
            return 0
        if length > snapshot.reach:
            raise InputError(
                f"The pattern has {length:,} samples, but the longest series has {snapshot.reach:,}. "
                "Use a shorter pattern."
            )
        return int(min(-(-length // 4) if options.exclusion is None else options.exclusion, snapshot.reach))

    def _areas_for(self, length: int, traffic: Traffic) -> list[Area]:
        areas = self._areas.get(length)
        if areas is None:
            areas = find_areas(self.snapshot, length, traffic)
            self._areas = {**dict(list(self._areas.items())[-_REMEMBERED_LENGTHS:]), length: areas}
        return areas

    def _answer(self, search: Search) -> Matches:
        distances, places, correlations = search.best.matches()
        ids, starts = np.divmod(places, self.snapshot.pitch)
        search.stats.engine = search.engine_names
        unseen = search.unseen_bound * search.scale
        exact, length = search.options.exact, search.pattern.length
        return Matches(ids, starts, distances, correlations, length, exact, unseen, search.stats, self.snapshot)


def _search_areas(searches: list[Search], areas: list[Area]) -> None:
    for area in areas:
        if area.count:
            done = parallel_map(partial(_search_without_scan, area=area), searches)
            if rest := [search for search, is_done in zip(searches, done, strict=True) if not is_done]:
                scan(rest, area)
        for search in searches:
            search_flat_windows(search, area)


def _search_without_scan(search: Search, area: Area) -> bool:
    if search.pattern.is_flat:
        search_flat_pattern(search, area)
        return True
    tree = _tree_for(area)
    if tree is None:
        return False
    if search.options.exact:
        return TreeSearch(search, area, tree).run()
    search.unseen_bound = min(search.unseen_bound, TreeSearch(search, area, tree).probe())
    return True


def _tree_for(area: Area) -> Tree | None:
    trees = area.segment.trees if area.segment else {}
    window = max((window for window in trees if window <= area.length <= window * _MAX_STRETCH), default=0)
    return trees.get(window)
