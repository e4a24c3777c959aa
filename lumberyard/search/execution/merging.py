"""Joining the answers for the versions of one pattern, which was resampled to each step that the series have."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from lumberyard.matches import KnownLabels, Matches, Stats


def merge_steps(answers: Sequence[Matches], k: int | None) -> Matches:
    """Return one answer, in terms of the first version of the pattern.

    A distance grows as the root of a pattern's length, so the other versions' distances are scaled to the first's.
    """
    first = answers[0]
    if len(answers) == 1:
        return first
    scales = [math.sqrt(len(first.pattern) / len(answer.pattern)) for answer in answers]
    distances = np.concatenate([answer.distances * scale for answer, scale in zip(answers, scales, strict=True)])
    ids = np.concatenate([answer.ids for answer in answers])
    starts = np.concatenate([answer.starts for answer in answers])
    best = np.lexsort((starts, ids, distances))[:k]
    labels = [answer.labels() for answer in answers]
    names = [name for label_set in labels for name in label_set.names]
    times = np.concatenate([label_set.times for label_set in labels])
    by_length = {len(answer.pattern): answer for answer in reversed(answers)}
    stated = [answer.expected_recall for answer in answers if not answer.exact]
    recalls = [*filter(None, stated)]
    return Matches(
        ids=ids[best],
        starts=starts[best],
        distances=distances[best],
        correlations=np.concatenate([answer.correlations for answer in answers])[best],
        pattern=first.pattern,
        normalized=first.normalized,
        exact=all(answer.exact for answer in answers),
        unseen_bound=min(answer.unseen_bound * scale for answer, scale in zip(answers, scales, strict=True)),
        factor=max(answer.factor for answer in answers),
        stats=reduce(Stats.joined, (answer.stats for answer in answers)),
        notes=tuple(dict.fromkeys(note for answer in answers for note in answer.notes)),
        is_pattern_filtered=first.is_pattern_filtered,
        _labels=KnownLabels([names[row] for row in best], times[best]),
        _read=lambda *window: by_length[window[-1]]._read(*window),
        expected_recall=min(recalls) if recalls and None not in stated else None,
        _lengths=np.concatenate([answer.lengths for answer in answers])[best],
    )
