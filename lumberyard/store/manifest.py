"""The manifest: the one mutable thing in an index. It leads to every blob, and carries the format's version.

The field names of these classes are written as JSON keys, so they are part of the stored format and cannot be renamed.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from dataclasses import fields as fields_of
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from lumberyard.errors import InputError, LocationError
from lumberyard.store.base import Store, Turnover, damaged
from lumberyard.store.global_record import GlobalRecord
from lumberyard.store.pages import Blob
from lumberyard.store.segment_record import SegmentRecord
from lumberyard.store.shelves import SegmentList, Shelf, WriteShelf, blobs_only_under
from lumberyard.store.tables import RunRecord

__all__ = ["FORMAT", "Attachment", "Manifest", "SegmentRecord", "Settings", "load_manifest", "read_manifest"]

FORMAT = 2


@dataclass(frozen=True)
class Settings:
    """What every segment of an index is built with. Only tests have a reason to change the sizes."""

    windows: tuple[int, ...]
    whole: bool = False
    basis: str = "fitted"
    rate: str | None = None  # a fraction, in Hz: for new series that are given none
    is_dated: bool = False  # has real times, so a new series without any cannot be dated 1970
    bandpass: tuple[float, float] | None = None
    zone: str | None = None  # of the times that were read without one; the default for appends
    labels: dict[str, str] = field(default_factory=dict)  # what identified the built files' sources; see the readers
    timing: dict[str, str] = field(default_factory=dict)  # the build's resample, fill and max_gap; appends' defaults
    page_bytes: int = 1 << 14
    leaf_entries: int = 512
    region_entries: int = 1 << 17
    segment_samples: int = 1 << 26
    tail_samples: int = 1 << 16  # appended samples get trees once there are this many
    page_marks: int = 2048  # time anchors on one page of an anchor table

    @property
    def whole_length(self) -> int | None:
        return self.windows[0] if self.whole else None

    @property
    def capacity(self) -> int:
        """The most samples in a segment. This bounds a build's memory, which follows the number of entries."""
        length = self.whole_length
        if not length:
            return self.segment_samples
        most_rows = self.segment_samples // 16  # each whole series is one entry, with a longer code than a window's
        most_samples = self.segment_samples * 16
        return max(min(most_rows, most_samples // length), 1) * length


class CataloguePage(NamedTuple):
    """A page of the catalogue of format 1."""

    first_id: int
    blob: Blob
    number: int


@dataclass(frozen=True)
class Attachment:
    """What an application stores beside the series. It describes them as they were built, so they cannot change."""

    kind: str  # the command that built it
    details: dict[str, Any]  # small, and plain JSON
    blobs: dict[str, Blob]

    def with_blobs(self, convert: Callable[[Any], Blob]) -> "Attachment":
        return replace(self, blobs={name: convert(blob) for name, blob in self.blobs.items()})


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    next_id: int = 0
    series_count: int = 0
    tables: dict[str, tuple[RunRecord, ...]] = field(default_factory=dict)  # the runs of each, oldest first
    catalogue: tuple[CataloguePage, ...] = ()  # of format 1, until a change to its series turns it into tables
    segments: Sequence[
        SegmentRecord
    ] = ()  # oldest first. Any sequence will do, and publishing makes it a `SegmentList`.
    marks: tuple[Blob, ...] = ()  # the anchor tables, oldest first
    attachment: Attachment | None = None
    global_runs: tuple[GlobalRecord, ...] = ()  # of the global index; those of each window are oldest first
    # These two are set if it was read from a store. A changed copy has the newest format.
    format: int = field(default=FORMAT, init=False, compare=False)
    content: bytes | None = field(default=None, init=False, compare=False, repr=False)

    @cached_property
    def segment_list(self) -> SegmentList:
        return self.segments if isinstance(self.segments, SegmentList) else SegmentList(self.segments)

    def blobs(self) -> Iterator[Blob]:
        """Yield every blob of the index. This reads all shelves."""
        segments = self.segment_list
        yield from (shelf.blob for shelf in segments.shelves() if shelf.blob)
        yield from (blob for record in segments[: len(segments) - len(segments.recent)] for blob in record.blobs())
        yield from self.own_blobs()

    def own_blobs(self) -> Iterator[Blob]:
        """Yield the blobs that the manifest names itself, and not through a shelf."""
        yield from self.marks
        yield from (run.blob for runs in self.tables.values() for run in runs)
        yield from dict.fromkeys(page.blob for page in self.catalogue)
        yield from (blob for record in self.segment_list.recent for blob in record.blobs())
        yield from self.attached().values()
        yield from (blob for record in self.global_runs for blob in record.blobs())

    def changes_since(self, before: "Manifest", store: Store) -> Turnover:
        """Return the blobs that differ. This reads only the shelves that do."""
        new, old = blobs_only_under(store, self.segment_list.root, before.segment_list.root)
        new.update(self.own_blobs())
        old.update(before.own_blobs())
        return Turnover(new - old, old - new)

    def shelved(self, before: "Manifest", store: Store, write: WriteShelf) -> "Manifest":
        """Return the manifest as it is published after the one `before`, having written the shelves that it needs."""
        return replace(
            self, segments=self.segment_list.shelved(before.segment_list, self.settings.capacity, store, write)
        )

    def without_shelves(self) -> "Manifest":
        return replace(self, segments=tuple(self.segments))

    def attached(self) -> dict[str, Blob]:
        return self.attachment.blobs if self.attachment else {}

    def check_changeable(self) -> None:
        if self.attachment:
            kind = self.attachment.kind
            raise InputError(
                f"This is a {kind} index, whose series cannot be added, extended or removed. "
                f"Build it again from all its files, with 'lumberyard {kind} build --overwrite'."
            )

    def with_blobs(self, new: Mapping[Blob, Blob]) -> "Manifest":
        """Return a copy in which each blob is replaced by the one that `new` maps it to."""
        catalogue = tuple(page._replace(blob=new[page.blob]) for page in self.catalogue)
        segments = tuple(segment.with_blobs(new.__getitem__) for segment in self.segments)
        marks = tuple(new[blob] for blob in self.marks)
        attachment = self.attachment and self.attachment.with_blobs(new.__getitem__)
        tables = {name: tuple(run._replace(blob=new[run.blob]) for run in runs) for name, runs in self.tables.items()}
        moved = replace(self, tables=tables, catalogue=catalogue, segments=segments, marks=marks, attachment=attachment)
        return replace(moved, global_runs=tuple(record.with_blobs(new.__getitem__) for record in self.global_runs))

    def without_accelerators(self) -> "Manifest":
        """Return a copy without the global index, and without what 0.1.0 trained for each tree."""
        changes = [(record, replace(record, accelerators={})) for record in self.segments if record.accelerators]
        return replace(self, segments=self.segment_list.edited(changes), global_runs=())

    def to_bytes(self) -> bytes:
        if self.content is not None:
            return self.content
        stored = {one.name: getattr(self, one.name) for one in fields_of(self) if one.init}
        root = self.segment_list.root
        is_stored = root is None or root.blob is not None
        stored["segments"] = [record.to_json() for record in (self.segment_list.recent if is_stored else self.segments)]
        stored["shelf"] = root.to_json() if root and is_stored else None
        index = json.dumps(stored, default=vars)
        return f'{{"format": {FORMAT}, "checksum": "{_checksum(index)}", "index": {index}}}'.encode()

    @classmethod
    def from_bytes(cls, content: bytes, store: Store) -> "Manifest":
        document = _verified(content, store)
        fields = document["index"]
        fields["settings"].pop("catalogue_page_entries", None)  # of format 1
        tables = fields.get("tables", {})
        root = Shelf.from_json(fields["shelf"]) if fields.get("shelf") else None
        manifest = cls(
            Settings(**_with_tuples(fields["settings"])),
            fields["next_id"],
            fields.get("series_count", 0),
            {name: tuple(RunRecord(Blob(*blob), rows) for blob, rows in runs) for name, runs in tables.items()},
            tuple(CataloguePage(first_id, Blob(*blob), number) for first_id, blob, number in fields["catalogue"]),
            SegmentList(map(SegmentRecord.from_json, fields["segments"]), root, store),
            tuple(Blob(*blob) for blob in fields["marks"]),
            fields["attachment"] and Attachment(**fields["attachment"]).with_blobs(Blob._make),
            tuple(map(GlobalRecord.from_json, fields.get("global_runs", ()))),
        )
        vars(manifest).update(format=document["format"], content=content)
        return manifest


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def _checksum(index: str) -> str:
    return xxhash.xxh3_64_hexdigest(index.encode())


def load_manifest(store: Store) -> Manifest:
    return Manifest.from_bytes(read_manifest(store), store)


def read_manifest(store: Store) -> bytes:
    content = store.read_manifest()
    if content is None:
        remedy = "Check the location, or make one with 'build'."
        if Path(store.location).is_file():
            remedy = "That is a file, and an index is a folder. Make one from it with 'lumberyard build FOLDER FILE'."
        raise LocationError(f"There is no index at {store.location}. {remedy}")
    return content


def _verified(content: bytes, store: Store) -> dict[str, Any]:
    """Return the manifest's parsed JSON, after checking its format version and its checksum."""
    try:
        document = json.loads(content)
        if document["format"] > FORMAT:
            raise LocationError(
                f"{store.manifest_name} has format {document['format']}, and this version of Lumberyard reads "
                f"up to format {FORMAT}. Upgrade Lumberyard."
            )
        if document["format"] < 1 or document["checksum"] != _checksum(json.dumps(document["index"])):
            raise ValueError("it fails its checksum")
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(store.location, f"{store.manifest_name} is damaged ({error})") from error
    return document
