"""Neural LSH makes equal bins, keeps neighbours together, and probes in the order of its scores."""

import sys

import numpy as np
import pytest
from key_sets import layout
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.neural_network import MLPClassifier, MLPRegressor

from lumberyard.errors import InputError, MissingExtraError
from lumberyard.learned.lsh import NeuralLSH
from lumberyard.learned.lsh.graph import balanced_parts, neighbour_graph
from lumberyard.learned.network import Network

QUICK = {"hidden": (48,), "epochs": 16, "cuts": 4}


def nearest(queries, base, count=10):
    return np.array([np.argsort(np.square(base - query).sum(axis=1))[:count] for query in queries])


def accuracy(model, queries, base, probes):
    truth = nearest(queries, base)
    return np.mean([np.isin(rows, model.candidates(query, probes)) for query, rows in zip(queries, truth, strict=True)])


@pytest.fixture(scope="module")
def clusters():
    """Vectors and queries from clusters of very unequal sizes."""
    random = np.random.default_rng(0)
    centres = 4 * random.standard_normal((12, 3))[random.geometric(0.3, 3200) % 12]
    vectors = (centres + random.standard_normal(centres.shape)) @ random.standard_normal((3, 16))
    return vectors[200:], vectors[:200]


@pytest.fixture(
    scope="module",
    params=[{"bins": 16}, {"bins": (4, 4)}, {"bins": (2, 4, 2)}, {"bins": 16, "hidden": ()}],
    ids=["flat", "two levels", "three levels", "regression"],
)
def model(request, clusters):
    return NeuralLSH(**QUICK | request.param).fit(clusters[0])


def test_the_graph_is_that_of_a_brute_force(random):
    points = random.standard_normal((2100, 5), np.float32)
    found = np.sort(neighbour_graph(points, 6).indices.reshape(-1, 7))
    np.testing.assert_array_equal(found, np.sort(nearest(points.astype(float), points, 7)))


def test_the_cut_separates_what_is_apart(random):
    groups = np.arange(400) % 4
    points = (random.standard_normal((400, 4)) + 50 * np.eye(4)[groups]).astype(np.float32)
    parts = balanced_parts(neighbour_graph(points, 10), 4, 4, 0)
    assert len(set(zip(groups, parts, strict=True))) == len(set(parts)) == 4


def test_bins_are_equal_and_keep_neighbours_together(model, clusters):
    base, queries = clusters
    assert np.bincount(model.assignments).max() < 1.15 * len(base) / 16
    assert accuracy(model, queries, base, 1) > 0.65
    assert accuracy(model, queries, base, 3) > 0.92


def test_candidates_are_the_rows_of_the_likeliest_bins(model, clusters):
    base, queries = clusters
    scores, homes = model.bin_scores(queries), model.assignments
    assert scores.shape == (len(queries), 16)
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-5)
    for query, own in zip(queries[:20], scores, strict=False):
        expected = [row for number in np.argsort(-own)[:2] for row in np.flatnonzero(homes == number)]
        assert model.candidates(query, probes=2).tolist() == expected
    assert sorted(model.candidates(queries[0], probes=99)) == list(range(len(base)))


def test_a_vector_is_in_its_own_first_bin(model, clusters):
    assert np.array_equal(model.assign(clusters[0]), model.assignments)
    assert all(row in model.candidates(clusters[0][row]) for row in range(3000))


def test_saving_with_and_without_the_rows(model, clusters, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("sklearn", "pymetis"))]:
        monkeypatch.setitem(sys.modules, name, None)
    queries = clusters[1]
    model.save(tmp_path / "whole")
    model.without_rows().save(tmp_path / "model")
    whole, bare = NeuralLSH.load(tmp_path / "whole"), NeuralLSH.load(tmp_path / "model")
    assert np.array_equal(whole.candidates(queries[0], 3), model.candidates(queries[0], 3))
    assert np.array_equal(bare.bin_scores(queries), model.bin_scores(queries))
    assert 0 <= sum(array.nbytes for array in bare.to_arrays().values()) - model.nbytes <= 80
    with pytest.raises(InputError, match="without its rows"):
        bare.candidates(queries[0])
    with pytest.raises(MissingExtraError, match="learned"):
        bare.fit(queries)


def test_the_stored_form_is_fixed():
    stored = {name: np.array(1) for name in ("cuts", "epochs", "seed", "neighbours", "sample")} | {
        "levels": np.array([2]),
        "hidden": np.array([1]),
        "frame.centre": np.array([10.0]),
        "frame.radius": np.array(2.0),
        "frame.axes": np.float32([[0.5]]),
        "network0.0.weights0": np.float32([[2]]),
        "network0.0.biases0": np.float32([-1]),
        "network0.0.weights1": np.float32([[0, 1]]),
        "network0.0.biases1": np.float32([0.5, 0]),
        "assignments": np.uint8([1, 0, 1]),
    }
    model = NeuralLSH.from_arrays(stored)
    scores = model.bin_scores([[10], [14], [1000]])  # 0 and 2 radii from the centre, and an outlier drawn in to 3
    np.testing.assert_allclose(np.log(scores[:, 1] / scores[:, 0]), [-0.5, 0.5, 1.5], atol=1e-6)
    assert model.candidates([14]).tolist() == [0, 2]
    assert layout(NeuralLSH(2, hidden=(1,), epochs=1).fit(np.eye(4))) == layout(model)
    assert model.to_arrays().keys() == stored.keys()


def test_a_sample_is_enough_and_a_seed_repeats(clusters):
    base, queries = clusters
    first, again, other = (NeuralLSH(8, seed, sample=800, **QUICK).fit(base) for seed in (1, 1, 2))
    assert len(first.assignments) == len(base)
    assert accuracy(first, queries, base, 2) > 0.9
    assert np.array_equal(first.assignments, again.assignments)
    assert not np.array_equal(first.assignments, other.assignments)


@pytest.mark.parametrize("change", [lambda x: x * 1e200, lambda x: x * 1e-200, lambda x: x + 1e9])
def test_units_and_outliers_do_not_matter(clusters, change):
    base, queries = np.vstack([clusters[0][:1000], np.full(16, 1e30)]), clusters[1]
    model = NeuralLSH(4, **QUICK).fit(change(base))
    assert (model.assignments[nearest(queries, base)] == model.assign(change(queries))[:, None]).mean() > 0.8


@pytest.mark.parametrize(
    ("vectors", "bins"),
    [(np.ones((1, 1)), 1), (np.eye(4), 4), (np.eye(7), (3, 2)), (np.zeros((99, 3)), (2, 2)), (np.eye(200)[:9], 2)],
)
def test_few_or_equal_vectors(vectors, bins):
    model = NeuralLSH(bins, hidden=(4,), epochs=2).fit(vectors)
    assert sorted(model.candidates(vectors[0], model.bins)) == list(range(len(vectors)))
    assert np.isfinite(model.bin_scores(vectors * 1e100)).all()
    assert model.bin_scores(vectors[:0]).shape == (0, model.bins)


def test_mistakes_are_explained(clusters):
    model = NeuralLSH(2, epochs=1).fit(clusters[1])
    arrays = model.to_arrays()
    for mistake, message in [
        (lambda: NeuralLSH(0), "bins"),
        (lambda: NeuralLSH((4, 2.5)), "bins"),
        (lambda: NeuralLSH().candidates([1]), "fit"),
        (lambda: NeuralLSH().fit(np.eye(3)), "fewer bins"),
        (lambda: NeuralLSH(1).fit([1, 2]), "shape"),
        (lambda: NeuralLSH(1).fit([[1], [1, 2]]), "length"),
        (lambda: NeuralLSH(1).fit([[1], [np.nan]]), "Vector 1"),
        (lambda: model.candidates(np.ones(3)), "16 dimensions"),
        (lambda: model.candidates(clusters[1]), "one vector"),
        (lambda: model.candidates(np.ones(16), 0), "probes"),
        (lambda: NeuralLSH.from_arrays(arrays | {"levels": np.array([3])}), "level"),
        (lambda: NeuralLSH.from_arrays(arrays | {"assignments": np.array([2])}), "no bin"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def test_a_network_computes_what_scikit_learn_does(random):
    inputs = random.standard_normal((50, 3))
    regressor = MLPRegressor(hidden_layer_sizes=(5, 4), random_state=0).partial_fit(inputs, inputs[:, :2])
    network = Network.from_arrays(Network.from_sklearn(regressor).to_arrays())
    assert network.widths == (3, 5, 4, 2)
    np.testing.assert_allclose(network(inputs), regressor.predict(inputs))
    with pytest.raises(InputError, match="fit"):
        Network.from_sklearn(MLPClassifier())
    with pytest.raises(InputError, match="no network"):
        Network([np.ones((3, 2))], [np.ones(3)])


def test_images_need_fewer_candidates_than_with_k_means(shared_data):
    images = np.load(shared_data / "vectors" / "fashion_mnist.npz")
    base, queries = images["base"][:5000].astype(np.float32), images["queries"].astype(np.float32)
    truth = pairwise_distances(queries, base).argpartition(10)[:, :10]

    def needed(scores, homes):
        order = np.argsort(-scores)
        found = (homes[truth][:, :, None] == order[:, None, :]).mean(axis=(0, 1)).cumsum()
        return np.interp(0.9, found, np.bincount(homes, minlength=16)[order].cumsum(axis=1).mean(axis=0))

    model, peer = NeuralLSH(hidden=(256,), epochs=30).fit(base), KMeans(16, random_state=0).fit(base)
    assert 1.15 * needed(model.bin_scores(queries), model.assignments) < needed(-peer.transform(queries), peer.labels_)
