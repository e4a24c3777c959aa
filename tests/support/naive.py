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


def warped_squares(windows, target, band):
    samples, length = windows.T.copy(), len(target)
    above = {-1: np.zeros(len(windows))}
    for i in range(length):
        row = {}
        for j in range(max(i - band, 0), min(i + band + 1, length)):
            before = np.minimum(np.minimum(above.get(j, np.inf), above.get(j - 1, np.inf)), row.get(j - 1, np.inf))
            row[j] = before + (samples[i] - target[j]) ** 2
        above = row
    return above[length - 1]


def profile(values, pattern, dtw=None, normalize=True, level=None, amplitude=None):
    """Each window's distance and correlation. The distance is infinite where the window cannot match."""
    if len(values) < len(pattern):
        return np.empty(0), np.empty(0)
    windows = sliding_window_view(np.asarray(values, np.float64), len(pattern))
    shapes, shape = znormalize(windows), znormalize(pattern)[0]
    correlations = shapes @ shape / len(pattern) + (~shapes.any(axis=1) & ~shape.any())
    compared, target = (shapes, shape) if normalize else (windows, np.asarray(pattern, np.float64))
    with np.errstate(all="ignore"):
        distances = np.sqrt(warped_squares(compared, target, dtw) if dtw else ((compared - target) ** 2).sum(axis=1))
        if level:
            means = windows.mean(axis=1)
            rounding = 1e-15 * np.abs(means)  # inclusive limits allow for it
            distances[(means + rounding < level[0]) | (means - rounding > level[1])] = np.inf
        if amplitude:
            deviations = (windows - windows[:, :1]).std(axis=1)
            distances[(deviations < amplitude[0]) | (deviations > amplitude[1])] = np.inf
    return np.where(np.isnan(distances), np.inf, distances), correlations


def joint_profile(channels, pattern, lags, **metric):
    """The same for several series, by the start in the first."""
    count = max(len(channels[0]) - len(pattern) + 1, 0)
    squares, correlations = np.zeros(count), np.zeros(count)
    for values, column, lag in zip(channels, pattern.T, lags, strict=True):
        own_distances, own_correlations = profile(values, column, **metric)
        starts = np.arange(count) + lag - lags[0]
        exists = (starts >= 0) & (starts < len(own_distances))
        squares[~exists] = np.inf
        squares[exists] += own_distances[starts[exists]] ** 2
        correlations[exists] += own_correlations[starts[exists]] / len(channels)
    return np.sqrt(squares), correlations


def check(matches, data, pattern, dtw=None, normalize=True, level=None, amplitude=None, lags=None, **choice):
    """`data` maps each series id that may match to its samples or, for several channels, to a list of them."""
    metric = {"dtw": dtw, "normalize": normalize, "level": level, "amplitude": amplitude}
    if np.ndim(pattern) == 2:
        lags = lags or [0] * pattern.shape[1]
        profiles = {key: joint_profile(values, pattern, lags, **metric) for key, values in data.items()}
    else:
        profiles = {key: profile(values, pattern, **metric) for key, values in data.items()}
    check_choice(matches, profiles, len(pattern), 1 if normalize else 0, **choice)


def check_choice(
    matches,
    profiles,
    length,
    unit,
    k=None,
    radius=None,
    min_correlation=None,
    exclusion=None,
    since=0,
    until=None,
    like=None,
):
    """Replay the choice of matches and assert each step. Distances below `unit` are compared absolutely."""
    if k is None and radius is None and min_correlation is None:
        k = 10
    zone = math.ceil(length / 4) if exclusion is None else exclusion
    profiles = {-1: (np.array([np.inf]), np.zeros(1)), **dict(sorted(profiles.items()))}
    ids = np.concatenate([np.full(len(distances), series) for series, (distances, _) in profiles.items()])
    starts = np.concatenate([np.arange(len(distances)) for distances, _ in profiles.values()])
    left, correlations = map(np.concatenate, zip(*profiles.values(), strict=True))
    left[(starts < since) | (starts + length > (math.inf if until is None else until))] = np.inf
    if like:
        left[(ids == like[0]) & (np.abs(starts - like[1]) <= zone)] = np.inf
    if radius is not None:
        left[left > radius + 1e-12 * unit] = np.inf
    if min_correlation is not None:
        left[correlations < min_correlation - 1e-12] = np.inf

    for rank, match in enumerate(matches):
        first, last = np.searchsorted(ids, [match.id, match.id + 1])
        row = first + match.start
        assert first <= row < last, f"match {rank} is no window"
        size, best = max(left[row], unit), left.argmin()
        assert abs(match.distance - left[row]) <= 1e-7 * size < np.inf, f"{match} is at {left[row]}"
        assert abs(match.correlation - correlations[row]) <= 1e-7
        assert left[row] <= left[best] + 1e-9 * size, (
            f"{match} is chosen; {ids[best]}:{starts[best]} is at {left[best]}"
        )
        if unit or left[row] == 0:  # other raw ties depend on the order of adding
            assert not (left[:row] == left[row]).any(), f"match {rank} ties with an earlier window"
        left[max(row - zone, first) : min(row + zone + 1, last)] = np.inf
    assert k is None or len(matches) <= k
    assert len(matches) == k or np.isinf(left).all(), f"only {len(matches)} matches; the next is at {left.min()}"
