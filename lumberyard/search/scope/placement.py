"""Where every stored sample lies, learned without a round trip of its own and without opening most segments."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Ints
from lumberyard.snapshot.samples import Pieces, join_pieces, require_pieces
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Traffic
from lumberyard.store.manifest import SegmentRecord
from lumberyard.store.pages import Want, lacking_bytes, require_together


class Placement:
    """The spans of all segments of a snapshot. Threads may share it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._spans: Ints | None = None

    def fetch_with(self, wants: Sequence[Want], traffic: Traffic) -> None:
        """Make these pages ready. From a remote store, the same trip brings the next level of shelves, or the spans."""
        if self._spans is None and self._snapshot.store.is_remote:
            wants = [*wants, *self._next_wants()]
        require_together(wants, traffic)

    def spans(self, traffic: Traffic) -> Ints:
        """Return a sorted row for each span: its global offsets, its segment's number, and its position there."""
        if self._spans is None:
            while self._snapshot.store.is_remote and lacking_bytes(wants := self._next_wants()):
                require_together(wants, traffic)
            self._spans = self._read(traffic)
        return self._spans

    @cached_property
    def extent(self) -> Ints:
        """The global offsets of all stored samples, as a set of intervals."""
        return intervals.union(self.spans(Traffic())[:, :2])

    def read(self, global_ranges: Ints, traffic: Traffic, others: Sequence[Want] = ()) -> Array:
        """Return the samples in these rows of (start, stop) global offsets, end to end. All must be stored.

        The same trip fetches any `others`.
        """
        pieces = self.pieces_of(global_ranges, traffic)
        require_pieces(pieces, traffic, others)
        return join_pieces(pieces, int(np.diff(global_ranges).sum()))

    def pieces_of(self, global_ranges: Ints, traffic: Traffic) -> list[Pieces]:
        """Return where the samples in these rows of (start, stop) global offsets lie, without making them ready."""
        spans = self.spans(traffic)
        parts, _ = intervals.overlaps(global_ranges, spans)
        firsts, _, numbers, positions = spans[spans[:, 0].searchsorted(parts[:, 0], "right") - 1].T
        positions = positions + parts[:, 0] - firsts
        lengths = parts[:, 1] - parts[:, 0]
        targets = lengths.cumsum() - lengths
        segments = self._snapshot.segments
        pieces = []
        for number in set(numbers.tolist()):
            rows = np.flatnonzero(numbers == number)
            segment = segments.of(segments.records[number])
            segment.column.pages.notice_changes()
            pieces.append((segment, positions[rows], targets[rows], lengths[rows]))
        return pieces

    def _next_wants(self) -> list[Want]:
        segments = self._snapshot.segments
        if wants := segments.records.unread_shelves():
            return wants
        irregular = (segments.of(record) for record in segments.records if not _fills_its_boxes(record))
        return [want for segment in irregular for want in segment.overview()]

    def _read(self, traffic: Traffic) -> Ints:
        snapshot = self._snapshot
        tables = []
        boxes = list[tuple[int, ...]]()
        for number, record in enumerate(snapshot.segments.records):
            if _fills_its_boxes(record):
                boxes += [(*box, number) for box in record.boxes]
            else:
                spans = snapshot.segments.of(record).spans(traffic)
                numbers = np.full(len(spans.positions), number)
                tables.append(np.column_stack([snapshot.global_ranges_of(spans), numbers, spans.positions]))
        table = np.concatenate([_spans_of(np.array(boxes, np.int64).reshape(-1, 5), snapshot), *tables])
        return np.asfortranarray(table[table[:, 0].argsort(kind="stable")])


def _fills_its_boxes(record: SegmentRecord) -> bool:
    """Whether a segment has all that it was written with, and that is just what its boxes stand for."""
    area = sum((stop_id - first_id) * (stop - first) for first_id, stop_id, first, stop in record.boxes)
    return area == record.length and not record.removed


def _spans_of(boxes: Ints, snapshot: Snapshot) -> Ints:
    """Return the spans of segments that fill their boxes, given each box followed by its segment's number."""
    first_ids, stop_ids, firsts, stops, numbers = boxes.T
    counts = stop_ids - first_ids
    lengths = stops - firsts
    if snapshot.settings.whole:  # whose series follow each other without a gap, so a box is one span
        lengths = lengths * counts
        counts = np.ones_like(counts)
    starts = intervals.count_up(first_ids, counts) * snapshot.series_spacing + firsts.repeat(counts)
    order = np.lexsort((starts, numbers.repeat(counts)))
    starts, lengths, numbers = starts[order], lengths.repeat(counts)[order], numbers.repeat(counts)[order]
    before = lengths.cumsum() - lengths
    return np.column_stack([starts, starts + lengths, numbers, before - before[numbers.searchsorted(numbers)]])
