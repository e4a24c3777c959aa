"""Storing nodes as pages. A page is named by its node's region and word, and the HBase store makes that a row key.

A region is a part of a tree (see `regions.py`). It has nothing to do with an HBase region.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.encoding.basis import WORD_LENGTH
from lumberyard.store import NamedPage
from lumberyard.tree.layout import LEAF, Nodes

ABOVE_REGIONS = 0xFFFF  # the region number of the nodes at the top of a tree
_RECORD = np.dtype(
    [(name, "<i8") for name in Nodes._fields[:4]] + [(name, "u1", WORD_LENGTH) for name in Nodes._fields[4:]]
)
_NAME = np.dtype(
    [
        ("region", ">u2"),
        ("bits", "u1", WORD_LENGTH // 2),
        ("symbols", "u1", WORD_LENGTH),
        ("number", ">u4"),
        ("kind", "S2"),
    ]
)


def second_children(nodes: Nodes) -> Ints:
    """Return each inner node's second child, which is the first node that starts where the first child stops."""
    return np.searchsorted(nodes.starts, np.roll(nodes.stops, -1))


def to_records(nodes: Nodes) -> Bytes:
    """Return a row of bytes for each node."""
    records = np.empty(len(nodes.starts), _RECORD)
    for name, column in nodes._asdict().items():
        records[name] = column
    return records.view(np.uint8).reshape(-1, _RECORD.itemsize)


def from_records(parts: Sequence[Bytes]) -> Nodes:
    """Return the nodes in preorder, given their records in any order."""
    records = np.concatenate(parts).view(_RECORD)
    records = records[np.lexsort((records["depths"], records["starts"]))]
    return Nodes._make(records[name].copy() for name in Nodes._fields)


def inner_pages(nodes: Nodes, region: int, parents: Ints) -> Iterator[NamedPage]:
    """Return a page for each of the `parents`, which holds the records of its two children."""
    records = to_records(nodes)
    contents = np.hstack([records[parents + 1], records[second_children(nodes)[parents]]])
    return map(NamedPage, names_of(nodes, region, parents), contents)


def names_of(nodes: Nodes, region: int, chosen: Ints) -> list[bytes]:
    """Return the page names of the chosen nodes.

    Several nodes below a paged node may have the same word, so a name also has the node's number in its region.
    """
    names = np.zeros(len(chosen), _NAME)
    bits = nodes.bits[chosen]
    names["region"] = region
    names["bits"] = bits[:, ::2] << 4 | bits[:, 1::2]
    names["symbols"] = nodes.symbols[chosen] & (0xFF00 >> bits.astype(np.uint16))
    names["number"] = chosen
    names["kind"] = np.where(nodes.letters[chosen] == LEAF, b"/L", b"/N")
    return names.view(f"V{_NAME.itemsize}").tolist()
