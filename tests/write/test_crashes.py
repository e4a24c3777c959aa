"""Whenever a writer dies or its disk fills, the index opens as the old one or the new one."""

import errno
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import signals
from helpers import FORK, TINY

import lumberyard
from lumberyard import LocationError
from lumberyard.store import FolderStore, store_at
from lumberyard.write import transaction

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]
TRUTH = signals.walk(np.random.default_rng(0), 2_000_000)


@pytest.fixture
def folder(build, tmp_path):
    build({"a": TRUTH[:1000], "b": TRUTH[:1000]}, [32], store_type=FolderStore, **TINY)
    return tmp_path / "index0"


@pytest.fixture(params=["folder", "hbase"])
def location(request, folder):
    if request.param == "folder":
        return folder
    location = request.getfixturevalue("hbase").location(folder, lease=0.25)
    lumberyard.copy(folder, location)
    return location


def state_of(folder):
    """The ranges that "a" and "b" hold and the windows, once the index has been found sound and true."""
    index = lumberyard.open(folder)
    assert index.check() == []
    held = {one.name: one.samples for one in index.series()}
    for name, samples in held.items():
        assert np.array_equal(index.read(name), TRUTH[samples.start : samples.stop])
    last = held["a"].stop - 32
    assert index.search(TRUTH[last : last + 32])[0][:3] == ("a", last, 0)
    return held["a"], held.get("b"), index.info().windows


def change(step, state, index=None):
    """Make one of an endless cycle of changes, if given an index. Returns the state that follows it."""
    a, b, windows = state
    stop = a.stop + 10 + step * 37 % 400
    toggle = {"drop": [20]} if 20 in windows else {"add": [20]}
    action, after = [
        (lambda: index.append({"a": TRUTH[a.stop : stop]}), (range(a.start, stop), b, windows)),
        (lambda: index.remove("a", before=a.stop - 900), (range(a.stop - 900, a.stop), b, windows)),
        (lambda: index.remove("b") if b else index.append({"b": TRUTH[:700]}), (a, None if b else range(700), windows)),
        (lambda: index.change_windows(**toggle), (a, b, (32,) if 20 in windows else (20, 32))),
        (lambda: index.compact(), state),
    ][[0, 0, 1, 2, 0, 3, 4][step % 7]]
    if index:
        action()
    return after


def write_forever(folder, step, state, acknowledged):
    index = lumberyard.open(folder)
    acknowledged.send(step)
    while True:
        state, step = change(step, state, index), step + 1
        acknowledged.send(step)


def test_a_writer_is_killed_at_random_moments(location, random, request):
    is_remote, step, state = isinstance(location, str), 0, state_of(location)
    is_forked = FORK.get_start_method() == "fork"
    kills = 60 if is_remote else 200 if is_forked else 6
    for kill in range(2 * kills):
        if kill >= kills and step > 20:
            break
        patience = 1 if kill < kills else 10  # a busy machine gives the writer less of each moment
        reports, acknowledged = FORK.Pipe(duplex=False)
        writer = FORK.Process(target=write_forever, args=(location, step, state, acknowledged))
        writer.start()
        assert reports.poll(30)
        time.sleep(patience * (random.uniform(0.2, 0.5) if is_remote or not is_forked else random.uniform(0, 0.04)))
        writer.kill()
        writer.join()
        time.sleep(0.05 * is_remote)  # for a call that had already been sent
        assert writer.exitcode in (-9, -15)  # the second is Windows'
        while reports.poll():
            for done in range(step, reports.recv()):
                state, step = change(done, state), done + 1
        found = state_of(location)
        if found != state:
            state, step = change(step, state), step + 1
            assert found == state
    assert step > 20, "the writer hardly ran"
    index = lumberyard.open(f"{location}&grace=0" if is_remote else location)
    index.compact()
    folder = request.getfixturevalue("folder")
    keys = (
        request.getfixturevalue("hbase").blob_keys(folder) if is_remote else {x.stem for x in folder.glob("*.lumber")}
    )
    assert keys == {blob.key for blob in index.snapshot.manifest.blobs()}


class FullDisk:
    """Fails the n-th call that needs space or syncs, and every one after it. A failed write stores half its bytes."""

    def __init__(self, patch, healthy_calls):
        self.calls_left, self.has_failed = healthy_calls, False
        real_open = Path.open
        patch.setattr(os, "fsync", self.guarded(os.fsync))
        patch.setattr(Path, "replace", self.guarded(Path.replace))
        patch.setattr(Path, "open", lambda path, mode="r", **options: self.open(real_open, path, mode, **options))

    def guarded(self, call, before_failing=lambda *arguments: None):
        def attempt(*arguments, **options):
            self.calls_left -= 1
            if self.calls_left < 0:
                self.has_failed = True
                before_failing(*arguments)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return call(*arguments, **options)

        return attempt

    def open(self, real_open, path, mode, **options):
        if "r" in mode:
            return real_open(path, mode, **options)
        file = self.guarded(real_open)(path, mode, **options)
        write = file.write
        file.write = self.guarded(write, lambda content: write(content[: len(content) // 2]))
        return file


@pytest.mark.parametrize("step", [0, 9, 2, 3, 5, 6, "overwrite"])
def test_each_write_and_sync_fails_in_turn(build, tmp_path, step):
    for healthy_calls in itertools.count():
        index = build({"a": TRUTH[:1000], "b": TRUTH[:1000]}, [32], store_type=FolderStore, tail_samples=100)
        index.remove("a", before=50)
        folder = tmp_path / f"index{healthy_calls}"
        old = state_of(folder)
        new = (range(500), None, (32,)) if step == "overwrite" else change(step, old)
        with pytest.MonkeyPatch.context() as patch:
            disk = FullDisk(patch, healthy_calls)
            try:
                if step == "overwrite":
                    lumberyard.build(folder, {"a": TRUTH[:500]}, [32], overwrite=True)
                else:
                    change(step, old, index)
                allowed = [new]
            except LocationError as error:
                assert "No space left on device" in str(error)
                allowed = [new if "do not repeat it" in str(error) else old]
        assert state_of(folder) in allowed
        if not disk.has_failed:
            break
    assert healthy_calls > 8


@pytest.mark.posix
def test_nothing_is_published_or_deleted_before_it_is_safe_from_a_power_cut(folder, monkeypatch):
    events, fsync, replace, unlink = [], os.fsync, Path.replace, Path.unlink
    monkeypatch.setattr(os, "fsync", lambda descriptor: (events.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    monkeypatch.setattr(Path, "replace", lambda *paths: (events.append("publish"), replace(*paths)))
    monkeypatch.setattr(Path, "unlink", lambda path, **options: (events.append(path.suffix), unlink(path, **options)))
    before = set(folder.glob("*.lumber"))
    lumberyard.open(folder).append({"a": TRUTH[1000:3000]})
    published, directory = events.index("publish"), folder.stat().st_ino
    written = {path.stat().st_ino for path in {*folder.glob("*.lumber"), folder / "lumberyard.json"} - before}
    assert written <= set(events[: published - 1])
    assert events[published - 1] == events[published + 1] == directory
    assert events.index(".lumber") > published + 1


def test_readers_see_whole_states_while_another_process_writes(location):
    state, (reports, acknowledged) = state_of(location), FORK.Pipe(duplex=False)
    pinned, follower = lumberyard.open(location), lumberyard.open(location)
    writer = FORK.Process(target=write_forever, args=(location, 0, state, acknowledged))
    writer.start()
    try:
        seen, step = set(), 0
        while step < 60:
            assert reports.poll(30)
            while reports.poll():
                step = reports.recv()
            for index in (lumberyard.open(location), follower):
                index.refresh()
                held = index.series_info("a").samples
                assert index.search(TRUTH[held.stop - 40 : held.stop])[0][:3] == ("a", held.stop - 40, 0)
                seen.add(held)
            assert follower.check() == []
    finally:
        writer.kill()
    assert len(seen) > 3
    assert [match[:3] for match in pinned.search(TRUTH[:32], k=2)] == [("a", 0, 0), ("b", 0, 0)]


def test_writers_at_once_take_turns_and_lose_nothing(location):
    def write(name):
        index = lumberyard.open(location)
        for start in range(0, 500, 50):
            index.append({name: TRUTH[start : start + 50]})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, "wxyz"))
    state_of(location)
    assert [len(lumberyard.open(location).read(name)) for name in "wxyz"] == [500] * 4


def test_a_writer_that_waits_too_long_is_told(location, monkeypatch):
    monkeypatch.setattr(transaction, "PATIENCE", 0.05)
    with store_at(location).lease(0), pytest.raises(LocationError, match="Another writer"):
        lumberyard.open(location).append({"a": [1.0]})
