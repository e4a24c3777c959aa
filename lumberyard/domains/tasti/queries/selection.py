"""A set of records with a proven recall or precision, from a budget of labels.

Part of the budget refines the proxy. Then the unlabelled records are ranked for good, and each *cut* of the ranking
names a candidate set: the known matches, and the records above the cut. That it meets the target is the claim that
a sum, linear in the labels, is not negative. A gambler stakes on that sum's estimates from the rest of the budget,
as in `aggregation.py`. If the claim is false, the wealth ever reaches 1 / (1 - confidence) with a chance of at most
1 - confidence. Cuts are taken in an order fixed beforehand, up to the first that is not proved. A false claim can then
pass only if the first false one does, so the many cuts cost no confidence.

The answer drops from its set what has been labelled as no match, and adds what has been labelled as one. Neither can
lower its recall or its precision.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Floats, Ints
from lumberyard.domains.tasti.labels import Scores
from lumberyard.domains.tasti.queries.calibration import predict
from lumberyard.domains.tasti.queries.sampling import LEAST_LOSS, draw
from lumberyard.domains.tasti.representatives import Representatives

_CUTS = 60  # evenly spaced, and as many again geometrically
_ROUNDS = 4  # of labelling by the proxy, which is renewed for each
_RECALL_REFINING = 0.4  # the share of the budget that refines the proxy, for a recall target
_PRECISION_REFINING = 0.7  # the same for a precision target
_VARIANCE_FLOOR = 0.02  # added to each variance, so that records that the proxy is sure of are drawn too
_BOLDNESS = 1.6  # 2 would be best for small stakes, but large ones lose more than their variance says
_HEADROOM = 1.4  # times the draws that would prove a recall if the proxy predicted them all
_MOST_RISKED = 0.95
_LEAST_CHANCE = 0.1  # of a record that fills up a set


class _Ranking(NamedTuple):
    """Unlabelled records, likeliest match first."""

    rows: Ints
    chances: Floats
    variances: Floats


class _Claims(NamedTuple):
    """For each cut: its offset + the ranked matches above it - cost x all ranked matches >= 0."""

    cuts: Ints
    offsets: Floats
    cost: float


class Selection:
    """One selection query. Its answer lists the labelled matches first."""

    def __init__(
        self,
        matches: Scores,
        representatives: Representatives,
        budget: int,
        confidence: float,
        random: np.random.Generator,
    ) -> None:
        self._matches = matches
        self._labels = matches.labels
        self._representatives = representatives
        self._last_label = len(self._labels) + min(budget, self._labels.unlabelled_count)
        self._log_threshold = -math.log(1 - confidence)
        self._random = random

    def with_recall(self, recall: float) -> Ints:
        self._refine_proxy(int(_RECALL_REFINING * self._budget))
        ranking = self._rank()
        found = self._matches.values.sum()
        size = len(ranking.rows)
        if not 0 < self._budget < size or recall == 1:
            self._matches.ask(ranking.rows[: self._budget])
            return self._answer(ranking.rows)
        # Draw mostly below the expected cut: where the proxy says that little is left, and the budget can show it.
        allowed = (1 - recall) * (found + ranking.chances.sum())
        provable = self._budget * allowed / (_HEADROOM * self._log_threshold)
        below = min(ranking.chances[::-1].cumsum().searchsorted(allowed, "right"), provable)
        emphasis = np.where(np.arange(size) < size - below, 1 - recall, recall)
        cuts = np.union1d(_cuts(size), size - _cuts(size))[-2::-1]
        claims = _Claims(cuts, np.full(len(cuts), (1 - recall) * found), recall)  # matches in the set - recall x all
        return self._answer(ranking.rows[: self._last_proved(claims, ranking, emphasis)])

    def with_precision(self, precision: float) -> Ints:
        self._refine_proxy(int(_PRECISION_REFINING * self._budget))
        ranking = self._rank()
        found = self._matches.values.sum()
        slack = (1 - precision) * found + np.append(0, ranking.chances - precision).cumsum()  # expected, at each cut
        size = int(np.flatnonzero(slack >= 0)[-1])
        if 0 < self._budget < size and precision < 1:
            cuts = _cuts(size)
            cuts = cuts[cuts > slack.argmax() // 2]  # smaller sets get too few draws to be proved
            claims = _Claims(cuts, (1 - precision) * found - precision * cuts, 0)  # its matches - precision x its size
            top = _Ranking(ranking.rows[:size], ranking.chances[:size], ranking.variances[:size])
            if cut := self._last_proved(claims, top, np.ones(size)):
                return self._answer(ranking.rows[:cut])
        for count in _rounds(self._budget):
            self._matches.ask(ranking.rows[:count])
            ranking = self._rank()
        # So few unlabelled records that the target is met even if none matches.
        free = int(self._matches.values.sum() * (1 - precision) / precision - 1e-9)
        likely = ranking.rows[(ranking.chances > _LEAST_CHANCE) & ~self._labels.is_labelled[ranking.rows]]
        return self._answer(likely[:free])

    @property
    def _budget(self) -> int:
        return self._last_label - len(self._labels)

    def _refine_proxy(self, budget: int) -> None:
        """Label the records whose proxy scores vary most, and explore if too few vary at all."""
        for count in _rounds(budget):
            variances = self._representatives.proxy(self._matches.values)[1]
            self._matches.ask(uncertain := self._labels.highest_unlabelled(variances, count))
            if len(uncertain) < count:
                self._matches.ask(self._representatives.candidates(count - len(uncertain), self._random))

    def _rank(self) -> _Ranking:
        """Rank the unlabelled records by proxy score, and those with equal scores by their distance to a match."""
        values = self._matches.values
        pool = self._random.permutation(self._labels.unlabelled())  # so that ties fall at random
        scores, chances, variances = predict(self._representatives.proxy, values, self._labels.is_labelled)
        distance_ratios = self._representatives.distance_ratios(np.flatnonzero(values))
        rows = pool[np.lexsort((distance_ratios[pool], -scores[pool]))]
        return _Ranking(rows, chances[rows], variances[rows])

    def _last_proved(self, claims: _Claims, ranking: _Ranking, emphasis: Floats) -> int | None:
        """Spend the budget on draws from the ranking, and return the last cut before the first unproved one."""
        rows, chances, variances = ranking
        cuts, offsets, cost = claims
        gain = 1 - cost
        weights = emphasis * np.sqrt(variances + _VARIANCE_FLOOR)
        count = self._budget
        starts = offsets + _across(np.add, cuts, gain * chances, -cost * chances)
        worsts = _across(np.maximum, cuts, gain * chances / weights, cost * (1 - chances) / weights)
        spreads = _across(np.add, cuts, gain**2 * variances / weights, cost**2 * variances / weights) * weights.sum()

        draws = draw(weights, count, self._random)
        residuals = self._matches.ask(rows[draws.picks]) - chances[draws.picks]
        proved = None
        for cut, start, worst, spread in zip(cuts.tolist(), starts, worsts, spreads, strict=True):
            before, estimates = draws.totals(start, residuals * np.where(draws.picks < cut, gain, -cost))
            losses = np.maximum(worst * draws.weights_left - before, LEAST_LOSS)
            # Sized for a claim that this many draws can only just prove. Were it false, they would vary this much.
            stakes = np.sqrt(_BOLDNESS * self._log_threshold / count / (spread + np.abs(before) * losses))
            log_wealth = np.log1p(np.minimum(stakes, _MOST_RISKED / losses) * estimates).cumsum()
            if not log_wealth.max() >= self._log_threshold:
                break
            proved = cut
        return proved

    def _answer(self, rows: Ints) -> Ints:
        return np.concatenate([np.flatnonzero(self._matches.values), rows[~self._labels.is_labelled[rows]]])


def _rounds(budget: int) -> list[int]:
    return [count for count in np.diff(np.arange(_ROUNDS + 1) * budget // _ROUNDS).tolist() if count]


def _cuts(size: int) -> Ints:
    spaced = np.append(np.geomspace(1, size + 1, _CUTS) - 1, np.linspace(0, size, _CUTS))
    return np.unique(spaced.round()).astype(np.int64)


def _across(ufunc: np.ufunc, cuts: Ints, above: Floats, below: Floats) -> Floats:
    """Return, at each cut, the sum or the maximum of one array's values above it and another's below it."""
    return ufunc(ufunc.accumulate(np.append(0, above))[cuts], ufunc.accumulate(np.append(below, 0)[::-1])[::-1][cuts])
