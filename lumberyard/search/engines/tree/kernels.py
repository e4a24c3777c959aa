"""Lower bounds from a tree: for each leaf, then for each block of a leaf, then for each entry of a block.

An entry is a stretch of samples, z-normalised to norm 1. Its *code* is its coordinates on an orthonormal basis, rounded
to bytes. It comes in *tiers* of 15 coordinates, each followed by the norm of the residual that the tiers so far leave.
The distance between two codes, less their rounding, is a lower bound on that between their stretches, and each tier
tightens it. A leaf and a block each have a *box* around their entries' first tiers, and the distance to the box plays
the role of iSAX's MINDIST. `tree/layout.py` says how all this is stored, in *groups* of 16.

Only every `stride`-th stretch is an entry, so each window holds exactly one, at an offset that is its *phase*. The
pattern therefore has a *part*, and a *point* in the basis, for each phase. `encoding/bounds.py` turns the distance
between a part and an entry into a bound for the whole window.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Codes, Floats, Ints, Singles
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import (
    at_most,
    filled,
    lane,
    lowest_bit,
    minimum,
    paired_squares,
    store,
)
from lumberyard.encoding.basis import COARSEST, MAX_CODE, TIER, UNIT
from lumberyard.encoding.bounds import bound_from_misfit
from lumberyard.encoding.codes import Projected
from lumberyard.search.engines.tree import queues
from lumberyard.search.engines.tree.gaps import (
    box_gaps,
    load_boxes,
    load_group,
    misfits,
    point_of,
)
from lumberyard.search.engines.tree.shortlist import Shortlist, Shortlisted, horizon, new_shortlist, offer
from lumberyard.search.scope.window_sets import NOWHERE, global_offset_of
from lumberyard.tree.layout import BOXES_BYTES, GROUP, GROUP_BYTES, in_group


class Parts(NamedTuple):
    """The stretches of the pattern that can line up with an entry: one for each phase of the stride."""

    points: Array  # (phases, tiers, group) int16: each point, repeated to fill its groups
    energy_fractions: Floats  # for each phase: the part's centred energy, over the whole pattern's


@kernel
def rank_leaves(
    projected: Projected, pattern_length: int, quantization_steps: Ints, boxes: Codes, centres: Codes, leaves: int
) -> tuple[Array, Floats, Singles, Array]:
    """Return the two fields of `Parts`, then each leaf's bound, then its squared centroid distance.

    The last two are the lowest over all phases. `quantization_steps` has one for each byte of a code, in `UNIT`s.
    """
    exact_points, _, norms, _ = projected
    phases = len(norms)
    tiers = len(quantization_steps) // TIER
    points = queues.new_points(phases, tiers)
    energy_fractions = np.empty(phases)
    for phase in range(phases):
        energy_fractions[phase] = min(norms[phase] ** 2 / pattern_length, 1.0)
        for column, quantum in enumerate(quantization_steps):
            # Codes saturate. Clamping both sides alike can only shrink a gap.
            value = np.rint(min(max(exact_points[phase, column] / UNIT, -MAX_CODE * quantum), MAX_CODE * quantum))
            for member in range(GROUP):
                points[phase, column // TIER, in_group(member, column % TIER)] = value

    bounds = np.empty(len(boxes) * GROUP, np.float32)
    centroid_distances = np.empty(len(boxes) * GROUP, np.int32)
    for group in range(len(boxes)):
        low, high = load_boxes(boxes, group * BOXES_BYTES)
        centre = load_group(centres, group * GROUP_BYTES) * COARSEST
        misfit = filled(np.float32(1), GROUP)
        nearest = filled(np.int32(1 << 30), GROUP)
        for phase in range(phases):
            point = point_of(points, phase, 0)
            misfit = minimum(misfit, misfits(box_gaps(low, high, point), energy_fractions[phase]))
            nearest = minimum(nearest, paired_squares(centre - point))
        store(bounds, group * GROUP, bound_from_misfit(misfit))
        store(centroid_distances, group * GROUP, nearest)
    return points, energy_fractions, bounds[:leaves], centroid_distances[:leaves]


@kernel
def nearest_open_leaves(bounds: Singles, centroid_distances: Array, cutoff: float, count: int) -> Ints:
    """Return a few leaves whose bounds are within the cutoff: those with the nearest centroids, nearest first."""
    nearest = np.empty(count + 1, np.int64)  # the last slot takes the leaf that drops out
    found = 0
    for leaf, distance in enumerate(centroid_distances):
        if (found == count and distance >= centroid_distances[nearest[count - 1]]) or bounds[leaf] > cutoff:
            continue
        slot = found
        while slot and centroid_distances[nearest[slot - 1]] > distance:
            nearest[slot] = nearest[slot - 1]
            slot -= 1
        nearest[slot] = leaf
        found = min(found + 1, count)
    return nearest[:found].copy()


@kernel
def screen_leaves(
    data: Codes,
    offsets: Ints,
    sizes: Ints,
    grid: Array,
    leaves: Ints,
    parts: Parts,
    first_sample: int,
    ranges: Ints,
    cutoff: float,
    quota: int,
) -> tuple[Shortlisted, int, int]:
    """Return the shortlist of these leaves' candidates, the number of codes in the leaves, and the bytes read.

    Phase p lines an entry up with the pattern from `first_sample + p` on.
    """
    phases, tiers, _ = parts.points.shape
    shortlist = new_shortlist(quota, cutoff)
    room = np.empty((1 + tiers, phases), np.int32), queues.new_queues(phases)
    codes, groups_read = _screen(data, offsets, sizes, grid, leaves, parts, first_sample, ranges, room, shortlist)
    count = shortlist.size[0]
    return (shortlist.bounds[:count], shortlist.starts[:count], horizon(shortlist)), codes, groups_read * GROUP_BYTES


@helper
def _screen(
    data: Codes,
    offsets: Ints,
    sizes: Ints,
    grid: Array,
    leaves: Ints,
    parts: Parts,
    first_sample: int,
    ranges: Ints,
    room: tuple[Array, queues.Queues],
    shortlist: Shortlist,
) -> tuple[int, int]:
    """Offer the leaves' candidates to the shortlist. Return the number of their codes, and of the groups read."""
    radii, (blocks, groups, sums) = room
    every_phase = (1 << len(parts.points)) - 1
    applied = math.inf  # the cutoff that the radii are for
    queued = codes = groups_read = 0
    enough = 1  # the first passes are short, since they may tighten the cutoff a great deal
    for turn, leaf in enumerate(leaves):
        if shortlist.cutoff[0] < 0.99 * applied:
            applied = shortlist.cutoff[0]
            for phase, energy_fraction in enumerate(parts.energy_fractions):
                queues.set_radii(radii, phase, applied, energy_fraction, grid)
        queues.prefetch_boxes(data, offsets[leaves[min(turn + queues.LEAVES_AHEAD, len(leaves) - 1)]])
        queued = queues.queue_blocks(data, offsets[leaf], sizes[leaf], parts.points, every_phase, radii, blocks, queued)
        codes += sizes[leaf]
        if queued >= enough or turn == len(leaves) - 1:
            count, tested = queues.pass_tiers(data, grid, parts.points, radii, blocks[:queued], groups, sums)
            groups_read += tested
            for row in range(count):
                _offer_group(data, grid, parts, radii, groups[row], first_sample, ranges, shortlist)
            enough = min(2 * queued + 1, queues.MOST_QUEUED)
            queued = 0
    return codes, groups_read + 2 * len(leaves)


@helper
def _offer_group(
    data: Codes,
    grid: Array,
    parts: Parts,
    radii: Array,
    group: Ints,
    first_sample: int,
    ranges: Ints,
    shortlist: Shortlist,
) -> None:
    """Offer those of a queued group's entries that are within the cutoff to the shortlist."""
    phase = group[queues.PHASES]
    bounds, near = queues.bound_group(data, grid, parts.points, radii, group, parts.energy_fractions[phase])
    near &= at_most(bounds, shortlist.cutoff[0])
    while near:
        member = lowest_bit(near)
        near = near & (near - 1)
        start = queues.position_of(data, len(grid), group, member) - first_sample - phase
        if global_offset_of(ranges, start) != NOWHERE:
            offer(shortlist, lane(bounds, member), start)
