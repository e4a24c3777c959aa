"""A query: how close a match must be to count, and how sure its place is."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from lumberyard.domains.genome.alphabets import Alphabet
from lumberyard.domains.genome.matches import Match

_CHANCE_MATCHES = 0.01  # the number that a random query is expected to have within the default limit
_QUALITY_PER_EDIT = 20  # on the Phred scale: one more edit makes a place a hundred times less likely
_RUNNER_UP_EDITS = 2  # a place that is worse than the best by more edits leaves the mapping quality at its top, 60


class Query(NamedTuple):
    strands: tuple[bytes, ...]  # with their ambiguity codes in lower case
    length: int
    k: int | None
    max_edits: int  # -1 if nothing can match
    significant_edits: int  # the most that a match can have and be closer than chance; -1 if none can be
    highest_edit_limit: int  # for any match that can affect the answer
    equalities: tuple[tuple[str, str], ...] = ()  # what its ambiguity codes match

    def edit_limit(self, found: Sequence[int]) -> int:
        """Return the most edits of a match that can affect the answer, given the sorted edits of those found so far.

        The second-best match sets the mapping quality, so it may matter though `k` or `max_edits` leaves it out.
        """
        if not found:
            return self.max_edits
        runner_up = _runner_up_limit(found[0], self.length, self.significant_edits)
        if len(found) > 1:
            runner_up = min(runner_up, found[1])
        if self.k and len(found) >= self.k and found[self.k - 1] < self.max_edits:
            return max(found[self.k - 1], runner_up)
        return max(self.max_edits, runner_up)

    def has_enough(self, count: int) -> bool:
        """Return whether so many matches include the best `k` and the second-best."""
        return count >= 2 and self.k is not None and count >= self.k

    def highest_quality(self, best: int) -> int:
        """Return the mapping quality of a best match with so many edits, if there is no runner-up within the limit."""
        return _QUALITY_PER_EDIT * (_runner_up_limit(best, self.length, self.significant_edits) + 1 - best)

    def answer(self, matches: list[Match]) -> list[Match]:
        """Return those of the matches that were asked for, with the best one's quality lowered by any runner-up."""
        if len(matches) < 2:
            return matches.copy()
        best, *others = matches
        best = best._replace(mapq=min(best.mapq, _QUALITY_PER_EDIT * (others[0].edits - best.edits)))
        return [match for match in (best, *others)[: self.k] if match.edits <= self.max_edits]


def make_query(letters: bytes, k: int | None, max_edits: int | None, alphabet: Alphabet, reference_size: int) -> Query:
    """Return the query for these letters. Without `max_edits`, its matches must be closer than chance."""
    strands = alphabet.strands(letters)
    equalities = alphabet.equalities(strands)
    length = len(letters)
    effective_length = alphabet.effective_length(strands[0]) if equalities else length
    limits = _limits(length, effective_length, max_edits, reference_size * len(strands), alphabet.agreement)
    return Query(strands, length, k, *limits, equalities)


@lru_cache(maxsize=1 << 12)
def _limits(
    length: int, effective_length: float, max_edits: int | None, positions: int, agreement: float
) -> tuple[int, int, int]:
    """Return a query's `max_edits`, `significant_edits` and `highest_edit_limit`."""
    significant = significant_edits(effective_length, positions, agreement)
    if not effective_length:
        max_edits = -1  # it is empty, or all N
    elif max_edits is None:
        # A motif is too short to beat chance, but to say that it does not occur would be wrong.
        max_edits = max(significant, 0) if effective_length > length / 2 else significant
    max_edits = min(max_edits, length)
    return max_edits, significant, max(max_edits, _runner_up_limit(max_edits, length, significant))


@lru_cache(maxsize=1 << 12)
def _runner_up_limit(best: int, length: int, significant: int) -> int:
    """Return the most edits at which to look for the second-best match. It is `best - 1` if the best may be chance.

    Each further edit takes shorter seeds to prove. A short, noisy query would need a scan, so it looks less far.
    """
    affordable = max(length // 12, best + length // 100)
    return max(min(best + _RUNNER_UP_EDITS, affordable, significant), best - 1)


def significant_edits(length: float, positions: int, p: float) -> int:
    """Return the most edits at which a random query is unlikely to match anywhere, or -1 if even a copy is likely.

    The expected number of matches with e edits is about `positions * C(length, e) * w**e * p**(length - e)`. Letters
    agree with probability p. Where they do not, the edit is a substitution, an insertion, or a deletion after which the
    query's letter must still agree, so w is `(1 - p) * (2 + p)`.
    """
    w = (1 - p) * (2 + p)

    def log_expected_matches(edits: int) -> float:
        log_choices = math.lgamma(length + 1) - math.lgamma(edits + 1) - math.lgamma(length - edits + 1)
        return math.log(positions) + log_choices + edits * math.log(w) + (length - edits) * math.log(p)

    rising = range(int(length * w / (w + p)) + 1)
    return bisect_right(rising, math.log(_CHANCE_MATCHES), key=log_expected_matches) - 1
