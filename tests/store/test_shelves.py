"""The list of segments behaves like a plain list, and readers keep the shelved blobs that they have not opened."""

import os
import secrets

import naive
import numpy as np
import pytest
import signals
from copying_store import CopyingStore

import lumberyard
from lumberyard.store import Blob, Traffic, shelves
from lumberyard.store.boxes import cover, touch
from lumberyard.store.manifest import Manifest, SegmentRecord, Settings
from lumberyard.store.memory import MemoryStore


def random_boxes(random, count, size=30):
    corners = random.integers(200, size=(count, 2)).repeat(2, axis=1)
    return corners + random.integers(1, size, (count, 4)) * [0, 1, 0, 1]


@pytest.mark.parametrize("count", [1, 7, 3000])
def test_a_cover_holds_every_box(random, count):
    boxes = random_boxes(random, count)
    covering = np.array(cover(boxes))
    holds = (covering[:, ::2] <= boxes[:, None, ::2]) & (covering[:, 1::2] >= boxes[:, None, 1::2])
    assert len(covering) <= 4 and holds.all(axis=2).any(axis=1).all()


def test_a_cover_leaves_out_what_lies_between_the_end_of_one_series_and_the_start_of_the_next():
    assert not touch(np.array(cover(np.array([[5, 6, 900, 1000], [6, 7, 0, 50]]))), np.array([[5, 7, 50, 900]])).any()


def test_any_order_of_edits(random, monkeypatch):
    monkeypatch.setattr(shelves, "SHELF_SIZE", 3)
    store = MemoryStore()

    def record(samples=None):
        samples, summaries = samples or Blob(secrets.token_hex(8), 1, 1), Blob(secrets.token_hex(8), 1, 1)
        boxes = cover(random_boxes(random, 2))
        return SegmentRecord("<f8", int(random.choice([1, 1, 1, 9])), (0, 1), 1, samples, summaries, {}, boxes=boxes)

    def shares_a_sample(box, other):
        return box[0] < other[1] and other[0] < box[1] and box[2] < other[3] and other[2] < box[3]

    settings = Settings((), segment_samples=10)
    old = Manifest(settings)
    expected = []
    for _ in range(150):
        share = random.choice([0, 0, 0.05, 0.05, 0.9])
        changes = [(one, random.choice([None, record(one.samples)])) for one in expected if random.random() < share]
        added = [record() for _ in range(random.choice([0, 1, 1, 20]))]
        replacements = {one.samples: new for one, new in changes}
        expected = [*filter(None, (replacements.get(one.samples, one) for one in expected)), *added]
        segments = tuple(expected) if random.random() < 0.2 else old.segment_list.edited(changes, added)
        new = Manifest(settings, segments=segments).shelved(
            old, store, lambda page: store.write(secrets.token_hex(8), [page])
        )

        def opened(manifest=new):
            return Manifest.from_bytes(manifest.to_bytes(), store)

        assert list(opened().segments) == expected == [*reversed(opened().segments)][::-1]
        assert len(opened().segments) == len(expected) and len(new.segment_list.recent) <= 6
        asked = random_boxes(random, 2, 9)
        touching = [one for one in expected if any(shares_a_sample(box, other) for box in one.boxes for other in asked)]
        assert opened().segment_list.touching(asked, Traffic()) == touching
        before, after = set(old.blobs()), set(new.blobs())
        assert opened().changes_since(opened(old), store) == (after - before, before - after)
        assert not set(new.own_blobs()) & (before - set(old.own_blobs()))  # nothing returns from a shelf
        old = opened()


@pytest.mark.parametrize("place", ["folder", "memory"])
def test_a_reader_keeps_its_state_and_no_more(tmp_path, random, place):
    values = signals.walk(random, 3000)
    store = lumberyard.store.FolderStore(tmp_path) if place == "folder" else MemoryStore()
    writer = lumberyard.build(store, {"a": values}, [], segment_samples=100)

    def stored():
        return {path.stem for path in tmp_path.glob("*.lumber")} if place == "folder" else set(store._blobs)

    def keys_of(index):
        return {
            blob.key for blob in lumberyard.store.manifest.Manifest.from_bytes(index.snapshot.content, store).blobs()
        }

    reader = lumberyard.open(store)
    writer.append({"a": values[:900]})
    writer.remove(before=3500)
    writer.compact()
    lumberyard.build(store, {"b": values[:500]}, [], segment_samples=100, overwrite=True).close()
    writer.refresh()
    writer.append({"b": [1.0]})
    naive.check(reader.search(values[290:320]), {0: values}, values[290:320])
    assert keys_of(writer) <= stored() <= keys_of(reader) | keys_of(writer)

    reader.close()
    writer.remove(before=250)
    assert stored() == keys_of(writer)
    assert not (tmp_path / "lumberyard.retired").exists()


@pytest.mark.posix
def test_an_index_holds_one_descriptor_however_many_files_it_reads(tmp_path, random):
    values = signals.walk(random, 3000)
    lumberyard.build(tmp_path, {"a": values}, [], segment_samples=100).close()
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    index = lumberyard.open(tmp_path)
    assert index.search(values[290:320])[0].start == 290
    assert len(os.listdir("/dev/fd")) <= before + 1  # noqa: PTH208


def test_a_shelved_index_is_copied_and_checked(tmp_path, random):
    values = signals.walk(random, 3000)
    lumberyard.build(tmp_path / "index", {"a": values}, [], segment_samples=100)
    copy = lumberyard.copy(tmp_path / "index", CopyingStore(tmp_path / "copy"))
    assert np.array_equal(copy.read("a"), values) and copy.check() == []
    (shelf, *_) = sorted((tmp_path / "index").glob("shelf*"))
    shelf.unlink()
    (fault,) = lumberyard.check(tmp_path / "index")
    assert shelf.name in fault
