"""The mean score of the records that match, by a betting confidence sequence (Waudby-Smith and Ramdas).

Scores lie in [0, 1]. Each draw gives unbiased estimates A of the matching records' total score and B of their number,
so A - rB has a mean of 0 if r is the true mean. For each r, one gambler stakes on A - rB and another on its negative.
Guesses, weights and stakes depend only on earlier draws, and no stake can lose all, whichever record comes with
whichever label. So at the true r each wealth is a positive martingale, and by Ville's inequality it ever reaches
2 / (1 - confidence) with a chance of at most (1 - confidence) / 2. An r is ruled out when a wealth does. That holds at
any number of draws, under any rule for stopping, and for any proxy.

Stakes need to be safe only for the r that are not yet ruled out, and are the same for all of them. The logarithm of a
wealth is then concave in r, so two r that it rules out take all between with them.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from lumberyard.arrays import Floats, Ints
from lumberyard.domains.tasti.labels import Scores
from lumberyard.domains.tasti.proxy import Proxy, guess
from lumberyard.domains.tasti.sampling import LEAST_LOSS, draw
from lumberyard.errors import InputError

_LEAST_ROUND, _GROWTH = 32, 0.25  # draws between renewals of the guesses: at least, and as a share of all so far
_CHECKS = 50  # the most times in a round that it asks whether to stop
_CAUTION = 0.5  # sets how many of the draws go to records that the proxy is sure of
_RISKS = np.geomspace(1e-4, 0.9, 60)  # the shares of its wealth that a gambler may stand to lose on a draw
# Stakes are sized by the latest surprises, by some of the size that the proxy expects, and by a part of the worst one.
_RECALLED, _EXPECTED, _DREADED = 1500, 32, 0.2


class Aggregate(NamedTuple):
    """With the stated confidence, the truth lies from `low` to `high`."""

    estimate: float
    low: float
    high: float
    spent: int  # new labels


class _Gambler:
    """Rules out the means at one end: the low one if `side` is 1, the high one if it is -1."""

    def __init__(self, side: int, confidence: float) -> None:
        self.side, self.bound = side, (1 - side) / 2
        self._goal = math.log(2 / (1 - confidence))
        self._bets = np.empty((2, 0))  # stake x A and stake x B for each draw, signed by the side
        self._risk, self._ends, self._worst = 0.0, np.zeros((2, 1)), np.zeros((2, 1))

    def plan(self, ends: Floats, guesses: Floats, weights: Floats, gap: float, usual: Floats) -> None:
        """Choose a round's risk, by Kelly's rule for the mean that must be ruled out, where A - rB is `gap` off 0.

        A loss is linear in r, so it is greatest at one of the `ends` of what is not ruled out. The worst label is a
        match with a score of 0 for the lower gambler, and of 1 for the upper.
        """
        self._ends = ends[:, None]
        shortfalls = self.side * (guesses[0] - self._ends * guesses[1] - ((1 - self.side) / 2 - self._ends))
        self._worst = (shortfalls / weights).max(axis=1, keepdims=True)
        outcomes = (gap + self.side * usual) / max(self._worst.max() * weights.sum(), LEAST_LOSS)
        growths = np.log1p(np.outer(_RISKS, outcomes.clip(-1))).sum(axis=1) + _DREADED * np.log1p(-_RISKS)
        self._risk = _RISKS[growths.argmax()]

    def bet(self, before: Floats, weights_left: Floats, estimates: Floats) -> Floats:
        """Returns the stakes, which do not look at the estimates."""
        losses = self._worst * weights_left - self.side * (before[0] - self._ends * before[1])
        stakes = self._risk / losses.max(axis=0).clip(LEAST_LOSS)
        self._bets = np.hstack([self._bets, self.side * stakes * estimates])
        return stakes

    def reaches(self, mean: float) -> bool:
        """Whether all from the bound to this mean is ruled out."""
        return self.side * (mean - self.bound) <= 0 or (self._lead(mean) >= 0 and self._lead(self.bound) >= 0)

    def advance(self, limit: float) -> None:
        if self.reaches(limit):
            self.bound = limit
        elif self._lead(self.bound) >= 0:
            self.bound = brentq(self._lead, self.bound, limit)

    def _lead(self, mean: float) -> float:
        """Not negative if this mean is ruled out."""
        return np.log1p(self._bets[0] - mean * self._bets[1]).sum() - self._goal


class MeanQuery:
    """`scores` is 0 where `matches` is. Without `matches`, every record counts."""

    def __init__(self, scores: Scores, matches: Scores | None, proxy: Proxy, error: float, confidence: float) -> None:
        self._labels, self._scores, self._matches = scores.labels, scores, matches
        self._proxy, self._error = proxy, error
        self._lower, self._upper = _Gambler(1, confidence), _Gambler(-1, confidence)
        self._sums = np.zeros(2)  # of all A and B, weighted by the smaller stake
        self._surprises = np.empty(0)  # in A - rB at the estimate, over their weights

    def run(self, budget: int, random: np.random.Generator) -> Aggregate:
        budget = min(budget, self._labels.unlabelled_count)
        self._narrow()
        while (spent := len(self._surprises)) < budget and not self._is_proved():
            self._play(min(max(_LEAST_ROUND, self._labels.batch, int(_GROWTH * spent)), budget - spent), random)
            self._narrow()
        return Aggregate(self._estimate(), self._lower.bound, self._upper.bound, spent)

    def _play(self, count: int, random: np.random.Generator) -> None:
        """One round: `count` draws with the same guesses, or fewer if they prove the estimate."""
        pool, mean = self._labels.unlabelled(), self._estimate()
        guesses, variances = (part.take(pool, axis=-1) for part in self._guesses(mean))
        start = self._known_totals() + guesses.sum(axis=1)
        gap = max(self._error * start[1], 1.0)
        # Neyman's weights, with a floor: the less often a record is drawn, the more its surprise can cost.
        weights = np.sqrt(variances + _CAUTION * gap / len(pool))
        weights /= weights.mean()
        expected = math.sqrt((variances / weights).mean()) * np.resize([1, -1], _EXPECTED)
        usual = np.append(self._surprises[-_RECALLED:], expected) * len(pool)
        for gambler in (self._lower, self._upper):
            gambler.plan(np.array([self._lower.bound, self._upper.bound]), guesses, weights, gap, usual - usual.mean())

        draws, surprises = draw(weights, count, random), np.empty((2, 0))
        step = self._labels.batch * math.ceil(count / _CHECKS / self._labels.batch)
        for new in (slice(first, first + step) for first in range(0, count, step)):
            surprises = np.hstack([surprises, self._ask(pool[draws.picks[new]]) - guesses[:, draws.picks[new]]])
            before, estimates = (part[:, new] for part in draws.totals(start[:, None], surprises))
            stakes = [gambler.bet(before, draws.weights_left[new], estimates) for gambler in (self._lower, self._upper)]
            self._sums += estimates @ np.min(stakes, axis=0)
            if self._is_proved():
                break
        scaled = (surprises[0] - mean * surprises[1]) / draws.weights[: surprises.shape[1]]
        self._surprises = np.append(self._surprises, scaled)

    def _guesses(self, mean: float) -> tuple[Floats, Floats]:
        """Each record's part of A and of B, and the variance of its part of A - rB at this mean."""
        is_labelled = self._labels.is_labelled
        if self._matches is None:
            _, scores, variances = guess(self._proxy, self._scores.values, is_labelled)
            return np.array([scores, np.ones(len(scores))]), variances
        chances = guess(self._proxy, self._matches.values, is_labelled).means
        _, excesses, variances = guess(self._proxy, self._scores.values - mean * self._matches.values, is_labelled)
        return np.array([excesses + mean * chances, chances]), variances

    def _ask(self, rows: Ints) -> Floats:
        return np.array([self._scores.ask(rows), self._matches.ask(rows) if self._matches else np.ones(len(rows))])

    def _known_totals(self) -> Floats:
        count = self._matches.values.sum() if self._matches else len(self._labels)
        return np.array([self._scores.values.sum(), count])

    def _estimate(self) -> float:
        total, count = self._sums if self._sums[1] > 0 else self._known_totals()
        return float(min(max(total / count if count else 0.5, self._lower.bound), self._upper.bound))

    def _is_proved(self) -> bool:
        estimate = self._estimate()
        return self._lower.reaches(estimate - self._error) and self._upper.reaches(estimate + self._error)

    def _narrow(self) -> None:
        """By the wealths, and by the most that the unlabelled records could change."""
        self._lower.advance(self._upper.bound)
        self._upper.advance(self._lower.bound)
        (total, count), missing = self._known_totals(), self._labels.unlabelled_count
        if not count + missing:
            raise InputError("No record satisfies the predicate, so there is no mean. Check what the labels look like.")
        lowest, highest = total / (count + missing), (total + missing) / (count + missing)
        for gambler in (self._lower, self._upper):
            gambler.bound = float(min(max(gambler.bound, lowest), highest))
