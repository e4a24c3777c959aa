"""Sizing the bands' filters, for the fewest bits in all that keep the false positive rate."""

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard.learned.bloom.bands import Bands

_BANDS = 16
_PROBES = np.arange(1, 65)  # the numbers that a filter may have


def plain_bands(key_count: int, fpr: float) -> Bands:
    """Return one empty Bloom filter of the textbook size, for a whole number of probes."""
    bits, probes = _cost(np.array([fpr]))
    return Bands.empty(np.empty(0, np.int64), np.ceil(bits * key_count).astype(np.int64), probes)


def partitioned_bands(key_scores: Ints, other_scores: Ints, fpr: float, worst_fpr: float) -> Bands:
    """Return empty filters that are strict where non-keys are common, and lax or absent where keys are.

    `other_scores` are those of non-keys that the model was not trained on. No band's rate is above `worst_fpr`.
    """
    low, high = np.quantile(key_scores, 0.001), np.quantile(other_scores, 1 - fpr / 8)
    cuts = np.unique(np.append(np.linspace(low, high + 1, _BANDS - 2), key_scores.min()).astype(np.int64))
    keys, others = _counts(key_scores, cuts), _counts(other_scores, cuts)
    shares = (others + 0.5) / len(other_scores)  # a band that the sample missed is rare, not impossible
    rates = np.geomspace(fpr / 1000, worst_fpr, 2000)
    bits, probes = _cost(rates)

    def choices(price: float) -> Ints:
        """Return each band's best rate, if a false positive costs as much as `price` bits."""
        return np.argmin(np.outer(keys, bits) + price * np.outer(shares, rates), axis=1)

    cheap = 1e-3
    dear = 1e7 * len(key_scores) / fpr
    for _ in range(40):
        price = (cheap * dear) ** 0.5
        if _overall_rate(shares, rates[choices(price)] * (keys > 0), len(other_scores)) <= fpr:
            dear = price
        else:
            cheap = price
    chosen = choices(dear)
    return Bands.empty(cuts, np.ceil(keys * bits[chosen]).astype(np.int64), np.where(keys, probes[chosen], 1))


def _counts(scores: Ints, cuts: Ints) -> Ints:
    """Return how many of the scores fall in each band."""
    return np.bincount(cuts.searchsorted(scores, "right"), minlength=len(cuts) + 1)


def _overall_rate(shares: Floats, rates: Floats, sample_size: int) -> float:
    """Return the sample's false positive rate plus one standard error, since the rates are tuned on it."""
    return float(shares @ rates + np.sqrt(shares @ rates**2 / sample_size))


def _cost(rates: Floats) -> tuple[Floats, Ints]:
    """Return the bits per key and the probes for each rate, from rate = (1 - exp(-probes / bits)) ** probes."""
    with np.errstate(divide="ignore"):
        bits = -_PROBES / np.log1p(-(rates[:, None] ** (1 / _PROBES)))
    return bits.min(axis=1), np.where(rates < 1, _PROBES[bits.argmin(axis=1)], 0)
