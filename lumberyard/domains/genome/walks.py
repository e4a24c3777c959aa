"""A sequence as a time series, and the approximate answer that the iSAX index of those gives."""

import numpy as np

from lumberyard._util.arrays import Array, Bytes
from lumberyard.domains.genome.alphabets import Alphabet
from lumberyard.domains.genome.matches import Match
from lumberyard.domains.genome.queries import Query
from lumberyard.domains.genome.reference import Reference
from lumberyard.domains.genome.verification import Candidate, best_matches, unmeasured
from lumberyard.index import Index

_MOST_WINDOWS = 6  # of a query's strand
_EXTRA_NEIGHBOURS = 4  # of each window, beyond the matches that are asked for
_WITHOUT_K = 100


def walk_of(letters: Bytes, alphabet: Alphabet) -> Array:
    """Return the running sum of the letters' steps. Normalising a window removes the height at which it starts."""
    walk = alphabet.steps[letters].astype(np.int32)
    return walk.cumsum(out=walk)


def search_walks(index: Index, reference: Reference, queries: list[Query]) -> list[list[Match]]:
    """Return each query's best alignments where the reference's walk looks like a window of the query's.

    Each query, and some record, must be at least a window long.
    """
    window = reference.alphabet.window
    patterns = []
    origins = []
    for number, query in enumerate(queries):
        count = min(-(-query.length // window), _MOST_WINDOWS)
        for strand, letters in enumerate(query.strands):
            walk = walk_of(np.frombuffer(letters, np.uint8), reference.alphabet).astype(np.float64)
            for offset in np.linspace(0, query.length - window, count, dtype=int).tolist():
                patterns.append(walk[offset : offset + window])
                origins.append((number, strand, offset))

    answers = index.search_many(patterns, (queries[0].k or _WITHOUT_K) + _EXTRA_NEIGHBOURS, exact=False)
    candidates: list[list[Candidate]] = [[] for _ in queries]
    for (number, strand, offset), neighbours in zip(origins, answers, strict=True):
        length = queries[number].length
        slack = length // 4  # for indels
        for record, start in zip(neighbours.ids.tolist(), neighbours.starts.tolist(), strict=True):
            first = reference.edges[record] + start - offset
            stop = min(first + length + slack, reference.size)
            candidates[number].append(unmeasured(0, strand, max(first - slack, 0), stop))

    reference.fetch_text((one.start, one.stop) for own in candidates for one in own)
    pairs = zip(queries, candidates, strict=True)
    return [best_matches(reference, query, own, query.highest_edit_limit) for query, own in pairs]
