"""Damage gives an error that names the file: never a wrong answer, never a crash."""

import os
from dataclasses import replace

import numpy as np
import pytest
import signals
from helpers import TINY

import lumberyard
from lumberyard import DamagedIndexError, LumberyardError
from lumberyard.store import FolderStore, Traffic
from lumberyard.store.manifest import load_manifest
from lumberyard.store.packing import pack, unpack
from lumberyard.write.blobs import trees


@pytest.fixture
def folder(build, tmp_path, random):
    build({"a": signals.walk(random, 3000), "b": signals.walk(random, 2000)}, [32], store_type=FolderStore, **TINY)
    return tmp_path / "index0"


def answers(folder):
    index = lumberyard.open(folder)
    catalogue = index.snapshot.catalogue
    assert (catalogue.ids_named(["b"]).tolist(), catalogue.ids_older_than(0).tolist()) == ([1], [0, 1])
    return [list(index.search(index.read("a", 50, 50 + length), k=30)) for length in (32, 10, 200)]


def stored_files(folder):
    return [path for path in sorted(folder.iterdir()) if path.stat().st_size]


def test_a_flipped_byte(folder, random):
    expected, noticed = answers(folder), set()
    for path in stored_files(folder):
        sound = path.read_bytes()
        for offset in [
            *random.integers(len(sound), size=25),
            *(len(sound) - 1 - random.integers(min(len(sound), 900), size=10)),
        ]:
            damaged = bytearray(sound)
            damaged[offset] ^= 1 << random.integers(8)
            path.write_bytes(damaged)
            try:
                assert answers(folder) == expected
            except LumberyardError as error:
                assert path.name in str(error)
                noticed.add(path)
        path.write_bytes(sound)
    assert noticed == set(stored_files(folder))


def test_a_cut_or_missing_file(folder):
    for path in stored_files(folder):
        sound = path.read_bytes()
        for size in (0, len(sound) // 2, len(sound) - 1):
            path.write_bytes(sound[:size])
            with pytest.raises(DamagedIndexError, match=path.name):
                answers(folder)
        path.unlink()
        with pytest.raises(LumberyardError, match=f"{path.name}|no index"):
            answers(folder)
        path.write_bytes(sound)


@pytest.mark.posix
def test_a_file_cut_while_the_index_is_open(folder):
    index, (path,) = lumberyard.open(folder), folder.glob("samples*")
    os.truncate(path, 100)
    with pytest.raises(DamagedIndexError, match=path.name):
        index.search([1, 2, 3, 4])


def test_a_sound_file_under_the_wrong_name(tmp_path, random):
    for name in "ab":
        lumberyard.build(tmp_path / name, signals.walk(random, 500))
    (own,), (other,) = ((tmp_path / name).glob("samples*") for name in "ab")
    other.replace(own)
    with pytest.raises(DamagedIndexError, match=own.name):
        lumberyard.open(tmp_path / "a").read("series")


@pytest.mark.posix
def test_damage_after_a_page_was_verified_is_still_noticed(folder):
    index, (path,) = lumberyard.open(folder), folder.glob("samples*")
    index.preload()
    with path.open("r+b") as file:
        file.write(b"rubbish!")
    os.utime(path, ns=(0, 0))  # a coarse clock may not have moved since the build
    with pytest.raises(DamagedIndexError, match=path.name):
        index.search([1, 2, 3, 4])
    index = lumberyard.open(folder)
    index.read("b")
    os.truncate(path, 0)
    with pytest.raises(DamagedIndexError, match=path.name):
        index.read("b")


def test_check_names_every_damaged_file(folder, random):
    lumberyard.open(folder).remove("a", before=9)
    assert lumberyard.check(folder) == []
    blobs = sorted(folder.glob("*.lumber"))
    for path in blobs[1:]:
        damaged = bytearray(path.read_bytes())
        damaged[random.integers(20)] ^= 4
        path.write_bytes(damaged)
    blobs[0].unlink()
    faults = lumberyard.check(folder)
    assert len(faults) == len(blobs) == 8
    assert all(path.name in " ".join(faults) for path in blobs)


def test_damage_is_not_copied_into_new_segments(folder):
    index, (path,) = lumberyard.open(folder), folder.glob("samples*")
    index.remove("b")
    with path.open("r+b") as file:
        file.write(b"x")
    for change in (index.compact, lambda: index.append({"a": np.zeros(9000)}), lambda: index.change_windows([9])):
        with pytest.raises(DamagedIndexError, match=path.name):
            change()


def flip(offset):
    def edit(pages):
        pages[0][offset] ^= 64

    return edit


def edit_directory(name, change):
    def edit(pages):
        arrays = unpack(pages[-1])
        pages[-1] = pack({**arrays, name: change(arrays[name])})

    return edit


@pytest.mark.parametrize(
    ("kind", "edit", "fault"),
    [
        ("summaries", flip(6), "does not summarise"),
        ("tree", edit_directory("boxes", lambda boxes: boxes // 2), "outside its box"),
        ("tree", edit_directory("vectors", np.negative), "does not describe its window"),
        ("tree", edit_directory("breakpoints", lambda cuts: cuts + 0.1), "does not have its word"),
        ("tree", edit_directory("second_children", lambda nodes: nodes[::-1]), "do not divide"),
    ],
)
def test_check_finds_what_a_faulty_writer_would_store(folder, kind, edit, fault):
    store = FolderStore(folder)
    manifest = load_manifest(store)
    (record,) = manifest.segments
    blob = record.summaries if kind == "summaries" else record.trees[32]
    pages = [store.open(blob).page(number, Traffic()).copy() for number in range(blob.pages)]
    edit(pages)
    forged = store.write("forged", pages)
    record = replace(record, **{"summaries": forged} if kind == "summaries" else {"trees": {32: forged}})
    store.publish(replace(manifest, segments=(record,)).to_bytes())
    (found,) = lumberyard.check(folder)
    assert "forged" in found
    assert fault in found


def test_check_finds_a_lost_segment_and_a_lost_entry(folder, monkeypatch):
    index, encode = lumberyard.open(folder), trees.encode
    monkeypatch.setattr(trees, "encode", lambda *arguments: encode(*arguments)[1:])
    index.change_windows(add=[20])
    index.append({"a": [1.0]})
    store = FolderStore(folder)
    manifest = load_manifest(store)
    store.publish(replace(manifest, segments=manifest.segments[:1]).to_bytes())
    lost_segment, lost_entry = lumberyard.check(folder)
    assert "'a' lacks some of its 3,001 samples" in lost_segment
    assert "a window is missing" in lost_entry


def test_a_lost_manifest_is_named_and_nothing_is_built_over_the_samples(folder):
    (folder / "lumberyard.json").unlink()
    files = stored_files(folder)
    assert "lumberyard.json is missing" in lumberyard.check(folder)[0]
    with pytest.raises(DamagedIndexError, match="is missing"):
        lumberyard.build(folder, np.arange(9), overwrite=True)
    assert stored_files(folder) == files
