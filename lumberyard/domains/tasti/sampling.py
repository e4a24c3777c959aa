"""Weighted draws without replacement, and the unbiased estimates of a total that each one gives."""

from typing import NamedTuple

import numpy as np

from lumberyard.arrays import Floats, Ints

LEAST_LOSS = 1e-3  # in records. It keeps a stake finite on a draw that cannot lose.


class Draws(NamedTuple):
    """Each is drawn from those that the earlier ones left, with a chance of its weight over theirs."""

    picks: Ints
    weights: Floats
    weights_left: Floats  # in all, just before each draw

    def totals(self, start: Floats | float, surprises: Floats) -> tuple[Floats, Floats]:
        """For the first draws: the guess at a total just before each, and the estimate of it that each gives.

        `start` is the total of all values, with guesses for the unknown, and a surprise is a value less its guess.
        Whatever the guesses, a surprise over its chance has the sum of all that remain as its mean. So given all
        earlier draws, each estimate's mean is the true total. The draws lie along the last axis.
        """
        count = surprises.shape[-1]
        before = start + surprises.cumsum(axis=-1) - surprises
        return before, before + surprises * (self.weights_left / self.weights)[:count]


def draw(weights: Floats, count: int, random: np.random.Generator) -> Draws:
    """A race of exponential clocks, which have no memory, ends in the order of such draws."""
    times = random.standard_exponential(len(weights)) / weights
    picks = np.argpartition(times, count - 1)[:count]
    picks = picks[times[picks].argsort()]
    taken = weights[picks]
    return Draws(picks, taken, np.delete(weights, picks).sum() + taken[::-1].cumsum()[::-1])
