"""A backup or a check finishes beside a writer, and the command that a damaged index names restores it."""

import re
import shlex
import time

import numpy as np
import pytest
import signals
from damages import DAMAGES, flip_a_byte, largest_file

import lumberyard
from lumberyard import DamagedIndexError, LocationError
from lumberyard.store import FolderStore, store_at
from lumberyard.store.hbase import pins
from lumberyard.store.manifest import load_manifest

WALK = signals.walk(np.random.default_rng(0), 20_000)


@pytest.mark.parametrize(  # Windows keeps a mapped file from being cut or lost
    "damage", [pytest.param(name, marks=[pytest.mark.posix] * name.endswith("file")) for name in DAMAGES]
)
def test_the_named_command_restores_an_index_that_readers_have_open(run, tmp_path, damage):
    reader = lumberyard.build(folder := tmp_path / "my index", {"a": WALK}, [64])
    lumberyard.copy(folder, "BACKUP")
    expected = list(reader.search(WALK[500:564]))
    DAMAGES[damage](folder)
    with pytest.raises(DamagedIndexError) as refusal:
        lumberyard.open(folder).preload()

    run(*shlex.split(re.search(r"lumberyard (copy .* --overwrite)", str(refusal.value))[1]))
    assert lumberyard.check(folder) == []
    assert reader.refresh() and list(reader.search(WALK[500:564])) == expected


def test_a_lost_manifest_is_copied_over_only_with_overwrite_and_only_by_a_whole_copy(tmp_path):
    lumberyard.build(folder := tmp_path / "index", {"a": WALK}, [64])
    lumberyard.copy(folder, backup := tmp_path / "backup")
    DAMAGES["lost manifest"](folder)
    files = set(folder.iterdir())
    with pytest.raises(DamagedIndexError, match="is missing"):
        lumberyard.copy(backup, folder)
    DAMAGES["flipped byte"](backup)
    with pytest.raises(DamagedIndexError, match="checksum"):
        lumberyard.copy(backup, folder, overwrite=True)
    assert files <= set(folder.iterdir())


def test_a_check_names_damage_while_a_writer_keeps_changing_the_index(tmp_path):
    writer = lumberyard.build(tmp_path, {"a": np.tile(WALK, 5)}, [64])
    appends = iter(range(20))

    class BesideAWriter(FolderStore):
        def read_manifest(self):
            writer.append({"b": [next(appends)]})
            return super().read_manifest()

    flip_a_byte(path := largest_file(tmp_path))
    (fault,) = lumberyard.check(BesideAWriter(tmp_path))
    assert path.name in fault


@pytest.fixture
def hasty_writer(hbase, tmp_path):
    """It deletes at once what it replaces."""
    writer = lumberyard.build(hbase.location(tmp_path, grace=0), {"a": WALK}, [64])
    writer.append({"b": WALK[:99].astype(np.float32)})
    return writer


def stored_and_needed_blobs(hbase, path):
    return hbase.blob_keys(path), {blob.key for blob in load_manifest(hbase.store(path)).blobs()}


@pytest.mark.parametrize("work", ["copy", "check"])
def test_a_long_read_outlasts_the_grace_period(hbase, hasty_writer, tmp_path, work):
    location, shares = hbase.location(tmp_path, grace=0, lease=2), []

    def replace_everything(share):
        if not shares:
            time.sleep(2.5)  # so the pin has had to be renewed
            lumberyard.build(location, {"c": WALK[:999]}, [], overwrite=True)
        shares.append(share)

    if work == "copy":
        backup = lumberyard.copy(location, tmp_path / "backup", progress=replace_everything)
        assert np.array_equal(backup.read("a"), WALK) and backup.check() == []
    else:
        assert lumberyard.check(location, replace_everything) == []
    assert shares == sorted(shares) and shares[-1] == 1  # it did not start again
    hasty_writer.compact()
    stored, needed = stored_and_needed_blobs(hbase, tmp_path)
    assert stored == needed


def test_the_pin_of_a_dead_reader_runs_out(hbase, hasty_writer, tmp_path):
    table = hbase.connection().table(hbase.name(tmp_path))
    table.put(pins.PINS, {b"d:dead": b"1 0"})
    time.sleep(0.002)
    hasty_writer.remove("b")
    stored, needed = stored_and_needed_blobs(hbase, tmp_path)
    assert (stored, table.row(pins.PINS)) == (needed, {})


def test_copying_what_is_no_index_writes_nothing_there(hbase, tmp_path):
    hbase.connection().create_table(hbase.name(tmp_path), {"d": {}})
    with pytest.raises(LocationError, match="no index"):
        lumberyard.copy(store_at(hbase.location(tmp_path)), tmp_path / "backup")
    assert not list(hbase.connection().table(hbase.name(tmp_path)).scan())
