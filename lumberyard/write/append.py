"""Adding samples. They go into new segments, which absorb the small ones before them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard.snapshot.description import Difference
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import Manifest, SegmentRecord, Settings
from lumberyard.write.blobs.anchors import write_anchors
from lumberyard.write.blobs.catalogue import write_catalogue
from lumberyard.write.blobs.pieces import Piece, capacity, pieces_of, plan_segments, size_of
from lumberyard.write.blobs.segments import work_of, write_segment
from lumberyard.write.ingest.planning import SeriesWrite
from lumberyard.write.remove import without_ranges

# A segment stays if it is this many times larger than all that follow. So their number grows as a logarithm,
# and so does the number of times that a sample is written again.
_TIER_RATIO = 4


Planned = tuple[list[Piece], tuple[int, ...]]  # a segment's pieces, and the windows that get trees


@dataclass
class Builder:
    """Writes segments, with this process's threads."""

    store: Store
    settings: Settings

    def pieces_of(self, segment: Segment) -> list[Piece]:
        return pieces_of(segment, self.settings)

    def write(self, planned: Sequence[Planned], progress: Progress) -> list[SegmentRecord]:
        return [write_segment(self.store, self.settings, pieces, windows, progress) for pieces, windows in planned]


def append(
    snapshot: Snapshot,
    series_writes: Sequence[SeriesWrite],
    builder: Builder | None = None,
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    store, settings, manifest = snapshot.store, snapshot.settings, snapshot.manifest
    builder = builder or Builder(store, settings)
    kept = _making_way(store, snapshot, series_writes)
    planned: list[Planned] = []
    for pieces in plan_segments((piece for series_write in series_writes for piece in series_write.pieces), settings):
        # Only the first of a dtype may absorb, or it would jump over the samples between.
        is_first = all(earlier[0].dtype != pieces[0].dtype for earlier, _ in planned)
        for segment in _absorbed(kept, pieces, settings) if is_first else ():
            kept.remove(segment)
            pieces += builder.pieces_of(snapshot.passing(segment))
        is_tail = manifest.next_id > 0 and size_of(pieces) < settings.tail_samples
        planned.append((pieces, () if is_tail else settings.windows))

    progress = Progress(sum(work_of(size_of(pieces), windows) for pieces, windows in planned), on_progress)
    segments = (*(segment.record for segment in kept), *builder.write(planned, progress))
    return replace(_with_listings(store, snapshot, series_writes), segments=segments)


def difference(before: Snapshot, after: Snapshot, series_writes: Sequence[SeriesWrite]) -> Difference:
    rows, skipped = sum(one.rows for one in series_writes), sum(one.extension.skipped for one in series_writes)
    return Difference(rows - skipped, range(before.manifest.next_id, after.manifest.next_id), skipped)


def _with_listings(store: Store, snapshot: Snapshot, series_writes: Sequence[SeriesWrite]) -> Manifest:
    """The manifest with all that the arrivals change but their samples."""
    added = [series_write.final_listing() for series_write in series_writes if series_write.is_new]
    extended = {
        listing.first_id: [listing]
        for listing in (series_write.final_listing() for series_write in series_writes if not series_write.is_new)
        if listing != snapshot.catalogue.listing_of(listing.first_id)
    }
    extensions = {series_write.listing.first_id: series_write.extension for series_write in series_writes}
    anchors = [(key, one.numbered.numbering.anchors, one.numbered.numbering.breaks) for key, one in extensions.items()]
    renumbered = {key: one.renumbered_from for key, one in extensions.items() if one.renumbered_from is not None}
    return replace(
        snapshot.manifest,
        next_id=snapshot.manifest.next_id + sum(listing.rows for listing in added),
        catalogue=write_catalogue(store, snapshot, extended, added),
        marks=write_anchors(store, snapshot, anchors, renumbered),
    )


def _making_way(store: Store, snapshot: Snapshot, series_writes: Sequence[SeriesWrite]) -> list[Segment]:
    """The segments, less the samples that late ones replace."""
    global_ranges = [
        one.extension.replaced.clip(0, snapshot.series_spacing) + one.listing.first_id * snapshot.series_spacing
        for one in series_writes
        if len(one.extension.replaced)
    ]
    if not global_ranges:
        return list(snapshot.segments)
    records = without_ranges(store, snapshot, np.concatenate(global_ranges))
    return Snapshot(store, replace(snapshot.manifest, segments=records), snapshot).segments


def _absorbed(segments: list[Segment], pieces: list[Piece], settings: Settings) -> list[Segment]:
    size = size_of(pieces)
    absorbed = []
    for segment in reversed([one for one in segments if one.record.dtype == pieces[0].dtype.str]):
        length = segment.record.length
        if length >= max(_TIER_RATIO * size, settings.tail_samples) or size + length > capacity(settings):
            break
        size += length
        absorbed.append(segment)
    return absorbed
