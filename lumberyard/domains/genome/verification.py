"""From candidates, the parts of the text that may hold a match, to the matches. All distances here are edlib's."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from functools import cache
from heapq import heapify, heappop, heappush
from itertools import pairwise
from typing import Any, NamedTuple

from lumberyard._util.extras import import_extra
from lumberyard.domains.genome.matches import STRANDS, Match
from lumberyard.domains.genome.queries import Query
from lumberyard.domains.genome.reference import Reference
from lumberyard.errors import InputError

MAX_MATCHES = 1_000_000  # of one query
_FIRST_LIMIT = 32  # edits


class Candidate(NamedTuple):
    """The text from `start` up to `stop`, which may span records. Candidates sort as their best matches do.

    Once it is measured, `edits` and `end` are those of its best match. Before that they are lower bounds. Of two
    candidates with the same match, the one that starts earlier comes first, and so gives the longest alignment.
    """

    edits: int
    end: int
    strand: int
    start: int
    stop: int
    is_measured: bool = False


def unmeasured(least_edits: int, strand: int, start: int, stop: int) -> Candidate:
    return Candidate(least_edits, start, strand, start, stop)


@cache
def _aligner() -> Any:
    return import_extra("edlib", "genome").align


def measure(reference: Reference, query: Query, candidate: Candidate, limit: int) -> Candidate:
    """Return the candidate with its best match or, if that has more edits than the limit, with a raised lower bound."""
    align = _aligner()
    least_edits, _, strand, first, last, _ = candidate
    edges = reference.edges
    edits = limit + 1
    end = 0
    for start, stop in pairwise([first, *edges[bisect_right(edges, first) : bisect_left(edges, last)], last]):
        text = reference.view[start:stop].tobytes()
        if least_edits == 0 and len(text) < 2 * query.length and (at := text.find(query.strands[strand])) >= 0:
            return Candidate(0, start + at + query.length, strand, first, last, True)  # far quicker than edlib
        found = align(query.strands[strand], text, "HW", "distance", edits - 1, query.equalities or None)
        if 0 <= found["editDistance"] < edits:
            edits = found["editDistance"]
            # With nothing in common, edlib may end before the first letter. A match is never empty.
            end = start + max(found["locations"][0][1], 0) + 1
            if edits <= least_edits:
                break
    return Candidate(edits, end or first, strand, first, last, end > 0)


def best_matches(reference: Reference, query: Query, candidates: list[Candidate], max_edits: int) -> list[Match]:
    """Return the matches of up to `max_edits` that the query's answer depends on, best first.

    Each is the closest that overlaps no earlier one on its strand. They are the best in the whole text if every match
    of up to `max_edits` lies wholly in one of the candidates.
    """
    heap = candidates.copy()
    heapify(heap)
    matches = list[Match]()
    found = list[int]()  # their edits
    taken: list[list[int]] = [[] for _ in query.strands]  # their starts and ends on each strand, in order
    limit = min(max_edits, query.max_edits)
    while heap and heap[0].edits <= limit:
        candidate = heappop(heap)
        borders = taken[candidate.strand]
        before = bisect_right(borders, candidate.start)
        after = bisect_left(borders, candidate.stop)
        if before % 2 or before < after:  # it overlaps a match
            free = [candidate.start, *borders[before:after], candidate.stop][before % 2 :]
            for start, stop in zip(free[::2], free[1::2], strict=False):
                if stop - start >= query.length - limit:
                    for part in _halves(start, stop, query.length + limit):
                        heappush(heap, unmeasured(candidate.edits, candidate.strand, *part))
        elif not candidate.is_measured:
            # A low limit dismisses a false candidate sooner. If it is too low, the candidate comes up again.
            heappush(heap, measure(reference, query, candidate, min(2 * candidate.edits + _FIRST_LIMIT, limit)))
        elif len(matches) == MAX_MATCHES:
            raise InputError(f"A query has over {MAX_MATCHES:,} matches. Allow fewer edits, or ask for the best k.")
        else:
            match = _align(reference, query, candidate, is_primary=not matches)
            matches.append(match)
            start = candidate.end - len(match.target_letters)
            if max(start - candidate.start, candidate.stop - candidate.end) >= query.length - limit:
                heappush(heap, candidate)  # there is room for another match beside this one
            if not heap or query.has_enough(len(matches)):
                break
            found.append(match.edits)
            limit = min(max_edits, query.edit_limit(found))
            insort(borders, start)
            insort(borders, candidate.end)
    return matches


def _halves(start: int, stop: int, longest_match: int) -> Iterator[tuple[int, int]]:
    """Yield a long range as two overlapping halves, so that all of it is not measured again for each of its matches."""
    if stop - start > 8 * longest_match:
        middle = (start + stop - longest_match) // 2
        yield start, middle + longest_match
        yield middle, stop
    elif start < stop:
        yield start, stop


def _align(reference: Reference, query: Query, candidate: Candidate, is_primary: bool) -> Match:
    """Return the longest alignment in a measured candidate that has its edits and its end."""
    edits, end, strand, start, _, _ = candidate
    record = reference.record_at(end - 1)
    record_start, record_stop = reference.edges[record : record + 2]
    target = reference.view[max(end - query.length - edits, record_start, start) : end].tobytes()
    letters = query.strands[strand]
    cigar = f"{query.length}="
    if edits:
        mode = "HW" if edits < query.length else "NW"
        path = _aligner()(letters, target, mode, "path", edits, query.equalities or None)
        target = target[path["locations"][0][0] :]
        cigar = path["cigar"]
    end -= record_start
    return Match(
        reference.name_of(record), end - len(target), end, STRANDS[strand], edits, cigar,
        letters.upper() if query.equalities else letters, target, record_stop - record_start,
        query.highest_quality(edits) if is_primary else 0, is_primary,
    )  # fmt: skip
