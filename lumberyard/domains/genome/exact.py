"""The exact search: rounds of ever shorter seeds while they cost far less than a scan, and then the scan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from lumberyard.domains.genome import costs
from lumberyard.domains.genome.matches import Match
from lumberyard.domains.genome.queries import Query
from lumberyard.domains.genome.reference import Reference
from lumberyard.domains.genome.scan import scan, scan_cost
from lumberyard.domains.genome.seeds import SeedRequest, find_candidates
from lumberyard.domains.genome.verification import Candidate, best_matches

_SEEDS_SHARE = 0.1  # of a scan's time, which a query may spend on seeds first
_CHANCE_HITS = (0.1, 2, 16, 64, 256, 1024, 4096, 16384)  # of a seed, in each round


@dataclass(slots=True)
class _Search:
    query: Query
    budget: float  # the nanoseconds that are left for seeds
    seeds: int = 0  # a round must cut the query into more than this many to be of use
    best_candidate: Candidate | None = None
    matches: list[Match] | None = None  # once they are proved


def search_exactly(reference: Reference, queries: list[Query]) -> list[list[Match]]:
    """Return each query's matches within its edit limit, best first."""
    # To prove all matches of up to e edits takes more than e seeds.
    searches = [
        _Search(query, _SEEDS_SHARE * scan_cost(reference, query), 0 if query.k else query.max_edits)
        for query in queries
    ]
    unproved = searches
    if any(search.budget * len(searches) > costs.ROUND for search in searches):
        for seed_length, chance_hits in _rounds(reference.size, reference.alphabet.size):
            if entrants := list(_enter_round(unproved, seed_length, chance_hits)):
                _run_round(reference, entrants)
                unproved = [search for search in unproved if search.matches is None]
                if not unproved:
                    break
    if unproved:
        scanned = scan(reference, [(search.query, search.best_candidate) for search in unproved])
        for search, matches in zip(unproved, scanned, strict=True):
            search.matches = matches
    return [search.matches or [] for search in searches]


@cache
def _rounds(reference_size: int, alphabet_size: int) -> list[tuple[int, float]]:
    """Return, for each round, the length of its seeds and how often one occurs by chance."""
    lengths = dict.fromkeys(max(round(math.log(reference_size / hits, alphabet_size)), 1) for hits in _CHANCE_HITS)
    return [(length, reference_size / alphabet_size**length) for length in lengths]


def _enter_round(searches: list[_Search], seed_length: int, chance_hits: float) -> Iterator[_Search]:
    """Yield the searches that may gain by a round and can afford it, and charge each its share of the fixed cost."""
    share = costs.ROUND / len(searches)
    seed_cost = costs.LOOKUP + costs.HIT * chance_hits
    for search in searches:
        seeds = search.query.length // seed_length
        if seeds > search.seeds and share + len(search.query.strands) * seeds * seed_cost < search.budget:
            search.seeds = seeds
            search.budget -= share
            yield search


def _run_round(reference: Reference, searches: list[_Search]) -> None:
    results = find_candidates(reference, [SeedRequest(one.query, one.seeds, one.budget) for one in searches])
    reference.fetch_text((one.start, one.stop) for result in results for one in result.candidates)
    for search, (candidates, proved_edits, cost) in zip(searches, results, strict=True):
        matches = best_matches(reference, search.query, candidates, proved_edits)
        if search.query.edit_limit([match.edits for match in matches]) <= proved_edits:
            search.matches = matches
        else:
            search.budget -= cost
            search.best_candidate = search.best_candidate or min(candidates, default=None)
