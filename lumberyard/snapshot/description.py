"""The records in which an index describes its contents and its changes to users."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lumberyard.encoding import Word
from lumberyard.snapshot.catalogue import Listing
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.tags import Where
from lumberyard.timing.clock import Timeline
from lumberyard.tree.layout import LEAF


@dataclass(frozen=True)
class Info:
    """An index's settings and sizes."""

    format: int
    whole: bool
    windows: tuple[int, ...]
    basis: str
    bandpass: tuple[float, float] | None
    zone: str | None
    series: int
    samples: int
    segments: int
    sample_bytes: int  # removed samples count until they are compacted away
    index_bytes: int  # all that is stored besides the samples
    attachment: str | None  # its kind, such as "genome"
    is_dated: bool  # whether it was built from data with times, and not just a rate
    labels: dict[str, str]  # what identified the built files' sources, such as a sensor's id
    timing: dict[str, str]  # the build's resample, fill and max_gap, which are the defaults of appends
    accelerated: tuple[int, ...] = ()  # the windows that have a global index

    @property
    def stored_bytes(self) -> int:
        return self.sample_bytes + self.index_bytes


class Difference(NamedTuple):
    """The samples and series that a change added or removed."""

    samples: int  # added or, if negative, removed
    new_ids: range
    skipped: int = 0  # samples of an append that were stored already


class SeriesInfo(NamedTuple):
    name: str
    id: int
    samples: range  # the sample numbers from its first to its last, including any holes
    timeline: Timeline | None


class Node(NamedTuple):
    segment: int
    window: int
    region: int  # the region of the tree that holds its first entry
    depth: int
    word: Word
    entries: int
    is_leaf: bool


_INFOS = WeakKeyDictionary[Snapshot, Info]()


def describe(snapshot: Snapshot) -> Info:
    """Return a state's info. That takes all its segments' records, and watches keep asking, so it is remembered."""
    if snapshot not in _INFOS:
        _INFOS[snapshot] = _info_of(snapshot)
    return _INFOS[snapshot]


def _info_of(snapshot: Snapshot) -> Info:
    manifest = snapshot.manifest
    settings = snapshot.settings
    sample_bytes = sum(record.length * np.dtype(record.dtype).itemsize for record in manifest.segments)
    return Info(
        format=manifest.format,
        whole=settings.whole,
        windows=settings.windows,
        basis=settings.basis,
        bandpass=settings.bandpass,
        zone=settings.zone,
        labels=settings.labels,
        timing=settings.timing,
        series=snapshot.catalogue.count,
        samples=snapshot.size,
        segments=len(manifest.segments),
        sample_bytes=sample_bytes,
        index_bytes=sum(blob.size for blob in manifest.blobs()) - sample_bytes,
        attachment=manifest.attachment.kind if manifest.attachment else None,
        is_dated=settings.is_dated,
        accelerated=tuple(sorted({run.window for run in manifest.global_runs})),
    )


def list_series(snapshot: Snapshot, first_id: int, where: Where | None = None) -> Iterator[SeriesInfo]:
    if where:
        ids = snapshot.catalogue.tags.ids_where(where)
        ids = ids[ids >= first_id]
        for series_id, listing in zip(ids.tolist(), snapshot.catalogue.listings_of(ids), strict=True):
            yield describe_series(snapshot, listing, series_id)
        return
    for listing in snapshot.catalogue.from_id(first_id):
        for series_id in range(max(listing.first_id, first_id), listing.ids.stop):
            yield describe_series(snapshot, listing, series_id)


def describe_series(snapshot: Snapshot, listing: Listing, series_id: int) -> SeriesInfo:
    return SeriesInfo(listing.name_of(series_id), series_id, listing.samples, snapshot.timeline_of(listing))


def list_nodes(snapshot: Snapshot, max_depth: int | None) -> Iterator[Node]:
    for number, segment in enumerate(snapshot.segments):
        for window, tree in snapshot.uncached(segment).trees.items():
            directory = tree.leaf_directory(Traffic()).directory
            nodes = tree.nodes()
            words = Word(nodes.symbols, 256).reduce(2 ** nodes.bits.astype(np.int64))
            regions = directory.region_starts.searchsorted(nodes.starts, side="right") - 1
            for row in np.flatnonzero(nodes.depths <= (np.inf if max_depth is None else max_depth)):
                entries = int(nodes.stops[row] - nodes.starts[row])
                is_leaf = bool(nodes.letters[row] == LEAF)
                yield Node(number, window, int(regions[row]), int(nodes.depths[row]), words[row], entries, is_leaf)
