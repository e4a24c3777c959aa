"""Keys that are hard to model or to compare, in no order, and what the tests of learned structures share."""

import numpy as np

_FLOATS = [-np.inf, -1.7e308, -(2.0**63), -1, -5e-324, -0.0, 0.0, 5e-324, 0.5, 2.0**53, 2.0**63, 2.0**64, np.inf]
EDGES = [
    np.array([-(2**63), -(2**63) + 1, -1, 0, 1, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    np.array([0, 1, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 2, 2**64 - 1], np.uint64),
    np.array([*_FLOATS, np.nan, -np.nan]),
]
SHAPES = {
    "all of int64": lambda random, count: random.integers(-(2**63), 2**63, count),
    "all of uint64": lambda random, count: random.integers(2**64, size=count, dtype=np.uint64),
    "top of uint64": lambda random, count: ~random.integers(3 * count + 1, size=count, dtype=np.uint64),
    "signed edges": lambda random, count: random.choice(EDGES[0], count),
    "unsigned edges": lambda random, count: random.choice(EDGES[1], count),
    "float edges": lambda random, count: random.choice(_FLOATS, count),
    "equal": lambda random, count: np.full(count, -7),
    "repeats": lambda random, count: random.zipf(1.3, count),
    "clusters": lambda random, count: (random.integers(-4, 4, count) << 60) + random.integers(999, size=count),
    "lognormal": lambda random, count: random.lognormal(0, 2, count),
    "normal": lambda random, count: random.normal(0, 3, count).round(2),
    "denormal": lambda random, count: random.integers(-99, 99, count) * 5e-324,
    "all exponents": lambda random, count: random.uniform(-1, 1, count) * 10 ** random.uniform(-308, 308, count),
}


def near(random, keys):
    """Some keys and their neighbours: in their own dtype, then in each other one."""
    some = random.permutation(keys)[:300]
    sides = [np.nextafter(some, end) for end in (-np.inf, np.inf)] if keys.dtype.kind == "f" else [some - 1, some + 1]
    own = np.concatenate([some, *sides])
    with np.errstate(invalid="ignore"):
        return [own, *(own[::5].astype(dtype) for dtype in "qQd" if np.dtype(dtype) != keys.dtype)]


def layout(structure):
    """The name, dtype and number of dimensions of each array that it saves."""
    return {name: (array.dtype.name, array.ndim) for name, array in structure.to_arrays().items()}
