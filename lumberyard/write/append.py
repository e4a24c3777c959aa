"""Writing planned samples into new segments, which absorb the small segments before them."""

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
    """Writes segments with this process's threads. Spark has a subclass that uses its executors."""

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
    """Write the blobs for these series, and return the manifest that names them. The caller publishes it."""
    settings = snapshot.settings
    builder = builder or Builder(snapshot.store, settings)
    kept = _without_replaced_samples(snapshot, series_writes)
    new_pieces = [piece for write in series_writes for piece in write.pieces]
    planned: list[Planned] = []
    for pieces in plan_segments(new_pieces, settings):
        # Only the first new segment of a dtype may absorb old ones, or it would jump over the samples between.
        if all(earlier[0].dtype != pieces[0].dtype for earlier, _ in planned):
            for segment in _segments_to_absorb(kept, pieces, settings):
                kept.remove(segment)
                pieces += builder.pieces_of(snapshot.uncached(segment))
        # A small appended segment is quick to scan and is soon absorbed, so it gets no trees.
        is_tail = snapshot.manifest.next_id > 0 and size_of(pieces) < settings.tail_samples
        planned.append((pieces, () if is_tail else settings.windows))

    progress = Progress(sum(work_of(size_of(pieces), windows) for pieces, windows in planned), on_progress)
    segments = (*(segment.record for segment in kept), *builder.write(planned, progress))
    return replace(_write_catalogue_and_anchors(snapshot, series_writes), segments=segments)


def difference(before: Snapshot, after: Snapshot, series_writes: Sequence[SeriesWrite]) -> Difference:
    """Return what an append added and skipped, for its caller."""
    rows = sum(write.rows for write in series_writes)
    skipped = sum(write.extension.skipped for write in series_writes)
    return Difference(rows - skipped, range(before.manifest.next_id, after.manifest.next_id), skipped)


def _write_catalogue_and_anchors(snapshot: Snapshot, series_writes: Sequence[SeriesWrite]) -> Manifest:
    """Return the manifest with the series' new listings and time anchors. Its segments are still the old ones."""
    added = []
    changed = {}
    anchors = []
    renumbered_from = {}
    for write in series_writes:
        listing = write.final_listing()
        if write.is_new:
            added.append(listing)
        elif listing != snapshot.catalogue.listing_of(listing.first_id):
            changed[listing.first_id] = [listing]
        numbering = write.extension.numbered.numbering
        anchors.append((listing.first_id, numbering.anchors, numbering.breaks))
        if write.extension.renumbered_from is not None:
            renumbered_from[listing.first_id] = write.extension.renumbered_from
    return replace(
        snapshot.manifest,
        next_id=snapshot.manifest.next_id + sum(listing.rows for listing in added),
        catalogue=write_catalogue(snapshot.store, snapshot, changed, added),
        marks=write_anchors(snapshot.store, snapshot, anchors, renumbered_from),  # the format's name for anchors
    )


def _without_replaced_samples(snapshot: Snapshot, series_writes: Sequence[SeriesWrite]) -> list[Segment]:
    """Return the stored segments, less the samples that these writes replace."""
    global_ranges = [
        write.extension.replaced.clip(0, snapshot.series_spacing) + write.listing.first_id * snapshot.series_spacing
        for write in series_writes
        if len(write.extension.replaced)
    ]
    if not global_ranges:
        return list(snapshot.segments)
    records = without_ranges(snapshot.store, snapshot, np.concatenate(global_ranges))
    return Snapshot(snapshot.store, replace(snapshot.manifest, segments=records), snapshot).segments


def _segments_to_absorb(segments: list[Segment], pieces: list[Piece], settings: Settings) -> list[Segment]:
    """Return the last segments of the pieces' dtype that are small enough to be written again with them."""
    size = size_of(pieces)
    absorbed = []
    for segment in reversed([segment for segment in segments if segment.record.dtype == pieces[0].dtype.str]):
        length = segment.record.length
        if length >= max(_TIER_RATIO * size, settings.tail_samples) or size + length > capacity(settings):
            break
        size += length
        absorbed.append(segment)
    return absorbed
