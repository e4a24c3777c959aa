"""Which series go together as the channels of one recording, and how their samples line up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Ints
from lumberyard.errors import InputError
from lumberyard.search.scope.clocks import clock_offsets
from lumberyard.snapshot.catalogue import Catalogue, Listing
from lumberyard.snapshot.samples import read_stretch
from lumberyard.snapshot.snapshot import Snapshot

_FARTHEST = 1 << 61  # samples; beyond any series, and yet two of them fit int64


@dataclass(frozen=True)
class Alignment:
    """The *groups* of series that are searched together, each with one series for each channel.

    A match of several channels is named by its *key*: the global offset of its window in the first channel. A group has
    a row for each epoch of its clocks, and most have only one. A window that spans two epochs is no match.
    """

    ids: Ints  # (rows, channels), in order of the first channel's id, and then of time
    lags: Ints  # the same shape: a channel's start less the first channel's
    epochs: Ints  # rows of (start, stop) samples of the first channel. No sample of any channel is in two.
    series_spacing: int

    def rows_of(self, global_offsets: Ints, channel: int = 0) -> Ints:
        """Return the row that has each of these samples in this channel."""
        starts, rows = self._rows_in_order[channel]
        return rows[starts[1:].searchsorted(global_offsets, side="right")]

    def shifts(self, rows: Ints, channel: int) -> Ints:
        """Return, for each row, what to add to a key to get the global offset of this channel's window."""
        return (self.ids[rows, channel] - self.ids[rows, 0]) * self.series_spacing + self.lags[rows, channel]

    def keys_of(self, global_offsets: Ints, channel: int) -> Ints:
        """Return the keys of one channel's windows."""
        return global_offsets - self.shifts(self.rows_of(global_offsets, channel), channel)

    def global_offsets_of(self, keys: Ints, channel: int) -> Ints:
        """Return the global offsets of one channel's windows at these keys."""
        return keys + self.shifts(self.rows_of(keys), channel)

    def keys_in(self, windows: Ints, channel: int) -> tuple[Ints, Ints]:
        """Return the keys of one channel's windows, given a set of intervals of global offsets, and their rows."""
        pieces, rows = intervals.overlaps(self._extents(channel), windows)
        return pieces - self.shifts(rows, channel)[:, None], rows

    def in_channel(self, keys: Ints, channel: int) -> Ints:
        """Return the rows of (start, stop) offsets in one channel that line up with a set of intervals in the first."""
        pieces, rows = intervals.overlaps(self._extents(0), keys)
        return pieces + self.shifts(rows, channel)[:, None]

    def starts_near(self, keys: Ints, max_length: int) -> Ints:
        """Return the global offsets of all channels' windows at these keys, or within the lags' spread of them."""
        firsts = self.ids[:, :1] * self.series_spacing
        pieces, rows = intervals.overlaps(firsts + self.epochs.clip(0, max_length), keys)
        spreads = np.ptp(self.lags, axis=1)[rows, None] * np.array([-1, 1])
        starts = []
        for channel in range(self.ids.shape[1]):
            samples = (pieces - firsts[rows] + spreads + self.lags[rows, channel, None]).clip(0, max_length)
            starts.append(samples + self.ids[rows, channel, None] * self.series_spacing)
        return intervals.union(np.concatenate(starts))

    def shared_windows(self, allowed: Ints, existing: Ints, length: int) -> list[Ints]:
        """Return, for each channel, the global offsets of the windows that all channels have, at allowed keys."""
        existing = intervals.union(existing)
        channels = range(self.ids.shape[1])
        possible = self._extents(0, length)
        keys = allowed
        for channel in channels:
            channel_keys, rows = self.keys_in(existing, channel)
            # A long lag may shift a window out of its key's series altogether.
            channel_keys = np.minimum(np.maximum(channel_keys, possible[rows, :1]), possible[rows, 1:])
            keys = intervals.union(intervals.overlaps(channel_keys, keys)[0])
        return [intervals.union(self.in_channel(keys, channel)) for channel in channels]

    def _extents(self, channel: int, length: int = 1) -> Ints:
        """Return, for each row, the global offsets at which this many samples of a channel fit into its epoch."""
        samples = self.epochs + self.lags[:, channel, None] - np.array([0, length - 1])
        return samples.clip(0, self.series_spacing) + self.ids[:, channel, None] * self.series_spacing

    @cached_property
    def _rows_in_order(self) -> list[tuple[Ints, Ints]]:
        """For each channel, the sorted global offsets at which rows begin, and those rows."""
        by_channel = []
        for channel in range(self.ids.shape[1]):
            starts, stops = self._extents(channel).T
            rows = np.lexsort((stops, starts))  # an empty row gives way to another that begins there
            by_channel.append((starts[rows], rows))
        return by_channel


def align(snapshot: Snapshot, columns: int, names: Sequence[str] | None, lags: Sequence[int] | None) -> Alignment:
    """Return the groups of series that the names choose, lined up by their times and then shifted by the lags."""
    groups = find_groups(snapshot.catalogue, columns, names)
    lags = lags or [0] * columns
    if len(lags) != columns:
        raise InputError(f"Give as many lags as there are channels: {columns}, not {len(lags)}.")
    if snapshot.settings.whole and len(set(lags)) > 1:
        raise InputError("Whole series are compared from their first sample, so they take no lags.")
    wanted = np.array([min(max(lag - lags[0], -_FARTHEST), _FARTHEST) for lag in lags])
    ids = []
    all_epochs = []
    all_offsets = []
    for group in groups:
        epochs, offsets = _epochs_of(snapshot, group)
        ids += [[listing.first_id for listing in group]] * len(epochs)
        all_epochs.append(epochs)
        all_offsets.append((offsets + wanted).clip(-snapshot.max_length, snapshot.max_length))
    return Alignment(np.array(ids), np.concatenate(all_offsets), np.concatenate(all_epochs), snapshot.series_spacing)


def _epochs_of(snapshot: Snapshot, group: Sequence[Listing]) -> tuple[Ints, Ints]:
    """Return a group's epochs, and in each what to add to a sample's number to get each channel's nearest in time."""
    pairs = [(group[0].first_id, listing.first_id) for listing in group]
    listings = {listing.first_id: listing for listing in group}
    borders, by_pair = clock_offsets(snapshot, listings, group[0].first_id, set(pairs))
    is_later = borders > 0
    offsets = np.column_stack([by_pair[pair] for pair in pairs])[len(borders) - is_later.sum() :]
    epochs = np.column_stack([np.append(-_FARTHEST, borders[is_later]), np.append(borders[is_later], _FARTHEST)])

    # Where a channel has fallen behind, the next epoch begins once it has new samples.
    reached = np.maximum.accumulate(epochs[:-1, 1:] + offsets[:-1])
    epochs[1:, 0] = (reached - offsets[1:]).max(axis=1)
    is_kept = epochs[:, 0] < epochs[:, 1]
    return epochs[is_kept], offsets[is_kept]


def find_groups(catalogue: Catalogue, columns: int, names: Sequence[str] | None) -> list[list[Listing]]:
    """Return the groups of series to compare with a pattern's columns.

    The names give one group or, if each has one `*`, every group in which the `*` stands for the same text. Without
    names, the index must have just one series for each column.
    """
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
            if len(group) == columns:
                groups.append(group)
    if not groups:
        raise InputError(f"No set of series fits all of {list(names)}. 'lumberyard info' lists the names.")
    return groups


def read_window(snapshot: Snapshot, alignment: Alignment | None, series_id: int, start: int, length: int) -> Array:
    """Return a window's samples, with a column for each channel if there are several."""
    if alignment is None:
        return read_stretch(snapshot, series_id, start, start + length)
    (row,) = alignment.rows_of(np.array([series_id * snapshot.series_spacing + start]))
    windows = zip(alignment.ids[row].tolist(), (start + alignment.lags[row]).tolist(), strict=True)
    return np.column_stack([read_stretch(snapshot, channel, first, first + length) for channel, first in windows])
