"""The manifest: the one mutable thing in an index. It names every blob, and carries the format's version."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import xxhash

from lumberyard.errors import DamagedIndexError, LocationError
from lumberyard.store.base import Blob, Store

FORMAT = 1


@dataclass(frozen=True)
class Settings:
    """What every segment of an index is built with. Only tests have a reason to change the sizes."""

    windows: tuple[int, ...]
    whole: bool = False
    basis: str = "fitted"
    page_bytes: int = 1 << 14
    leaf_entries: int = 512
    region_entries: int = 1 << 17
    segment_samples: int = 1 << 26
    catalogue_page_entries: int = 4096


@dataclass(frozen=True)
class SegmentRecord:
    dtype: str
    length: int  # samples
    series: tuple[int, int]  # the lowest id in it, and the highest plus one
    reach: int  # the highest sample number in any of its series, plus one
    samples: Blob
    summaries: Blob
    trees: dict[int, Blob]  # by window length

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "SegmentRecord":
        trees = {int(window): Blob(*blob) for window, blob in fields["trees"].items()}
        blobs = {name: Blob(*fields[name]) for name in ("samples", "summaries")}
        return cls(**{**fields, **blobs, "series": tuple(fields["series"]), "trees": trees})


@dataclass(frozen=True)
class CatalogueRecord:
    blob: Blob
    first_ids: list[int]  # of each page


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    next_id: int = 0
    catalogue: tuple[CatalogueRecord, ...] = ()
    segments: tuple[SegmentRecord, ...] = ()

    def blobs(self) -> Iterator[Blob]:
        yield from (part.blob for part in self.catalogue)
        for segment in self.segments:
            yield from (segment.samples, segment.summaries, *segment.trees.values())

    def to_bytes(self) -> bytes:
        index = asdict(self)
        return json.dumps({"format": FORMAT, "checksum": _checksum(index), "index": index}).encode()

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Manifest":
        return cls(
            Settings(**{**fields["settings"], "windows": tuple(fields["settings"]["windows"])}),
            fields["next_id"],
            tuple(CatalogueRecord(Blob(*part["blob"]), part["first_ids"]) for part in fields["catalogue"]),
            tuple(SegmentRecord.from_json(segment) for segment in fields["segments"]),
        )


def _checksum(index: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(index).encode())


def load_manifest(store: Store) -> Manifest:
    content = store.read_manifest()
    if content is None:
        raise LocationError(f"There is no index at {store.location}. Check the path, or make one with 'build'.")
    try:
        document = json.loads(content)
        if document["format"] > FORMAT:
            raise LocationError(
                f"{store.manifest_name} has format {document['format']}, and this version of Lumberyard reads "
                f"up to format {FORMAT}. Upgrade Lumberyard."
            )
        if document["format"] != FORMAT or document["checksum"] != _checksum(document["index"]):
            raise ValueError("it fails its checksum")
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedIndexError(
            f"{store.manifest_name} is damaged ({error}). Restore the index from a copy, or build it again."
        ) from error
    return Manifest.from_json(document["index"])
