"""What a genome index stores beside its walks: the text, its sorted k-mers, and an RMI of those.

The *text* is all records end to end. The RMI knows the first key of each block of keys, so it names the pages to fetch,
and about how often a k-mer occurs, before any of them is read.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

import numpy as np

from lumberyard.arrays import Bytes, Ints
from lumberyard.domains.genome.alphabets import ALPHABETS, Alphabet
from lumberyard.domains.genome.kmers import sorted_keys
from lumberyard.errors import LocationError
from lumberyard.learned.rmi import RMI
from lumberyard.learned.saving import nest, unnest
from lumberyard.snapshot.column import Column
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Store, Traffic
from lumberyard.store.manifest import Attachment
from lumberyard.store.packing import pack, paginate, unpack
from lumberyard.write.transaction import new_key

_KIND = "genome"
_LEAST_BLOCK, _MOST_BLOCKS = 64, 1 << 20
_DIRECTORY_PAGE_BYTES = 1 << 18
_VERIFIED_AT_ONCE = 1 << 26  # bytes in a folder. Page by page, the first searches would take several times as long.


def write_reference(store: Store, text: Bytes, edges: Ints, alphabet: Alphabet, page_bytes: int) -> Attachment:
    """Record i is `text[edges[i] : edges[i + 1]]`."""
    block, firsts = max(_LEAST_BLOCK, len(text) // _MOST_BLOCKS), []

    def noting_firsts() -> Iterator[Ints]:
        done = 0
        for keys in sorted_keys(text, alphabet):
            firsts.append(keys[-done % block :: block].copy())
            done += len(keys)
            yield keys

    blobs = {
        "text": store.write(new_key("text"), paginate([text], page_bytes)),
        "kmers": store.write(new_key("kmers"), paginate(noting_firsts(), page_bytes)),
    }
    directory = pack({"edges": edges, **nest("rmi", RMI(np.concatenate(firsts)).to_arrays())})
    blobs["directory"] = store.write(new_key("directory"), paginate([directory], _DIRECTORY_PAGE_BYTES))
    return Attachment(_KIND, {"alphabet": alphabet.name, "block": block}, blobs)


class Reference:
    def __init__(self, snapshot: Snapshot) -> None:
        attachment, blobs, page_bytes = snapshot.manifest.attachment, snapshot.attached, snapshot.settings.page_bytes
        if attachment is None or attachment.kind != _KIND:
            raise LocationError(
                f"The index at {snapshot.store.location} holds no genome. Make one with 'lumberyard genome build'."
            )
        self.snapshot = snapshot
        self.alphabet = ALPHABETS[attachment.details["alphabet"]]
        self.block: int = attachment.details["block"]
        blobs["directory"].require_all()
        directory = unpack(blobs["directory"].data)
        self.edges: list[int] = directory["edges"].tolist()
        self.size = self.edges[-1]
        self.records = len(self.edges) - 1
        self.rmi = RMI.from_arrays(unnest("rmi", directory))
        self.text = Column(blobs["text"], np.dtype(np.uint8), self.size, page_bytes)
        self.keys = Column(blobs["kmers"], np.dtype(np.int64), self.size, page_bytes)
        self.view = self.text.values.data  # quicker to slice than an array
        if not snapshot.store.is_remote and self.keys.values.nbytes <= _VERIFIED_AT_ONCE:
            self.text.pages.require_all()
            self.keys.pages.require_all()

    def notice_changes(self) -> None:
        self.text.pages.notice_changes()
        self.keys.pages.notice_changes()

    def fetch_text(self, stretches: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, stop) pairs in one trip."""
        if not self.text.pages.complete and (pairs := list(stretches)):
            starts, stops = np.array(pairs).T
            self.text.require_pieces(starts, stops - starts, Traffic())

    def record_at(self, position: int) -> int:
        return bisect_right(self.edges, position) - 1

    def name_of(self, record: int) -> str:
        return self.snapshot.catalogue.listing_of(record).name
