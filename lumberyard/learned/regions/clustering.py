"""Balanced k-means, in two levels."""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Singles
from lumberyard._util.threads import parallel_map
from lumberyard.compiled.jit import kernel
from lumberyard.compiled.least import BLOCK
from lumberyard.learned.regions.layers import group_edges
from lumberyard.learned.regions.levels import BEAM, Bins, Router

_BALANCING_RATE = 0.8
_DECAY = 0.7  # of a bias, in each step. Without it, bins overshoot and some swallow their neighbours.


class Effort(NamedTuple):
    """How hard k-means tries."""

    points_a_bin: int
    steps: int  # within each group
    joint_steps: int  # in which points may change their group


THOROUGH = Effort(points_a_bin=100, steps=10, joint_steps=10)
QUICK = Effort(points_a_bin=32, steps=4, joint_steps=3)


def cluster(points: Singles, count: int, effort: Effort, random: np.random.Generator) -> tuple[Bins, Bins]:
    """Return `count` bins of about equal weight, and their groups. The points must be in random order."""
    group_size = BLOCK * math.ceil(math.sqrt(count / BEAM) / BLOCK)
    group_count = math.ceil(count / group_size)
    few = points[: 4 * effort.points_a_bin * group_count]
    groups = _improved(few, _seeds(few, group_count, random), None, 2 * effort.steps)
    owners = Router(groups).cheapest(points)[0][:, 0]
    members = np.split(owners.argsort(kind="stable"), np.bincount(owners, minlength=group_count).cumsum()[:-1])
    sizes = np.diff(group_edges(count, group_count))
    generators = random.spawn(group_count)

    def split(group: int) -> Bins:
        own = points[members[group]] if len(members[group]) else groups.centres[[group]]
        return _improved(own, _seeds(own, sizes[group], generators[group]), None, effort.steps)

    bins = Bins(*map(np.concatenate, zip(*parallel_map(split, range(group_count)), strict=True)))
    return _improved(points, bins, groups, effort.joint_steps), groups


def _seeds(points: Singles, count: int, random: np.random.Generator) -> Bins:
    return Bins(points[random.choice(len(points), count, replace=len(points) < count)], np.zeros(count, np.float32))


def _improved(points: Singles, bins: Bins, groups: Bins | None, steps: int) -> Bins:
    """Return the bins after some of Lloyd's steps, in each of which a heavy bin also becomes dearer."""
    for _ in range(steps):
        chosen, costs = Router(bins, groups).cheapest(points, min(2, len(bins.centres)))
        bins = Bins(_centroids(points, chosen, bins.centres), _balanced(bins.biases, chosen, costs))
    return bins


@kernel
def _centroids(points: Singles, chosen: Array, centres: Singles) -> Singles:
    """Return the mean of each bin's points. A bin with none keeps its centre."""
    sums = np.zeros_like(centres)
    sizes = np.zeros(len(centres), np.int64)
    for row in range(len(points)):
        point, own_sums = points[row], sums[chosen[row, 0]]
        sizes[chosen[row, 0]] += 1
        for column in range(len(point)):
            own_sums[column] += point[column]
    for number in range(len(centres)):
        for column in range(centres.shape[1]):
            sums[number, column] = sums[number, column] / sizes[number] if sizes[number] else centres[number, column]
    return sums


def _balanced(biases: Singles, chosen: Array, costs: Singles) -> Singles:
    """Return biases that move each bin's weight towards the mean, given each point's two cheapest bins.

    A point's *margin* is what its second choice would cost more. If a bin's bias rises by a tenth of its points' mean
    margin, about a tenth of them leave. So steps in that unit suit dense and sparse bins alike.
    """
    count = len(biases)
    sizes = np.bincount(chosen[:, 0], minlength=count)
    margins = np.bincount(chosen[:, 0], costs[:, -1] - costs[:, 0], count) / sizes.clip(1)
    excess = np.log((sizes + 1) / (len(chosen) / count + 1)).clip(-1, 1)
    return (biases * _DECAY + _BALANCING_RATE * margins * excess).astype(np.float32)
