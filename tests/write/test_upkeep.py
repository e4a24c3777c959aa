"""Compaction, changes of windows and training leave the lease to others, and lose or bring back nothing of theirs."""

import threading
import time
from functools import partial

import naive
import numpy as np
import polars as pl
import pytest
import signals
from helpers import TINY

import lumberyard
from lumberyard import LocationError
from lumberyard.store import FolderStore, store_at
from lumberyard.store.hbase import pins
from lumberyard.store.manifest import Manifest, Settings, load_manifest
from lumberyard.write import transaction
from lumberyard.write.build import publish_new

SIZES = TINY | {"segment_samples": 2500}
START = np.datetime64("2026-03-01", "s")
JOBS = {
    "compact": lambda index, progress: index.compact(progress),
    "windows": lambda index, progress: index.change_windows(add=[24], drop=[16], progress=progress),
}


@pytest.fixture(autouse=True)
def _nobody_waits(monkeypatch):
    monkeypatch.setattr(transaction, "PATIENCE", 0)


class Plant:
    """An index, and in a dictionary what it should hold: each series' values by their second."""

    def __init__(self, index, random):
        self.index, self.random, self.held, self.clock = index, random, {}, 0

    def append(self, name, count):
        """The times are irregular, so that there are anchors to compact."""
        seconds = self.clock + self.random.integers(5, 9, count).cumsum()
        self.clock = int(seconds[-1])
        values = signals.walk(self.random, count)
        table = pl.DataFrame({"time": (START + seconds).astype("M8[ms]"), "value": values})
        self.index.append({name: table}, max_gap="1d")
        self.held.setdefault(name, {}).update(zip(seconds.tolist(), values.tolist(), strict=True))

    def remove(self, name, how):
        seconds = sorted(self.held[name])
        low, high = sorted(self.random.choice(seconds[1:-1], 2, replace=False).tolist())
        low, high = {"start": (None, low), "middle": (low, high), "end": (high, None), "all": (None, None)}[how]
        self.index.remove(name, since=low and START + low, until=high and START + high)
        self.held[name] = {at: value for at, value in self.held[name].items() if not (low or 0) <= at < (high or 2**40)}
        if how == "all":
            del self.held[name]

    def change_at_random(self):
        name = str(self.random.choice(list("abcd")))
        if len(self.held.get(name, ())) < 9 or len(self.held) < 2 or self.random.random() < 0.5:
            self.append(name, int(self.random.choice([12, 150, 900])))
        else:
            self.remove(name, self.random.choice(["start", "middle", "end", "all"]))

    def check(self, index):
        assert index.check() == []
        found = {}
        for series in index.series():
            values = index.read(series.name)
            numbers = np.flatnonzero(~np.isnan(values))
            times = series.timeline.times_of(series.samples.start + numbers).astype("M8[ns]")
            seconds = (times - START) // np.timedelta64(1, "s")
            found[series.name] = dict(zip(seconds.tolist(), values[numbers].tolist(), strict=True))
        assert found == self.held


def stored_keys(request, store, path):
    if store.location.startswith("hbase:"):
        return request.getfixturevalue("hbase").blob_keys(path)
    return {file.stem for file in path.glob("*.lumber")}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(("kind", "seed"), [*(("folder", seed) for seed in range(5)), ("hbase", 0)])
def test_appends_and_removals_land_meanwhile(request, tmp_path, random, job, kind, seed):
    path = tmp_path / "index"
    location = request.getfixturevalue("hbase").location(path, grace=0) if kind == "hbase" else path
    store = store_at(location)
    publish_new(store, False, lambda: Manifest(Settings((16,), is_dated=True, **SIZES)))
    plant = Plant(lumberyard.open(location), random)
    for name in "abcab":
        plant.append(name, 800)
    plant.remove("a", "start")
    plant.remove("b", "middle")
    plant.append("d", 20)
    changes_left = list(range(6))

    def meanwhile(share):
        if changes_left and (share == 1 or random.random() < 0.5):
            changes_left.pop()
            plant.change_at_random()

    index = lumberyard.open(location)
    JOBS[job](index, meanwhile)
    assert len(changes_left) < 6
    plant.check(index)
    plant.index.refresh()
    transaction.free_retired(store)  # which the other writer held as a reader
    manifest = load_manifest(store)
    assert stored_keys(request, store, path) == {blob.key for blob in manifest.blobs()}
    (window,) = manifest.settings.windows
    assert window == (24 if job == "windows" else 16)
    assert all(set(one.trees) == {window} for one in manifest.segments if one.length >= SIZES["tail_samples"])

    plant.index.compact()
    plant.check(plant.index)
    assert not any(record.removed for record in load_manifest(store).segments)


def once(action):
    """Return a progress callback that acts at its first call."""
    actions = [action]
    return lambda share: actions and actions.pop()()


@pytest.fixture
def pair(build, random):
    """Two handles on an index that has something to compact, and its values."""
    values = signals.walk(random, 20_000)
    index = build({"a": values, "b": values[:500]}, [32], store_type=FolderStore, leaf_entries=40, tail_samples=300)
    index.remove("b")
    return index, lumberyard.open(index.snapshot.store.location), values


def test_windows_change_during_a_compaction(pair):
    index, other, values = pair
    index.compact(once(lambda: other.change_windows(add=[20], drop=[32])))
    (record,) = index.snapshot.manifest.segments
    assert (list(record.trees), record.removed, index.check()) == ([20], None, [])
    naive.check(index.search(values[99:119]), {0: values}, values[99:119])


@pytest.mark.parametrize("job", ["compact", "windows", "accelerate"])
@pytest.mark.parametrize("rival", ["compact", "overwrite"])
def test_work_on_segments_that_have_been_replaced_is_thrown_away(pair, tmp_path, job, rival):
    index, other, values = pair
    rivals = {
        "compact": other.compact,
        "overwrite": lambda: lumberyard.build(
            other.snapshot.store, {"a": values[::-1]}, [32], overwrite=True, segment_samples=30_000
        ),
    }
    jobs = {
        "compact": index.compact,
        "accelerate": index.accelerate,
        "windows": partial(index.change_windows, [20], []),
    }
    jobs[job](once(rivals[rival]))
    assert np.array_equal(index.read("a"), values if rival == "compact" else values[::-1])
    assert index.check() == [] and lumberyard.space(index.snapshot.store).waiting == 0
    assert [tuple(record.trees) for record in index.snapshot.manifest.segments] == [index.info().windows]


def test_finished_work_waits_for_a_slow_writer(pair):
    index, other, _ = pair
    has_the_lease = threading.Event()

    def write_slowly():
        with other.snapshot.store.lease(0):
            has_the_lease.set()
            time.sleep(0.5)

    writer = threading.Thread(target=write_slowly)
    index.compact(lambda share: share == 1 and not has_the_lease.is_set() and (writer.start(), has_the_lease.wait()))
    writer.join()
    assert lumberyard.space(index.snapshot.store).reclaimable == 0


def test_work_whose_pin_ran_out_publishes_nothing(hbase, tmp_path, random):
    location = hbase.location(tmp_path, grace=0)
    index = lumberyard.build(location, {"a": signals.walk(random, 5000)}, [32])
    index.remove(before=9)
    table = hbase.connection().table(hbase.name(tmp_path))

    def lose_the_pin(share):
        if share == 1:  # as a writer does who finds that it has run out
            table.delete(pins.PINS)
            transaction.tidy(store_at(location))

    with pytest.raises(LocationError, match="not made"):
        index.compact(lose_the_pin)
    assert lumberyard.check(location) == [] and lumberyard.space(location).reclaimable > 0
