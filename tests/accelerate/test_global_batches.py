"""A batch of whole series goes through the global index in kernels, and answers as single searches do."""

import pickle

import naive
import numpy as np
import pytest

import lumberyard
from lumberyard import InputError
from lumberyard.accelerate import building
from lumberyard.search import pipeline

LENGTH = 70

pytestmark = pytest.mark.slow


def walks(random, count):
    return random.standard_normal((count, LENGTH)).cumsum(axis=1)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Two runs, the first of several volumes, over segments of two dtypes. Some series are flat, and one is removed."""
    random = np.random.default_rng(3)
    folder = tmp_path_factory.mktemp("batches") / "index"
    rows = np.concatenate([walks(random, 12_000), np.rint(100 * walks(random, 2000))])
    rows[:20] = 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(building, "_VOLUME_ENTRIES", 5000)
        index = lumberyard.build(folder, {"a": rows[:12_000]}, whole=True, segment_samples=5000 * LENGTH)
        index.accelerate()
        index.append({"b": rows[12_000:].astype(np.int16)})
        index.remove("a/77")
        assert len(index.accelerate()) == 2
    return folder, rows


@pytest.fixture
def searched_alone(monkeypatch):
    queries = []
    outcome_of = pipeline._outcome_of
    monkeypatch.setattr(pipeline, "_outcome_of", lambda *given: queries.append(given[-1]) or outcome_of(*given))
    return queries


@pytest.mark.parametrize("options", [{"exact": False}, {"recall": 0.98, "k": 1}, {"recall": 0.8, "k": 40}])
def test_a_batch_answers_as_single_searches_do(stored, random, searched_alone, options):
    folder, rows = stored
    patterns = np.concatenate([walks(random, 60), rows[[77, 78, 13_000]]])
    index = lumberyard.open(folder)
    together = index.search_many(patterns, **options)
    assert len(searched_alone) <= 3  # odd patterns, whose matches are poor
    alone = [index.search(pattern, **options) for pattern in patterns]

    def described(matches):
        return {**matches.to_dict(), "stats": (matches.stats.engine, matches.stats.leaves, matches.stats.codes)}

    # Equal estimates may take their ranks in another order.
    assert sum(described(ours) == described(theirs) for ours, theirs in zip(together, alone, strict=True)) >= 60
    for pattern, matches in zip(patterns, together, strict=True):
        expected = np.linalg.norm(naive.znormalize(rows[matches.ids]) - naive.znormalize(pattern), axis=1)
        np.testing.assert_allclose(matches.distances, expected, atol=1e-6)
        assert 77 not in matches.ids
    assert (together[-1][0].series, together[-1][0].distance) == ("b/1000", 0)
    assert np.array_equal(together[-2].samples(0), rows[78])
    assert list(pickle.loads(pickle.dumps(together[0]))) == list(together[0])


def test_patterns_that_the_runs_cannot_answer_are_searched_alone(stored, random, searched_alone):
    folder, _ = stored
    index = lumberyard.open(folder)
    walk, flat, jagged = index.search_many([*walks(random, 1), np.zeros(LENGTH), np.arange(LENGTH) % 2], exact=False)
    assert len(searched_alone) == 2 and walk.expected_recall == 0.9
    assert flat.ids.tolist() == jagged.ids.tolist() == list(range(10))


def test_a_bad_row_of_a_matrix_is_refused(stored, random):
    patterns = walks(random, 3)
    patterns[2, 5] = np.nan
    with pytest.raises(InputError, match="nan at sample 5"):
        lumberyard.open(stored[0]).search_many(patterns)


def test_many_equal_series_fill_no_shortlist(random):
    rows = np.concatenate([walks(random, 1500), walks(random, 1).repeat(1500, axis=0)])
    index = lumberyard.build(None, rows, whole=True)
    index.accelerate()
    for matches in index.search_many(rows[[1500, 1500]] + 0.01 * walks(random, 2), recall=0.5):
        assert matches.stats.engine == "global" and len(set(matches.ids)) == 10 and matches.ids.min() >= 1500
