"""Choosing the engines for each area."""

from functools import partial

from lumberyard.search.areas import Area
from lumberyard.search.engines.flat import search_flat_pattern, search_flat_windows
from lumberyard.search.engines.scan import scan
from lumberyard.search.engines.tree import TreeSearch
from lumberyard.search.state import Search
from lumberyard.snapshot.tree import Tree
from lumberyard.threads import CORES, parallel_map

# A tree is quicker than a scan for patterns up to this many times its window, if filters leave this share of it.
_MAX_STRETCH, _MIN_SHARE = 1.15, 1 / 16


def search_areas(searches: list[Search], areas: list[Area]) -> None:
    """Run searches of one length: each through the trees on its own, then all together through the scans."""
    trees = {area: tree for area in areas if (tree := _tree_for(area))}
    settled = parallel_map(partial(_search_trees, trees=trees), searches)
    for area in areas:
        rest = [search for search, done in zip(searches, settled, strict=True) if area.count and area not in done]
        flat = {search for search in rest if not (search.metric.norm or search.metric.is_raw or area.step > 1)}
        parallel_map(partial(search_flat_pattern, area=area), list(flat))
        if rest := [search for search in rest if search not in flat]:
            scan(rest, area)
    for area in areas:
        for search in searches if len(area.flat_ranges) else ():
            search_flat_windows(search, area)


def _search_trees(search: Search, trees: dict[Area, Tree]) -> set[Area]:
    """Returns the areas that need no scan."""
    metric = search.metric
    if not metric.norm or (metric.is_raw and metric.band):
        return set()
    is_rough = not search.options.exact and not (metric.is_raw or metric.is_gated)

    def begin(area: Area) -> TreeSearch:
        engine = TreeSearch(search, area, trees[area])
        engine.probe() if is_rough else engine.seed()
        return engine

    # Every tree's nearest leaves come before any tree's others, so that all are searched under the best limit.
    engines = parallel_map(begin, list(trees)) if len(trees) > CORES else [begin(area) for area in trees]
    if is_rough or metric.band:
        return set(trees) if is_rough else set()
    finished = parallel_map(TreeSearch.finish, engines) if len(trees) > 2 * CORES else map(TreeSearch.finish, engines)
    return {area for area, is_finished in zip(trees, finished, strict=True) if is_finished}


def _tree_for(area: Area) -> Tree | None:
    segment = area.segment
    if not segment or area.count * area.step < _MIN_SHARE * segment.record.length:
        return None
    fitting = [window for window in segment.trees if window <= area.length <= window * _MAX_STRETCH]
    return segment.trees[max(fitting)] if fitting else None
