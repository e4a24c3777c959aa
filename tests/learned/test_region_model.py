"""The model that makes a global index's regions."""

import numpy as np
import pytest

from lumberyard.learned.regions import RegionModel, divide
from lumberyard.learned.regions.levels import Bins, Router
from lumberyard.store.packing import pack, unpack


def unit_points(random, count, dimensions):
    points = random.standard_normal((count, dimensions)) / np.arange(1, dimensions + 1)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def costs_of(points, bins):
    return ((points[:, None].astype(np.float64) - bins.centres) ** 2).sum(axis=2) + bins.biases


@pytest.mark.parametrize(("count", "group_count", "beam"), [(700, 11, 3), (5, 1, 3), (400, 3, 1), (900, 70, 2)])
def test_a_point_gets_the_cheapest_bins_of_its_cheapest_groups(random, count, group_count, beam):
    points = unit_points(random, 300, 6).astype(np.float32)
    bins, groups = (
        Bins(unit_points(random, size, 6).astype(np.float32), random.random(size, np.float32) / 9)
        for size in (count, group_count)
    )
    owners = np.concatenate(
        [[one] * ((one + 1) * count // group_count - one * count // group_count) for one in range(group_count)]
    )
    is_allowed = costs_of(points, groups).argsort(axis=1).argsort(axis=1)[:, owners] < beam
    expected = np.where(is_allowed, costs_of(points, bins), np.inf)
    found, costs = Router(bins, groups).cheapest(points, 4, beam)
    np.testing.assert_allclose(np.take_along_axis(expected, found, 1), np.sort(expected)[:, :4], atol=1e-5)
    np.testing.assert_allclose(costs + 1, np.sort(expected)[:, :4], atol=1e-5)


def test_regions_are_even_and_keep_neighbours_together(random):
    points = unit_points(random, 60_000, 15)
    model = RegionModel(unpack(pack(RegionModel.train(points, 300).arrays)))
    regions = model.assign(points)
    sizes = np.bincount(regions, minlength=300)
    assert sizes.max() < 1.6 * 200 and sizes.std() < 0.2 * 200
    assert len(pack(model.arrays)) < 25 * 300

    queries = unit_points(random, 100, 15)
    nearest = np.argpartition(-queries @ points.T, 10)[:, :10]
    ranks = np.take_along_axis(model.costs(queries).argsort().argsort(), regions[nearest], 1)
    assert np.mean(ranks < 8) > 0.9


@pytest.mark.parametrize(("distinct", "rows", "count"), [(1, 1, 1), (1, 500, 130), (3, 3, 200), (40, 4000, 70)])
def test_few_or_equal_points_get_regions_that_they_rank_first(random, distinct, rows, count):
    points = np.resize(unit_points(random, distinct, 4) * np.arange(distinct).clip(0, 1)[:, None], (rows, 4))
    model = RegionModel.train(points, count)
    regions, costs = model.assign(points), model.costs(points)
    assert model.count == count and np.isfinite(costs).all()
    np.testing.assert_allclose(costs[np.arange(rows), regions], costs.min(axis=1), atol=0.02)
    assert np.array_equal(regions, np.resize(regions[:distinct], rows))


@pytest.mark.parametrize(("rows", "count"), [(20_000, 150), (50, 1), (3, 9)])
def test_dividing_gives_compact_bins(random, rows, count):
    points = unit_points(random, rows, 7)
    bins = divide(points, count)
    assert 0 <= bins.min() <= bins.max() < count and np.bincount(bins).max() < 3 * rows / count + 1
    spread = sum(points[bins == one].var(axis=0).sum() * np.mean(bins == one) for one in np.unique(bins))
    assert spread <= 1.001 * points.var(axis=0).sum() / count**0.3
