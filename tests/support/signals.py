"""Seeded signals, each hard in its own way."""

import numpy as np


def walk(random, size):
    return random.standard_normal(size).cumsum()


def noise(random, size):
    return random.standard_normal(size).astype(np.float32)


def smooth(random, size):
    return np.convolve(random.standard_normal(size + 40), np.hanning(41), "valid")


def _stretches(random, size, count, longest):
    for start in random.integers(size, size=count):
        yield slice(start, start + random.integers(1, longest))


def flat_stretches(random, size):
    values = walk(random, size)
    for stretch in _stretches(random, size, 8, 900):
        values[stretch] = values[stretch.start]
    return values


def missing(random, size):
    values = walk(random, size)
    for stretch in [*_stretches(random, size, 3, 400), *_stretches(random, size, 5, 3)]:
        values[stretch] = random.choice([np.nan, np.inf, -np.inf])
    return values


def offset(random, size):
    return 1e9 + smooth(random, size) * 1e-3


def tiny(random, size):
    return walk(random, size) * 1e-9


def extreme_scales(random, size):
    scales = random.choice([1e-200, 1e-45, 1e-32, 1e-21, 1, 1e25, 1e39, 1e200, 1e305], size // 700 + 1)
    return smooth(random, size) * scales.repeat(700)[:size]


def quiet_after_spike(random, size):
    values = smooth(random, size) * 1e-4
    values[random.integers(size, size=4)] = random.choice([1e3, 1e6, -1e12, 1e15], 4)
    return values


def full_int16(random, size):
    return (smooth(random, size) * 9000).clip(-32768, 32767).astype(np.int16)


def few_levels(random, size):
    return random.integers(3, size=size).repeat(random.integers(1, 6, size))[:size].astype(np.uint8)


def periodic(random, size):
    return np.resize(random.integers(-50, 50, random.integers(3, 40)), size).astype(np.int32)


def steps(random, size):
    return (random.random(size) < 0.004).cumsum()


def counter(random, size):
    return random.poisson(500, size).cumsum()


KINDS = [
    walk, noise, smooth, flat_stretches, missing, offset, tiny, extreme_scales, quiet_after_spike, full_int16,
    few_levels, periodic, steps, counter,
]  # fmt: skip


def pattern_for(random, values, length):
    """A window of the values, as it is or disturbed, or something unrelated."""
    start = random.integers(max(len(values) - length, 0) + 1)
    window = values[start : start + length].astype(np.float64)
    choice = random.integers(3)
    if choice == 0 or len(window) < length or not np.isfinite(window).all():
        return smooth(random, length)
    return window if choice == 1 else window + 0.1 * np.ptp(window) * random.standard_normal(length)
