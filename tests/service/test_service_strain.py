"""The service beside clients that hang, workers that stall, an index that goes bad, and collectors that retry."""

import json
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import signals
from damages import DAMAGES
from serving import serving

import lumberyard
from lumberyard._util.system import system
from lumberyard._util.threads import CORES

pytestmark = pytest.mark.slow
WALK = signals.walk(np.random.default_rng(0), 20_000)
SEARCH = {"pattern": WALK[500:564].tolist()}
HEAD = b"POST /search HTTP/1.1\r\nHost: localhost\r\n"
UNFINISHED = [b"", HEAD, HEAD + b"Content-Length: 900000\r\n\r\n{"]


@pytest.fixture
def folder(tmp_path):
    lumberyard.build(tmp_path / "index", {"walk": WALK}, [64])
    return tmp_path / "index"


@pytest.fixture
def connect():
    """Opens a connection to a test's own service, and sends some bytes."""
    system.allow_open_files(2048)

    def connect(served, content):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", served.port), timeout=20))
        with suppress(ConnectionError):
            client.sendall(content)
        return client

    with ExitStack() as stack:
        yield connect


def gets_closed(client):
    with suppress(ConnectionError):
        return client.recv(1) == b""
    return True


def finds(served):
    status, answer = served.call("/search", SEARCH)
    return status == 200 and answer["matches"][0]["start"] == 500


@pytest.mark.parametrize("open_files", [None, pytest.param(256, marks=pytest.mark.posix)])
def test_hanging_connections_neither_lock_others_out_nor_hold_up_the_end(folder, connect, open_files):
    with serving(folder, "--writable", open_files=open_files) as served:
        for number in range(1500):
            connect(served, UNFINISHED[number % 3])
        assert finds(served)
        assert served.call("/append", {"series": {"new": [1, 2]}})[0] == served.call("/health")[0] == 200
        served.process.terminate()
        assert served.process.wait(20) == 0


def test_silent_connections_are_closed_but_slow_senders_and_slow_searches_are_not(folder, connect):
    slow = {"pattern": np.random.default_rng(1).standard_normal(3000).tolist(), "dtw": 2500, "time_budget": 2.5}
    with serving(folder, "--max-silence", 1) as served, ThreadPoolExecutor(1) as thread:
        silent = [connect(served, content) for content in UNFINISHED]
        search = thread.submit(served.call, "/search", slow)
        body = json.dumps(SEARCH).encode()
        sender = connect(served, HEAD + b"Content-Length: %d\r\n\r\n" % len(body))
        for first in range(0, len(body), 50):
            sender.sendall(body[first : first + 50])
            time.sleep(0.1)
        assert sender.recv(12) == b"HTTP/1.1 200" and search.result()[0] == 200
        assert all(map(gets_closed, silent))


def test_unfinished_requests_cannot_fill_the_memory(folder, connect):
    with serving(folder, "--max-body", 1) as served:
        clients = [connect(served, UNFINISHED[2] + bytes(800_000)) for _ in range(60)]
        assert gets_closed(clients[0]) and finds(served)


@pytest.mark.skipif(CORES == 1, reason="Workers need several cores")
@pytest.mark.posix
def test_a_stopped_worker_is_killed_and_its_requests_are_answered_in_time(folder):
    with serving(folder, "--max-seconds", 3, "--max-workers", 1) as served, ThreadPoolExecutor(8) as threads:

        def search_until(condition):
            deadline = time.monotonic() + 60
            while not condition():
                began = time.monotonic()
                assert all(threads.map(finds, [served] * 16))
                assert time.monotonic() < min(deadline, began + 3)

        search_until(lambda: served.metric("workers"))
        (stopped,) = served.workers()
        os.kill(stopped, signal.SIGSTOP)
        search_until(lambda: stopped not in served.workers() and served.metric("workers"))
        (replacement,) = served.workers()
        os.kill(replacement, signal.SIGSTOP)
    with pytest.raises(ProcessLookupError):  # it ends with the service, once the system has reaped it
        for _ in range(200):
            os.kill(replacement, 0)
            time.sleep(0.05)


def test_health_shows_each_damage_until_the_index_is_restored(folder, tmp_path):
    lumberyard.copy(folder, backup := tmp_path / "backup")
    with serving(folder) as served:
        for name, damage in (DAMAGES | {"gone": shutil.rmtree}).items():
            assert served.call("/health")[0] == 200 and finds(served)
            damage(folder)
            status, answer = served.call("/health")
            assert (status, str(folder) in answer["error"]) == (503, True), name
            lumberyard.copy(backup, folder, overwrite=True)
        assert served.call("/health")[0] == 200 and finds(served)


def test_health_remembers_damage_that_a_request_found_and_keeps_the_location_secret(folder):
    (samples,) = folder.glob("samples-*")
    content = bytearray(samples.read_bytes())
    content[100_000] ^= 1
    samples.write_bytes(content)
    token = "a-token-of-enough-letters"
    with serving(folder, "--token", token) as served:
        assert served.call("/samples?series=walk", Authorization=f"Bearer {token}")[0] == 500
        lumberyard.open(folder).append({"other": np.float32([1, 2])})
        status, answer = served.call("/health")
        assert (status, str(folder) in answer["error"]) == (503, False)


def test_health_stays_good_beside_a_writer(folder):
    index = lumberyard.open(folder)
    with serving(folder) as served, ThreadPoolExecutor(1) as thread:
        appends = thread.submit(lambda: [index.append({"other": [number]}) for number in range(100)])
        statuses = {served.call("/health")[0]}
        while not appends.done():
            statuses.add(served.call("/health")[0])
        assert (statuses, len(appends.result())) == ({200}, 100)


def point(second, value, host="a"):
    return {"metric": "cpu", "timestamp": 1_700_000_000 + second, "value": value, "tags": {"host": host}}


def test_collectors_are_told_to_keep_good_points_and_to_drop_hopeless_ones(folder):
    """Telegraf drops a batch after any 4xx. tcollector sends it again, and nothing else, until it gets a 2xx or 400."""
    with serving(folder) as served:
        assert served.call("/api/put", [point(0, 1)])[0] == 503
    with serving(folder, "--writable") as served:
        assert [served.call("/api/put", body)[0] for body in (b"[{", b"", b"5", b"\xff")] == [400] * 4
        odd = [point(0, 1, "\ud800"), point(0, 1) | {"metric": "\ud800"}, point(0, 1) | {"tags": {"\ud800": "a"}}]
        odd += [point(float("nan"), 1), point(0, 10**400), point(0, "x"), point(0, 1, "b"), point(0, 2, "b")]
        status, answer = served.call("/api/put?details", [point(0, "0"), *odd, point(10, 1), point(20, float("inf"))])
        assert (status, answer["success"], answer["failed"]) == (400, 4, 7)
        assert lumberyard.open(folder).read("cpu{host=a}").tolist() == [0, 1, np.inf]
        (folder / "lumberyard.json").rename(folder.parent / "away")
        assert served.call("/api/put", [point(30, 3)])[0] >= 500
