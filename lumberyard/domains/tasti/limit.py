"""A few matching records, from as few labels as can be."""

import numpy as np

from lumberyard.arrays import Ints
from lumberyard.domains.tasti.labels import Scores
from lumberyard.domains.tasti.representatives import Representatives

_STEPS = 8  # a ranking serves for an eighth of the matches still wanted, or of the labels that were in vain


def find(
    matches: Scores, representatives: Representatives, count: int, budget: int, random: np.random.Generator
) -> Ints:
    """Best first. Where no record has a match among its neighbours, it explores."""
    labels, misses = matches.labels, 0
    found = np.flatnonzero(matches.values).tolist()
    budget = min(budget, labels.unlabelled_count)
    while len(found) < count and budget:
        size = min(max(max(misses, count - len(found)) // _STEPS, 1), budget)
        rows = labels.highest_unlabelled(representatives.proxy(matches.values)[0], size)
        for batch in labels.batches(rows if len(rows) else representatives.candidates(size, random)):
            hits = batch[matches.ask(batch) > 0].tolist()
            found, misses, budget = found + hits, misses + len(batch) - len(hits), budget - len(batch)
            if len(found) >= count:
                break
    return np.array(found[:count], np.int64)
