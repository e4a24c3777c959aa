"""Building one run of the global index, in bounded memory. Threads run these tasks, and so does Spark.

1. `plan_run` fits the basis and the regions' model to a sample.
2. `encode_chunk` encodes some entries, and spills them into a blob with a page for each region.
3. `write_volume` gathers some regions from all spills, divides them into leaves, and stores those.

A task's result depends only on its arguments, so it may run twice.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lumberyard._util import intervals
from lumberyard._util.arrays import Array, Bytes, Codes, Ints
from lumberyard._util.progress import Progress
from lumberyard._util.threads import CORES, Starmap, parallel_map
from lumberyard.compiled.samples import copy_as_samples
from lumberyard.encoding.basis import TIER, UNIT, WORD_LENGTH, Basis, fit_basis
from lumberyard.encoding.codes import Entries, encode
from lumberyard.global_index.leaves import pack_directory, points_of, region_pages
from lumberyard.global_index.numbering import Numbering, Shape, pack_starts
from lumberyard.global_index.top import Model, as_stored, pack_top
from lumberyard.learned.regions import RegionModel, divide
from lumberyard.snapshot.samples import read_ranges
from lumberyard.snapshot.snapshot import Snapshot
from lumberyard.store import Blob, Store, Traffic
from lumberyard.store.global_record import GlobalRecord
from lumberyard.store.manifest import Manifest
from lumberyard.store.pages import require_together
from lumberyard.tree.layout import LEAF
from lumberyard.tree.splitting import grow
from lumberyard.write.transaction import new_key

CHUNK_ENTRIES = 1 << 20  # a task holds about this many entries at once...
_CHUNK_SAMPLES = 1 << 25  # ...and no more samples than this
_VOLUME_ENTRIES = 1 << 22
_MOST_VOLUMES = 64
_ENTRIES_A_TASK = 4096
_FITTED_WINDOWS = 4096  # a basis is fitted to no more windows than this...
_FITTED_SAMPLES = 1 << 22  # ...and to no more samples than this
_BURST = 8  # entries of the model's sample that lie end to end, so that they share their pages


class Design(NamedTuple):
    """How entries are grouped. Only benchmarks have a reason to change it."""

    train: Callable[[Array, int], Model] = RegionModel.train  # given a sample of points, and the number of regions
    divide: Callable[[Array, int], Array] = divide  # returns each point's cell, given the number of cells
    cell_entries: int = 192  # on average
    leaf_entries: int = 320  # at most


class Plan(NamedTuple):
    """What all tasks of one run share."""

    manifest: Manifest
    shape: Shape
    numbering: Numbering
    basis: Basis
    model: Model
    regions: int
    design: Design


def build_run(
    snapshot: Snapshot, scratch: Store, shape: Shape, starts: Ints, design: Design, starmap: Starmap, progress: Progress
) -> GlobalRecord | None:
    """Write a run for the windows at these global offsets, and return its record, which has no calibration yet.

    Return None if all of them are flat or miss a sample. The progress advances by twice the number of entries.
    """
    store = snapshot.store
    plan = plan_run(snapshot, shape, Numbering(starts, shape), design)
    count = plan.numbering.count
    size = max(min(CHUNK_ENTRIES, _CHUNK_SAMPLES // (shape.window if shape.whole else 1)), 1)
    chunks = [range(first, min(first + size, count)) for first in range(0, count, size)]
    spills = list(starmap(encode_chunk, [(store, scratch, plan, chunk, progress) for chunk in chunks]))
    entries = sum(blob.size for blob in spills) // _spilled(plan).itemsize
    if not entries:
        return None

    volume_count = min(-(-entries // _VOLUME_ENTRIES), _MOST_VOLUMES, plan.regions)
    edges = (np.arange(volume_count + 1) * plan.regions // volume_count).tolist()
    calls = [(store, scratch, plan, spills, range(*ends), progress) for ends in pairwise(edges)]
    volumes, sizes = zip(*starmap(write_volume, calls), strict=True)
    regions = np.column_stack([np.arange(volume_count).repeat(np.diff(edges)), np.concatenate(sizes)])
    packed_starts = pack_starts(starts, snapshot.series_spacing)
    top = store.write(new_key("top"), [pack_top(plan.basis, plan.model, packed_starts, regions)])
    return GlobalRecord(shape.window, entries, top, store.write(new_key("starts"), [packed_starts]), volumes)


def plan_run(snapshot: Snapshot, shape: Shape, numbering: Numbering, design: Design) -> Plan:
    random = np.random.default_rng(0)
    entry_spec = shape.entry_spec
    count = numbering.count
    fitted = np.unique(random.integers(count, size=min(_FITTED_WINDOWS, max(_FITTED_SAMPLES // shape.window, 1))))
    ranges = numbering.offsets_of(fitted)[:, None] + np.array([0, entry_spec.length])
    examples = read_ranges(Snapshot(snapshot.store, snapshot.manifest), ranges, Traffic()).reshape(len(fitted), -1)
    basis = as_stored(fit_basis(examples, "fitted", entry_spec.tiers))

    # A search reads several directories but the top only once, so there are more regions than cells in each.
    regions = math.ceil(2 * math.sqrt(count / design.cell_entries))
    sample_size = RegionModel.sample_size(regions)
    bursts = random.integers(count, size=(-(-sample_size // _BURST), 1))
    spacing = 1 if shape.whole else entry_spec.length // entry_spec.stride
    sampled = np.unique((bursts + spacing * np.arange(_BURST)) % count)
    batches = np.array_split(sampled, min(-(-len(sampled) * shape.window // (_CHUNK_SAMPLES // 4)), len(sampled)))
    codes = np.concatenate(
        [_encoded(snapshot.store, snapshot.manifest, numbering.offsets_of(batch), basis)[0] for batch in batches]
    )
    points = points_of(codes if len(codes) else np.zeros((1, len(basis.steps)), np.int8), basis)
    return Plan(snapshot.manifest, shape, numbering, basis, design.train(points, regions), regions, design)


def encode_chunk(store: Store, scratch: Store, plan: Plan, chunk: range, progress: Progress) -> Blob:
    """Encode the entries with these numbers, and return a blob of the scratch store with each region's in a page."""
    offsets = plan.numbering.offsets_of(np.arange(chunk.start, chunk.stop))
    codes, rows = _encoded(store, plan.manifest, offsets, plan.basis)

    def assign(first: int) -> Array:
        return plan.model.assign(points_of(codes[first : first + 4 * _ENTRIES_A_TASK], plan.basis))

    assigned = parallel_map(assign, range(0, len(codes), 4 * _ENTRIES_A_TASK))
    regions = np.concatenate([rows[:0], *assigned]).astype(np.uint16)  # which NumPy sorts by radix
    order = regions.argsort(kind="stable")
    spilled = np.empty(len(order), _spilled(plan))
    spilled["code"] = codes.take(order, axis=0)
    spilled["number"] = chunk.start + rows[order]
    pages = np.split(
        spilled.view(np.uint8), np.bincount(regions, minlength=plan.regions).cumsum()[:-1] * spilled.itemsize
    )
    progress.advance(len(chunk))
    return scratch.write(new_key("spill"), pages)


def write_volume(
    store: Store, scratch: Store, plan: Plan, spills: Sequence[Blob], regions: range, progress: Progress
) -> tuple[Blob, Ints]:
    """Store some regions. Return their blob, and a row for each with its number of leaves and their bytes."""
    sizes = []
    at_once = max(CHUNK_ENTRIES * plan.regions // plan.numbering.count, CORES)

    def pages() -> Iterator[Bytes]:
        for first in range(0, len(regions), at_once):
            batch = regions[first : first + at_once]
            opened = [scratch.open(blob) for blob in spills]  # anew, so that the pages before are let go
            require_together([(spill, slice(batch.start, batch.stop)) for spill in opened], Traffic())
            gathered = [[spill.data[spill.edges[one] : spill.edges[one + 1]] for spill in opened] for one in batch]
            for own in parallel_map(lambda parts: _region_pages(plan, parts), gathered):
                sizes.append((len(own[:-1]), sum(map(len, own[:-1]))))
                yield from own
            progress.advance(len(batch) * plan.numbering.count / plan.regions)
        yield np.zeros(1, np.uint8)  # so that even a volume of empty regions has a page

    return store.write(new_key("volume"), pages()), np.array(sizes)


def _spilled(plan: Plan) -> np.dtype[np.void]:
    return np.dtype([("code", np.int8, len(plan.basis.steps)), ("number", np.uint32)])


def _encoded(store: Store, manifest: Manifest, offsets: Ints, basis: Basis) -> tuple[Codes, Ints]:
    """Return the codes of the entries at these sorted global offsets, and their rows, without the flat and missing."""
    ranges = intervals.union(offsets[:, None] + np.array([0, len(basis.vectors)]))
    samples = copy_as_samples(read_ranges(Snapshot(store, manifest), ranges, Traffic()))  # which keeps no pages
    sizes = ranges[:, 1] - ranges[:, 0]
    shifts = ranges[:, 0] - (sizes.cumsum() - sizes)
    positions = offsets - shifts[ranges[:, 0].searchsorted(offsets, "right") - 1]
    entries = Entries.empty(positions, len(basis.steps) // TIER)

    def encode_from(first: int) -> Ints:
        part = entries.select(slice(first, first + _ENTRIES_A_TASK))
        rows = encode(samples, basis, part)
        return first + rows[np.take(part.codes.view(np.int64).any(axis=1), rows)]

    rows = np.concatenate(parallel_map(encode_from, range(0, len(positions), _ENTRIES_A_TASK)))
    return (entries.codes if len(rows) == len(positions) else entries.codes[rows]), rows


def _region_pages(plan: Plan, parts: Sequence[Bytes]) -> list[Bytes]:
    """Return the leaves and then the directory of a region, given its page of each spill. An empty one has neither."""
    dtype = _spilled(plan)
    # Equal entries all go to one region, so it may be of any size. Such a one is divided a part at a time.
    batch_numbers = np.cumsum([len(part) for part in parts]) // (CHUNK_ENTRIES * dtype.itemsize)
    leaves, sizes, centres = [], [], []
    for number in np.unique(batch_numbers):
        spilled = np.concatenate([parts[row] for row in np.flatnonzero(batch_numbers == number).tolist()]).view(dtype)
        if len(spilled):
            codes = np.ascontiguousarray(spilled["code"])
            order, edges = _in_leaves(plan, codes)
            pages, own_centres = region_pages(codes, spilled["number"].copy(), order, edges, plan.basis)
            leaves += pages
            sizes.append(np.diff(edges))
            centres.append(own_centres)
    return [*leaves, pack_directory(np.concatenate(sizes), np.concatenate(centres))] if leaves else []


def _in_leaves(plan: Plan, codes: Codes) -> tuple[Ints, Ints]:
    """Divide entries into cells, and grow an iSAX tree in each. Return the entries' order, and the leaves' edges."""
    design = plan.design
    count = round(len(codes) / design.cell_entries)
    cells = design.divide(points_of(codes, plan.basis), count) if count > 1 else np.zeros(len(codes), np.int64)
    order = cells.astype(np.uint16).argsort(kind="stable")
    cell_edges = np.unique(np.cumulative_sum(np.bincount(cells), include_initial=True))
    edges = [cell_edges]
    for cell in np.flatnonzero(np.diff(cell_edges) > design.leaf_entries):  # the others' trees are one leaf
        members = order[cell_edges[cell] : cell_edges[cell + 1]]
        rows = np.arange(len(members))
        words = _words_of(codes[members], plan.basis)
        nodes = grow(words, rows, np.zeros(WORD_LENGTH, np.uint8), plan.basis.breakpoints, design.leaf_entries)
        members[:] = members[rows]
        edges.append(cell_edges[cell] + nodes.starts[nodes.letters == LEAF])
    return order, np.unique(np.concatenate(edges))


def _words_of(codes: Codes, basis: Basis) -> Bytes:
    """Return the iSAX words of the coordinates that these codes stand for."""
    words = np.empty((len(codes), WORD_LENGTH), np.uint8)
    for letter, breakpoints in enumerate(basis.breakpoints):
        column = letter + (letter >= TIER - 1)  # past the first tier's residual
        words[:, letter] = breakpoints.searchsorted(codes[:, column] * (basis.steps[column] * UNIT), "right")
    return words
