"""Building trees on the executors.

One task for each tree takes a sample, and fits the basis and the regions' borders to it. Each slab is then encoded, its
codes are shuffled by region, and each region is built and written where it lands.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.progress import Progress
from lumberyard.encoding.basis import Basis
from lumberyard.encoding.codes import Entries
from lumberyard.snapshot.segment import Segment
from lumberyard.spark import tasks
from lumberyard.store import Blob, Traffic
from lumberyard.store.base import Part
from lumberyard.store.manifest import SegmentRecord, Settings
from lumberyard.tree.layout import EntrySpec
from lumberyard.tree.regions import Plan, Region, Router, build_region, last_pages, plan_tree
from lumberyard.write.blobs.trees import basis_for, encoded, entry_positions
from lumberyard.write.transaction import new_key

_SAMPLED_A_REGION = 256
_REGIONS_A_TASK = 12
# In the shuffle, entries have the key `tree * _TREE + region`, and the sizes of a tree's roots have `-1 - tree`.
_TREE = 1 << 16

_Share = tuple[int, Array, Entries]  # a slab's position, and the roots and entries that it has for one region


class _Tree(NamedTuple):
    address: str
    settings: Settings
    record: SegmentRecord
    window: int
    key: str

    @property
    def entry_spec(self) -> EntrySpec:
        return EntrySpec.of(self.window, self.settings.whole)

    def segment(self) -> Segment:
        return Segment(tasks.store_in_task(self.address), self.record, self.settings)


def write_trees_on_cluster(
    spark: Any, address: str, settings: Settings, segments: Sequence[tuple[SegmentRecord, tuple[int, ...], list[int]]]
) -> list[dict[int, Blob]]:
    """Return each segment's trees by window. A segment is given with its windows and the borders of its slabs."""
    wanted = [(number, window) for number, (_, windows, _) in enumerate(segments) for window in windows]
    trees = [
        _Tree(address, settings, segments[number][0], window, new_key(f"tree{window}")) for number, window in wanted
    ]
    fits = tasks.spread(spark, [(tree,) for tree in trees]).map(tasks.as_task(_fit)).collect()
    slabs = [
        (number, trees[number], *fit, *slab)
        for number, fit in enumerate(fits)
        if fit
        for slab in pairwise(segments[wanted[number][0]][2])
    ]
    regions = sum(len(router.plan.borders) - 1 for _, router in filter(None, fits))
    partitions = max(min(max(regions // _REGIONS_A_TASK, spark.sparkContext.defaultParallelism), regions), 1)
    codes = tasks.spread(spark, slabs).flatMap(tasks.as_task(_encode))
    shuffled = tasks.gathered(codes, partitions + 1, lambda key: partitions if key < 0 else key % partitions)
    # The roots' sizes have a partition of their own, which is read first. The next job finds the shuffle done.
    sizes = spark.sparkContext.runJob(shuffled, _root_sizes, [partitions])
    plans = {number: fits[number][1].with_sizes(root_sizes) for number, root_sizes in sizes}

    def build(key: int, shares: list[_Share]) -> list[tuple[int, tuple[int, Region, Part]]]:
        if key < 0:
            return []
        number, region = divmod(key, _TREE)
        return [(number, (region, *_build(trees[number], fits[number][0], plans[number], region, shares)))]

    def finish(number: int, built: list[tuple[int, Region, Part]]) -> tuple[int, Blob]:
        tasks.check_complete(len(built), len(plans[number].borders) - 1)
        _, regions, parts = zip(*sorted(built, key=lambda item: item[0]), strict=True)
        rest = last_pages(plans[number], regions, fits[number][0])
        return number, tasks.store_in_task(address).join(trees[number].key, parts, rest)

    blobs = tasks.gathered(shuffled.flatMap(tasks.as_task(build)), len(trees)).map(tasks.as_task(finish)).collect()
    by_segment: list[dict[int, Blob]] = [{} for _ in segments]
    for number, blob in sorted(blobs):
        segment, window = wanted[number]
        by_segment[segment][window] = blob
    return by_segment


def _root_sizes(shuffled: Iterable[tuple[int, list[Ints]]]) -> list[tuple[int, Ints]]:
    return [(-1 - key, np.sum(parts, axis=0)) for key, parts in shuffled]


def _fit(tree: _Tree) -> tuple[Basis, Router] | None:
    """Return a tree's basis and the router to its regions, both fitted to a sample. None means it has no entries."""
    segment = tree.segment()
    settings = tree.settings
    positions = entry_positions(segment.spans(Traffic()), tree.entry_spec, settings.whole)
    if not len(positions):
        return None
    basis = basis_for(segment.column, positions, tree.window, settings)
    count = min(-(-len(positions) // settings.region_entries) * _SAMPLED_A_REGION, len(positions))
    sampled = np.sort(np.random.default_rng(1).choice(positions, count, replace=False))
    segment.column.require_each(sampled, tree.entry_spec.length, Traffic())
    entries, kept = encoded(segment.column, sampled, basis, Progress())
    order = kept if len(kept) else np.arange(1)  # with nothing to go by, all goes to one root
    share = count / len(positions)
    plan = plan_tree(entries.symbols, order, basis, settings.leaf_entries, settings.region_entries, share)
    return basis, Router.of(plan, sampled[order])


def _encode(
    number: int, tree: _Tree, basis: Basis, router: Router, first: int, stop: int
) -> list[tuple[int, _Share | Ints]]:
    """Return the entries that start in one slab, by region, and then how many entries each root gets."""
    segment = tree.segment()
    end = min(stop + tree.entry_spec.length - 1, tree.record.length)
    spans = segment.spans(Traffic())
    starts, stops = (ends.clip(first, end) for ends in (spans.positions, spans.positions + spans.lengths))
    slab_spans = spans._replace(positions=starts, lengths=stops - starts)
    positions = entry_positions(slab_spans, tree.entry_spec, tree.settings.whole)
    segment.column.require(first, stop if tree.settings.whole else end, Traffic())
    entries, kept = encoded(segment.column, positions, basis, Progress())
    roots = router.roots_of(entries)[kept].astype(np.min_scalar_type(router.plan.borders[-1]))
    shares = [
        (number * _TREE + region, share) for region, share in _by_region(router.plan, first, roots, entries, kept)
    ]
    return [*shares, (-1 - number, np.bincount(roots, minlength=router.plan.borders[-1]))]


def _by_region(plan: Plan, first: int, roots: Array, entries: Entries, kept: Ints) -> Iterator[tuple[int, _Share]]:
    order = roots.argsort(kind="stable")
    for region, (start, stop) in enumerate(pairwise(roots[order].searchsorted(plan.borders))):
        if stop > start:
            yield region, (first, roots[order[start:stop]], entries.select(kept[order[start:stop]]))


def _build(tree: _Tree, basis: Basis, plan: Plan, number: int, shares: list[_Share]) -> tuple[Region, Part]:
    """Build and write one region. Its shares are sorted first, so that a task that runs twice writes the same bytes."""
    tasks.check_complete(sum(len(roots) for _, roots, _ in shares), int(np.diff(plan.region_edges)[number]))
    _, roots, parts = zip(*sorted(shares, key=lambda share: share[0]), strict=True)
    entries = Entries._make(map(np.concatenate, zip(*parts, strict=True)))
    order = np.concatenate(roots).argsort(kind="stable")
    region, pages = build_region(plan, number, entries.select(order), basis, tree.settings.leaf_entries)
    return region, tasks.store_in_task(tree.address).write_part(tree.key, 0, pages)
