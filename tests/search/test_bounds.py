"""Each engine on its own: no bound exceeds a true distance, and no window within the cutoff is left out."""

import naive
import numpy as np
import pytest
import signals
from helpers import TINY

from lumberyard.search.engines.scans.fft import FftScan
from lumberyard.search.engines.scans.rows import RowScan
from lumberyard.search.engines.scans.summary import SummaryScan
from lumberyard.search.engines.scans.summary_normalized import block_pattern
from lumberyard.search.engines.scans.summary_raw import block_levels
from lumberyard.search.engines.tree.cursor import TreeCursor
from lumberyard.search.engines.tree.kernels import nearest_open_leaves
from lumberyard.search.engines.warped.scan import EnvelopeScan
from lumberyard.search.execution.query import Collector, Query
from lumberyard.search.request.options import Options
from lumberyard.search.request.preparation import Request
from lumberyard.search.scope.finding import find_window_sets
from lumberyard.search.scope.selection import Filters, Scope
from lumberyard.store import FolderStore, Traffic

SIZE = 3000


def by_tree(query, window_set):
    cursor = TreeCursor(query, window_set, *window_set.segment.trees.values())
    return cursor.shortlist(cursor.open_leaves(), 2 * SIZE)[:2]


def by_scan(scan, query, window_set):
    steps = [step[1:] for step in scan.screen_chunk([query], (0, int(window_set.ranges[-1, 1])))]
    return [np.concatenate(parts) for parts in zip(*steps, strict=True)]


def by_fft(query, window_set):
    return by_scan(FftScan([query], window_set), query, window_set)


def by_fft_in_float64(query, window_set):
    scan = FftScan([query], window_set)
    scan._needs_doubles.add(query)
    return by_scan(scan, query, window_set)


def by_envelope(query, window_set):
    return by_scan(EnvelopeScan([query], window_set), query, window_set)


def by_rows(query, window_set):
    return by_scan(RowScan([query], window_set), query, window_set)


def by_correlated_rows(query, window_set):
    scan = RowScan([query], window_set)
    scan._noisy.add(query)
    return by_scan(scan, query, window_set)


def by_summary(query, window_set):
    summary = block_levels(query.metric, window_set.length) if query.metric.is_raw else block_pattern(query.normalized)
    scan = SummaryScan([query], window_set, {query: summary})
    *screened, is_complete = scan.screen_summaries(query, (0, SIZE - window_set.length + 1), query.cutoff)
    return screened if is_complete else None


def by_warping(query, window_set):
    starts, distances = query.warper.within(
        window_set.samples, window_set.starts_at(np.arange(window_set.count)), query.limit[0]
    )
    return distances / query.metric.scale * (1 - 1e-9), starts


def query_for(pattern, **options):
    request = Request(pattern, Options(**options), Filters(len(pattern)))
    return Query(request, Collector(request, Scope(len(pattern), [[]], 0, False, Traffic())))


# The engine, the tree's window, the pattern's length, DTW's band.
CASES = [
    *((by_tree, window, length, 0) for window, length in [(5, 5), (30, 30), (128, 128), (100, 137)]),
    *((by_fft, 64, length, 0) for length in (4, 24, 25, 100, 300, 1000)),
    *((by_fft_in_float64, 64, length, 0) for length in (4, 25, 300)),
    *((by_summary, 64, length, 0) for length in (47, 144, 500)),
    *((screen, 64, *sizes) for screen in (by_envelope, by_warping) for sizes in [(4, 1), (20, 19), (45, 3), (130, 7)]),
    *((by_envelope, 64, *sizes) for sizes in [(67, 2), (256, 8), (283, 13)]),  # groups of 4 and 16
    *((by_rows, length, length, band) for length, band in [(5, 0), (5, 2), (40, 0), (40, 3)]),
    *((by_correlated_rows, length, length, 0) for length in (5, 40, 300)),
]


@pytest.mark.parametrize(("screen", "window", "length", "band"), CASES)
@pytest.mark.parametrize("kind", signals.KINDS)
def test_bounds_hold(build, random, kind, screen, window, length, band):
    values, basis = kind(random, SIZE), random.choice(["fitted", "paa"])
    is_whole = screen in (by_rows, by_correlated_rows)
    index = build(values.reshape(-1, length) if is_whole else values, [window], is_whole, basis, FolderStore, **TINY)
    pattern = signals.pattern_for(random, values, length)
    if np.ptp(pattern) == 0:
        pattern = signals.smooth(random, length)
    for normalize in (True, False) if kind is not signals.extreme_scales else (True,):
        distances, _ = naive.profile(values, pattern, band, normalize)
        for window_set in find_window_sets(index.snapshot, length, Traffic()):
            starts = window_set.starts_at(np.arange(window_set.count))
            starts = starts[np.isfinite(distances[starts])]
            for radius in np.quantile(distances[starts], [0, 0.01, 0.3, 1]) if len(starts) else []:
                query = query_for(pattern, radius=radius * (1 + 1e-12), dtw=band, normalize=normalize)
                if (screened := screen(query, window_set)) is None:
                    assert kind is signals.extreme_scales or not normalize, "the summaries declined without cause"
                    continue
                bounds, listed = screened
                assert (bounds <= distances[listed] / query.metric.scale * (1 + 1e-6) + 1e-6).all()
                assert np.isin(starts[distances[starts] <= radius], listed).all()
                assert len(set(listed)) == len(listed)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("screen", "length", "band"),
    [(by_tree, 128, 0), (by_fft, 128, 0), (by_summary, 500, 0), (by_envelope, 128, 4), (by_rows, 20, 1)],
)
def test_bounds_prune(build, random, screen, length, band, normalize):
    values = signals.walk(random, SIZE)
    data = values.reshape(-1, length) if screen is by_rows else values
    index = build(data, [min(length, 128)], screen is by_rows, store_type=FolderStore)
    (window_set,) = find_window_sets(index.snapshot, length, Traffic())
    query = query_for(values[900 : 900 + length], radius=0.5, dtw=band, normalize=normalize)
    assert 1 <= len(screen(query, window_set)[1]) < window_set.count / 30


@pytest.mark.parametrize("length", [4, 16, 33])
def test_short_flat_stretches_are_bounded_by_the_fft_scan(build, random, length):
    values = random.standard_normal(60).repeat(random.integers(length - 1, length + 9, 60))
    (window_set,) = find_window_sets(build(values, []).snapshot, length, Traffic())
    pattern = random.standard_normal(length)
    flat = np.flatnonzero(np.ptp(np.lib.stride_tricks.sliding_window_view(values, length), axis=1) == 0)
    assert not np.isin(flat, by_fft(query_for(pattern, radius=0.99 * length**0.5), window_set)[1]).any()
    assert np.isin(flat, by_fft(query_for(pattern, radius=length**0.5), window_set)[1]).all()


@pytest.mark.parametrize("leaves", [0, 5, 16, 17, 300])
def test_the_first_leaves_are_the_nearest_that_are_open(random, leaves):
    bounds = random.random(leaves, np.float32)
    distances = random.integers(-1, 40, leaves, np.int32)
    expected = sorted(np.flatnonzero(bounds <= 0.75), key=distances.__getitem__)[:16]
    assert nearest_open_leaves(bounds, distances, 0.75, 16).tolist() == expected
