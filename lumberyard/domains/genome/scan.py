"""Measuring all of the text, on all cores, for queries that seeds cannot prove."""

from bisect import insort
from contextlib import nullcontext

from lumberyard._util.threads import one_core, parallel_map
from lumberyard.domains.genome import costs
from lumberyard.domains.genome.matches import Match
from lumberyard.domains.genome.queries import Query
from lumberyard.domains.genome.reference import Reference
from lumberyard.domains.genome.verification import Candidate, best_matches, measure, unmeasured

_CHUNK = 1 << 18  # letters
# In nanoseconds. Threads do not pay for less work than this, and over shorter calls to edlib they wait for the GIL.
_LEAST_PARALLEL_WORK = 2_000_000
_LEAST_PARALLEL_CALL = 50_000


def scan_cost(reference: Reference, query: Query) -> float:
    return costs.of_aligning(reference.size * len(query.strands), query.length, query.max_edits)


def scan(reference: Reference, tasks: list[tuple[Query, Candidate | None]]) -> list[list[Match]]:
    """Return each query's matches. Its candidate, if any, is measured first: a good match narrows edlib's band."""
    reference.text.fetch_all()
    calls = sum(len(query.strands) for query, _ in tasks) * reference.records
    work = sum(scan_cost(reference, query) for query, _ in tasks)
    with nullcontext() if work > max(_LEAST_PARALLEL_WORK, _LEAST_PARALLEL_CALL * calls) else one_core():
        return parallel_map(lambda task: _scan_for(reference, *task), tasks)


def _scan_for(reference: Reference, query: Query, first_candidate: Candidate | None) -> list[Match]:
    found = list[int]()  # the sorted edits of the chunks' best matches
    seen = set[tuple[int, int]]()  # their ends and strands, since chunks overlap

    def measure_chunk(chunk: Candidate) -> Candidate:
        # Too low a limit does no harm: `best_matches` measures the chunk again if it may matter.
        limit = query.edit_limit(found)
        if limit == 0 and query.has_enough(len(found)):  # a later chunk can only tie
            return chunk
        chunk = measure(reference, query, chunk, limit)
        if chunk.is_measured and (chunk.end, chunk.strand) not in seen:
            seen.add((chunk.end, chunk.strand))
            insort(found, chunk.edits)
        return chunk

    if first_candidate:
        measure_chunk(first_candidate)
    longest_match = query.length + query.highest_edit_limit
    step = max(_CHUNK, 32 * longest_match)
    chunks = [
        unmeasured(0, strand, start, min(start + step + longest_match, reference.size))
        for start in range(0, reference.size, step)
        for strand in range(len(query.strands))
    ]
    return best_matches(reference, query, parallel_map(measure_chunk, chunks), query.highest_edit_limit)
