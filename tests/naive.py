"""The meaning of an answer, written the slow and obvious way. Nothing here is imported from Lumberyard."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def znormalize(rows):
    rows = np.atleast_2d(np.asarray(rows, np.float64))
    with np.errstate(all="ignore"):
        halves = rows / 2 - rows[:, :1] / 2
        halves /= np.abs(halves).max(axis=1, keepdims=True)
        result = (halves - halves.mean(axis=1, keepdims=True)) / halves.std(axis=1, keepdims=True)
    result[rows.max(axis=1) == rows.min(axis=1)] = 0
    result[~np.isfinite(rows).all(axis=1)] = np.nan
    return result


def profile(values, pattern):
    """Each window's distance and correlation. The distance is infinite where it has a missing sample."""
    if len(values) < len(pattern):
        return np.empty(0), np.empty(0)
    windows, target = znormalize(sliding_window_view(values, len(pattern))), znormalize(pattern)[0]
    distances = np.sqrt(((windows - target) ** 2).sum(axis=1))
    correlations = windows @ target / len(pattern) + (~windows.any(axis=1) & ~target.any())
    return np.nan_to_num(distances, nan=np.inf), correlations


def check(matches, data, pattern, k=None, radius=None, min_correlation=None, exclusion=None):
    """Replay the choice of matches over `data`, a dict from series id to samples, and assert each step."""
    if k is None and radius is None and min_correlation is None:
        k = 10
    zone = math.ceil(len(pattern) / 4) if exclusion is None else exclusion
    profiles = {series: profile(values, pattern) for series, values in sorted(data.items())}
    ids = np.concatenate([np.full(len(distances), series) for series, (distances, _) in profiles.items()])
    starts = np.concatenate([np.arange(len(distances)) for distances, _ in profiles.values()])
    left, correlations = map(np.concatenate, zip(*profiles.values(), strict=True))
    if radius is not None:
        left[left > radius + 1e-12] = np.inf
    if min_correlation is not None:
        left[correlations < min_correlation - 1e-12] = np.inf

    for rank, match in enumerate(matches):
        first, last = np.searchsorted(ids, [match.id, match.id + 1])
        row = first + match.start - starts[first]
        assert first <= row < last, f"match {rank} is no window"
        assert abs(match.distance - left[row]) <= 1e-7 * max(left[row], 1) < np.inf, f"{match} is at {left[row]}"
        assert abs(match.correlation - correlations[row]) <= 1e-7
        best = left.argmin()
        assert left[row] <= left[best] + 1e-9, f"match {rank} is {match}; {ids[best]}:{starts[best]} is at {left[best]}"
        assert not (left[:row] == left[row]).any(), f"match {rank} ties with an earlier window"
        left[max(row - zone, first) : min(row + zone + 1, last)] = np.inf
    assert k is None or len(matches) <= k
    assert len(matches) == k or np.isinf(left).all(), f"only {len(matches)} matches; the next is at {left.min()}"
