"""What a genome index stores beside its walks: the text, its sorted k-mers, and an RMI of those.

The *text* is all records end to end. The RMI knows the first key of each block of keys, so it names the pages to fetch,
and about how often a k-mer occurs, before any of them is read.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard.domains.genome.alphabets import ALPHABETS, Alphabet
from lumberyard.domains.genome.kmers import sorted_keys
from lumberyard.index import Index
from lumberyard.learned.rmi import RMI
from lumberyard.learned.saving import nest, unnest
from lumberyard.toolkit import Attached, pack, unpack

KIND = "genome"
_LEAST_BLOCK = 64  # keys
_MOST_BLOCKS = 1 << 20


def describe_reference(
    text: Bytes, edges: Ints, alphabet: Alphabet
) -> tuple[dict[str, Any], dict[str, Iterable[Array]]]:
    """Return the details and the arrays to attach to the index. Record i is `text[edges[i] : edges[i + 1]]`."""
    block = max(_LEAST_BLOCK, len(text) // _MOST_BLOCKS)
    first_keys = []

    def kmers() -> Iterator[Ints]:
        done = 0
        for keys in sorted_keys(text, alphabet):
            first_keys.append(keys[-done % block :: block].copy())
            done += len(keys)
            yield keys

    def directory() -> Iterator[Bytes]:  # a generator, so that it runs once the k-mers are written
        yield pack({"edges": edges, **nest("rmi", RMI(np.concatenate(first_keys)).to_arrays())})

    return {"alphabet": alphabet.name, "block": block}, {"text": [text], "kmers": kmers(), "directory": directory()}


class Reference:
    def __init__(self, index: Index) -> None:
        self.attached = attached = Attached(index, KIND)
        self.alphabet = ALPHABETS[attached.details["alphabet"]]
        self.block: int = attached.details["block"]
        directory = unpack(attached.read("directory"))
        self.edges: list[int] = directory["edges"].tolist()
        self.size = self.edges[-1]
        self.records = len(self.edges) - 1
        self.longest_record = int(np.diff(directory["edges"]).max())
        self.name_of = cache(attached.series_name)
        self.rmi = RMI.from_arrays(unnest("rmi", directory))
        self.text = attached.array("text", np.uint8)
        self.keys = attached.array("kmers", np.int64)
        self.view = self.text.values.data  # quicker to slice than an array

    def fetch_text(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, stop) ranges in one round trip."""
        if not self.text.is_fetched and (pairs := list(ranges)):
            self.text.fetch(*np.array(pairs).T)

    def record_at(self, position: int) -> int:
        return bisect_right(self.edges, position) - 1
