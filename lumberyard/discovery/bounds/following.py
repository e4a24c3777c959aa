"""Lowering bounds along diagonals. If two windows are close, so are the windows just before and just after them."""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.samples import LANES, first_lanes
from lumberyard.compiled.vectors import filled, load, total
from lumberyard.discovery.pairs import Pairs, Rules, may_pair
from lumberyard.discovery.tape import ASKED, NEIGHBOR, Tape, offset_at, pair_distance
from lumberyard.search.execution.top_k import RESOLUTION

_ROUNDING = 2.0**-50  # of each term of a running sum, with room for the few operations on the sums
_MAX_SLACK = 1e-3  # of a squared distance. If running sums leave more doubt, the pair is measured.
_MIN_CELL = 16  # positions
_REACH = 2  # in window lengths, each way


class Bounds(NamedTuple):
    """For each position of a tape, a distance within which its window has a neighbour. It is -1 if none is asked about.

    Threads lower them without a lock. A write that is lost leaves a higher bound, which is still true.
    """

    distances: Floats
    lags: Array  # from each window's position to that neighbour's; 0 if it has none
    cell_size: int  # positions are grouped in *cells* of this many
    is_changed: Array  # for each cell, whether a bound has been lowered since its peak was found


def new_bounds(tape: Tape, pairs: Pairs) -> Bounds:
    """Return bounds that say nothing yet. A cell is half a window, or one whole series."""
    cell_size = pairs.step if pairs.step > 1 else max(pairs.rules.length // 2, _MIN_CELL)
    cells = -(-len(tape.roles) // cell_size)
    distances = np.where(tape.roles & ASKED, math.inf, -1.0)
    return Bounds(distances, np.zeros(len(distances), np.int32), cell_size, np.ones(cells, np.bool_))


@kernel
def follow(tape: Tape, rules: Rules, bounds: Bounds, floor: float, windows: Ints, neighbors: Ints) -> None:
    """Follow each window's diagonal with its neighbour both ways, for as long as that lowers bounds above the floor."""
    size = bounds.cell_size
    scratch = np.empty((5, size))
    for row in range(len(windows)):
        if neighbors[row] < 0:
            continue
        window = windows[row]
        lag = neighbors[row] - window
        for direction in (1, -1):
            edge = window if direction == 1 else window - 1  # the next window in this direction
            while abs(edge - window) <= _REACH * max(rules.length, size):
                most = size - edge % size if direction == 1 else edge % size + 1
                count, highest = _extent(tape, bounds.distances, edge, lag, direction, most)
                if highest < floor or highest <= 0.0:
                    break
                first = edge if direction == 1 else edge - count + 1
                is_lowered = _lower(tape, rules, bounds, first, count, lag, scratch)
                if is_lowered:
                    bounds.is_changed[edge // size] = True
                if count < most or not (is_lowered or abs(edge - window) <= 1):
                    break
                edge += direction * count


@kernel
def retrace(
    tape: Tape, rules: Rules, bounds: Bounds, growth: int, windows: Ints, neighbors: Ints, counts: Ints
) -> None:
    """Lower the bounds of runs of windows, each from its first window and that one's neighbour on.

    The windows are longer by `growth` than those that made the runs. A run is widened to those that end where they did.
    """
    scratch = np.empty((5, bounds.cell_size))
    for row in range(len(windows)):
        window = windows[row]
        lag = neighbors[row] - window
        if min(window, neighbors[row]) < 0 or not may_pair(
            rules, offset_at(tape, window), offset_at(tape, window + lag)
        ):
            continue
        before = max(_extent(tape, bounds.distances, window, lag, -1, max(growth, 0) + 1)[0] - 1, 0)
        window -= before
        count, _ = _extent(tape, bounds.distances, window, lag, 1, before + counts[row] + max(-growth, 0))
        for first in range(window, window + count, bounds.cell_size):
            _lower(tape, rules, bounds, first, min(bounds.cell_size, window + count - first), lag, scratch)


@helper
def _extent(tape: Tape, distances: Floats, edge: int, lag: int, direction: int, most: int) -> tuple[int, float]:
    """Return how many pairs in a row the diagonal has from this edge on, and the highest bound of their windows."""
    highest = -1.0
    for count in range(most):
        window = edge + direction * count
        if min(window, window + lag) < 0 or not (tape.roles[window] & ASKED and tape.roles[window + lag] & NEIGHBOR):
            return count, highest
        highest = max(highest, distances[window])
    return most, highest


@helper
def _lower(tape: Tape, rules: Rules, bounds: Bounds, first: int, count: int, lag: int, scratch: Floats) -> bool:
    """Lower the bounds of consecutive windows by their neighbours at one lag. Return whether any was lowered."""
    distances = bounds.distances[first : first + count]
    squares = scratch[0, :count]
    slacks = scratch[1, :count]
    squares[:] = 0.0
    slacks[:] = 0.0
    for channel in range(len(tape.values)):
        own = tape.values[channel, first:]
        other = tape.values[channel, first + lag :]
        if rules.is_raw:
            _add_raw(own, other, rules.length, squares, slacks)
        else:
            _add_normalized(own, other, rules.length, squares, slacks, scratch)

    rounding = 0.0 if rules.is_raw else (len(tape.values) + 1) * RESOLUTION
    is_lowered = False
    for at in range(count):
        if squares[at] - slacks[at] >= distances[at] * distances[at] or distances[at] == 0.0:
            continue
        if slacks[at] < _MAX_SLACK * squares[at]:
            distance = math.sqrt(squares[at] + slacks[at]) + rounding
        else:  # also if either is NaN
            distance = pair_distance(tape, rules, first + at, first + at + lag)
        if distance < distances[at]:
            distances[at] = distance
            bounds.lags[first + at] = lag
            is_lowered = True
    return is_lowered


@helper
def _add_raw(own: Floats, other: Floats, length: int, squares: Floats, slacks: Floats) -> None:
    """Add one channel's squared distances, and the most by which each can be off."""
    square = 0.0
    for at in range(length):
        square += (own[at] - other[at]) ** 2
    passed = square
    for at in range(len(squares)):
        squares[at] += square
        slacks[at] += _ROUNDING * (length + 2 * at) * passed + 1e-300
        new = (own[at + length] - other[at + length]) ** 2
        square += new - (own[at] - other[at]) ** 2
        passed += new


@helper
def _add_normalized(own: Floats, other: Floats, length: int, squares: Floats, slacks: Floats, scratch: Floats) -> None:
    """Do as `_add_raw` for normalised windows. Samples are counted from the first, so an offset costs no precision."""
    count = len(squares)
    own_origin = own[0]
    other_origin = other[0]
    own_sums = other_sums = own_squares = other_squares = products = filled(0.0, LANES)
    for at in range(0, length, LANES):
        xs = first_lanes(load(own, at, LANES) - own_origin, length - at)
        ys = first_lanes(load(other, at, LANES) - other_origin, length - at)
        own_sums += xs
        other_sums += ys
        own_squares += xs * xs
        other_squares += ys * ys
        products += xs * ys

    own_sum = total(own_sums)
    other_sum = total(other_sums)
    own_square = own_passed = total(own_squares)
    other_square = other_passed = total(other_squares)
    product = total(products)
    for at in range(count):
        scratch[2, at] = own_square - own_sum * own_sum * (1.0 / length)
        scratch[3, at] = other_square - other_sum * other_sum * (1.0 / length)
        scratch[4, at] = product - own_sum * other_sum * (1.0 / length)
        if at + 1 < count:
            x_old = own[at] - own_origin
            y_old = other[at] - other_origin
            x_new = own[at + length] - own_origin
            y_new = other[at + length] - other_origin
            own_sum += x_new - x_old
            other_sum += y_new - y_old
            own_square += x_new * x_new - x_old * x_old
            other_square += y_new * y_new - y_old * y_old
            product += x_new * y_new - x_old * y_old
            own_passed += x_new * x_new
            other_passed += y_new * y_new

    error = 4 * length * _ROUNDING * (length + 2 * count)
    for at in range(count):
        own_variance = scratch[2, at]
        other_variance = scratch[3, at]
        is_usual = (min(own_variance, other_variance) > 1e-140) & (own_variance + other_variance < 1e140)
        inverse = 1.0 / math.sqrt(own_variance * other_variance) if is_usual else math.nan
        squares[at] += 2 * length * (1.0 - scratch[4, at] * inverse)
        slacks[at] += error * (own_passed * other_variance + other_passed * own_variance) * inverse * inverse
