"""Damage gives an error that names the file: never a wrong answer, never a crash."""

import os

import pytest
import signals
from conftest import TINY

import lumberyard
from lumberyard import DamagedIndexError, LumberyardError
from lumberyard.store import FolderStore


@pytest.fixture
def folder(build, tmp_path, random):
    build({"a": signals.walk(random, 3000), "b": signals.walk(random, 2000)}, [32], store_type=FolderStore, **TINY)
    return tmp_path / "index0"


def answers(folder):
    index = lumberyard.open(folder)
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
