"""Writing planned samples into new segments, which absorb the small segments before them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from lumberyard._util.progress import Progress, ProgressCallback
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import Manifest, SegmentRecord, Settings
from lumberyard.store.pages import require_together
from lumberyard.write.blobs.anchors import write_anchors
from lumberyard.write.blobs.catalogue import CatalogueChange
from lumberyard.write.blobs.global_starts import runs_without
from lumberyard.write.blobs.pieces import Bundle, Piece, pieces_of, plan_segments, size_of
from lumberyard.write.blobs.segments import work_of, write_segment
from lumberyard.write.ingest.planning import AppendPlan, SeriesWrite
from lumberyard.write.remove import without_ranges

# A segment stays if it is this many times larger than all that follow. So their number grows as a logarithm,
# and so does the number of times that a sample is written again.
_TIER_RATIO = 4
_ALWAYS_ABSORBED = 1024  # samples. A smaller segment costs a search more than it costs an append to write it again.
_FURTHEST_ABSORBED = 32  # segments from the end, so that an append of another dtype does not read all shelves
_MANY_SPANS = 64

Planned = tuple[list[Piece | Bundle], tuple[int, ...]]  # a segment's pieces, and the windows that get trees


@dataclass
class SegmentWriter:
    """Writes segments with this process's threads. Spark has a subclass that uses its executors."""

    store: Store
    settings: Settings

    @property
    def segments_at_once(self) -> int:
        return 1

    def pieces_of(self, segment: Segment) -> Sequence[Piece | Bundle]:
        if self.settings.whole or len(segment.spans(Traffic()).lengths) < _MANY_SPANS:
            return pieces_of(segment, self.settings)
        return [Bundle.of_segment(segment)]

    def write(self, planned: Sequence[Planned], progress: Progress) -> list[SegmentRecord]:
        return [write_segment(self.store, self.settings, pieces, windows, progress) for pieces, windows in planned]


def append(
    plan: AppendPlan, writer: SegmentWriter | None = None, on_progress: ProgressCallback | None = None
) -> Manifest:
    """Write the blobs of a plan, and return the manifest that names them. The caller publishes it."""
    snapshot = plan.snapshot
    settings = snapshot.settings
    writer = writer or SegmentWriter(snapshot.store, settings)
    kept = _without_replaced_samples(snapshot, plan.series_writes)
    absorbed = list[SegmentRecord]()
    planned: list[Planned] = []
    for pieces in _new_segments(plan):
        # Only the first new segment of a dtype may absorb old ones, or it would jump over the samples between.
        if all(earlier[0].dtype != pieces[0].dtype for earlier, _ in planned):
            records = list(_segments_to_absorb(kept.manifest.segments, pieces, settings))
            absorbed += records
            pieces += [piece for segment in _opened(kept, records) for piece in writer.pieces_of(segment)]
        # A small appended segment is quick to scan and is soon absorbed, so it gets no trees.
        is_tail = snapshot.manifest.next_id > 0 and size_of(pieces) < settings.tail_samples
        planned.append((pieces, () if is_tail else settings.windows))

    progress = Progress(sum(work_of(size_of(pieces), windows) for pieces, windows in planned), on_progress)
    segments = kept.segments.records.edited([(record, None) for record in absorbed], writer.write(planned, progress))
    return replace(_write_catalogue_and_anchors(plan), segments=segments, global_runs=kept.manifest.global_runs)


def _new_segments(plan: AppendPlan) -> list[list[Piece | Bundle]]:
    """Group the new samples into segments. A bundle stays whole if it fits into one with the pieces of its dtype."""
    settings = plan.snapshot.settings
    pieces = [piece for write in plan.series_writes for piece in write.pieces if piece.values.size]
    groups = list[list[Piece | Bundle]]()
    if plan.bulk:
        bundle = plan.bulk.bundle
        group: list[Piece | Bundle] = [bundle, *(piece for piece in pieces if piece.dtype == bundle.dtype)]
        if size_of(group) <= settings.capacity:
            groups.append(group)
            pieces = [piece for piece in pieces if piece.dtype != bundle.dtype]
        else:
            pieces += bundle.pieces()
    return groups + [[*group] for group in plan_segments(pieces, settings)]


def _write_catalogue_and_anchors(plan: AppendPlan) -> Manifest:
    """Return the manifest with the series' new listings and time anchors. Its segments are still the old ones."""
    snapshot, series_writes, bulk = plan
    added = []
    changed = []
    anchors = []
    renumbered_from = {}
    for write in series_writes:
        listing = write.final_listing()
        if write.is_new:
            added.append(listing)
        elif listing != snapshot.catalogue.listing_of(listing.first_id):
            changed.append(listing)
        numbering = write.extension.numbered.numbering
        anchors.append((listing.first_id, numbering.anchors, numbering.breaks))
        if write.extension.renumbered_from is not None:
            renumbered_from[listing.first_id] = write.extension.renumbered_from

    catalogue = CatalogueChange(snapshot)
    catalogue.add(added)
    catalogue.update(changed)
    if bulk:
        catalogue.add_states(bulk.new_states, bulk.new_names, bulk.new_tags)
        catalogue.update_states(bulk.states)
        renumbered_from |= dict.fromkeys(bulk.renumbered.tolist(), 0)
    of_bulk = (bulk.anchors, bulk.breaks) if bulk else ()
    marks = write_anchors(snapshot.store, snapshot, anchors, renumbered_from, *of_bulk)  # the format's name for anchors
    return replace(catalogue.write(), marks=marks)


def _without_replaced_samples(snapshot: Snapshot, series_writes: Sequence[SeriesWrite]) -> Snapshot:
    """Return the snapshot, less the samples that these writes replace."""
    global_ranges = [
        write.extension.replaced.clip(0, snapshot.series_spacing) + write.listing.first_id * snapshot.series_spacing
        for write in series_writes
        if len(write.extension.replaced)
    ]
    if not global_ranges:
        return snapshot
    gone = np.concatenate(global_ranges)
    records = without_ranges(snapshot.store, snapshot, gone)
    manifest = replace(snapshot.manifest, segments=records, global_runs=runs_without(snapshot, gone))
    return Snapshot(snapshot.store, manifest, snapshot)


def _opened(snapshot: Snapshot, records: Sequence[SegmentRecord]) -> list[Segment]:
    """Return some segments that are to be read whole. From a remote store, the small ones are fetched in one trip."""
    segments = [snapshot.uncached(snapshot.segments.of(record)) for record in records]
    if snapshot.store.is_remote:
        small = [segment for segment in segments if segment.record.length < snapshot.settings.tail_samples]
        wants = [want for one in small for want in (*one.overview(), (one.column.pages, slice(None)))]
        require_together(wants, Traffic())
    return segments


def _segments_to_absorb(
    records: Sequence[SegmentRecord], pieces: list[Piece | Bundle], settings: Settings
) -> Iterator[SegmentRecord]:
    """Yield the last segments of the pieces' dtype that are small enough to be written again with them."""
    size = size_of(pieces)
    dtype = pieces[0].dtype.str
    for record in islice(reversed(records), _FURTHEST_ABSORBED):
        if record.dtype == dtype:
            is_small = record.length < max(_TIER_RATIO * size, min(settings.tail_samples, _ALWAYS_ABSORBED))
            if not is_small or size + record.length > settings.capacity:
                return
            size += record.length
            yield record
