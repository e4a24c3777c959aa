"""The manifest's entry for a run of the global index. Its fields' names are part of the stored format."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lumberyard.store.pages import Blob

BLOB_KINDS = ("top-", "starts-", "volume-")  # how the keys of a run's blobs begin


class Level(NamedTuple):
    """What held-out queries found in a run, and read of it, under three margins."""

    k: int
    recall: float
    regions: float  # this field and the next two are the margins
    leaves: float
    candidates: float
    codes: int  # that a query read, on average


@dataclass(frozen=True)
class GlobalRecord:
    window: int
    entries: int
    top: Blob
    starts: Blob  # of the windows that it still covers. A removal replaces this blob, and no other.
    volumes: tuple[Blob, ...]
    levels: tuple[Level, ...] = ()  # by k, and then by recall

    def blobs(self) -> tuple[Blob, ...]:
        return self.top, self.starts, *self.volumes

    def with_blobs(self, convert: Callable[[Any], Blob]) -> "GlobalRecord":
        volumes = tuple(map(convert, self.volumes))
        return replace(self, top=convert(self.top), starts=convert(self.starts), volumes=volumes)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "GlobalRecord":
        return cls(**{**fields, "levels": tuple(map(Level._make, fields["levels"]))}).with_blobs(Blob._make)
