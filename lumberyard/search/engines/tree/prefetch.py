"""Saving round trips to a remote store, by fetching for all trees at once what each would soon ask for.

Cursors fetch what they lack as they go, and a scan takes over from one that does not finish. So nothing here can
change an answer.
"""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.search.engines.protocol import Round
from lumberyard.search.engines.tree.cursor import TreeCursor
from lumberyard.search.execution.query import Candidates, Query
from lumberyard.search.scope.window_sets import WindowSet
from lumberyard.snapshot.tree import Tree
from lumberyard.store.pages import lacking_bytes, require_together

_SCOUTED_LEAVES = 96
_WEIGHED_DIRECTORIES = 8
# Costs, in the time that a byte of samples takes to fetch.
_LEAF_BYTE_COST = 1.5  # as leaves are smaller rows, and lie apart
_COMING_BYTE_COST = 0.3  # of samples that are on their way anyway, and that leaves would only delay
_SCAN_START_BYTES = 1 << 21  # each segment's scan makes several trips, where the leaves of all segments share one
_SCANNED_PER_BYTE = 10  # samples

_Leaves = Sequence[tuple[TreeCursor, Ints]]


def fetch_directories(query: Query, trees: Sequence[Tree]) -> None:
    """Fetch the trees' directories, unless they would pass the scan limit. The first few tell the size of the rest."""
    lacking = [tree for tree in trees if not all(pages.has(numbers) for pages, numbers in tree.overview())]
    first, rest = lacking[:_WEIGHED_DIRECTORIES], lacking[_WEIGHED_DIRECTORIES:]
    if first:
        before = query.stats.bytes_fetched
        require_together([want for tree in first for want in tree.overview()], query.stats)
        ratio = sum(tree.pages.blob.size for tree in rest) / sum(tree.pages.blob.size for tree in first)
        query.check_scan_limit(int((query.stats.bytes_fetched - before) * ratio))
        require_together([want for tree in rest for want in tree.overview()], query.stats)


def first_leaves(query: Query, cursors: Sequence[TreeCursor], is_approximate: bool) -> None:
    """Fetch the first leaves of all trees in one trip, and the samples of their candidates in another."""
    visits = [
        (cursor, visit)
        for cursor in cursors
        for visit in (cursor.probe_visits(cursor.probed_leaves()) if is_approximate else [cursor.seed_visit()])
    ]
    if _fetch_leaves(query, [(cursor, leaves) for cursor, (leaves, _) in visits]):
        _fetch_windows(query, [(cursor.window_set, cursor.shortlist(*visit)[1]) for cursor, visit in visits])


def remaining_leaves(query: Query, cursors: Sequence[TreeCursor]) -> Generator[Round, None, list[TreeCursor]]:
    """Fetch all that it takes to finish, in up to five trips. The first two tighten the limit, if much is within it.

    Returns the cursors that should finish. The others' segments are sooner scanned than their leaves are fetched.
    """
    all_cursors = cursors
    cursors = [cursor for cursor in cursors if cursor.is_promising]
    if not query.is_seeded and sum(len(cursor.open_leaves()) for cursor in cursors) > 3 * _SCOUTED_LEAVES:
        count = max(_SCOUTED_LEAVES // len(cursors), 16)
        nearest = [(cursor, cursor.nearest(cursor.open_leaves(), count)) for cursor in cursors]
        yield from _best_first(query, nearest, is_last=False)
    costly = set(filter(_is_scanned_sooner, all_cursors))
    leaves = [(cursor, cursor.open_leaves()) for cursor in cursors if cursor not in costly]
    yield from _best_first(query, leaves, is_last=True)
    return [cursor for cursor in all_cursors if cursor not in costly]


def _is_scanned_sooner(cursor: TreeCursor) -> bool:
    """Whether fetching the open leaves takes longer than fetching the rest of the samples, and scanning them."""
    segment = cursor.window_set.segment
    assert segment
    leaf_bytes = 2 * lacking_bytes([cursor.pages_of(cursor.open_leaves())])
    scan_cost = _SCAN_START_BYTES + segment.record.length / _SCANNED_PER_BYTE
    if leaf_bytes < scan_cost:
        return False
    sample_bytes = lacking_bytes([(segment.column.pages, slice(None))])
    return _LEAF_BYTE_COST * leaf_bytes > scan_cost + sample_bytes * (
        _COMING_BYTE_COST if segment.is_being_fetched else 1
    )


def _best_first(query: Query, leaves: _Leaves, is_last: bool) -> Iterator[Round]:
    """Fetch the leaves, and yield their best candidates. The last time, also fetch the others that may still match."""
    if query.is_out_of_time():
        return
    were_lacking = _fetch_leaves(query, leaves)
    if is_last and not were_lacking:
        return  # an earlier search fetched these leaves, and probably their candidates too
    shortlists = [
        (cursor.window_set, *cursor.shortlist(tree_leaves, cursor.candidate_budget)) for cursor, tree_leaves in leaves
    ]
    all_bounds = np.concatenate([bounds for _, bounds, _, _ in shortlists])
    count = 128 + 16 * query.expected_matches
    border = np.partition(all_bounds, count)[count] if len(all_bounds) > 2 * count else np.inf
    best = [(window_set, starts[bounds <= border][: 2 * count]) for window_set, bounds, starts, _ in shortlists]
    _fetch_windows(query, best)
    yield [[Candidates(query, window_set, starts) for window_set, starts in best]]
    if is_last:
        others = [
            (window_set, starts[bounds <= query.cutoff])
            for window_set, bounds, starts, horizon in shortlists
            if horizon > query.normalized_cutoff  # or the tree has so many candidates that it will give way to a scan
        ]
        _fetch_windows(query, others)


def _fetch_leaves(query: Query, leaves: _Leaves) -> bool:
    """Fetch the leaves that are not here yet, and return whether there were any."""
    wants = [cursor.pages_of(tree_leaves) for cursor, tree_leaves in leaves]
    lacking = [(pages, numbers) for pages, numbers in wants if not pages.has(numbers)]
    if lacking:
        query.check_scan_limit(2 * lacking_bytes(lacking))  # leaves are twice the mean page, as inner nodes are tiny
        require_together(lacking, query.stats)
    return bool(lacking)


def _fetch_windows(query: Query, windows: Sequence[tuple[WindowSet, Ints]]) -> None:
    wants = [
        window_set.segment.column.pages_of(starts, np.full(len(starts), window_set.length))
        for window_set, starts in windows
        if window_set.segment
    ]
    query.check_scan_limit(lacking_bytes(wants))
    require_together(wants, query.stats)
