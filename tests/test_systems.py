"""What differs between Linux, macOS and Windows, as users meet it. CI also runs these under Wine."""

import gc
import gzip
import io
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import signals
from helpers import is_alive
from serving import serving

import lumberyard
from lumberyard import LocationError, MissingExtraError
from lumberyard._util import extras
from lumberyard._util.system import system
from lumberyard._util.threads import CORES
from lumberyard.store import store_at

WALK = signals.walk(np.random.default_rng(0), 5000)
NAME = "温度 é"


def command(*arguments, **options):
    line = [sys.executable, "-m", "lumberyard", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, check=True, timeout=200, **options).stdout.decode()


def test_files_that_a_reader_has_mapped_go_when_it_closes(tmp_path):
    reader = lumberyard.build(tmp_path, {"old": WALK}, [64])
    with lumberyard.build(tmp_path, {"new": -WALK}, [64], overwrite=True) as writer:
        keys = {blob.key for blob in writer.snapshot.manifest.blobs()}
        assert {path.stem for path in tmp_path.glob("*.lumber")} == keys
    assert reader.search(WALK[100:164])[0][:2] == ("old", 100)
    reader.close()
    assert {path.stem for path in tmp_path.iterdir()} == keys | {"lumberyard"}


def test_an_open_index_is_dropped_and_built_again(tmp_path):
    reader = lumberyard.build(tmp_path / "index", {"old": WALK}, [])
    with store_at(tmp_path / "index").records.lock() as is_held:
        assert is_held()
        lumberyard.drop(tmp_path / "index")
        assert not is_held()
    assert lumberyard.build(tmp_path / "index", {"new": WALK}, []).check() == []
    assert np.array_equal(reader.read("old"), WALK)


def test_the_manifest_is_replaced_while_others_keep_reading_it(tmp_path):
    index = lumberyard.build(tmp_path, {"a": WALK[:100]}, [])
    store = store_at(tmp_path)

    def append():
        for stop in range(101, 120):
            index.append({"a": WALK[stop - 1 : stop]})

    with ThreadPoolExecutor(1) as thread:
        appending = thread.submit(append)
        while not appending.done():
            assert json.loads(store.read_manifest())
        appending.result()
    assert np.array_equal(lumberyard.open(tmp_path).read("a"), WALK[:119])


@pytest.mark.slow
def test_the_lease_of_a_killed_process_is_free(tmp_path):
    script = "import sys, lumberyard.store as s\nwith s.store_at(sys.argv[1]).lease(0): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=-1, stdout=-1) as writer:
        assert writer.stdout.readline()
        with pytest.raises(LocationError, match="Another writer"), store_at(tmp_path).lease(0):
            pass
        writer.kill()
    with store_at(tmp_path).lease(10) as tenure:
        assert tenure.has_leftovers


def test_temporary_copies_are_read_and_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("lumberyard._util.lazy._HELD_BYTES", 0)
    array = io.BytesIO()
    np.save(array, WALK[:40])
    cells = [*map(str, WALK[:40].tolist())]
    contents = {"a.npy.gz": gzip.compress(array.getvalue()), "b.csv.gz": gzip.compress("\r\n".join(cells).encode())}
    np.savez(archive := io.BytesIO(), WALK[:40])
    contents |= {"c.csv": "\r".join(cells).encode(), "d.npz": archive.getvalue()}
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        assert np.array_equal(lumberyard.build(None, tmp_path / name, []).read(name[0]), WALK[:40])
        (tmp_path / name).unlink()
    gc.collect()  # on Windows, the file of a survey's samples has a name while it lasts
    assert list(scratch.iterdir()) == []


@pytest.mark.slow
def test_commands_take_any_name_and_print_utf8_to_a_pipe(tmp_path):
    (folder := tmp_path / NAME).mkdir()
    np.save(folder / f"{NAME}.npy", WALK)
    command("build", folder / "index", folder / "*.npy")
    legacy = os.environ | {"PYTHONIOENCODING": "cp1252"}
    table = command("query", "index", "--like", f"{NAME}:100:64", "--series", "温*", cwd=folder, env=legacy)
    assert NAME in table and "█" in table
    rows = command("query", folder / "index", "--like", "100:64", "-k", 2, "--format", "csv").splitlines()
    assert [NAME in row for row in rows] == [False, True, True]


@pytest.mark.slow
@pytest.mark.skipif(CORES == 1, reason="Workers need several cores")
def test_the_service_searches_in_workers_that_end_with_it(tmp_path):
    lumberyard.build(tmp_path, {"a": WALK}, [64])
    with serving(tmp_path, "--writable") as served, ThreadPoolExecutor(8) as threads:
        client = lumberyard.open(served.url)
        deadline = time.monotonic() + 100
        while not served.metric("workers"):
            assert time.monotonic() < deadline
            list(threads.map(client.search, [WALK[:64]] * 16))
            time.sleep(0.1)
        client.append({NAME: -WALK})
        assert {found[0][:2] for found in threads.map(client.search, [-WALK[7:71]] * 64)} == {(NAME, 7)}
        assert served.metric("workers")
        workers = [*map(psutil.Process, served.workers())]
        served.process.kill()
    while any(map(is_alive, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_command_that_is_shown_can_be_typed(tmp_path):
    words = [str(tmp_path / "my index"), "scipy>=1.13", str(tmp_path)]
    assert system.split_command(system.join_command(words)) == words


def test_an_extra_without_a_wheel_says_so(monkeypatch):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(platform="win32", executable="python"))
    with pytest.raises(MissingExtraError, match="edlib has no wheel for Windows"):
        extras.import_extra("no_such_module", "genome")


@pytest.mark.posix
@pytest.mark.parametrize("is_refused", [False, True])
def test_on_macos_the_drive_is_told_to_empty_its_cache(tmp_path, monkeypatch, is_refused):
    calls = []

    def control(descriptor, request):
        calls.append(request)
        if is_refused:
            raise OSError

    posix = import_module("lumberyard._util.system.posix")
    monkeypatch.setattr(posix, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(posix, "fcntl", SimpleNamespace(fcntl=control, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    system.sync_folder(tmp_path)
    assert calls == ["full", "plain"][: 1 + is_refused]
