"""Nearest neighbours against a brute force, and principal axes against a full decomposition."""

import tracemalloc

import numpy as np
import pytest

from lumberyard.numerics import knn
from lumberyard.numerics.knn import Neighbors, Points, References
from lumberyard.numerics.pca import principal_axes


def assert_exact(found, queries, references, is_left_out=False):
    """The rows and distances are those of all pairs, sorted by distance and then by row."""
    k = found.rows.shape[1]
    distances = np.sqrt(np.square(queries[:, None].astype(float) - references).sum(axis=2)).astype(queries.dtype)
    distances = np.pad(np.where(is_left_out, np.inf, distances), ((0, 0), (0, k)), constant_values=np.inf)
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(distances, rows, axis=1)
    np.testing.assert_array_equal(found.rows, np.where(distances < np.inf, rows, -1))
    np.testing.assert_allclose(found.distances, distances, rtol=1e-12)


def search(queries, references, k, **keywords):
    return Neighbors(Points.of(queries), k, **keywords).add(References.of(Points.of(references)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [0, 1, 16, 40])
@pytest.mark.parametrize("sizes", [(0, 5, 3), (5, 0, 3), (1, 1, 1), (7, 17, 16), (101, 1100, 37)], ids=str)
def test_the_neighbours_are_those_of_a_brute_force(random, sizes, k, dtype):
    queries, references = (random.standard_normal((count, sizes[2]), dtype) for count in sizes[:2])
    assert_exact(search(queries, references, k), queries, references)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("k", [1, 9])
def test_ties_go_to_the_earlier_reference_however_the_references_are_added(random, k, dtype):
    points = random.integers(3, size=(1200, 5)).astype(dtype)
    assert_exact(search(points[:60], points, k), points[:60], points)
    found = Neighbors(Points.of(points[:60]), k)
    for part in np.split(points, [1, 4, 700]):
        found.add(References.of(Points.of(part)))
    assert_exact(found, points[:60], points)


@pytest.mark.parametrize(("offset", "scale"), [(1e3, 1), (1e9, 1), (1, 1e-9), (0, 1e-22), (0, 1e-100), (0, 1e100)])
def test_what_float32_cannot_tell_apart_is_still_exact(random, offset, scale):
    queries, references = (offset + scale * random.standard_normal((count, 20)) for count in (20, 1500))
    assert_exact(search(queries, references, 3), queries, references)


@pytest.mark.parametrize("exclusion", [0, 8, 1000])
def test_windows_are_no_neighbours_within_the_exclusion_zone(random, monkeypatch, exclusion):
    monkeypatch.setattr(knn, "_PART_WORK", 1)  # many tasks
    windows = np.lib.stride_tricks.sliding_window_view(random.standard_normal(630).cumsum(), 32)
    starts = np.arange(len(windows))
    assert_exact(
        search(windows, windows, 2, exclusion=exclusion), windows, windows, abs(starts[:, None] - starts) <= exclusion
    )

    asked, kept = random.permutation(starts)[:70], starts[::3]
    is_removed = random.random(len(kept)) < 0.3
    references = References.of(Points.of(windows[kept]), ids=kept).without(is_removed)
    found = Neighbors(Points.of(windows[asked]), 2, exclusion=exclusion, ids=asked).add(references)
    assert_exact(found, windows[asked], windows[kept], (abs(asked[:, None] - kept) <= exclusion) | is_removed)


def test_distances_that_round_alike_tie():
    found = search(np.zeros((1, 1)), np.array([[1.1]] + [[0.9]] * 600), 1, resolution=0.5)
    assert (found.rows.item(), found.distances.item()) == (0, 1)


def test_memory_does_not_follow_the_number_of_pairs(random):
    points = random.standard_normal((8000, 4))
    search(points[:9], points, 1)  # compiles
    tracemalloc.start()
    try:
        search(points, points, 1)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_leading_principal_axes_are_the_singular_vectors(random, dtype):
    rows = (random.standard_normal((300, 40)) * random.permutation(0.7 ** np.arange(40))).astype(dtype)
    axes = principal_axes(rows, 12)
    assert axes.dtype == dtype
    np.testing.assert_allclose(axes.T @ axes, np.eye(12), atol=1e-5)
    np.testing.assert_allclose(abs(np.linalg.svd(rows).Vh[:6] @ axes[:, :6]), np.eye(6), atol=1e-3)
