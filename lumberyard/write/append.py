"""Adding samples. They go into new segments, which absorb the small ones before them."""

from collections.abc import Sequence
from dataclasses import replace

from lumberyard.progress import Progress, ProgressCallback
from lumberyard.series import Series
from lumberyard.snapshot.segment import Segment
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store
from lumberyard.store.manifest import Manifest, Settings
from lumberyard.times import Rate, Time
from lumberyard.write.admission import admit
from lumberyard.write.catalogue import write_catalogue
from lumberyard.write.pieces import Piece, capacity, pieces_of, plan_segments, size_of
from lumberyard.write.segments import work_of, write_segment

# A segment stays if it is this many times larger than all that follow. So their number grows as a logarithm,
# and so does the number of times that a sample is written again.
_TIER_RATIO = 4


def append(
    store: Store,
    snapshot: Snapshot,
    series: Sequence[Series],
    rate: Rate | None = None,
    start: Time | None = None,
    on_progress: ProgressCallback | None = None,
) -> Manifest:
    settings, manifest = snapshot.settings, snapshot.manifest
    arrivals = admit(snapshot, series, rate, start)
    kept = list(snapshot.segments)
    planned: list[tuple[list[Piece], tuple[int, ...]]] = []
    for pieces in plan_segments((arrival.piece for arrival in arrivals), settings):
        # Only the first of a dtype may absorb, or it would jump over the samples between.
        is_first = all(earlier[0].dtype != pieces[0].dtype for earlier, _ in planned)
        for segment in _absorbed(kept, pieces, settings) if is_first else ():
            kept.remove(segment)
            pieces += pieces_of(segment, settings)
        is_tail = manifest.next_id > 0 and size_of(pieces) < settings.tail_samples
        planned.append((pieces, () if is_tail else settings.windows))

    progress = Progress(sum(work_of(size_of(pieces), windows) for pieces, windows in planned), on_progress)
    written = [write_segment(store, settings, pieces, windows, progress) for pieces, windows in planned]
    added = [arrival.final_listing() for arrival in arrivals if arrival.is_new]
    extended = {one.listing.first_id: [one.final_listing()] for one in arrivals if not one.is_new}
    return replace(
        manifest,
        next_id=manifest.next_id + sum(listing.rows for listing in added),
        catalogue=write_catalogue(store, snapshot, extended, added),
        segments=(*(segment.record for segment in kept), *written),
    )


def _absorbed(segments: list[Segment], pieces: list[Piece], settings: Settings) -> list[Segment]:
    size, absorbed = size_of(pieces), []
    for segment in reversed([one for one in segments if one.record.dtype == pieces[0].dtype.str]):
        length = segment.record.length
        if length >= max(_TIER_RATIO * size, settings.tail_samples) or size + length > capacity(settings):
            break
        size += length
        absorbed.append(segment)
    return absorbed
