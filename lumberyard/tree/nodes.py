"""Nodes as pages. Each is named by its region and its word, which a store such as HBase makes its row's key."""

from collections.abc import Iterator, Sequence

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.encoding.basis import WORD_LENGTH
from lumberyard.store import NamedPage
from lumberyard.tree.layout import LEAF, Nodes

ABOVE_REGIONS = 0xFFFF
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
    """A second child is the first node that starts where the first child stops."""
    return np.searchsorted(nodes.starts, np.roll(nodes.stops, -1))


def to_records(nodes: Nodes) -> Bytes:
    records = np.empty(len(nodes.starts), _RECORD)
    for name, column in nodes._asdict().items():
        records[name] = column
    return records.view(np.uint8).reshape(-1, _RECORD.itemsize)


def from_records(parts: Sequence[Bytes]) -> Nodes:
    """From records in any order."""
    records = np.concatenate(parts).view(_RECORD)
    records = records[np.lexsort((records["depths"], records["starts"]))]
    return Nodes._make(records[name].copy() for name in Nodes._fields)


def inner_pages(nodes: Nodes, region: int, parents: Ints) -> Iterator[NamedPage]:
    """An inner node's page holds the records of its two children."""
    records = to_records(nodes)
    contents = np.hstack([records[parents + 1], records[second_children(nodes)[parents]]])
    return map(NamedPage, names_of(nodes, region, parents), contents)


def names_of(nodes: Nodes, region: int, chosen: Ints) -> list[bytes]:
    """Below a paged node several may have one word, so a name also has the node's number in its region."""
    names = np.zeros(len(chosen), _NAME)
    bits = nodes.bits[chosen]
    names["region"] = region
    names["bits"] = bits[:, ::2] << 4 | bits[:, 1::2]
    names["symbols"] = nodes.symbols[chosen] & (0xFF00 >> bits.astype(np.uint16))
    names["number"] = chosen
    names["kind"] = np.where(nodes.letters[chosen] == LEAF, b"/L", b"/N")
    return names.view(f"V{_NAME.itemsize}").tolist()
