"""Lining up the samples of several series by their times.

A clock that is set, or that drifts, can change which samples are nearest to each other. That begins a new *epoch*.
"""

import numpy as np

from lumberyard._util.arrays import Ints
from lumberyard.errors import InputError
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.clock import SAMPLE, TIME, Timeline


def clock_offsets(
    snapshot: Snapshot, listings: dict[int, Listing], reference: int, pairs: set[tuple[int, int]]
) -> tuple[Ints, dict[tuple[int, int], Ints]]:
    """Return the reference's samples at which epochs begin, and each (first channel, channel)'s offset in each epoch.

    An offset leads from a sample of the reference to the first channel's nearest, and on to the channel's nearest to
    that. Going straight there could round the other way, and leave the channel a sample off its pattern's lag.
    Series without even clocks have one epoch, and must have been sampled together.
    """
    timelines = {number: snapshot.timeline_of(listing) for number, listing in listings.items()}
    even = {
        number: line for number, line in timelines.items() if line and line.clock.is_regular and not line.clock.earlier
    }
    if len(even) < len(listings) or len({timeline.clock.rate for timeline in even.values()}) > 1:
        fixed = {number: _fixed_offset(snapshot, listings[reference], listing) for number, listing in listings.items()}
        return np.empty(0, np.int64), {(first, other): np.array([fixed[other]]) for first, other in pairs}

    half_step = int(even[reference].clock.step // 2)

    def nearest(source: Timeline, samples: Ints, target: Timeline) -> Ints:
        return samples if source is target else target.samples_at(source.times_of(samples) - half_step)

    # Clocks of one rate can slip against each other only at their time anchors.
    anchors = [even[number].anchors(SAMPLE, np.array([0, listing.length])) for number, listing in listings.items()]
    anchor_times = np.concatenate([rows[1:, TIME] for rows in anchors])
    borders = np.unique(even[reference].samples_at(anchor_times - half_step))
    ends = np.concatenate([borders[:1] - 4, borders, borders[-1:] + 4]) if len(borders) else np.zeros(2, np.int64)
    middles = (ends[:-1] + ends[1:]) // 2
    firsts = {first: nearest(even[reference], middles, even[first]) for first in {first for first, _ in pairs}}
    table = np.array([nearest(even[first], firsts[first], even[other]) - middles for first, other in pairs])
    changes = np.diff(table).any(axis=0)
    return borders[changes], dict(zip(pairs, table[:, np.append(True, changes)], strict=True))


def _fixed_offset(snapshot: Snapshot, first: Listing, other: Listing) -> int:
    """Return what to add to a sample's number in the first series to get the other's sample that is nearest in time.

    It raises unless that one offset pairs all samples that the two have in common to within half a step.
    """
    first_timeline = snapshot.timeline_of(first)
    other_timeline = snapshot.timeline_of(other)
    if first_timeline is None or other_timeline is None or first is other:
        return 0
    pair = f"Channels {first.name!r} and {other.name!r}"
    are_regular = first_timeline.clock.is_regular and other_timeline.clock.is_regular
    if are_regular and first_timeline.clock.rate != other_timeline.clock.rate:
        raise InputError(f"{pair} have different rates. Build them with one --resample.")

    # Pair the samples at the time from which both series have some.
    first_samples = snapshot.range_of(first.first_id)
    other_samples = snapshot.range_of(other.first_id)
    eras = first_timeline.clock.eras(first_samples)
    half_step = min(int(clock.step // 2) if clock.is_regular else 0 for _, clock in eras)
    first_begins = first_timeline.times_of(np.array([first_samples.start]))
    other_begins = other_timeline.times_of(np.array([other_samples.start]))
    sample = first_timeline.samples_at(np.maximum(first_begins, other_begins) - half_step)
    other_sample = other_timeline.samples_at(first_timeline.times_of(sample) - half_step)
    offset = int((other_sample - sample)[0])

    # Between time anchors both clocks run evenly, so if they agree on both sides of each, they agree everywhere.
    lowest = max(first_samples.start, other_samples.start - offset)
    highest = min(first_samples.stop, other_samples.stop - offset) - 1
    if lowest <= highest:
        ends = np.array([lowest, highest])
        first_anchors = first_timeline.anchors(SAMPLE, ends)[:, SAMPLE]
        other_anchors = other_timeline.anchors(SAMPLE, ends + offset)[:, SAMPLE] - offset
        samples = np.concatenate([ends, first_anchors, other_anchors, first_anchors - 1, other_anchors - 1])
        samples = samples.clip(lowest, highest)
        differences = first_timeline.times_of(samples) - other_timeline.times_of(samples + offset)
        if (np.abs(differences) > half_step + 1).any():
            raise InputError(f"{pair} were not sampled at the same times. Build them with one --resample.")
    return offset
