"""Which worker owns which segment, and runs on which node. Moves cost fetches, so they are made only to even loads."""

import heapq
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat

from lumberyard.store.manifest import SegmentRecord
from lumberyard.store.shelves import SegmentList

Sizes = Mapping[str, int]  # of segments, by their keys

_TOLERANCE = 0.1  # of the mean load. A smaller difference is not worth fetching a segment again.


class Shares:
    """One state's segments, dealt out. It shares the dealing of its shelved ones with the states that have the same."""

    def __init__(self, records: SegmentList, workers: int, earlier: "Shares | None" = None) -> None:
        self._records = records
        if earlier and len(earlier._loads) == workers and records.has_shelves_of(earlier._records):
            self._shelved: list[tuple[str, ...]] = earlier._shelved
            self._loads: list[int] = earlier._loads
            self._shelved_sizes: Sizes = earlier._shelved_sizes
            self._shelved_owners: Mapping[str, int] = earlier._shelved_owners
        else:
            self._shelved_sizes = _sizes_of(records[: len(records) - len(records.recent)])
            self._shelved = [*map(tuple, assigned(self._shelved_sizes, earlier.keys if earlier else [], workers))]
            self._loads = [sum(map(self._shelved_sizes.__getitem__, keys)) for keys in self._shelved]
            self._shelved_owners = _owners_in(self._shelved)
        recent_sizes = _sizes_of(records.recent)
        self._recent: list[list[str]] = assigned(recent_sizes, earlier._recent if earlier else [], workers, self._loads)
        self.sizes: Sizes = ChainMap(recent_sizes, self._shelved_sizes)  # type: ignore[arg-type]
        self.owners: Mapping[str, int] = ChainMap(_owners_in(self._recent), self._shelved_owners)  # type: ignore[arg-type]

    @cached_property
    def keys(self) -> list[tuple[str, ...]]:
        """The segments of each worker."""
        return [shelved + tuple(recent) for shelved, recent in zip(self._shelved, self._recent, strict=True)]

    def among(self, keys: Iterable[str]) -> list[tuple[str, ...]]:
        """Return those of these segments that each worker has."""
        shares = [list[str]() for _ in self._loads]
        for key in keys:
            shares[self.owners[key]].append(key)
        return [*map(tuple, shares)]


def _sizes_of(records: Iterable[SegmentRecord]) -> dict[str, int]:
    return {record.samples.key: record.length for record in records}


def _owners_in(shares: Sequence[Sequence[str]]) -> dict[str, int]:
    return {key: worker for worker, keys in enumerate(shares) for key in keys}


def dealt(sizes: Sizes, earlier: Sequence[Sequence[str]], other_loads: Sequence[int] = ()) -> list[list[str]]:
    """Return each worker's segments: its earlier ones that still exist, and new ones for those that have least."""
    shares = [[key for key in share if key in sizes] for share in earlier]
    loads = [(load, worker) for worker, load in enumerate(_loads_of(shares, sizes, other_loads))]
    heapq.heapify(loads)
    owned = {key for share in shares for key in share}
    for key in sorted((key for key in sizes if key not in owned), key=lambda key: -sizes[key]):
        load, worker = loads[0]
        shares[worker].append(key)
        heapq.heapreplace(loads, (load + sizes[key], worker))
    return shares


def assigned(
    sizes: Sizes, earlier: Sequence[Sequence[str]], workers: int, other_loads: Sequence[int] = ()
) -> list[list[str]]:
    """Return the segments of each of so many workers, evened out by as few moves as it takes.

    Each may have another load besides, which stays.
    """
    shares = dealt(sizes, [*earlier[:workers], *[()] * (workers - len(earlier))], other_loads)
    loads = _loads_of(shares, sizes, other_loads)
    while True:
        busiest = loads.index(max(loads))
        idlest = loads.index(min(loads))
        gap = loads[busiest] - loads[idlest]
        movable = [key for key in shares[busiest] if 0 < sizes[key] <= gap * 2 / 3]
        if not movable or gap <= _TOLERANCE * sum(loads) / workers:
            return shares
        key = max(movable, key=sizes.__getitem__)
        shares[busiest].remove(key)
        shares[idlest].append(key)
        loads[busiest] -= sizes[key]
        loads[idlest] += sizes[key]


def _loads_of(shares: Sequence[Sequence[str]], sizes: Sizes, other_loads: Sequence[int]) -> list[int]:
    return [sum(map(sizes.__getitem__, share), other) for share, other in zip(shares, chain(other_loads, repeat(0)))]  # noqa: B905


def placed(current: Sequence[str], count: int, nodes: Sequence[str]) -> dict[int, str]:
    """Return a node for each worker that is new, or must move so that no node has two more than another.

    `current` has the node of each worker so far. Those on a node that is gone are left for Ray to restart.
    """
    by_node = {node: [number for number, own in enumerate(current[:count]) if own == node] for node in nodes}
    waiting = list(range(len(current), count))
    moves: dict[int, str] = {}
    while True:
        emptiest = min(nodes, key=lambda node: len(by_node[node]))
        fullest = max(by_node.values(), key=len)
        if not waiting and len(fullest) - len(by_node[emptiest]) < 2:
            return moves
        number = waiting.pop(0) if waiting else fullest.pop()
        by_node[emptiest].append(number)
        moves[number] = emptiest
