"""What the RMI and a learned Bloom filter save a client with nothing cached, against plain structures, on real HBase.

Start one first: hbase_schema/standalone start. Every lookup is made by a newly opened index.
"""

import argparse
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import harness
import numpy as np

import lumberyard
from lumberyard.encoding.basis import fit_basis
from lumberyard.learned import LearnedBloom
from lumberyard.learned.regions import RegionModel
from lumberyard.snapshot.catalogue import schema
from lumberyard.store import Traffic, rmi, store_at, tables
from lumberyard.store.hbase.address import Address
from lumberyard.store.hbase.client import Client
from lumberyard.store.pages import require_together
from lumberyard.store.sections import keys_of
from lumberyard.write.ingest.points import Points

LOCATION = f"{harness.HBASE}/cold_lookups"
SEEKS = f"{harness.HBASE}/cold_seeks"
PAGE = 1024
TREE_DIRECTORY, REGION_DIRECTORY = 90_000, 10_000  # about the bytes that they take, at the sizes below
random = np.random.default_rng(2027)


def name_of(number):
    return f"cpu.user{{dc=d{number % 10},host=web{number}}}"


def build(count):
    """Series that came in batches, some of which then had more points, so that each table has several runs."""
    index = lumberyard.create(LOCATION)
    batches = np.split(np.arange(count), [count * 9 // 10, count * 99 // 100])
    batches += [random.choice(count, count // 1000, replace=False)]
    for second, numbers in enumerate(batches):
        times = np.full(len(numbers), (1_600_000_000 + second) * 10**9)
        index.append_points(Points([*map(name_of, numbers)], np.arange(len(numbers)), times, np.ones(len(numbers))))


def whole_experts(page, lows, highs):
    """What the RMI's page would tell if it were a B-tree's node of that size: twice the keys, and no lines."""
    knots = page.view(rmi._knot_dtype(lows.dtype))
    places = knots["place"].astype(np.int64)
    halves = np.insert(places, range(1, len(places)), (places[:-1] + places[1:]) // 2, axis=0)
    firsts, lasts = (rmi._predict(knots, keys)[0][:, 0] for keys in (lows, highs))
    nodes = [halves[1:-1, 0].searchsorted(rows, "right") for rows in (firsts, lasts)]
    return halves[nodes[0]], halves[nodes[1] + 1]


@contextmanager
def finding_by(way: str) -> Iterator[None]:
    with ExitStack() as stack:
        if way == "B-tree":
            stack.enter_context(patch.object(tables.Run, "predicts", False))
        if way == "one node of the RMI's size":
            stack.enter_context(patch.object(tables, "likely_places", whole_experts))
        yield


def cost_of(lookup, trials, is_filtered):
    """The mean trips, kB and ms of a lookup. The pages that any search fetches first count in the bytes only."""
    costs = []
    for _ in range(trials):
        store = store_at(LOCATION)
        catalogue = lumberyard.open(store).snapshot.catalogue
        for table in catalogue.tables.values() if is_filtered else ():
            table.runs = table.runs[:1]
        opening = store.traffic.bytes_fetched
        require_together(catalogue.overview(), Traffic())
        trips = store.traffic.round_trips
        _, seconds = harness.timed(lambda catalogue=catalogue: lookup(catalogue))
        costs.append((store.traffic.round_trips - trips, (store.traffic.bytes_fetched - opening) / 1e3, seconds * 1e3))
    return f"{np.mean(costs, axis=0)[0]:.1f}, {np.mean(costs, axis=0)[1]:,.0f} kB, {np.median(costs, axis=0)[2]:.1f} ms"


def seek_cost(count, trials):
    """The ms of HBase's own seek: pages of 1 kB are filed under their last keys, and a scanner takes the first row."""
    client = Client(Address.parse(SEEKS))
    client.create_table()
    keys = keys_of(lumberyard.open(LOCATION).snapshot.catalogue.tables[schema.IDS].all(Traffic()).fields)
    client.put({key: {b"d:0": random.bytes(PAGE)} for key in [*keys[:: PAGE // 36].tolist(), b"\xff" * 17]})
    sought = schema.digests_of([*map(name_of, random.integers(count, size=5 * trials))]).tolist()
    seconds = [harness.timed(lambda key=key: client.scan(key, None, 1))[1] for key in sought]
    client.delete_table()
    return harness.ms(np.array(seconds[-trials:]))


def compare_lookups(count, trials):
    def ids(size):
        """Of series in the oldest runs, so that a perfect filter that costs nothing would rule out all others."""
        return random.integers(count * 9 // 10, size=size)

    def names(size):
        return [*map(name_of, ids(size))]

    lookups = {
        "a name's id": lambda catalogue: catalogue.ids_named(names(1)),
        "a series, by name": lambda catalogue: catalogue.get(*names(1)),
        "the series of ten matches": lambda catalogue: catalogue.listings_of(ids(10)),
        "50 series, by name": lambda catalogue: catalogue.look_up(names(50)),
        "the ids with a tag": lambda catalogue: catalogue.ids_where({"host": (f"web{ids(1)[0]}",)}),
    }
    ways = ("B-tree", "one node of the RMI's size", "RMI", "RMI and a perfect filter")
    harness.heading(f"trips among {count:,} series", *ways)
    for label, lookup in lookups.items():
        costs = []
        for way in ways:
            with finding_by(way):
                costs.append(cost_of(lookup, trials, is_filtered=way == ways[-1]))
        harness.row(label, *costs)
    print(f"\nHBase's seek to one key of one run takes 3 calls and {seek_cost(count, trials)} ms.")


def compare_filters(label, keys, training, asked, miss_bytes, exact_bytes=None):
    """Print the bytes that it takes to learn that something is absent: by no filter, and by each of one size.

    Each filter is taken to be paged, so a client fetches its model, one page of its bits, and `miss_bytes` if it errs.
    """
    learned = LearnedBloom(keys, training, 0.01, model_bytes=min(len(keys) // 20 + 64, 4096))
    model_bytes = sum(array.nbytes for name, array in learned.to_arrays().items() if name.startswith("scorer"))
    plain = LearnedBloom(keys, fpr=max(0.6185 ** (8 * learned.nbytes / len(keys)), 1e-6), method="plain")
    cells = [f"{miss_bytes:,}"]
    for bloom, model in ((plain, 0), (learned, model_bytes)):
        rate = bloom.contains(asked).mean()
        cells.append(f"{model + min(bloom.nbytes - model, PAGE) + rate * miss_bytes:,.0f} ({rate:.1%})")
    harness.row(label, f"{learned.nbytes:,}", *cells, f"{exact_bytes:,}" if exact_bytes else "")


def words_and_regions(name, options):
    """The 3-bit words of a recording's windows and of unseen ones, and the region of each stored window."""
    dataset = harness.load(name, options)
    rows = harness.whole_series(dataset, random, 200_000)
    basis = fit_basis(rows[::50].astype(np.float64), "fitted", 2)
    held_out = [dataset._replace(held_out=dataset.held_out[half::2] or dataset.held_out) for half in (0, 1)]
    points = [
        harness.znormalize(part) / 16 @ basis.vectors
        for part in (rows, *(one.patterns(256, 20_000, random) for one in held_out))
    ]
    words = [
        np.column_stack([cuts.searchsorted(part[:, at]) >> 5 for at, cuts in enumerate(basis.breakpoints)]).astype("u1")
        for part in points
    ]
    return words, RegionModel.train(points[0], 64).assign(points[0])


def compare_all_filters(options):
    harness.heading("ruling out", "filter's size", "no filter", "plain filter", "learned filter", "exact list")
    for name in ("walk", "ecg-strangers"):
        (stored, training, asked), regions = words_and_regions(name, options)
        known = set(map(bytes, stored))
        asked = asked[[bytes(word) not in known for word in asked]]
        stored = np.unique(stored, axis=0)
        compare_filters(f"a word, {name}: saves a tree's directory", stored, training, asked, TREE_DIRECTORY)
    # Among 20,000 short series, cut from the last recording in order, those that have a window in one region.
    members = np.unique(np.flatnonzero(regions == np.bincount(regions).argmax()) * 20_000 // len(regions))
    others = random.permutation(np.setdiff1d(np.arange(20_000), members))
    gaps = len(zlib.compress(np.diff(members, prepend=0).astype("<u2").tobytes()))
    compare_filters(
        "a series in a region: saves its directory", members, others[::2], others[1::2], REGION_DIRECTORY, gaps
    )
    names = [*map(name_of, range(100_000))]
    older = random.permutation(names[:90_000]).tolist()
    compare_filters("a name in the newest run: saves its pages", names[90_000:], older[::2], older[1::2], 2 * PAGE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--series", type=int, default=1_000_000)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--parts", nargs="+", default=["build", "lookups", "drop", "filters"])
    options = parser.parse_args(namespace=argparse.Namespace(seed=2027))
    if "build" in options.parts:
        harness.drop_table(LOCATION)
        build(options.series)
    if "lookups" in options.parts:
        compare_lookups(options.series, options.trials)
    if "drop" in options.parts:
        harness.drop_table(LOCATION)
    if "filters" in options.parts:
        compare_all_filters(options)
