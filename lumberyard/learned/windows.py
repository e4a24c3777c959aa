"""From an RMI's guess to the exact position: one vector comparison around it, then a binary search within the error.

Queries go through each step in groups, and each step prefetches for the next, so that their waits for memory overlap.
"""

import numpy as np

from lumberyard.arrays import Array, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import at_most, bit_count, filled, load, prefetch
from lumberyard.learned.experts import guess_at
from lumberyard.learned.numeric import HIGHEST, order_mask, ordinal_of
from lumberyard.learned.roots import SHARE_BITS, Axis, place_of, share_at

LEFT, RIGHT, EXACT = range(3)  # count the keys below a query; count those not above; find the first equal one, or -1
WINDOW = 16  # keys compared at once
_GROUP = 128


@kernel
def search(
    bits: Ints, count: int, queries: Ints, mode: int, axis: Axis, stretch: float, knots: Array, experts: Array
) -> Ints:
    """`bits` holds `count` sorted keys. If those fill no window, copies of the last follow."""
    kind, positions, room = axis[0], np.empty(len(queries), np.int64), np.empty((6, _GROUP), np.int64)
    targets, masks, turns, widths, missed, wide = room[0], room[1], room[2], room[3], room[4], room[5]
    for first in range(0, len(queries), _GROUP):
        group, found = queries[first : first + _GROUP], positions[first : first + _GROUP]
        for row in range(len(group)):
            ordinal = ordinal_of(group[row], kind)
            targets[row] = ordinal + ((mode == RIGHT) & (ordinal < HIGHEST))
            masks[row] = order_mask(targets[row], kind)
            turns[row] = place_of(targets[row], axis, stretch, knots)
        for row in range(len(group)):
            turns[row] = share_at(turns[row], knots) * len(experts)
            prefetch(experts, 3 * (turns[row] >> SHARE_BITS) + 1)
        for row in range(len(group)):
            found[row] = _fetch_window(bits, guess_at(turns[row], experts)[0] - WINDOW // 2)

        misses = 0
        for row in range(len(group)):
            below = _count_below(bits, found[row], targets[row], masks[row])
            found[row] += below
            missed[misses] = row
            misses += below % WINDOW == 0  # at the window's edge, so perhaps beyond it
        for row in missed[:misses]:
            found[row], widths[row] = _rest_of_bound(bits, found[row], targets[row], masks[row], turns[row], experts)
        _narrow(bits, found, widths, targets, masks, missed[:misses], wide)
        for row in missed[:misses]:
            found[row] = _fetch_window(bits, found[row])
        for row in missed[:misses]:
            found[row] += _count_below(bits, found[row], targets[row], masks[row])

        if mode == EXACT:
            for row in range(len(group)):
                is_equal = bits[np.uint64(min(found[row], len(bits) - 1))] ^ masks[row] == targets[row]
                found[row] = found[row] if is_equal & (found[row] < count) else -1
        else:
            for row in range(len(group)):
                is_last = (mode == RIGHT) & (ordinal_of(group[row], kind) == HIGHEST)  # it has no successor to seek
                found[row] = count if is_last else min(found[row], count)
    return positions


@helper
def _fetch_window(bits: Ints, start: int) -> int:
    start = max(min(start, len(bits) - WINDOW), 0)
    prefetch(bits, start)
    prefetch(bits, start + WINDOW // 2)
    prefetch(bits, start + WINDOW - 1)
    return start


@helper
def _count_below(bits: Ints, start: int, target: int, mask: int) -> int:
    return WINDOW - bit_count(at_most(filled(target, WINDOW), load(bits, start, WINDOW) ^ mask))


@helper
def _rest_of_bound(bits: Ints, edge: int, target: int, mask: int, turn: int, experts: Array) -> tuple[int, int]:
    """The start and the width of what the error leaves open beyond a window's edge."""
    guess, error = guess_at(turn, experts)
    is_later = bits[np.uint64(min(edge, len(bits) - 1))] ^ mask < target
    low, high = (edge, min(guess + error, len(bits))) if is_later else (max(guess - error, 0), edge)
    prefetch(bits, (low + high) >> 1)
    return low, high - low


@helper
def _narrow(bits: Ints, lows: Ints, widths: Ints, targets: Ints, masks: Ints, rows: Ints, wide: Ints) -> None:
    """Halve these rows' ranges, in turns, until each fits a window."""
    left = 0
    for row in rows:
        wide[left] = row
        left += widths[row] > WINDOW
    while left:
        before, left = left, 0
        for at in range(before):
            row = np.uint64(wide[at])  # unsigned, so that no index is tested for wrapping
            low, half = lows[row], widths[row] >> 1
            low += half * (bits[np.uint64(low + half)] ^ masks[row] < targets[row])
            width = widths[row] - half
            lows[row], widths[row], wide[np.uint64(left)] = low, width, row
            prefetch(bits, low + (width >> 1))
            left += width > WINDOW
