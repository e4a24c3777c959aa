"""An index in other processes: forked while threads use it, or sent as a pickle."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
import signals
from helpers import FORK
from numba.core.compiler_lock import global_compiler_lock
from serving import serving

import lumberyard
from lumberyard import LocationError
from lumberyard.domains import genome, shapes
from lumberyard.snapshot.catalogue import schema

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
WALK = signals.walk(np.random.default_rng(0), 5000)
TOKEN = "a-token-of-enough-letters"


@pytest.fixture
def index(tmp_path):
    return lumberyard.build(tmp_path / "index", {"a": WALK}, [64])


def exit_code(child):
    child.join(20)
    code = child.exitcode
    child.kill()
    return code


def fork_while_paused(in_thread, in_child):
    """Fork while a thread is inside the `pause` that `in_thread` is given. Returns the child's exit code."""
    is_paused, is_forked = threading.Event(), threading.Event()

    def pause(*_):
        is_paused.set()
        is_forked.wait(1)

    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(in_thread, pause)
        assert is_paused.wait(20)
        (child := FORK.Process(target=in_child)).start()
        is_forked.set()
        work.result()
    return exit_code(child)


@pytest.mark.posix
def test_a_child_appends_though_a_thread_of_its_parent_was_appending(store_type, tmp_path):
    index = lumberyard.build(store_type(tmp_path), {"a": WALK}, [64])
    code = fork_while_paused(
        lambda pause: index.append({"thread": WALK}, progress=pause), lambda: index.append({"child": WALK})
    )
    index.refresh()
    assert (code, [one.name for one in index.series()], index.check()) == (0, ["a", "thread", "child"], [])


@pytest.mark.posix
def test_a_child_reads_though_a_thread_was_computing_a_cached_property(index, monkeypatch):
    parse = schema.listings_in

    def read_slowly(pause):
        monkeypatch.setattr(schema, "listings_in", lambda *rows: (monkeypatch.undo(), pause(), parse(*rows))[-1])
        index.read("a")

    assert fork_while_paused(read_slowly, lambda: index.read("a")) == 0


@pytest.mark.posix
def test_a_child_compiles_though_a_thread_was_compiling():
    assert fork_while_paused(lambda pause: global_compiler_lock(pause)(), global_compiler_lock.acquire) == 0


@pytest.mark.posix
def test_a_build_ends_though_another_thread_forks_during_its_matrix_products(tmp_path):
    def build_while_forking():
        walk = signals.walk(np.random.default_rng(0), 100_000)
        building = threading.Thread(target=lumberyard.build, args=[tmp_path / "index", walk, [256, 512]])
        building.start()
        while building.is_alive():
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)

    lumberyard.build(tmp_path / "compiled", WALK)
    (process := FORK.Process(target=build_while_forking)).start()
    assert (exit_code(process), lumberyard.check(tmp_path / "index")) == (0, [])


@pytest.mark.posix
def test_a_child_does_not_keep_the_lease_of_its_killed_parent(index):
    ours, theirs = FORK.Pipe()

    def fork_and_die(share):
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        theirs.send(os.getpid())
        time.sleep(60)
        os._exit(0)

    (writer := FORK.Process(target=lambda: index.append({"lost": WALK}, progress=fork_and_die))).start()
    assert ours.poll(20)
    orphan = ours.recv()
    try:
        assert index.append({"b": WALK}).samples == len(WALK)
    finally:
        os.kill(orphan, signal.SIGKILL)
        writer.join()


@pytest.mark.posix
def test_a_child_that_cannot_use_polars_is_told_what_works(index, tmp_path):
    table = pd.DataFrame({"time": pd.date_range("2024", periods=len(WALK), freq="s"), "b": WALK})
    table.to_csv(path := tmp_path / "table.csv", index=False)
    surveyed = index.survey(path)

    def in_child():
        for data in (path, table.set_index("time").tz_localize("Asia/Tokyo")):
            with pytest.raises(lumberyard.InputError, match=r"'spawn'.*`survey`"):
                index.append(data)
        index.append(surveyed)
        index.append(table.rename(columns={"b": "c"}))

    (child := FORK.Process(target=in_child)).start()
    assert exit_code(child) == 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(index.append, path, name="d").result()
    assert index.refresh() and [one.name for one in index.series()] == ["a", "b", "c", "d"]


def test_an_index_of_shapes_pickles(tmp_path):
    bar = np.pad(np.ones((20, 60), bool), 10)
    index = shapes.build(tmp_path, {"bar": bar})
    assert list(pickle.loads(pickle.dumps(index)).names()) == ["bar"]


@pytest.mark.posix
def test_a_genome_pickles(tmp_path):
    content = pickle.dumps(genome.build(tmp_path, {"one": "GATTACA" * 500}))
    assert len(content) < 400 and pickle.loads(content).letters == 3500


def test_a_pool_of_fresh_processes_searches_an_index_with_a_relative_path(index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    relative = lumberyard.open("index")
    monkeypatch.chdir("/")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(methodcaller("search", WALK[100:164]), relative).result()[0][:2] == ("a", 100)


@pytest.mark.posix
def test_a_served_index_pickles_without_its_token_and_serves_a_forked_child(index, tmp_path, monkeypatch):
    with serving(tmp_path / "index", "--token", TOKEN) as served:
        opened = lumberyard.open(served.url, token=TOKEN), lumberyard.open(served.url.replace("//", f"//:{TOKEN}@"))
        contents = [pickle.dumps(one) for one in opened]
        assert not any(TOKEN.encode() in content for content in contents)
        without_token = pickle.loads(contents[0])
        with pytest.raises(LocationError, match="LUMBERYARD_TOKEN"):
            without_token.info()
        monkeypatch.setenv("LUMBERYARD_TOKEN", TOKEN)
        assert [pickle.loads(content).search(WALK[100:164])[0].start for content in contents] == [100, 100]

        def read_often(start):
            assert all(opened[0].read("a", start, start + 1) == WALK[start] for _ in range(200))

        (child := FORK.Process(target=read_often, args=[1])).start()
        read_often(2)
        assert exit_code(child) == 0
