"""Where a query may match, from the exact occurrences of its *seeds*: the equal pieces that it is cut into.

An edit spoils one seed at most, so a match with e edits holds at least s - e of s seeds. Their *diagonals*, a seed's
position in the text less its position in the query, lie within e of each other. So the number of hits in a band of
diagonals bounds the edits of any match there from below. A seed with ambiguity codes is looked up in every spelling.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.sorting import sorted_by
from lumberyard.domains.genome import costs
from lumberyard.domains.genome.kmers import MAX_LETTERS, key_range, searchable_prefix
from lumberyard.domains.genome.queries import Query
from lumberyard.domains.genome.reference import Reference
from lumberyard.domains.genome.verification import Candidate, unmeasured

# The columns of a *plan*, which has a row for each strand of each query. `_key_ranges` fills in the last one.
_LENGTH, _SEEDS, _MAX_EDITS, _BUDGET, _FIRST_SEED = range(5)

Band = tuple[int, int, int, int]  # a row of the plan, the least edits, and the start and stop in the text


class SeedRequest(NamedTuple):
    query: Query
    seeds: int
    budget: float  # the nanoseconds that it may spend, with verification


class SeedResult(NamedTuple):
    candidates: list[Candidate]
    proved_edits: int  # the candidates hold every match of up to this many edits; -1 if nothing is proved
    cost: int


def find_candidates(reference: Reference, requests: Sequence[SeedRequest]) -> list[SeedResult]:
    """Look up the seeds of all these queries, in one round trip."""
    keys = reference.keys
    strands = len(requests[0].query.strands)
    letters = np.frombuffer(b"".join([strand for one in requests for strand in one.query.strands]), np.uint8)
    rows = [(one.length, seeds, one.highest_edit_limit, int(budget / strands), 0) for one, seeds, budget in requests]
    plan = np.array(rows, np.int64).repeat(strands, axis=0)
    ranges, lookups = _key_ranges(letters, plan, reference.alphabet.digit_choices, reference.alphabet.bits)
    spans = _affordable_spans(reference.rmi.searchsorted(ranges), lookups, plan, reference.block, reference.size)
    if not keys.is_fetched:
        keys.fetch(*spans[spans[:, 0] >= 0].T)
    outcomes, bands = _find_bands(keys.values, ranges, spans, lookups, plan, strands)
    results = [SeedResult([], proved_edits, cost) for proved_edits, cost in outcomes.tolist()]
    for row, least_edits, start, stop in bands:
        results[row // strands].candidates.append(unmeasured(least_edits, row % strands, start, stop))
    return results


def load_kernels(reference: Reference) -> None:
    """Compile the kernels, or load their machine code, so that no search stalls. With no seeds, this reads nothing."""
    find_candidates(reference, [SeedRequest(Query((b"",), 0, 1, 0, 0, 0), 0, 0)])


@helper
def _seed_start(plan: Ints, row: int, seed: int) -> int:
    return seed * plan[row, _LENGTH] // plan[row, _SEEDS]


@kernel
def _key_ranges(letters: Bytes, plan: Ints, digit_choices: Bytes, bits: int) -> tuple[Ints, Ints]:
    """Return the start and stop key of each lookup, one after the other, and the number of each seed's first lookup."""
    lookups = np.zeros(plan[:, _SEEDS].sum() + 1, np.int64)
    prefixes = np.empty((len(lookups) - 1, 2), np.int64)  # the start and stop in `letters`
    number = strand_start = 0
    for row in range(len(plan)):
        plan[row, _FIRST_SEED] = number
        for seed in range(plan[row, _SEEDS]):
            start = strand_start + _seed_start(plan, row, seed)
            stop = strand_start + _seed_start(plan, row, seed + 1)
            length, spellings = searchable_prefix(letters[start:stop], digit_choices, bits)
            prefixes[number] = start, start + length
            lookups[number + 1] = lookups[number] + spellings
            number += 1
        strand_start += plan[row, _LENGTH]
    ranges = np.empty(2 * lookups[-1], np.int64)
    for seed in range(len(prefixes)):
        prefix = letters[prefixes[seed, 0] : prefixes[seed, 1]]
        for at in range(lookups[seed], lookups[seed + 1]):
            ranges[2 * at], ranges[2 * at + 1] = key_range(prefix, at - lookups[seed], digit_choices, bits)
    return ranges, lookups


@kernel
def _affordable_spans(blocks: Ints, lookups: Ints, plan: Ints, block: int, size: int) -> Ints:
    """Return the start and stop of the keys to read for each lookup. The start is -1 if its seed has too many hits.

    The bound holds for the seeds that remain, so a repeat in a query costs only as many edits as it has seeds.
    """
    whole_blocks = np.zeros(len(lookups) - 1, np.int64)  # that each seed's hits fill
    spans = np.empty((lookups[-1], 2), np.int64)
    for seed in range(len(whole_blocks)):
        for at in range(lookups[seed], lookups[seed + 1]):
            low, high = blocks[2 * at], blocks[2 * at + 1]
            whole_blocks[seed] += max(high - low - 1, 0)
            spans[at] = max(low - 1, 0) * block, min(high * block, size)
    for row in range(len(plan)):
        first = plan[row, _FIRST_SEED]
        last = first + plan[row, _SEEDS]
        most = affordable = plan[row, _BUDGET] // (costs.HIT * block)
        while _sum_up_to(whole_blocks[first:last], most) > affordable:
            most //= 2
        for seed in range(first, last):
            if whole_blocks[seed] > most:
                spans[lookups[seed] : lookups[seed + 1], 0] = -1
    return spans


@helper
def _sum_up_to(counts: Ints, most: int) -> int:
    """Return the sum of those counts that are at most `most`."""
    total = 0
    for count in counts:
        total += count if count <= most else 0
    return total


@kernel
def _find_bands(
    keys: Ints, ranges: Ints, spans: Ints, lookups: Ints, plan: Ints, strands: int
) -> tuple[Ints, list[Band]]:
    """Return a row of the proved edits and the cost for each query, and the bands that may hold a match."""
    outcomes = np.zeros((len(plan) // strands, 2), np.int64)
    bands = [(0, 0, 0, 0) for _ in range(0)]  # this tells Numba the type
    for row in range(len(plan)):
        length = plan[row, _LENGTH]
        own_lookups = lookups[plan[row, _FIRST_SEED] :][: plan[row, _SEEDS] + 1]
        diagonals, seeds = _diagonals(keys, ranges, spans, own_lookups, plan, row)
        diagonals = diagonals[sorted_by(diagonals, np.arange(len(diagonals)))]
        limit = min(seeds - _least_hits(len(diagonals), seeds, len(keys)), plan[row, _MAX_EDITS])
        first_band = len(bands)
        verifying = 0.0
        while limit >= 0:
            _add_bands(bands, row, diagonals, seeds, limit, length, len(keys))
            for _, _, start, stop in bands[first_band:]:
                verifying += costs.CANDIDATE + costs.of_aligning(stop - start, length, limit)
            if verifying <= plan[row, _BUDGET]:
                break
            # In a family of repeats, the nearest copies may still be few.
            del bands[first_band:]
            limit = (limit - 1) // 2
            verifying = 0.0
        outcome = outcomes[row // strands]
        outcome[0] = min(outcome[0], limit) if row % strands else limit
        outcome[1] += costs.LOOKUP * (own_lookups[-1] - own_lookups[0]) + costs.HIT * len(diagonals) + int(verifying)
    return outcomes, bands


@routine
def _diagonals(keys: Ints, ranges: Ints, spans: Ints, lookups: Ints, plan: Ints, row: int) -> tuple[Ints, int]:
    """Return, for each hit of a strand, where the query would end without indels; and how many seeds were followed."""
    room = seeds = count = 0
    for at in range(lookups[0], lookups[-1]):
        room += spans[at, 1] - spans[at, 0] if spans[at, 0] >= 0 else 0
    diagonals = np.empty(room, np.int64)
    for seed in range(plan[row, _SEEDS]):
        if spans[lookups[seed], 0] >= 0:
            seeds += 1
            rest = plan[row, _LENGTH] - _seed_start(plan, row, seed)
            for at in range(lookups[seed], lookups[seed + 1]):
                low, high = ranges[2 * at], ranges[2 * at + 1]
                for key in keys[spans[at, 0] : spans[at, 1]]:
                    diagonals[count] = (key & MAX_LETTERS - 1) + rest
                    count += (low <= key) & (key < high)
    return diagonals[:count], seeds


@helper
def _least_hits(hits: int, width: int, size: int) -> int:
    """Return how many hits to demand of a band, so that chance fills too few bands to cost as much as another round."""
    tolerated = 16 + hits / 32
    mean = hits * width / size  # the number of other hits in a hit's band is about Poisson
    log_probability = -mean
    tail = 1.0
    count = 1
    while hits * tail > tolerated and count < width:
        tail -= math.exp(log_probability)
        log_probability += math.log(mean / count)
        count += 1
    return count


@routine
def _add_bands(bands: list[Band], row: int, diagonals: Ints, seeds: int, limit: int, length: int, size: int) -> None:
    """Add the text around each band that has enough hits for a match within the limit. Join those that overlap."""
    beyond = 0
    for lowest, diagonal in enumerate(diagonals):
        while beyond < len(diagonals) and diagonals[beyond] <= diagonal + limit:
            beyond += 1
        least_edits = max(seeds - (beyond - lowest), 0)
        if least_edits <= limit:
            start = max(diagonal - length - limit, 0)
            stop = min(diagonal + limit, size)
            if len(bands) and bands[-1][0] == row and start < bands[-1][3]:
                _, earlier_edits, start, _ = bands.pop()
                least_edits = min(least_edits, earlier_edits)
            bands.append((row, least_edits, start, stop))
