"""A sequence as a time series, and the approximate answer that the iSAX index of those gives."""

import numpy as np

from lumberyard.arrays import Array, Bytes
from lumberyard.domains.genome.alphabets import Alphabet
from lumberyard.domains.genome.matches import Match
from lumberyard.domains.genome.reference import Reference
from lumberyard.domains.genome.verification import Question, Stretch, best_matches, unmeasured
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern
from lumberyard.search.searcher import Searcher

_MOST_PARTS = 6  # of a query's strand
_NEIGHBOURS = 4  # of each part, beyond the matches that are asked for
_WITHOUT_K = 100


def walk_of(letters: Bytes, alphabet: Alphabet) -> Array:
    """Each letter steps up or down. Normalising a window removes the height at which it starts."""
    walk = alphabet.steps[letters].astype(np.int32)
    return walk.cumsum(out=walk)


def search_walks(searcher: Searcher, reference: Reference, questions: list[Question]) -> list[list[Match]]:
    """The best alignments where the walk looks like part of the query's. Each query and some record fill a window."""
    alphabet, patterns, origins = reference.alphabet, [], []
    for number, question in enumerate(questions):
        parts = min(-(-question.length // alphabet.window), _MOST_PARTS)
        for strand, letters in enumerate(question.strands):
            walk = walk_of(np.frombuffer(letters, np.uint8), alphabet).astype(np.float64)
            for offset in np.linspace(0, question.length - alphabet.window, parts, dtype=int).tolist():
                patterns.append(Pattern(walk[offset : offset + alphabet.window]))
                origins.append((number, strand, offset))

    answers = searcher.search(patterns, Options((questions[0].k or _WITHOUT_K) + _NEIGHBOURS, exact=False))
    stretches: list[list[Stretch]] = [[] for _ in questions]
    for (number, strand, offset), neighbours in zip(origins, answers, strict=True):
        length = questions[number].length
        slack = length // 4  # for indels
        for record, start in zip(neighbours.ids.tolist(), neighbours.starts.tolist(), strict=True):
            first = reference.edges[record] + start - offset
            stop = min(first + length + slack, reference.size)
            stretches[number].append(unmeasured(0, strand, max(first - slack, 0), stop))

    reference.require_text((one.start, one.stop) for own in stretches for one in own)
    return [best_matches(reference, one, own, one.max_edits) for one, own in zip(questions, stretches, strict=True)]
