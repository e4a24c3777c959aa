"""Growing iSAX nodes: a node that holds too much is split by one more bit of one symbol."""

import numpy as np

from lumberyard._util.arrays import Bytes, Floats, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.compiled.vectors import lane, load
from lumberyard.encoding.basis import WORD_LENGTH
from lumberyard.tree.layout import LEAF, PAGED, Nodes

_JUDGED_ENTRIES = 256  # how many of a node's entries choose its split
_MAX_PENDING = 8 * WORD_LENGTH + 64  # a path refines each bit once, then halves at most 64 times


def grow(symbols: Bytes, order: Ints, root_bits: Bytes, cuts: Floats, capacity: int, is_sample: bool = False) -> Nodes:
    """Return a subtree over the entries in `order`, and rearrange `order` so that each node's entries are together.

    A split usually skips the bits that all of a node's entries share. If the entries are only a sample it does not,
    since the other entries may differ in those bits.
    """
    table, bits = _grow(symbols, order, root_bits, cuts, capacity, is_sample)
    starts, stops, depths, letters = table.T.copy()
    return Nodes(starts, stops, depths, letters, bits.copy(), symbols[order[starts]])


@kernel
def _grow(
    symbols: Bytes, order: Ints, root_bits: Bytes, cuts: Floats, capacity: int, is_sample: bool
) -> tuple[Ints, Bytes]:
    """Return a row of (start, stop, depth, letter) for each node in preorder, and the bits of each node's word."""
    table = np.empty((2 * len(order), 4), np.int64)  # the most there can be; untouched memory costs nothing
    bits = np.empty((2 * len(order), WORD_LENGTH), np.uint8)
    spare = np.empty_like(order)
    masks = np.empty(WORD_LENGTH, np.uint8)
    pending = np.empty((_MAX_PENDING, 3), np.int64)  # start, stop, parent
    pending[0, 0] = 0
    pending[0, 1] = len(order)
    pending[0, 2] = -1
    next_bits = np.empty(2 * len(order), np.uint8)
    pending_count = 1
    node_count = 0
    while pending_count:
        pending_count -= 1
        start, stop, parent = pending[pending_count, 0], pending[pending_count, 1], pending[pending_count, 2]
        node = node_count
        node_count = node_count + 1
        for letter in range(WORD_LENGTH):
            bits[node, letter] = root_bits[letter] if parent < 0 else bits[parent, letter]
        if parent >= 0 and table[parent, 3] != PAGED:
            bits[node, table[parent, 3]] = next_bits[parent]
        table[node, 0], table[node, 1] = start, stop
        table[node, 2] = table[parent, 2] + 1 if parent >= 0 else 0
        table[node, 3] = LEAF
        if stop - start <= capacity:
            continue
        _first_differing_bits(symbols, order[start:stop], masks)
        if is_sample:
            for letter in range(WORD_LENGTH):
                masks[letter] &= 128 >> bits[node, letter]
        letter = _best_letter(symbols, order[start:stop], masks, cuts)
        if letter == PAGED:
            middle = start + (stop - start + capacity - 1) // capacity // 2 * capacity
        else:
            middle = start + _partition(symbols, order[start:stop], letter, masks[letter], spare)
            next_bits[node] = 8 - np.log2(np.float64(masks[letter]))
        table[node, 3] = letter
        for child_start, child_stop in ((middle, stop), (start, middle)):
            pending[pending_count, 0] = child_start
            pending[pending_count, 1] = child_stop
            pending[pending_count, 2] = node
            pending_count += 1
    return table[:node_count], bits[:node_count]


@helper
def _first_differing_bits(symbols: Bytes, members: Ints, masks: Bytes) -> None:
    """Write into `masks` the highest bit of each symbol in which the members differ, or 0 if they do not.

    Splitting by a bit that all members share would leave a child empty.
    """
    first = load(symbols, members[0] * WORD_LENGTH, WORD_LENGTH)
    differing = first ^ first
    for member in members:
        differing = differing | (load(symbols, member * WORD_LENGTH, WORD_LENGTH) ^ first)
    for letter in range(WORD_LENGTH):
        mask = 128
        while mask > lane(differing, letter):
            mask >>= 1
        masks[letter] = mask


@helper
def _best_letter(symbols: Bytes, members: Ints, masks: Bytes, cuts: Floats) -> int:
    """Return the index of the symbol whose split removes the most variance, or `PAGED` if none can be split."""
    best = PAGED
    best_gain = -1.0
    for letter in range(WORD_LENGTH):
        count = high_count = 0
        summed = high_sum = 0.0
        for row in range(0, len(members), len(members) // _JUDGED_ENTRIES + 1):
            symbol = symbols[members[row], letter]
            value = cuts[letter, min(symbol, 254)]
            high = symbol & masks[letter] != 0
            count = count + 1
            summed = summed + value
            high_count = high_count + high
            high_sum = high_sum + high * value
        gain = (high_sum - summed * high_count / count) ** 2 / max(high_count * (count - high_count), 1)
        if masks[letter] and gain > best_gain:
            best, best_gain = letter, gain
    return best


@helper
def _partition(symbols: Bytes, members: Ints, letter: int, mask: int, spare: Ints) -> int:
    """Move the members that have the bit set to the end, stably. Return how many members come before them."""
    low = high = 0
    for row in range(len(members)):
        member = members[row]
        is_high = symbols[member, letter] & mask != 0
        members[low] = spare[high] = member
        low = low + 1 - is_high
        high = high + is_high
    for row in range(high):
        members[low + row] = spare[row]
    return low
