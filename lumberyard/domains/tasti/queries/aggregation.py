"""The mean score of the records that match, by a betting confidence sequence (Waudby-Smith and Ramdas).

Scores lie in [0, 1]. Each draw gives unbiased estimates A of the matching records' total score and B of their number,
so A - rB has a mean of 0 if r is the true mean. For each r, one gambler stakes on A - rB and another on its negative.
Predictions, weights and stakes depend only on earlier draws, and no stake can lose everything, whichever record comes
with whichever label. So at the true r each wealth is a positive martingale, and by Ville's inequality it ever reaches
2 / (1 - confidence) with a chance of at most (1 - confidence) / 2. An r is ruled out when a wealth gets there. That
holds at any number of draws, under any rule for stopping, and for any proxy.

Stakes need to be safe only for the r that are not yet ruled out, and are the same for all of them. The logarithm of a
wealth is then concave in r, so if it rules out two r, it rules out all between them.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from lumberyard._util.arrays import Floats, Ints
from lumberyard.domains.tasti.labels import Scores
from lumberyard.domains.tasti.queries.calibration import Proxy, predict
from lumberyard.domains.tasti.queries.sampling import LEAST_LOSS, draw
from lumberyard.errors import InputError

_LEAST_ROUND = 32  # draws before the predictions are renewed
_GROWTH = 0.25  # a later round has this share of all draws so far
_CHECKS = 50  # the most times in a round that it asks whether to stop
_WEIGHT_FLOOR = 0.5  # sets how many of the draws go to records that the proxy is sure of
_RISKS = np.geomspace(1e-4, 0.9, 60)  # the shares of its wealth that a gambler may stand to lose on a draw
# Stakes are sized by the latest residuals, by some of the size that the proxy expects, and by the worst possible one.
_RECENT_RESIDUALS = 1500
_PRIOR_RESIDUALS = 32
_WORST_CASE_WEIGHT = 0.2


class Aggregate(NamedTuple):
    """With the stated confidence, the truth lies from `low` to `high`."""

    estimate: float
    low: float
    high: float
    spent: int  # new labels


class _Gambler:
    """Rules out the means at one end: the low one if `side` is 1, the high one if it is -1."""

    def __init__(self, side: int, confidence: float) -> None:
        self.side = side
        self.bound = (1 - side) / 2
        self._log_threshold = math.log(2 / (1 - confidence))
        self._bets = np.empty((2, 0))  # stake x A and stake x B for each draw, signed by the side
        self._risk = 0.0
        self._ends = np.zeros((2, 1))
        self._worst = np.zeros((2, 1))

    def plan(self, ends: Floats, predictions: Floats, weights: Floats, gap: float, usual: Floats) -> None:
        """Choose a round's risk, by Kelly's rule for the mean that must be ruled out, where A - rB is `gap` off 0.

        A loss is linear in r, so it is greatest at one of the `ends` of what is not ruled out. The worst label is a
        match with a score of 0 for the lower gambler, and of 1 for the upper.
        """
        self._ends = ends[:, None]
        shortfalls = self.side * (predictions[0] - self._ends * predictions[1] - ((1 - self.side) / 2 - self._ends))
        self._worst = (shortfalls / weights).max(axis=1, keepdims=True)
        outcomes = (gap + self.side * usual) / max(self._worst.max() * weights.sum(), LEAST_LOSS)
        growths = np.log1p(np.outer(_RISKS, outcomes.clip(-1))).sum(axis=1) + _WORST_CASE_WEIGHT * np.log1p(-_RISKS)
        self._risk = _RISKS[growths.argmax()]

    def bet(self, before: Floats, weights_left: Floats, estimates: Floats) -> Floats:
        """Record the bets on these draws, and return their stakes, which do not depend on the estimates."""
        losses = self._worst * weights_left - self.side * (before[0] - self._ends * before[1])
        stakes = self._risk / losses.max(axis=0).clip(LEAST_LOSS)
        self._bets = np.hstack([self._bets, self.side * stakes * estimates])
        return stakes

    def rules_out(self, mean: float) -> bool:
        """Return whether every mean from the bound to this one is ruled out."""
        return self.side * (mean - self.bound) <= 0 or (self._evidence(mean) >= 0 and self._evidence(self.bound) >= 0)

    def advance(self, limit: float) -> None:
        """Move the bound towards `limit`, as far as the wealth allows."""
        if self.rules_out(limit):
            self.bound = limit
        elif self._evidence(self.bound) >= 0:
            self.bound = brentq(self._evidence, self.bound, limit)

    def _evidence(self, mean: float) -> float:
        """Return the log wealth at this mean, less the threshold. The mean is ruled out if that is not negative."""
        return np.log1p(self._bets[0] - mean * self._bets[1]).sum() - self._log_threshold


class MeanQuery:
    """One aggregation over the records that `matches` marks, or over all. `scores` must be 0 for the others."""

    def __init__(self, scores: Scores, matches: Scores | None, proxy: Proxy, error: float, confidence: float) -> None:
        self._labels = scores.labels
        self._scores = scores
        self._matches = matches
        self._proxy = proxy
        self._error = error
        self._lower = _Gambler(1, confidence)
        self._upper = _Gambler(-1, confidence)
        self._sums = np.zeros(2)  # of all A and B, weighted by the smaller stake
        self._residuals = np.empty(0)  # in A - rB at the estimate, over their weights

    def run(self, budget: int, random: np.random.Generator) -> Aggregate:
        budget = min(budget, self._labels.unlabelled_count)
        self._narrow()
        while (spent := len(self._residuals)) < budget and not self._is_proved():
            self._sample_round(min(max(_LEAST_ROUND, self._labels.batch, int(_GROWTH * spent)), budget - spent), random)
            self._narrow()
        return Aggregate(self._estimate(), self._lower.bound, self._upper.bound, spent)

    def _sample_round(self, count: int, random: np.random.Generator) -> None:
        """Make `count` draws under the same predictions, or fewer if they already prove the estimate."""
        pool = self._labels.unlabelled()
        mean = self._estimate()
        predictions, variances = (part.take(pool, axis=-1) for part in self._predictions(mean))
        start = self._labelled_totals() + predictions.sum(axis=1)
        gap = max(self._error * start[1], 1.0)
        # Neyman's weights, with a floor: the less often a record is drawn, the more its residual can cost.
        weights = np.sqrt(variances + _WEIGHT_FLOOR * gap / len(pool))
        weights /= weights.mean()
        expected = math.sqrt((variances / weights).mean()) * np.resize([1, -1], _PRIOR_RESIDUALS)
        usual = np.append(self._residuals[-_RECENT_RESIDUALS:], expected) * len(pool)
        ends = np.array([self._lower.bound, self._upper.bound])
        for gambler in (self._lower, self._upper):
            gambler.plan(ends, predictions, weights, gap, usual - usual.mean())

        draws = draw(weights, count, random)
        residuals = np.empty((2, 0))
        step = self._labels.batch * math.ceil(count / _CHECKS / self._labels.batch)
        for new in (slice(first, first + step) for first in range(0, count, step)):
            picks = draws.picks[new]
            residuals = np.hstack([residuals, self._ask(pool[picks]) - predictions[:, picks]])
            before, estimates = (part[:, new] for part in draws.totals(start[:, None], residuals))
            stakes = [gambler.bet(before, draws.weights_left[new], estimates) for gambler in (self._lower, self._upper)]
            self._sums += estimates @ np.min(stakes, axis=0)
            if self._is_proved():
                break
        scaled = (residuals[0] - mean * residuals[1]) / draws.weights[: residuals.shape[1]]
        self._residuals = np.append(self._residuals, scaled)

    def _predictions(self, mean: float) -> tuple[Floats, Floats]:
        """Return each record's predicted part of A and of B, and the variance of its part of A - rB."""
        is_labelled = self._labels.is_labelled
        if self._matches is None:
            _, scores, variances = predict(self._proxy, self._scores.values, is_labelled)
            return np.array([scores, np.ones(len(scores))]), variances
        chances = predict(self._proxy, self._matches.values, is_labelled).means
        _, excesses, variances = predict(self._proxy, self._scores.values - mean * self._matches.values, is_labelled)
        return np.array([excesses + mean * chances, chances]), variances

    def _ask(self, rows: Ints) -> Floats:
        return np.array([self._scores.ask(rows), self._matches.ask(rows) if self._matches else np.ones(len(rows))])

    def _labelled_totals(self) -> Floats:
        count = self._matches.values.sum() if self._matches else len(self._labels)
        return np.array([self._scores.values.sum(), count])

    def _estimate(self) -> float:
        total, count = self._sums if self._sums[1] > 0 else self._labelled_totals()
        return float(min(max(total / count if count else 0.5, self._lower.bound), self._upper.bound))

    def _is_proved(self) -> bool:
        estimate = self._estimate()
        return self._lower.rules_out(estimate - self._error) and self._upper.rules_out(estimate + self._error)

    def _narrow(self) -> None:
        """Narrow the interval by the wealths, and by the most that the unlabelled records could change."""
        self._lower.advance(self._upper.bound)
        self._upper.advance(self._lower.bound)
        total, count = self._labelled_totals()
        missing = self._labels.unlabelled_count
        if not count + missing:
            raise InputError("No record satisfies the predicate, so there is no mean. Check what the labels look like.")
        lowest = total / (count + missing)
        highest = (total + missing) / (count + missing)
        for gambler in (self._lower, self._upper):
            gambler.bound = float(min(max(gambler.bound, lowest), highest))
