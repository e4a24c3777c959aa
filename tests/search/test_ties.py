"""Long runs of tied windows under a radius: the oracle's matches, from few measurements."""

import naive
import numpy as np
import pytest
import signals

from lumberyard.search.execution.ties import AllWithin

LENGTH = 40


def ramps_and_flats(random):
    """Runs of many lengths, between neighbours that are nearer to the pattern than they are, or farther."""
    parts = []
    for slope in random.permutation([3, 0.1, -2, 0, 0, 1, 0]):
        parts += [slope * np.arange(random.integers(900, 4000)), signals.walk(random, random.integers(90)).round()]
    return np.concatenate([part - part[:1].sum() for part in parts])


@pytest.mark.parametrize("exclusion", [0, 4, 10, 150])
@pytest.mark.parametrize("question", [{}, {"normalize": False}, {"dtw": 2}, {"level": (-500.1, 4000.1)}])
def test_matches_are_the_oracles(build, random, question, exclusion):
    values = ramps_and_flats(random)
    index = build(values, [LENGTH], segment_samples=9000)
    ramp = np.arange(LENGTH, dtype=float)
    for pattern, radius in (ramp, 1), (ramp + 4 * signals.smooth(random, LENGTH), 8), (np.zeros(LENGTH), 1):
        asked = {"radius": radius, "exclusion": exclusion, **question}
        naive.check(index.search(pattern, **asked), {0: values}, pattern, **asked)


@pytest.mark.parametrize("slope", [0, 7])
def test_a_long_run_is_hardly_measured(build, slope):
    values = np.append(slope * np.arange(200_000), [5, -9])
    index = build({"a": values}, [])
    matches = index.search(values[:64], radius=0.01)
    assert matches.starts.tolist() == list(range(0, 200_000 - 63, 17))
    assert matches.stats.candidates < 5000

    others = index.search_like("a", 100_000, 100_064, radius=0.01)
    assert others.starts.tolist() == [*range(0, 100_000 - 16, 17), *range(100_017, 200_000 - 63, 17)]
    assert others.stats.candidates < 5000


def test_windows_that_tie_once_measured_are_not_all_kept(build, monkeypatch):
    kept = []
    add = AllWithin.add
    monkeypatch.setattr(AllWithin, "add", lambda self, measured: kept.append(len(measured[0])) or add(self, measured))
    values = np.arange(100_000) * 0.01  # rounding makes its steps differ
    assert build(values, []).search(values[:64], radius=0.01).starts.tolist() == list(range(0, 100_000 - 63, 17))
    assert sum(kept) < 5000


def test_a_share_reports_every_window_of_its_repeats():
    collected = AllWithin(3, 1.0)
    ((first, stop),) = collected.leave_out_repeats(np.array([[0, 2000, 500]]))
    ends = 500 + np.append(np.arange(first), np.arange(stop, 2000))
    collected.add((np.full(len(ends), 0.5), ends, np.full(len(ends), 0.9)))
    distances, global_offsets, correlations = collected.within_limit()
    assert sorted(global_offsets) == list(range(500, 2500))
    assert {*distances, *correlations} == {0.5, 0.9}
