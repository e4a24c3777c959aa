"""DTW at lengths where windows are bounded in groups, against the oracle."""

import naive
import numpy as np
import pytest
import signals
from test_bounds import by_envelope, query_for
from test_questions import ORDINARY, random_question

from lumberyard.search.engines.warped import scan
from lumberyard.search.scope.finding import find_window_sets
from lumberyard.store import FolderStore, Traffic


@pytest.mark.parametrize("kind", ORDINARY)
def test_filters_cut_through_groups(build, random, kind):
    data = {"long": kind(random, 5000), "short": kind(random, 290)}
    index = build(data, [])
    for length in (int(random.integers(32, 256)), int(random.integers(256, 280))):
        pattern = signals.pattern_for(random, data["long"], length)
        question = random_question(random, data["long"], length) | {"dtw": 8}
        naive.check(index.search(pattern, **question), dict(enumerate(data.values())), pattern, **question)


def test_groups_of_which_a_filter_leaves_one_window(build, random):
    values = signals.walk(random, 9000)
    pattern = signals.walk(random, 256)
    distances, _ = naive.profile(values, pattern, 8)
    matches = build(values, []).search(pattern, k=20, dtw=8, every=5, exclusion=0)
    assert matches.starts.tolist() == (5 * distances[::5].argsort()[:20]).tolist()


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(("length", "band"), [(20, 3), (70, 2), (130, 5), (256, 12), (261, 9), (2000, 1)])
def test_a_copy_at_the_edge_of_the_band_is_found_in_every_place_of_a_group(build, random, length, band, normalize):
    body = random.standard_normal(length - band - 2) * np.exp(random.standard_normal(length - band - 2))
    copies = [np.concatenate([np.zeros(1 + lag), body, np.zeros(1 + band - lag)]) for lag in (0, band)]
    spacing = 16 * (length // 8) + 1
    values = 3 * random.standard_normal(32 * spacing)
    values.reshape(32, spacing)[:, :length] = np.repeat(copies, 16, axis=0)
    index = build(values, [])
    for pattern in copies:
        matches = index.search(pattern, radius=1e-6, dtw=band, normalize=normalize)
        assert sorted(matches.starts) == list(range(0, len(values), spacing))


@pytest.mark.parametrize("normalize", [True, False])
def test_bounds_on_noise_are_nearly_distances(build, random, normalize):
    values = signals.noise(random, 3000)
    pattern = random.standard_normal(256)
    distances, _ = naive.profile(values, pattern, 8, normalize)
    (window_set,) = find_window_sets(build(values, [], store_type=FolderStore).snapshot, 256, Traffic())
    query = query_for(pattern, radius=np.quantile(distances, 0.05), dtw=8, normalize=normalize)
    bounds, starts = by_envelope(query, window_set)
    assert (bounds * query.metric.scale > 0.99 * distances[starts]).all()


def test_the_clock_is_read_between_the_steps_of_a_chunk(build, random, monkeypatch):
    index = build(signals.noise(random, 20_000), [])
    step = scan._step
    steps = []
    monkeypatch.setattr(scan, "_step", lambda *arguments: steps.append(1) or step(*arguments))
    monkeypatch.setattr(scan.Query, "is_out_of_time", lambda query, bound=0: bool(steps) and not query.skip(0))
    assert not index.search(random.standard_normal(256), k=1, dtw=12).exact
    assert len(steps) == 1
