"""The top windows of each length in each aspect."""

import math
from typing import Literal, NamedTuple

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.discovery.anomalies.plan import Plan
from lumberyard.discovery.anomalies.texture import roughest_and_smoothest
from lumberyard.discovery.bounds.peaks import choose_apart
from lumberyard.discovery.discords import discords_of
from lumberyard.discovery.effort import Effort
from lumberyard.discovery.flats import without_flats
from lumberyard.search.searcher import Searcher

Aspect = Literal["shape", "values", "roughness", "smoothness", "flatline"]

_APART = 2  # lengths between ranked windows. Nearer ones often show the same anomaly, which would be its own rival.
_SHORTEST_SMOOTH = 32  # fewer samples of rounded data lie on a line by chance


class Ranking(NamedTuple):
    """Windows of one length, the most unusual first."""

    aspect: Aspect
    length: int
    offsets: Ints
    measures: Floats  # such as the distance to the nearest neighbour
    is_wanted: Array  # the others only show what is usual
    neighbors: Ints | None = None


def rank_windows(searcher: Searcher, plan: Plan, depth: int, effort: Effort) -> tuple[list[Ranking], bool]:
    """Return rankings of up to `depth` windows, and whether there was time for all. Lengths near a cycle go first."""
    steps: list[tuple[Aspect, int]] = []
    for length in sorted(plan.lengths, key=lambda length: abs(math.log(length / plan.cycle))):
        if not searcher.snapshot.settings.whole:
            steps.append(("roughness", length))
        if length in plan.discord_lengths:
            steps += [("shape", length), ("values", length)]

    rankings: list[Ranking] = []
    for number, (aspect, length) in enumerate(steps):
        part = effort.part(number, len(steps))
        if aspect == "roughness":
            made = _by_texture(searcher, plan, length, depth, part)
        else:
            made = _by_distance(searcher, plan, aspect, length, depth, part)
        if effort.is_spent:  # a ranking that was cut short has false gaps
            return rankings, False
        rankings += made
        part.report(1.0)
    return rankings, True


def _by_distance(
    searcher: Searcher, plan: Plan, aspect: Aspect, length: int, depth: int, effort: Effort
) -> list[Ranking]:
    wanted, pairs = plan.pairs(length, normalize=aspect == "shape")
    found = discords_of(searcher, without_flats(searcher, pairs).answerable(), depth, effort).discords
    rows = choose_apart(found.distances, found.offsets, _APART * length if pairs.step == 1 else 1, depth)
    offsets = found.offsets[rows]
    is_wanted = intervals.contains(wanted, offsets)
    return [Ranking(aspect, length, offsets, found.distances[rows], is_wanted, found.neighbors[rows])]


def _by_texture(searcher: Searcher, plan: Plan, length: int, depth: int, effort: Effort) -> list[Ranking]:
    wanted, pairs = plan.pairs(length)
    extremes = roughest_and_smoothest(searcher, without_flats(searcher, pairs), _APART * length, depth, effort)
    aspects: list[Aspect] = ["roughness", "smoothness"] if length >= _SHORTEST_SMOOTH else ["roughness"]
    return [
        Ranking(aspect, length, offsets, measures, intervals.contains(wanted, offsets))
        for aspect, (offsets, measures) in zip(aspects, extremes, strict=False)
    ]
