"""Building trees on the executors.

Tasks fit each basis to a sample, then encode slab by slab. One task for each tree gets the words, grows the tree's
top and cuts it into regions. The codes are shuffled by region, and each region is built and written where it lands.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lumberyard.arrays import Array, Bytes
from lumberyard.encoding.basis import Basis
from lumberyard.encoding.codes import Entries
from lumberyard.lazy import Values
from lumberyard.progress import Progress
from lumberyard.snapshot.segment import Segment
from lumberyard.spark import tasks
from lumberyard.spark.staging import Stage
from lumberyard.store import Blob, Traffic
from lumberyard.store.base import Part
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.tree.layout import Shape
from lumberyard.tree.regions import Plan, Region, build_region, last_pages, plan_tree
from lumberyard.write.transaction import new_key
from lumberyard.write.trees import basis_for, encoded, entry_positions

_REGIONS_A_TASK = 8
_TREE = 1 << 16  # a shuffle's key is its tree's number times this, plus its region's


class _Tree(NamedTuple):
    address: str
    settings: Settings
    record: SegmentRecord
    window: int
    key: str

    @property
    def shape(self) -> Shape:
        return Shape.of(self.window, self.settings.whole)

    def segment(self) -> Segment:
        return Segment(tasks.store_in_task(self.address), self.record, self.settings)


class _Planned(NamedTuple):
    plan: Plan
    roots: dict[int, Values]  # by slab: the number of each entry's root


def write_trees_on_cluster(
    spark: Any, address: str, settings: Settings, segments: Sequence[tuple[SegmentRecord, tuple[int, ...], list[int]]]
) -> list[dict[int, Blob]]:
    """Each segment comes with its windows and the borders of its slabs."""
    from pyspark import StorageLevel

    wanted = [(number, window) for number, (_, windows, _) in enumerate(segments) for window in windows]
    trees = [
        _Tree(address, settings, segments[number][0], window, new_key(f"tree{window}")) for number, window in wanted
    ]
    bases = tasks.spread(spark, [(tree,) for tree in trees]).map(tasks.as_task(_fit)).collect()
    slabs = [
        (number, trees[number], basis, *slab)
        for number, basis in enumerate(bases)
        for slab in pairwise(segments[wanted[number][0]][2] if basis else ())
    ]

    def plan(number: int, words: list[tuple[int, Bytes]]) -> tuple[int, _Planned]:
        return number, _plan(trees[number], bases[number], words)

    def route(number: int, first: int, entries: Entries) -> list[Any]:
        return list(_by_region(number, planned[number].plan, np.asarray(planned[number].roots[first]), first, entries))

    def build(key: int, shares: list[tuple[int, Array, Entries]]) -> tuple[int, tuple[int, Region, Part]]:
        number, region = divmod(key, _TREE)
        return number, (region, *_build(trees[number], bases[number], planned[number].plan, region, shares))

    def finish(number: int, built: list[tuple[int, Region, Part]]) -> tuple[int, Blob]:
        tasks.check_complete(len(built), len(planned[number].plan.borders) - 1)
        _, regions, parts = zip(*sorted(built, key=lambda one: one[0]), strict=True)
        rest = last_pages(planned[number].plan, regions, bases[number])
        return number, tasks.store_in_task(address).join(trees[number].key, parts, rest)

    entries = tasks.spread(spark, slabs).flatMap(tasks.as_task(_encode)).persist(StorageLevel.DISK_ONLY)
    try:
        words = entries.map(lambda one: (one[0], (one[1], one[2].symbols)))
        planned = dict(tasks.gathered(words, len(trees)).map(tasks.as_task(plan)).collect())
        regions = sum(len(one.plan.borders) - 1 for one in planned.values())
        partitions = min(max(regions // _REGIONS_A_TASK, spark.sparkContext.defaultParallelism), regions)
        built = tasks.gathered(entries.flatMap(tasks.as_task(route)), partitions).map(tasks.as_task(build))
        blobs = tasks.gathered(built, len(trees)).map(tasks.as_task(finish)).collect()
    finally:
        entries.unpersist()
    found: list[dict[int, Blob]] = [{} for _ in segments]
    for number, blob in sorted(blobs):
        found[wanted[number][0]][wanted[number][1]] = blob
    return found


def _fit(tree: _Tree) -> Basis | None:
    segment = tree.segment()
    positions = entry_positions(segment.spans(Traffic()), tree.shape, tree.settings.whole)
    return basis_for(segment.column, positions, tree.window, tree.settings) if len(positions) else None


def _encode(number: int, tree: _Tree, basis: Basis, first: int, stop: int) -> list[tuple[int, int, Entries]]:
    """The entries that start in one slab, if it has any."""
    segment, end = tree.segment(), min(stop + tree.shape.length - 1, tree.record.length)
    spans = segment.spans(Traffic())
    starts, stops = (ends.clip(first, end) for ends in (spans.positions, spans.positions + spans.lengths))
    positions = entry_positions(
        spans._replace(positions=starts, lengths=stops - starts), tree.shape, tree.settings.whole
    )
    segment.column.require(first, stop if tree.settings.whole else end, Traffic())
    entries, kept = encoded(segment.column, positions, basis, Progress())
    return [(number, first, entries if len(kept) == len(positions) else entries.select(kept))] if len(kept) else []


def _plan(tree: _Tree, basis: Basis, words: list[tuple[int, Bytes]]) -> _Planned:
    firsts, parts = zip(*sorted(words, key=lambda one: one[0]), strict=True)
    symbols, stage = np.concatenate(parts), Stage(tree.address)
    order = np.arange(len(symbols))
    plan = plan_tree(symbols, order, basis, tree.settings.leaf_entries, tree.settings.region_entries)
    sizes = (plan.top.stops - plan.top.starts)[plan.roots]
    roots = np.empty(len(order), np.min_scalar_type(len(sizes)))
    roots[order] = np.arange(len(sizes), dtype=roots.dtype).repeat(sizes)
    staged = [stage.keep(own) for own in np.split(roots, np.cumsum([len(part) for part in parts[:-1]], dtype=int))]
    stage.flush()
    return _Planned(plan, dict(zip(firsts, staged, strict=True)))


def _by_region(number: int, plan: Plan, roots: Array, first: int, entries: Entries) -> Iterator[Any]:
    order = roots.argsort(kind="stable")
    for region, (start, stop) in enumerate(pairwise(roots[order].searchsorted(plan.borders))):
        if stop > start:
            yield number * _TREE + region, (first, roots[order[start:stop]], entries.select(order[start:stop]))


def _build(
    tree: _Tree, basis: Basis, plan: Plan, number: int, shares: list[tuple[int, Array, Entries]]
) -> tuple[Region, Part]:
    """The shares are put in order first, so that a task that runs twice writes the same bytes."""
    tasks.check_complete(sum(len(roots) for _, roots, _ in shares), int(np.diff(plan.region_edges)[number]))
    _, roots, parts = zip(*sorted(shares, key=lambda share: share[0]), strict=True)
    entries = Entries._make(map(np.concatenate, zip(*parts, strict=True))).select(
        np.concatenate(roots).argsort(kind="stable")
    )
    region, pages = build_region(plan, number, entries, basis, tree.settings.leaf_entries)
    return region, tasks.store_in_task(tree.address).write_part(tree.key, 0, pages)
