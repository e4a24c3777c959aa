"""Which series go together as the channels of one recording, and how their samples line up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Ints
from lumberyard.errors import InputError
from lumberyard.snapshot.catalogue import Catalogue, Listing
from lumberyard.snapshot.samples import read_stretch
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.timing.clock import SAMPLE


@dataclass(frozen=True)
class Alignment:
    """A match of several channels is named by its *key*: the global offset of its window in the first channel."""

    ids: Ints  # (groups, channels), in order of the first channel's id
    lags: Ints  # the same shape: a channel's start less the first channel's
    series_spacing: int

    def group_of(self, series: Ints | int, channel: int = 0) -> Ints:
        order = self.ids[:, channel].argsort() if channel else None
        rows = np.searchsorted(self.ids[:, channel], series, sorter=order)
        return rows if order is None else order[rows]

    def shifts(self, groups: Ints, channel: int) -> Ints:
        return (self.ids[groups, channel] - self.ids[groups, 0]) * self.series_spacing + self.lags[groups, channel]

    def keys_of(self, global_offsets: Ints, channel: int) -> Ints:
        return global_offsets - self.shifts(self.group_of(global_offsets // self.series_spacing, channel), channel)

    def global_offsets_of(self, keys: Ints, channel: int) -> Ints:
        return keys + self.shifts(self.group_of(keys // self.series_spacing), channel)

    def keys_in(self, windows: Ints, channel: int) -> tuple[Ints, Ints]:
        """Return the keys of one channel's windows, given a set of intervals of global offsets, and their groups."""
        own, groups = intervals.overlaps((self.ids[:, channel, None] + np.arange(2)) * self.series_spacing, windows)
        return own - self.shifts(groups, channel)[:, None], groups

    def shared_windows(self, allowed: Ints, existing: Ints) -> list[Ints]:
        """Return, for each channel, the global offsets of the windows that all channels have, at allowed keys."""
        existing = intervals.union(existing)
        channels = range(self.ids.shape[1])
        keys = allowed
        for channel in channels:
            own_keys, groups = self.keys_in(existing, channel)
            shared, rows = intervals.overlaps(own_keys, keys)
            # A long lag may shift a window out of its key's series altogether.
            bounds = (self.ids[groups[rows], :1] + np.arange(2)) * self.series_spacing
            keys = intervals.union(shared.clip(bounds[:, :1], bounds[:, 1:]))
        pieces, groups = intervals.overlaps((self.ids[:, :1] + np.arange(2)) * self.series_spacing, keys)
        return [intervals.union(pieces + self.shifts(groups, channel)[:, None]) for channel in channels]


def align(snapshot: Snapshot, columns: int, names: Sequence[str] | None, lags: Sequence[int] | None) -> Alignment:
    groups = find_groups(snapshot.catalogue, columns, names)
    lags = lags or [0] * columns
    if len(lags) != columns:
        raise InputError(f"Give as many lags as there are channels: {columns}, not {len(lags)}.")
    if snapshot.settings.whole and len(set(lags)) > 1:
        raise InputError("Whole series are compared from their first sample, so they take no lags.")
    offsets = [
        [lag - lags[0] + _clock_offset(snapshot, group[0], one) for one, lag in zip(group, lags, strict=True)]
        for group in groups
    ]
    ids = [[listing.first_id for listing in group] for group in groups]
    clipped = [[min(max(offset, -snapshot.max_length), snapshot.max_length) for offset in row] for row in offsets]
    return Alignment(np.array(ids), np.array(clipped), snapshot.series_spacing)


def find_groups(catalogue: Catalogue, columns: int, names: Sequence[str] | None) -> list[list[Listing]]:
    """The series named; or, if each name has one `*`, every set in which the `*` stands for the same text."""
    if names is None:
        listings = list(catalogue)
        if len(listings) != columns or any(listing.rows > 1 for listing in listings):
            raise InputError(
                f"The pattern has {columns} columns. Name the series for each with --channel (channels=), "
                "choose one with --value-column, or use search_many if these are separate patterns."
            )
        return [listings]
    if len(names) != columns:
        raise InputError(f"Name as many channels as the pattern has columns: {columns}, not {len(names)}.")
    if not all(name.count("*") == 1 and not catalogue.find(name) for name in names):
        return [[catalogue.get(name) for name in names]]
    prefix, suffix = names[0].split("*")
    groups = []
    for name in (listing.name_of(series_id) for listing in catalogue for series_id in listing.ids):
        if len(name) >= len(prefix + suffix) and name.startswith(prefix) and name.endswith(suffix):
            stem = name.removeprefix(prefix).removesuffix(suffix)
            group = [listing for channel in names if (listing := catalogue.find(channel.replace("*", stem)))]
            groups += [group] if len(group) == columns else []
    if not groups:
        raise InputError(f"No set of series fits all of {list(names)}. 'lumberyard info' lists the names.")
    return groups


def _clock_offset(snapshot: Snapshot, first: Listing, other: Listing) -> int:
    """What to add to a sample's number in the first series to get the other's sample that is nearest in time."""
    ours, theirs = snapshot.timeline_of(first), snapshot.timeline_of(other)
    if ours is None or theirs is None or first is other:
        return 0
    pair = f"Channels {first.name!r} and {other.name!r}"
    if ours.clock.is_regular and theirs.clock.is_regular and ours.clock.rate != theirs.clock.rate:
        raise InputError(f"{pair} have different rates. Build them with one --resample.")
    held, also_held = snapshot.range_of(first.first_id), snapshot.range_of(other.first_id)
    half_step = min(int(clock.step // 2) if clock.is_regular else 0 for _, clock in ours.clock.eras(held))
    begun = np.maximum(ours.times_of(np.array([held.start])), theirs.times_of(np.array([also_held.start])))
    sample = ours.samples_at(begun - half_step)
    offset = int((theirs.samples_at(ours.times_of(sample) - half_step) - sample)[0])

    # Between marks both clocks run evenly, so if they agree around each mark, they agree everywhere.
    shared = np.array([max(held.start, also_held.start - offset), min(held.stop, also_held.stop - offset) - 1])
    if shared[0] <= shared[1]:
        anchored = [
            ours.anchors(SAMPLE, shared)[:, SAMPLE],
            theirs.anchors(SAMPLE, shared + offset)[:, SAMPLE] - offset,
        ]
        samples = np.concatenate([shared, *anchored, *(samples - 1 for samples in anchored)]).clip(*shared)
        if (np.abs(ours.times_of(samples) - theirs.times_of(samples + offset)) > half_step + 1).any():
            raise InputError(f"{pair} were not sampled at the same times. Build them with one --resample.")
    return offset


def read_window(snapshot: Snapshot, alignment: Alignment | None, series_id: int, start: int, length: int) -> Array:
    """Return a window's samples, with a column for each channel if there are several."""
    if alignment is None:
        return read_stretch(snapshot, series_id, start, start + length)
    group = alignment.group_of(series_id)
    windows = zip(alignment.ids[group].tolist(), (start + alignment.lags[group]).tolist(), strict=True)
    return np.column_stack([read_stretch(snapshot, channel, first, first + length) for channel, first in windows])
