"""Which steps the stored series have, and where. A pattern with times is resampled to each of them."""

from collections.abc import Container, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot


class Sampling(NamedTuple):
    """How some stretches of series were sampled."""

    step: Fraction | None  # in nanoseconds; an irregular series' median; None for a series without times
    is_regular: bool = True

    def fits(self, step: Fraction) -> bool:
        """Whether a pattern with this step can be compared sample for sample."""
        if self.step is None or self.step == step:
            return True
        return max(step / self.step, self.step / step) <= (1.02 if self.is_regular else 1.5)


def samplings_of(snapshot: Snapshot, listings: Iterable[Listing]) -> list[Sampling]:
    return list(dict.fromkeys(sampling for sampling, _ in _stretches(snapshot, listings)))


def sampled_as(snapshot: Snapshot, samplings: Container[Sampling]) -> Ints:
    """Return a row with the range of global offsets of each stretch that was sampled in one of these ways."""
    stretches = [ends for sampling, ends in _stretches(snapshot, snapshot.catalogue) if sampling in samplings]
    return np.array(stretches, np.int64).reshape(-1, 2)


def _stretches(snapshot: Snapshot, listings: Iterable[Listing]) -> Iterator[tuple[Sampling, tuple[int, int]]]:
    for listing in listings:
        first = listing.first_id * snapshot.series_spacing
        last = (listing.first_id + listing.rows - 1) * snapshot.series_spacing
        if listing.clock is None:
            yield Sampling(None), (first, last + snapshot.series_spacing)
            continue
        for samples, step in snapshot.steps_of(listing):
            if samples:
                yield Sampling(step, listing.clock.is_regular), (first + samples.start, last + samples.stop)
