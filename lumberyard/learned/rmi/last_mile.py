"""The last-mile search, from an RMI's predicted position to the exact one.

One vector comparison covers a *span* of keys around the prediction. If the answer is not among them, a binary search
covers the rest of the error bound. Queries go through each step in groups, and each step prefetches for the next, so
that their waits for memory overlap.
"""

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import at_most, bit_count, filled, gather, keep, load, minimum, prefetch, store
from lumberyard.learned.numeric_keys import EXACT, HIGHEST, RIGHT, order_mask, ordinal_of
from lumberyard.learned.rmi.experts import predict
from lumberyard.learned.rmi.root import CDF_BITS, Axis, cdf_at, piece_of

SPAN = 16  # keys compared at once
_GROUP = 128  # queries that take each step together
_LANES = 8
_COLUMNS = 5
_ROW, _TARGET, _MASK, _LOW, _WIDTH = range(_COLUMNS)  # what is known of each range that is still open


@kernel
def search(
    bits: Ints, count: int, queries: Ints, mode: int, axis: Axis, scale: float, knots: Array, experts: Array
) -> Ints:
    """Return each query's position among the first `count` keys of `bits`, as `mode` defines it.

    If those keys do not fill a span, copies of the last must follow them.
    """
    kind = axis[0]
    positions = np.empty(len(queries), np.int64)
    buffer = np.empty((4 + _COLUMNS, _GROUP + _LANES), np.int64)
    targets, masks, outputs, missed = buffer[:4]
    ranges = buffer[4:]
    for first in range(0, len(queries), _GROUP):
        group = queries[first : first + _GROUP]
        found = positions[first : first + _GROUP]
        for row in range(len(group)):
            ordinal = ordinal_of(group[row], kind)
            targets[row] = ordinal + ((mode == RIGHT) & (ordinal < HIGHEST))
            masks[row] = order_mask(targets[row], kind)
            outputs[row] = piece_of(targets[row], axis, scale, knots)
        for row in range(len(group)):
            outputs[row] = cdf_at(outputs[row], knots) * len(experts)
            prefetch(experts, 3 * (outputs[row] >> CDF_BITS) + 1)
        for row in range(len(group)):
            found[row] = _fetch_span(bits, predict(outputs[row], experts)[0] - SPAN // 2)

        misses = 0
        for row in range(len(group)):
            below = _count_below(bits, found[row], targets[row], masks[row])
            found[row] += below
            missed[misses] = row
            misses += below % SPAN == 0  # at the span's edge, so perhaps beyond it
        for at, row in enumerate(missed[:misses]):
            low, width = _rest_of_bound(found[row], outputs[row], experts, len(bits))
            ranges[_ROW, at] = row
            ranges[_TARGET, at] = targets[row]
            ranges[_MASK, at] = masks[row]
            ranges[_LOW, at], ranges[_WIDTH, at] = low, width
        _narrow(bits, ranges, misses, found)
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
def _fetch_span(bits: Ints, start: int) -> int:
    """Prefetch the span that starts here, or the nearest that fits, and return its start."""
    start = max(min(start, len(bits) - SPAN), 0)
    prefetch(bits, start)
    prefetch(bits, start + SPAN // 2)
    prefetch(bits, start + SPAN - 1)
    return start


@helper
def _count_below(bits: Ints, start: int, target: int, mask: int) -> int:
    return SPAN - bit_count(at_most(filled(target, SPAN), load(bits, start, SPAN) ^ mask))


@helper
def _rest_of_bound(edge: int, output: int, experts: Array, length: int) -> tuple[int, int]:
    """Return the start and the width of the range that the error bound leaves open beyond a span's edge."""
    predicted, error = predict(output, experts)
    far = max(min(predicted + (error if edge > predicted else -error), length), 0)
    return min(edge, far), abs(far - edge)


@helper
def _narrow(bits: Ints, ranges: Ints, count: int, starts: Ints) -> None:
    """Halve these ranges until each fits a span, and write that span's start to `starts`."""
    while count:
        ranges[:, count : count + _LANES] = 0  # empty ranges fill the last vector
        width = ranges[_WIDTH, :count].sum() // count
        while width > SPAN:  # as often as the average range needs
            _halve(bits, ranges[_LOW], ranges[_WIDTH], ranges[_TARGET], ranges[_MASK], count)
            width -= width >> 1
        before = count
        count = 0
        for at in range(before):
            starts[ranges[_ROW, at]] = _fetch_span(bits, ranges[_LOW, at])
            for column in range(_COLUMNS):
                ranges[column, np.uint64(count)] = ranges[column, at]
            count += ranges[_WIDTH, at] > SPAN


@helper
def _halve(bits: Ints, lows: Ints, widths: Ints, targets: Ints, masks: Ints, count: int) -> None:
    """Halve each range, in vectors. On scalars, the compiler would make branches that cannot be predicted."""
    for at in range(0, count, _LANES):
        low, width = load(lows, at, _LANES), load(widths, at, _LANES)
        half = width / 2
        middle = gather(bits, minimum(low + half, len(bits) - 1)) ^ load(masks, at, _LANES)
        store(lows, at, low + keep(half, ~at_most(load(targets, at, _LANES), middle)))
        store(widths, at, width - half)
