"""The entry for a segment in the manifest or on a shelf. Its fields' names are part of the stored format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from lumberyard.store.boxes import Box
from lumberyard.store.pages import Blob


@dataclass(frozen=True)
class SegmentRecord:
    """One segment's blobs, and what is known of it without reading them."""

    dtype: str
    length: int  # samples, removed ones too
    series: tuple[int, int]  # the lowest id in it, and the highest plus one
    reach: int  # the highest sample number in any of its series, plus one; a snapshot's `max_length` is the greatest
    samples: Blob
    summaries: Blob
    trees: dict[int, Blob]  # by window length
    removed: Blob | None = None  # the positions of the samples that have been removed, if any
    # What 0.1.0 trained for each tree, by window length and kind. They are never read, and `accelerate` deletes them.
    accelerators: dict[int, dict[str, Blob]] = field(default_factory=dict)
    boxes: tuple[Box, ...] = ()  # which cover the samples that it still has
    # The numbers of its spans, flat stretches and missing stretches, and of its removed ones. Format 1 has neither.
    counts: tuple[int, int, int] | None = None
    removed_count: int | None = None

    def blobs(self) -> Iterator[Blob]:
        learned = (blob for kinds in self.accelerators.values() for blob in kinds.values())
        return filter(None, (self.samples, self.summaries, *self.trees.values(), self.removed, *learned))

    def with_blobs(self, convert: Callable[[Any], Blob]) -> "SegmentRecord":
        """Return a copy with `convert` applied to each blob, and with window lengths as numbers, not JSON's text."""
        return replace(
            self,
            samples=convert(self.samples),
            summaries=convert(self.summaries),
            trees={int(window): convert(blob) for window, blob in self.trees.items()},
            removed=self.removed and convert(self.removed),
            accelerators={
                int(window): {kind: convert(blob) for kind, blob in kinds.items()}
                for window, kinds in self.accelerators.items()
            },
        )

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "SegmentRecord":
        if "remaining" in fields:  # of format 1
            fields["removed"] = fields.pop("remaining")
        series = tuple(fields["series"])
        boxes = tuple(map(tuple, fields.get("boxes", [(*series, 0, fields["reach"])])))
        counts = tuple(fields["counts"]) if "counts" in fields else None
        return cls(**{**fields, "series": series, "boxes": boxes, "counts": counts}).with_blobs(Blob._make)
