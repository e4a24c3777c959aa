"""Real workers on a real Ray, on this machine."""

import os
import pickle
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import naive
import numpy as np
import pytest
import signals

import lumberyard
from lumberyard.errors import InputError, LocationError, WorkerError
from lumberyard.index import StoredIndex
from lumberyard.search.scope.selection import Filters
from lumberyard.workers import calls, member
from lumberyard.workers.runtime import connection

pytestmark = [pytest.mark.ray, pytest.mark.slow]

SIZE = 300_000


@pytest.fixture(scope="module", autouse=True)
def _ray():
    connection.acquire("local")
    yield
    connection.release()


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(16)
    return {name: signals.walk(random, SIZE) for name in "ab"}


@pytest.fixture(scope="module")
def alone(hbase, data):
    """An index in HBase, searched by this process."""
    return lumberyard.build(hbase.location("workers"), data, [64], segment_samples=SIZE // 3)


@pytest.fixture(scope="module")
def opened(alone):
    with lumberyard.open(alone.snapshot.store.address, ray="local", workers=2) as index:
        yield index


@pytest.fixture
def index(opened, alone):
    """The same index on two workers, which are both up."""
    wait_until(lambda: all(worker.up for worker in opened.workers()))
    opened.refresh()
    alone.refresh()
    return opened


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def folder_of(worker):
    paths = (path.resolve() for path in Path(f"/proc/{worker.pid}/fd").iterdir())
    return next(path.parent for path in paths if "lumberyard-worker-" in str(path))


def assert_same(index, alone, pattern, **options):
    matches = index.search(pattern, **options)
    assert list(matches) == list(alone.search(pattern, **options))
    assert matches.exact
    return matches


def test_detect_and_related_run_on_the_workers(index, alone, data):
    templates = {"both": {"a": data["a"][500:600], "b": (data["b"][530:630], 30)}, "plain": data["b"][:50]}
    found = index.detect(templates, mad=1.5, scan_limit=0)
    assert len(found) > 10
    expected = alone.detect(templates, mad=1.5)
    assert (found.starts.tolist(), found.labels.tolist()) == (expected.starts.tolist(), expected.labels.tolist())
    np.testing.assert_allclose(found.thresholds, expected.thresholds, rtol=1e-4)
    trace = index.distance_profile(data["b"][:50], "a", scan_limit=0)
    assert np.array_equal(trace, alone.distance_profile(data["b"][:50], "a"))
    (related,) = index.related("a", 1000, 2000, max_lag=20, scan_limit=0)
    assert related == alone.related("a", 1000, 2000, max_lag=20)[0]


def test_an_answer_is_the_oracles(index, data, random):
    pattern = signals.walk(random, 64)
    matches = index.search(pattern)
    naive.check(matches, dict(enumerate(data.values())), pattern)
    assert len(matches.stats.worker_seconds) == 2
    assert min(matches.stats.worker_seconds) > 0
    assert np.array_equal(matches.samples(0), data[matches[0].series][matches[0].start :][:64])


@pytest.mark.parametrize(
    ("length", "options"),
    [
        (64, {}),
        (20, {"k": 100}),
        (700, {}),
        (64, {"dtw": 4}),
        (200, {"normalize": False}),
        (64, {"min_correlation": 0.9}),
        (64, {"series": "b", "since": 90_000, "until": 110_000}),
        (64, {"every": 1000, "amplitude": (1, 3)}),
        (64, {"exclusion": 10**9}),
        (64, {"channels": ["b", "a"], "lags": [0, 5]}),
    ],
)
def test_every_kind_of_search_brings_back_only_matches(index, alone, random, length, options):
    pattern = np.column_stack([signals.walk(random, length) for _ in options.get("channels", "a")])
    matches = assert_same(index, alone, pattern, **options)
    assert 0 < matches.stats.bytes_fetched < 30_000 + 100 * len(matches)


def test_batches_stretches_and_approximate_answers(index, alone, random):
    patterns = [signals.walk(random, length) for length in [64] * 40 + [30] * 3]
    assert list(map(list, index.search_many(patterns))) == list(map(list, alone.search_many(patterns)))
    assert list(index.search_like("a", 99_980, 100_044)) == list(alone.search_like("a", 99_980, 100_044))
    rough = index.search(patterns[0], exact=False)
    assert (len(rough), rough.exact) == (10, False)
    with pytest.raises(InputError, match="longest series"):
        index.search(np.arange(SIZE + 1.0))


@pytest.mark.parametrize("question", ["discords", "motifs", "profile", "detect"])
def test_questions_get_the_answers_of_one_process(index, alone, data, question):
    def ask(one):
        if question == "detect":
            return one.detect({"bend": [data["a"][500:564]]}, min_correlation=0.97)
        return getattr(one, question)(64, series="a", since=99_000, until=101_000)

    expected = ask(alone).to_dict()["rows"]
    assert expected
    assert ask(index).to_dict()["rows"] == expected


def test_the_blocks_of_a_pruned_join_are_shared(index, alone):
    expected = alone.motifs(64, k=5).to_dict()
    assert index.motifs(64, k=5).to_dict()["rows"] == expected["rows"]


def test_functions_run_on_shares_and_tasks_are_spread(index):
    searcher = index._searcher
    counts = searcher.map_shares(lambda _, share, length: share.select(Filters(length)).window_count, 100)
    assert len(counts) == 2
    assert sum(counts) == 2 * (SIZE - 99)
    results = searcher.map_tasks(lambda local, task: (task, local.snapshot.size, os.getpid()), range(5))
    assert [result[:2] for result in results] == [(task, 2 * SIZE) for task in range(5)]
    assert {pid for *_, pid in results} == {worker.pid for worker in index.workers()}


def test_a_task_can_run_where_its_samples_are(index):
    searcher = index._searcher
    offsets = [series * index.snapshot.series_spacing + sample for series in (0, 1) for sample in (9, 150_000, 250_000)]
    homes = searcher.homes_of(offsets)
    assert sorted(homes) == [0, 0, 0, 1, 1, 1]
    pids = searcher.map_tasks(lambda *_: os.getpid(), offsets, homes)
    assert pids == [index.workers()[home].pid for home in homes]
    kept = searcher.map_shares(lambda _, share: (os.getpid(), share.owns(np.array(offsets)).tolist()))
    assert all(owns == [pid == owner for pid in pids] for owner, owns in kept)


def test_warm_workers_keep_their_shares_on_disk_and_leave_hbase_alone(index, alone, random):
    def fetched():
        return sorted(index._searcher.map_shares(lambda local, _: local.snapshot.store.traffic.bytes_fetched))

    index.preload()
    index.search(signals.walk(random, 90))  # fetches the seams
    before = fetched()
    assert_same(index, alone, signals.walk(random, 90), dtw=2)
    assert fetched() == before
    for worker in index.workers():
        assert worker.segments == 3
        assert worker.cached_bytes == worker.owned_bytes > 3e6
        assert sum(path.stat().st_blocks * 512 for path in folder_of(worker).iterdir()) > 2e6


def test_each_answer_comes_from_one_state_while_the_index_changes(index, alone, random):
    """Each append adds a copy of the pattern to two series, which are too long for one segment."""
    pattern = signals.walk(random, 64)

    def change():
        for _ in range(3):
            index.append({name: np.append(pattern, signals.walk(random, 70_000)) for name in "cd"})
        index.compact()

    with ThreadPoolExecutor() as threads:
        changing = threads.submit(change)
        while not changing.done():
            names = [match.series for match in index.search(pattern, radius=1e-3)]
            assert names.count("c") == names.count("d")
            time.sleep(0.05)
        changing.result()
    assert len(index.search(pattern, radius=1e-3)) == 6
    alone.remove("c", "d")
    assert len(index.search(pattern, radius=1e-3)) == 6
    assert index.refresh()
    assert not index.search(pattern, radius=1e-3)


def test_a_killed_worker_costs_no_answer_and_comes_back(index, alone, random):
    patterns = [signals.walk(random, 64) for _ in range(12)]
    victim = index.workers()[1]
    with ThreadPoolExecutor(3) as threads:
        searches = [threads.submit(assert_same, index, alone, pattern, dtw=3) for pattern in patterns]
        searches[2].result()
        os.kill(victim.pid, signal.SIGKILL)
        for search in searches:
            search.result()
    wait_until(lambda: index.workers()[1].up and index.workers()[1].pid not in (0, victim.pid))
    assert index.workers()[1].failures > victim.failures  # each search in flight may notice it
    assert min(assert_same(index, alone, patterns[0]).stats.worker_seconds) > 0


def test_a_large_share_waits_for_its_worker_which_finds_it_on_its_disk(index, alone, random, monkeypatch):
    monkeypatch.setattr(calls, "_QUICKLY_FETCHED", 0)
    monkeypatch.setattr(member, "_RESTART_SECONDS", 60)
    index.preload()
    victim = index.workers()[1]
    folder = folder_of(victim)
    damaged, *others = sorted(folder.iterdir())
    (folder / "of a replaced segment").touch()
    sound = damaged.read_bytes()
    os.kill(victim.pid, signal.SIGSTOP)
    with damaged.open("r+b") as file:
        file.write(b"rubbish")
    os.kill(victim.pid, signal.SIGKILL)

    assert min(assert_same(index, alone, signals.walk(random, 64)).stats.worker_seconds) > 0
    wait_until(lambda: index.workers()[1].cached_bytes == victim.owned_bytes)
    assert sorted(folder.iterdir()) == [damaged, *others]
    assert damaged.read_bytes() == sound
    written = int(re.search(r"wchar: (\d+)", Path(f"/proc/{index.workers()[1].pid}/io").read_text())[1])
    assert written < victim.owned_bytes / 4


def test_stalled_workers(index, alone, random, monkeypatch):
    monkeypatch.setattr(calls, "_OUTAGE_SECONDS", 0.5)
    pattern = signals.walk(random, 64)
    first, second = (worker.pid for worker in index.workers())
    try:
        os.kill(first, signal.SIGSTOP)
        hurried = index.search(pattern, time_budget=0.1)
        assert not hurried.exact
        assert "did not answer" in hurried.notes[0]
        assert assert_same(index, alone, pattern).stats.worker_seconds[0] == 0
        os.kill(second, signal.SIGSTOP)
        with pytest.raises(WorkerError, match=r"No worker is up.*not answered"):
            index.search(pattern)
    finally:
        os.kill(second, signal.SIGCONT)
        monkeypatch.setattr(member, "_STALLED_SECONDS", 4)
    wait_until(lambda: index.workers()[0].up)
    assert index.workers()[0].pid != first
    assert_same(index, alone, pattern)


def test_a_new_worker_takes_only_its_share(index, alone, random):
    def shares():
        return index._searcher.map_shares(lambda _, share: {segment.record.samples.key for segment in share.segments})

    before = shares()
    index.resize(3)
    after = shares()
    assert sum(any(share <= old for old in before) for share in after) >= 2
    assert min(assert_same(index, alone, signals.walk(random, 64)).stats.worker_seconds) > 0
    narrow = assert_same(index, alone, signals.walk(random, 64), series="b", since=1000, until=5000)
    assert np.count_nonzero(narrow.stats.worker_seconds) == 1
    index.resize(2)
    assert len(assert_same(index, alone, signals.walk(random, 64)).stats.worker_seconds) == 2


def test_a_share_that_exceeds_the_cache(alone, random):
    with lumberyard.open(alone.snapshot.store.address, ray="local", workers=1, worker_cache=0.5) as index:
        for length in (64, 30, 64):
            assert_same(index, alone, signals.walk(random, length))
        index.preload()
        (worker,) = index.workers()
        assert worker.cached_bytes < worker.owned_bytes / 2
        folder = folder_of(worker)
        assert sum(path.stat().st_blocks * 512 for path in folder.iterdir()) < worker.owned_bytes / 2
    assert not folder.exists()


def test_a_folder_whose_state_was_replaced_and_a_closed_index(tmp_path, random):
    first, second = signals.walk(random, 500), signals.walk(random, 500)
    writer = lumberyard.build(tmp_path, first)
    index = lumberyard.open(tmp_path, ray="auto")
    index.append(second)
    writer.append(first)
    assert list(index.search(second[:50], k=1)) == list(writer.search(second[:50], k=1))
    assert list(pickle.loads(pickle.dumps(index)).search(first[:50])) == list(writer.search(first[:50]))
    (worker,) = index.workers()
    index.close()
    wait_until(lambda: not Path(f"/proc/{worker.pid}").exists())
    with pytest.raises(lumberyard.LumberyardError, match="closed"):
        index.search(first[:50])


def test_a_long_question_ends_though_a_folder_keeps_changing(tmp_path, random, monkeypatch):
    """Each attempt needs its state on a worker that has not got it open, after a writer has replaced it."""
    monkeypatch.setattr("lumberyard.workers.index._LONG_SECONDS", 0)
    writer = lumberyard.build(tmp_path, {"a": signals.walk(random, 500)})
    attempts = []

    def ask():
        searcher = index._searcher
        attempts.append(writer.append({"a": [1.0]}))
        assert len(attempts) < 10
        return searcher.map_tasks(lambda searcher, name: searcher.snapshot.catalogue.get(name).length, ["a"])

    with lumberyard.open(tmp_path, ray="auto") as index:
        monkeypatch.setattr(index._pool, "follow", lambda snapshot: None)
        index.append({"a": [2.0]})
        assert index._on_one_state(ask) == [502]


def test_a_search_that_is_asked_again_has_only_the_rest_of_its_time_budget(index, monkeypatch):
    budgets = []
    real_search = StoredIndex._search

    def search(self, patterns, options):
        budgets.append(options.time_budget)
        if len(budgets) == 1:
            time.sleep(0.1)
            index.append({"ticks": [1.0]})
            raise lumberyard.DamagedIndexError("A worker found the state gone.")
        return real_search(self, patterns, options)

    monkeypatch.setattr(StoredIndex, "_search", search)
    index.search(np.arange(64.0), time_budget=60)
    assert budgets[1] < budgets[0] - 0.1


def test_refusals(tmp_path):
    lumberyard.build(tmp_path / "index", np.arange(99))
    for options, message in [
        ({"workers": 2}, "Add ray="),
        ({"ray": True}, "must be 'local'"),
        ({"ray": "local", "workers": 0}, "workers must be"),
        ({"ray": "local", "worker_cache": -1}, "worker_cache must be"),
        ({"ray": "127.0.0.1:1"}, "already uses the Ray at"),
    ]:
        with pytest.raises(InputError, match=message):
            lumberyard.open(tmp_path / "index", **options)
    with pytest.raises(InputError, match="its own workers"):
        lumberyard.open("http://127.0.0.1:1", ray="local")
    with pytest.raises(LocationError, match="no index"):
        lumberyard.open(tmp_path / "absent", ray="local")
