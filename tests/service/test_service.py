"""The service gives the library's answers, and says no clearly."""

import base64
import gzip
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import signals
from helpers import need
from serving import serving

import lumberyard
from lumberyard import LocationError
from lumberyard._util.threads import CORES
from lumberyard.watching import Watcher

WALK = signals.walk(np.random.default_rng(0), 60_000)
PATTERN = WALK[500:564].tolist()
SLOW = {"pattern": np.random.default_rng(1).standard_normal(3000).tolist(), "dtw": 900}
TOKEN = "a-token-of-enough-letters"


def build(location):
    times = pd.to_datetime(1_700_000_000 + np.random.default_rng(0).integers(1, 9, 3000).cumsum(), unit="s")
    data = {
        "walk": WALK,
        "back": -WALK.astype(np.float32),
        "=<b>é": pd.Series(signals.missing(np.random.default_rng(0), 3000), times),
    }
    return lumberyard.build(location, data | {"ints": np.arange(900, dtype=np.int16) % 77}, [64])


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    return folder, build(folder)


@pytest.fixture(scope="module")
def served(local):
    limits = "--max-body 1 --max-pattern 4000 --max-matches 500 --max-seconds 1.5 --max-waiting 16"
    with serving(local[0], *limits.split()) as served:
        yield served


@pytest.fixture(params=["folder", "hbase"])
def writable(request, tmp_path):
    location = tmp_path if request.param == "folder" else request.getfixturevalue("hbase").location(tmp_path, lease=1)
    lumberyard.build(location, {"walk": WALK[:9000]}, [64])
    with serving(location, "--writable") as served:
        yield location, served


@pytest.mark.slow
def test_many_matches_have_their_own_names_and_times(tmp_path, random):
    steps = {"regular": np.full(40_000, 250), "irregular": random.integers(1, 9000, 40_000)}
    times = {name: pd.to_datetime(10**12 + one.cumsum(), unit="ms") for name, one in steps.items()}
    data = {name: pd.Series(signals.noise(random, len(one)), one) for name, one in times.items()}
    index = lumberyard.build(tmp_path, data | {"plain": signals.noise(random, 500)}, [])
    with serving(tmp_path, "--max-matches", 100_000) as served:
        answers = [one.search(PATTERN[:8], radius=99, exclusion=0) for one in (index, lumberyard.open(served.url))]
    names = np.array([*data, "plain"])[answers[0].ids].tolist()
    known = {name: list(one.to_numpy()) for name, one in times.items()} | {"plain": [None] * 500}
    expected = [known[name][start] for name, start in zip(names, answers[0].starts, strict=True)]
    assert len(names) == 80_500 - 3 * 7
    for matches in (*answers, pickle.loads(pickle.dumps(answers[0]))):
        listed = list(matches)
        assert ([one.series for one in listed], [one.time for one in listed]) == (names, expected)
        assert (matches[-1], matches[900:9:-7]) == (listed[-1], listed[900:9:-7])
        assert matches.to_dict()["matches"][::50] == [one.to_dict() for one in listed[::50]]
        np.testing.assert_array_equal(matches.to_dataframe()["time"].dt.tz_localize(None), np.array(expected, "M8[ns]"))


@pytest.mark.slow
def test_samples_cross_unchanged_in_both_directions(tmp_path):
    data = {
        "odd": np.float32([np.inf, -np.inf, np.nan, 0.1]),
        "large": np.uint64([2**64 - 1, 2**53 + 1]),
        "flags": np.array([True, False]),
    }
    index = lumberyard.build(tmp_path, data | {"long": np.arange(2**20 + 9, dtype=np.int32)}, [])
    with serving(tmp_path, "--writable") as served:
        client = lumberyard.open(served.url)
        client.append({f"{name} again": values for name, values in data.items()})
        for name in data:
            np.testing.assert_array_equal(client.read(f"{name} again"), index.read(name), strict=True)
        np.testing.assert_array_equal(client.read("long", 3), index.read("long", 3), strict=True)
        assert served.call("/samples?series=odd")[1]["values"] == [None, None, None, float(np.float32(0.1))]


def test_json_as_other_programs_write_it(served):
    plain = {"like": {"series": "walk", "start": 500, "stop": 564}, "k": 3, "dtw": 2, "since": 9}
    nulls = dict.fromkeys(served.call("/openapi.json")[1]["components"]["schemas"]["SearchRequest"]["properties"])
    expected = served.call("/search", plain)[1] | {"stats": 0}
    for body in (json.loads(json.dumps(plain), parse_int=float), nulls | plain, json.dumps(plain).encode("utf-8-sig")):
        assert served.call("/search", body)[1] | {"stats": 0} == expected


@pytest.mark.slow
def test_the_command_line(run, local, served):
    np.save("pattern.npy", PATTERN)
    for command in (
        ["query", "pattern.npy", "--plot", "a.png"],
        ["query", "--like", "ints:5:20", "--format", "csv"],
        ["info"],
    ):
        assert run(command[0], served.url, *command[1:]).stdout == run(command[0], local[0], *command[1:]).stdout
    assert "read-only" in run("append", served.url, "pattern.npy", fails=True).stderr
    assert "Choose another --port" in run("serve", local[0], "--port", served.port, fails=True).stderr
    assert "needs a token" in run("serve", local[0], "--host", "0.0.0.0", fails=True).stderr


def test_health_metrics_and_documentation(served):
    assert served.call("/health") == (200, {"status": "ok"})
    assert b'lumberyard_request_seconds_count{route="/health",status="200"}' in served.call("/metrics")[1]
    assert "/search" in served.call("/openapi.json")[1]["paths"]
    assert b"http" not in served.call("/docs")[1].replace(b"http-equiv", b"")
    assert b"'=<b>" in served.call("/search", {"pattern": PATTERN, "series": "=*", "format": "csv"})[1]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "JSON"),
        (b"[" * 100_000, 422, "body"),
        (b'{"pattern": [1, 2, NaN, 4]}', 400, "nan at sample 2"),
        ({}, 400, '"pattern" or "like"'),
        ({"pattern": "/etc/hostname"}, 422, "pattern"),
        ({"pattern": [1, 2]}, 400, "from 4"),
        ({"pattern": PATTERN, "kk": 1}, 422, "kk"),
        ({"pattern": PATTERN, "k": 2.5}, 422, "k: "),
        ({"pattern": PATTERN, "k": True}, 422, "k: "),
        ({"pattern": PATTERN, "k": 501}, 422, "500 matches"),
        ({"pattern": PATTERN, "radius": 99, "exclusion": 0}, 422, "500 matches"),
        ({"pattern": PATTERN * 63}, 422, "4,000 samples"),
        ({"like": {"series": "walk", "start": 0, "stop": 50_000}}, 422, "4,000 samples"),
        ({"pattern": PATTERN * 1000}, 413, "1 MB"),
        (SLOW | {"dtw": 3000}, 422, "times the band"),
        ({"like": {"series": "walk", "start": 0, "stop": 3000}, "dtw": 3000}, 422, "times the band"),
        (SLOW, 422, "over 1.5 seconds"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_limits_and_mistakes(served, body, status, cause):
    found, answer = served.call("/search", body)
    assert (found, cause in answer["error"]) == (status, True), answer


def test_the_client_cuts_a_batch_to_the_limit_on_matches(served):
    assert [len(one) for one in lumberyard.open(served.url).search_many([PATTERN] * 7, k=200)] == [200] * 7


def test_a_time_budget_of_ones_own_is_no_error(served):
    status, answer = served.call("/search", SLOW | {"time_budget": 0.1})
    assert (status, answer["exact"]) == (200, False)


def test_slow_queries_get_503_and_leave_room_for_quick_ones(served):
    with ThreadPoolExecutor(8) as threads:
        slow = [threads.submit(served.call, "/search", SLOW) for _ in range(8)]
        while not any(one.done() for one in slow):
            time.sleep(0.01)
        assert served.call("/search", {"pattern": PATTERN})[1]["matches"][0]["start"] == 500
        assert not all(one.done() for one in slow)
    assert {one.result()[0] for one in slow} == {422, 503}


def test_other_hosts_and_sites_are_refused(served):
    body = {"pattern": PATTERN}
    assert served.call("/info", Host="example.com")[0] == served.call("/info", Host="127.0.0.1.example.com")[0] == 403
    assert served.call("/info", Host=f"localhost:{served.port}")[0] == 200
    assert served.call("/search", body, Origin=served.url)[0] == 200
    for headers in ({"Origin": "http://example.com"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}):
        assert served.call("/search", body, **headers)[0] == 403
    assert served.call("/append", {"series": {}})[0] == 403
    assert served.call("/search", gzip.compress(b" " * 9_000_000), Content_Encoding="gzip")[0] == 413


@pytest.mark.slow
def test_a_token(local, monkeypatch):
    with serving(local[0], "--token", TOKEN) as served:
        assert [served.call(path)[0] for path in ("/health", "/", "/info", "/metrics")] == [200, 401, 401, 401]
        assert served.call("/info", Authorization="Bearer wrong")[0] == 401
        assert served.call("/", Authorization=b"Basic " + base64.b64encode(b"me:" + TOKEN.encode()))[0] == 200
        with pytest.raises(LocationError, match="LUMBERYARD_TOKEN"):
            lumberyard.open(served.url)
        assert TOKEN not in repr(lumberyard.open(served.url.replace("//", f"//:{TOKEN}@")))
        monkeypatch.setenv("LUMBERYARD_TOKEN", TOKEN)
        index = lumberyard.open(served.url)
    with pytest.raises(LocationError, match=f"Cannot reach {served.url}"):
        index.info()


@pytest.mark.slow
@pytest.mark.posix
def test_sigterm_lets_a_running_query_finish(local):
    with serving(local[0]) as served, ThreadPoolExecutor(1) as thread:
        answer = thread.submit(served.call, "/search", SLOW | {"time_budget": 1})
        while not served.metric("slow_searches_total"):
            time.sleep(0.01)
        served.process.send_signal(signal.SIGTERM)
        assert (answer.result()[0], served.process.wait(30)) == (200, 0)


def point(second, value, host="a"):
    return {"metric": "cpu", "timestamp": 1_700_000_000 + second, "value": value, "tags": {"host": host}}


@pytest.mark.slow
def test_appends_are_durable_and_others_are_seen(writable):
    location, served = writable
    index = lumberyard.open(served.url)
    assert index.append({"walk": WALK[9000:9100], "new": np.int16([1, 2])}) == (102, range(1, 2), 0)
    lumberyard.open(location).append({"walk": WALK[9100:9200]})
    time.sleep(0.15)
    assert index.refresh() and index.search(WALK[9090:9154])[0][:3] == ("walk", 9090, 0)

    with ThreadPoolExecutor(8) as threads:
        bodies = [[point(10 * row, row, host) for row in range(20)] for host in "abcdefgh"]
        assert [status for status, _ in threads.map(served.call, ["/api/put"] * 8, bodies)] == [204] * 8
    late = point(200, "20.5") | {"timestamp": 1_700_000_200_000}
    assert served.call("/api/put", gzip.compress(json.dumps(late).encode()), Content_Encoding="gzip")[0] == 204
    status, answer = served.call(
        "/api/put?details", [point(0, 9), {"metric": "cpu"}, point(200, 20, "b"), point(0, 0, "c")]
    )
    assert (status, answer["success"], answer["failed"]) == (400, 2, 2)
    for body in ({}, [5], point(0, 9, 2**70) | {"value": "x"}, [point(0, 1, 2**70), point(0, 2, 2**70)]):
        assert served.call("/api/put?details", body)[0] in (200, 400)
    assert "other values stored" in answer["errors"][1]["error"]
    clash = {"walk": [1], "cpu{host=a}": {"values": [5], "times": ["2023-11-14T22:13:20"]}}
    assert served.call("/append", {"series": clash})[0] == 400

    served.process.kill()
    stored = lumberyard.open(location)
    assert (stored.read("cpu{host=a}").tolist(), len(stored.read("cpu{host=b}"))) == ([*range(20), 20.5], 21)
    assert (np.array_equal(stored.read("walk"), WALK[:9200]), stored.read("new").dtype) == (True, np.int16)


@pytest.mark.slow
@pytest.mark.skipif(CORES == 1, reason="Workers need several cores")
@pytest.mark.parametrize("writable", ["folder"], indirect=True)
@pytest.mark.posix
def test_workers_see_each_append_can_be_lost_and_end_with_the_service(writable):
    served, numbers = writable[1], iter(range(10**6))
    client = lumberyard.open(served.url)

    def append_and_find():
        name = f"new{(number := next(numbers))}"
        client.append({name: (values := signals.noise(np.random.default_rng(number), 64))})
        assert list(threads.map(lambda _: client.search(values)[0][:2], range(16))) == [(name, 0)] * 16
        mistakes = threads.map(served.call, ["/search"] * 8, [{"pattern": PATTERN, "series": "nope"}] * 8)
        assert {(status, answer["kind"]) for status, answer in mistakes} == {(400, "InputError")}

    def busy_workers():
        deadline = time.monotonic() + 60
        while not served.metric("workers"):
            assert time.monotonic() < deadline
            append_and_find()
        for _ in range(3):
            append_and_find()
        return served.workers()

    with ThreadPoolExecutor(8) as threads:
        lost = busy_workers()[0]
        os.kill(lost, signal.SIGSTOP)
        calls = [threads.submit(client.search, PATTERN) for _ in range(200)]
        time.sleep(0.5)  # for some to queue behind it
        os.kill(lost, signal.SIGKILL)
        assert {call.result(30)[0][:2] for call in calls} == {("walk", 500)}
        workers = ",".join(map(str, busy_workers()))
    served.process.kill()
    deadline = time.monotonic() + 30
    while set(subprocess.run(["ps", "-o", "state=", "-p", workers], capture_output=True).stdout.split()) - {b"Z"}:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_outage_of_hbase_shows_in_health_and_holds_no_queue(hbase, tmp_path):
    lumberyard.build(location := hbase.location(tmp_path, timeout=1), {"walk": WALK[:9000]}, [64])
    with serving(location) as served, ThreadPoolExecutor(100) as threads:
        hbase.kill("thrift")
        try:
            calls = [threads.submit(served.call, "/search", {"pattern": PATTERN}) for _ in range(100)]
            assert {call.result(15)[0] for call in calls} == {served.call("/health")[0]} == {503}
        finally:
            hbase.run("start")
        time.sleep(1)
        assert served.call("/health")[0] == 200


def test_a_watch_reports_each_new_match_once(tmp_path, random):
    shape, values = 30 * np.sin(np.arange(64) / 7), signals.noise(random, 3000)
    for start in (100, 1000, 1500, 2936):
        values[start : start + 64] += shape
    index = lumberyard.build(tmp_path, {"a": values[:400], "other": values}, [64])
    watcher, found = Watcher(lumberyard.open(tmp_path), shape, "a*", radius=2), []
    for part in np.split(values[400:], [630, *range(655, 670), 1200]):
        index.append({"a": part, "other": part})
        found += watcher.poll()
    index.append({"a2": values[:400]})
    assert [match[:2] for match in found + watcher.poll()] == [("a", 1000), ("a", 1500), ("a2", 100)]
    time.sleep(2)
    assert [match[:2] for match in watcher.poll()] == [("a", 2936)]


def test_late_rows_make_no_match_new(tmp_path, random):
    values = pd.Series(signals.noise(random, 200), pd.to_datetime(random.integers(1, 9, 200).cumsum(), unit="s"))
    index = lumberyard.build(tmp_path, {"a": values[:100].drop(values.index[20:40])})
    watcher, found = Watcher(index, values.to_numpy()[180:196], radius=0.1), []
    for part in (values[100:], values[20:40]):
        index.append({"a": part})
        found += watcher.poll()
    assert [match.time for match in found] == [values.index[180]]


def test_a_watch_starts_over_on_a_series_that_was_replaced(tmp_path):
    watcher = Watcher(lumberyard.build(tmp_path, {"a": WALK[:3000]}, []), PATTERN, radius=0.1)
    index = lumberyard.build(tmp_path, {"a": WALK[:9]}, [], overwrite=True)
    assert watcher.poll() == []
    index.append({"a": WALK[9:900]})
    assert [match[:2] for match in watcher.poll()] == [("a", 500)]


@pytest.mark.slow
@pytest.mark.parametrize("writable", ["folder"], indirect=True)
@pytest.mark.posix
def test_the_watch_command_follows_a_service_through_a_restart(writable, tmp_path_factory):
    np.save(pattern := tmp_path_factory.mktemp("watch") / "pattern.npy", PATTERN)
    command = [sys.executable, "-m", "lumberyard", "watch", writable[1].url, pattern, "--radius", "0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:
        assert "Watching" in watch.stderr.readline()
        writable[1].call("/append", {"series": {"walk": [0, *PATTERN]}})
        assert watch.stdout.readline().split()[:4] == ["walk", "9001", "-", "0"]
        writable[1].process.terminate()
        assert "Still watching" in watch.stderr.readline()
        writable[1].process.wait(30)
        with serving(writable[0], "--writable", "--port", writable[1].port) as again:
            again.call("/append", {"series": {"walk": [0, *PATTERN]}})
            assert watch.stdout.readline().split()[:2] == ["walk", "9066"]
        watch.send_signal(signal.SIGINT)
        assert watch.wait(30) == 0


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(tmp_path):
    need(program := shutil.which("schemathesis", path=sysconfig.get_path("scripts")), "schemathesis")
    build(tmp_path / "index")
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.series" = "=<b>é"\n')
    with serving(tmp_path / "index", "--writable") as served:
        command = [program, "run", f"{served.url}/openapi.json"]
        flags = ["--checks", "not_a_server_error", "--max-examples", "60", "--seed", "1"]
        flags += ["--exclude-path", "/api/v1/write"]  # it cannot write protobuf; that route has tests of bad bodies
        result = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-4000:]
    assert lumberyard.check(tmp_path / "index") == []
