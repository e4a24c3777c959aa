"""Each engine on its own: no bound exceeds a true distance, and no window within the cutoff is left out."""

import naive
import numpy as np
import pytest
import signals
from conftest import TINY

from lumberyard.search.areas import find_areas
from lumberyard.search.engines import tree
from lumberyard.search.engines.fft_scan import FftScan
from lumberyard.search.engines.summary_scan import outline_of, screen_blocks
from lumberyard.search.query import Options, Pattern
from lumberyard.search.state import Search
from lumberyard.store import FolderStore, Traffic

SIZE = 4000


def screen_by_tree(search, area, monkeypatch):
    listed = []
    monkeypatch.setattr(tree, "verify", lambda search, area, *candidates: listed.append(candidates))
    engine = tree.TreeSearch(search, area, *area.segment.trees.values())
    engine._visit(engine._open_leaves(), 2 * SIZE)
    return listed[0]


def screen_by_fft(search, area, monkeypatch):
    return next(FftScan(area).screen([search], (0, SIZE - area.length + 1)))[1:]


def screen_by_summary(search, area, monkeypatch):
    segment, stop = area.segment, SIZE - area.length + 1
    outline = outline_of(search.pattern.values)
    columns = segment.means.values, segment.residuals.values
    bounds, starts, is_complete = screen_blocks(*columns, 0, area.ranges, 0, stop, outline, search.cutoff)
    return (bounds, starts) if is_complete else None


TREE_SIZES = [(5, 5), (30, 30), (128, 128), (100, 137)]  # window, pattern
CASES = [
    *((screen_by_tree, *sizes, basis) for sizes in TREE_SIZES for basis in ("fitted", "paa")),
    *((screen_by_fft, 64, length, "fitted") for length in (4, 24, 25, 100, 300, 1000)),
    *((screen_by_summary, 64, length, "fitted") for length in (47, 144, 500)),
]


@pytest.mark.parametrize(("screen", "window", "length", "basis"), CASES)
@pytest.mark.parametrize("kind", signals.KINDS)
def test_bounds_hold(build, random, monkeypatch, kind, screen, window, length, basis):
    values = kind(random, SIZE)
    snapshot = build({"a": values}, [window], basis=basis, store_type=FolderStore, **TINY)._planner.snapshot
    pattern = signals.pattern_for(random, values, length)
    if np.ptp(pattern) == 0:
        pattern = signals.smooth(random, length)
    distances, _ = naive.profile(values, pattern)
    for area in find_areas(snapshot, length, Traffic()):
        starts = area.starts()
        starts = starts[np.isfinite(distances[starts])]
        for radius in np.quantile(distances[starts], [0, 0.01, 0.3, 1]) if len(starts) else []:
            screened = screen(Search(Pattern(pattern), Options(radius=radius), 0), area, monkeypatch)
            if screened is None:
                assert kind is signals.extreme_scales, "only summaries beyond float32 may be declined"
                continue
            bounds, listed = screened
            assert (bounds <= distances[listed] / length**0.5 + 1e-6).all()
            assert np.isin(starts[distances[starts] <= radius], listed).all()
            assert len(set(listed)) == len(listed)


@pytest.mark.parametrize(("screen", "length"), [(screen_by_tree, 128), (screen_by_fft, 128), (screen_by_summary, 500)])
def test_bounds_prune(build, random, monkeypatch, screen, length):
    values = signals.walk(random, SIZE)
    (area,) = find_areas(build({"a": values}, [128], store_type=FolderStore)._planner.snapshot, length, Traffic())
    search = Search(Pattern(values[900 : 900 + length]), Options(min_correlation=0.99), 0)
    assert 1 <= len(screen(search, area, monkeypatch)[1]) < SIZE / 50
