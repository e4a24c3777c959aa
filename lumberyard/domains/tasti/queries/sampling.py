"""Weighted draws without replacement, and the unbiased estimates of a total that each one gives."""

from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints

LEAST_LOSS = 1e-3  # in records. It keeps a stake finite on a draw that cannot lose.


class Draws(NamedTuple):
    """Records in the order drawn. Each one's chance was its weight over the total weight of those still left."""

    picks: Ints
    weights: Floats
    weights_left: Floats  # in all, just before each draw

    def totals(self, start: Floats | float, residuals: Floats) -> tuple[Floats, Floats]:
        """Return, for the first draws, the predicted total just before each, and the estimate that each gives.

        `start` is the total of all values, with predictions for the unlabelled, and a residual is a value less its
        prediction. Whatever the predictions, a residual over its chance has the sum of all remaining residuals as its
        mean. So given all earlier draws, each estimate's mean is the true total. The draws lie along the last axis.
        """
        count = residuals.shape[-1]
        before = start + residuals.cumsum(axis=-1) - residuals
        return before, before + residuals * (self.weights_left / self.weights)[:count]


def draw(weights: Floats, count: int, random: np.random.Generator) -> Draws:
    """Return `count` weighted draws without replacement: the first to finish in a race of exponential clocks."""
    times = random.standard_exponential(len(weights)) / weights
    picks = np.argpartition(times, count - 1)[:count]
    picks = picks[times[picks].argsort()]
    taken = weights[picks]
    return Draws(picks, taken, np.delete(weights, picks).sum() + taken[::-1].cumsum()[::-1])
