"""The limit query: a few matching records, for as few labels as possible."""

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.domains.tasti.labels import Scores
from lumberyard.domains.tasti.representatives import Representatives

_STEPS = 8  # records are ranked again after an eighth of the matches still wanted, or of the misses so far


def find_matches(
    matches: Scores, representatives: Representatives, count: int, budget: int, random: np.random.Generator
) -> Ints:
    """Label records in the order of their proxy scores, and return the matches. Explore if all scores are 0."""
    labels = matches.labels
    misses = 0
    found = np.flatnonzero(matches.values).tolist()
    budget = min(budget, labels.unlabelled_count)
    while len(found) < count and budget:
        size = min(max(max(misses, count - len(found)) // _STEPS, 1), budget)
        rows = labels.highest_unlabelled(representatives.proxy(matches.values)[0], size)
        for batch in labels.batches(rows if len(rows) else representatives.candidates(size, random)):
            hits = batch[matches.ask(batch) > 0].tolist()
            found += hits
            misses += len(batch) - len(hits)
            budget -= len(batch)
            if len(found) >= count:
                break
    return np.array(found[:count], np.int64)
