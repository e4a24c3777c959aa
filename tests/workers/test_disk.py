"""A worker's folder, without any worker."""

import os
import tempfile

import numpy as np
import pytest

from lumberyard.store import Blob
from lumberyard.store.hbase.room import Disk
from lumberyard.workers.disk import WorkerFolder

BLOB = Blob("samples-1", 3 << 18, 3)
EDGES = np.arange(4) << 18


@pytest.fixture(autouse=True)
def _temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_successor_takes_only_the_pages_that_were_sealed_and_are_unchanged(random):
    folder = WorkerFolder("a").path
    first = Disk(folder).room_for(BLOB)
    first.put(0, random.bytes(BLOB.size))
    first.seal(np.array([0, 2]), EDGES)
    first.put(int(EDGES[2]), b"a write that a power cut lost")
    second = Disk(folder).room_for(BLOB)
    assert (first.was_inherited, second.was_inherited) == (False, True)
    assert second.are_sound(np.arange(3), EDGES).tolist() == [True, False, False]


def test_a_second_opening_is_a_new_file_which_outlasts_the_first():
    folder = WorkerFolder("a").path
    disk = Disk(folder)
    first = disk.room_for(BLOB)
    first.put(0, b"old")
    second = disk.room_for(BLOB)
    assert (bytes(first.data[:3]), bytes(second.data[:3])) == (b"old", bytes(3))
    del first
    assert len(list(folder.iterdir())) == 1
    del second
    assert not list(folder.iterdir())


def test_only_abandoned_folders_are_deleted(tmp_path):
    abandoned, restarting, own = map(WorkerFolder, "abc")
    (tmp_path / "other").mkdir()
    for path in (abandoned.path, own.path, tmp_path / "other"):
        os.utime(path, (0, 0))
    own.look_after()
    assert set(tmp_path.iterdir()) == {restarting.path, own.path, tmp_path / "other"}
