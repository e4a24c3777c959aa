"""What is particular to HBase: its rows, its leases, its failures, and the network in between."""

import http.server
import json
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
import signals
from hbase_server import free_port
from helpers import ROOT, TINY

import lumberyard
from lumberyard import DamagedIndexError, LocationError, ScanLimitError
from lumberyard.store import store_at
from lumberyard.store.cache import OpenBlobs
from lumberyard.store.hbase import client, lease
from lumberyard.store.manifest import load_manifest
from lumberyard.store.pages import Pages

pytestmark = pytest.mark.usefixtures("hbase")


@pytest.fixture
def location(hbase, tmp_path):
    return hbase.location(tmp_path)


@pytest.fixture
def values(location, random):
    values = signals.walk(random, 300_000)
    lumberyard.build(location, {"a": values}, [64])
    return values


def finds(index, values, start=7000):
    return index.search(values[start : start + 64])[0][:3] == ("a", start, 0)


def test_every_command_answers_as_on_a_folder(run, location, random):
    times = np.datetime64("2024-01-01") + random.integers(1, 9, 9000).cumsum().astype("timedelta64[s]")
    np.savez("a.npz", time=times, flow=signals.walk(random, 9000))
    np.save("b.npy", signals.few_levels(random, 70_000))
    commands = [
        "build {} a.npz --window 32",
        "append {} b.npy",
        "query {} --like flow:50:32 --format csv",
        "query {} --like flow:50:32 --approximate --format csv",
        "query {} --like b:50:200 --dtw 3 --raw --series b --since 70 --format csv",
        "windows {} --add 16",
        "remove {} b --before 999",
        "compact {}",
        "batch {} c.npy -k 3",
        "info {} --tree",
        "check {}",
    ]
    np.save("c.npy", np.load("b.npy")[2000:2040].reshape(2, 20))
    for command in commands:
        outputs = [run(*command.format(place).split()).stdout for place in ("folder", location)]
        assert [line for line in outputs[0].splitlines() if "size" not in line] == [
            line for line in outputs[1].splitlines() if "size" not in line
        ]
    assert "already holds an index" in run("copy", location, "folder", fails=True).stderr
    run("copy", location, "back")
    run("copy", "back", location, "--overwrite")
    for place in ("back", location):
        assert list(lumberyard.open(place).nodes()) == list(lumberyard.open("folder").nodes())
        assert run(*commands[2].format(place).split()).stdout == run(*commands[2].format("folder").split()).stdout
        assert lumberyard.check(place) == []


def test_each_node_is_a_row_keyed_by_its_region_and_word(build, hbase, tmp_path, random):
    index = build(signals.walk(random, 9000), [32], store_type=hbase.store, **TINY)
    names = [key.split(b"/", 1)[1] for key in hbase.rows(tmp_path / "index0") if b"tree32" in key]
    words = set()
    for name in (name for name in names if name.endswith(b"/L")):
        bits = np.array([[byte >> 4, byte & 15] for byte in name[2:10]]).ravel()
        words.add((int.from_bytes(name[:2]), *(np.frombuffer(name[10:26], np.uint8) >> 8 - bits), *2**bits))
    nodes = list(index.nodes())
    assert words == {(one.region, *one.word.symbols, *one.word.cardinalities) for one in nodes if one.is_leaf}
    assert sum(name.endswith((b"/L", b"/N")) for name in names) == len(nodes)


def test_the_table_is_as_defined_and_may_be_split_beforehand(hbase, location, values, tmp_path):
    defined = json.loads((ROOT / "hbase_schema" / "table.json").read_text())["d"]
    family = hbase.connection().table(hbase.name(tmp_path)).families()[b"d"]
    assert {key: str(family[key]).strip("b'") for key in defined} == {key: str(one) for key, one in defined.items()}
    hbase.run("split", hbase.name("split"), "--regions", "4")
    assert finds(lumberyard.copy(location, hbase.location("split")), values)
    assert len({key[0] // 64 for key in hbase.rows("split") if b"samples" in key}) == 3
    assert len(hbase.connection().table(hbase.name("split")).regions()) == 4


def test_another_programs_table_is_left_alone(hbase, location, tmp_path):
    hbase.connection().create_table(hbase.name(tmp_path), {"x": {}})
    with pytest.raises(LocationError, match=r"column family 'd'|NoSuchColumnFamily"):
        lumberyard.build(location, np.arange(9))
    hbase.connection().create_table(hbase.name("used"), {"d": {}})
    hbase.connection().table(hbase.name("used")).put(b"row", {b"d:a": b"precious"})
    with pytest.raises(LocationError, match="not an index"):
        lumberyard.build(hbase.location("used"), np.arange(9), overwrite=True)
    with pytest.raises(LocationError, match="no index at"):
        lumberyard.open(hbase.location("absent"))


@pytest.mark.parametrize("damage", ["delete", "flip", "swap"])
def test_a_missing_or_damaged_row_is_an_error(build, hbase, tmp_path, random, damage):
    values, path = signals.walk(random, 900), tmp_path / "index0"
    expected = list(build(values, [16], store_type=hbase.store, **TINY).search(values[:16], k=999, exclusion=0))
    table, rows, noticed = hbase.connection().table(hbase.name(path)), hbase.rows(path), 0
    for (key, cells), other in zip(rows.items(), [*rows.values()][1:] + [*rows.values()][:1], strict=True):
        content = bytearray(cells[b"d:0"])
        content[random.integers(len(content))] ^= 1
        table.delete(key) if damage == "delete" else table.put(
            key, other if damage == "swap" else {b"d:0": bytes(content)}
        )
        try:
            assert list(lumberyard.open(hbase.store(path)).search(values[:16], k=999, exclusion=0)) == expected
        except DamagedIndexError:
            noticed += 1
        assert key[1:].partition(b"/")[0].decode() in "".join(lumberyard.check(hbase.store(path)))
        time.sleep(0.002)  # a put in the delete's own millisecond would stay hidden
        table.put(key, cells)
    assert noticed > len(rows) / 2


def test_a_lost_manifest_is_not_built_over(hbase, location, values, tmp_path):
    hbase.connection().table(hbase.name(tmp_path)).delete(b"\0head", [b"d:manifest"])
    with pytest.raises(DamagedIndexError, match="missing or damaged"):
        lumberyard.build(location, np.arange(9), overwrite=True)


def test_a_reader_has_a_grace_period_and_then_an_error(hbase, location, values, tmp_path):
    early, late = lumberyard.open(location), lumberyard.open(location)
    writer = lumberyard.build(location, {"b": np.arange(9)}, overwrite=True)
    writer.compact()
    assert finds(early, values)
    lumberyard.open(hbase.location(tmp_path, grace=0)).compact()
    assert hbase.blob_keys(tmp_path) == {blob.key for blob in load_manifest(store_at(location)).blobs()}
    with pytest.raises(DamagedIndexError, match="refresh it"):
        finds(late, values)
    assert late.refresh() and late.info().samples == 9


def test_a_slow_writer_keeps_its_lease(hbase, tmp_path):
    with store_at(hbase.location(tmp_path, lease=0.5)).lease(0), pytest.raises(LocationError, match="Another writer"):
        store_at(hbase.location(tmp_path)).lease(1.5).__enter__()


def test_a_silent_writer_loses_its_lease_and_harms_nobody(hbase, location, values, tmp_path, monkeypatch):
    monkeypatch.setattr(lease.Lease, "_keep_alive", lambda self: None)
    overtaken = []

    def fall_asleep(share):
        if not overtaken:
            overtaken.append(lumberyard.open(location).append({"quick": values[:99]}))

    with pytest.raises(LocationError, match=r"took over|is missing"):
        lumberyard.open(hbase.location(tmp_path, lease=0.2)).append(
            {"slow": values[:99].astype("f4")}, progress=fall_asleep
        )
    index = lumberyard.open(location)
    assert ([one.name for one in index.series()], index.check()) == (["a", "quick"], [])


def test_a_publication_whose_answer_is_lost_happens_once(location, values, monkeypatch):
    index, call = lumberyard.open(location), client.Client._call

    def lose_first_answer(self, action, *rest):
        attempts = []

        def unreliable(link):
            result = action(link)
            attempts.append(result)
            if len(attempts) == 1:
                raise ConnectionResetError("lost")
            return result

        return call(self, unreliable, *rest)

    monkeypatch.setattr(client.Client, "_call", lose_first_answer)
    assert index.append({"a": [1.0]}).samples == 1
    assert lumberyard.open(location).info().samples == len(values) + 1


def test_few_round_trips_also_with_several_segments(location, random):
    rows = random.standard_normal((60_000, 64), np.float32).cumsum(axis=1)
    lumberyard.build(location, rows[:50_000], whole=True).append(rows[50_000:])
    store, pattern = store_at(location), signals.walk(random, 64)
    for exact, most in ((False, 3), (True, 8)):
        index = lumberyard.open(store)
        before = store.traffic.round_trips
        matches = index.search(pattern, exact=exact)
        assert matches[0].series and matches.stats.round_trips == store.traffic.round_trips - before <= most
        assert index.search(pattern, exact=exact).stats.round_trips == 0
    assert index.info().segments == 2
    distances = np.linalg.norm(naive.znormalize(rows) - naive.znormalize(pattern), axis=1)
    assert matches.ids.tolist() == distances.argsort()[:10].tolist()


def test_the_cache_is_bounded_and_threads_share_it(hbase, values, tmp_path):
    index = lumberyard.open(hbase.location(tmp_path, cache=0.5))
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda start: index.search(values[start : start + 64]), range(0, 290_000, 5000)))
    assert [matches.starts[0] for matches in answers] == list(range(0, 290_000, 5000))
    assert np.array_equal(answers[3].samples(0), values[15_000:15_064])
    held = index.snapshot.blobs()
    assert sum(np.diff(pages.edges)[pages.ready].sum() for pages in held) <= 500_000
    with pytest.raises(lumberyard.InputError, match=r"\?cache="):
        index.preload()


def test_the_cache_is_weighed_and_shared_while_another_thread_opens_a_blob(location, values, monkeypatch):
    store = store_at(location)
    blob = next(iter(lumberyard.open(store).snapshot.manifest.blobs()))
    blobs, track_use, opened_meanwhile = OpenBlobs(store), Pages.track_use, []

    def interrupted(pages):
        monkeypatch.undo()
        assert not blobs.is_over_budget
        opened_meanwhile.append(blobs.open(blob))
        track_use(pages)

    monkeypatch.setattr(Pages, "track_use", interrupted)
    assert blobs.open(blob) is opened_meanwhile[0]


def test_a_large_scan_is_refused_before_it_begins(location, values):
    store = store_at(location)
    index = lumberyard.open(store)
    with pytest.raises(
        ScanLimitError, match=r"about 2\.4 MB.*limit is 1 MB.*jobs/search\.py.*--add 20\b.*--scan-limit"
    ):
        index.search(values[:20], scan_limit=1)
    assert store.traffic.bytes_fetched < 10_000
    assert index.search(values[:20], scan_limit=1, until=99_000)[0].start == index.search(values[:20])[0].start == 0


@pytest.mark.parametrize(
    "location", ["hbase://", "hbase://host", "hbase://h:x/t", "hbase://h/a b", "hbase://h/t?size=1"]
)
def test_a_bad_location(location):
    with pytest.raises(LocationError, match=r"hbase://host:port/name|takes numbers for cache"):
        lumberyard.open(location)


def fails_in_seconds(location, seconds):
    began = time.monotonic()
    with pytest.raises(LocationError, match=location.partition("?")[0]):
        lumberyard.open(location)
    assert time.monotonic() - began < seconds


def test_no_server_a_silent_one_and_the_wrong_kind():
    fails_in_seconds(f"hbase://127.0.0.1:{free_port()}/t", 5)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fails_in_seconds(f"hbase://127.0.0.1:{silent.getsockname()[1]}/t?timeout=0.3", 5)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        fails_in_seconds(f"hbase://127.0.0.1:{web.server_port}/t?timeout=0.3", 5)
        web.shutdown()


def test_thrift_is_restarted_between_queries_and_during_one(hbase, location, values):
    index = lumberyard.open(f"{location}?timeout=30")
    assert finds(index, values)
    hbase.kill("thrift")
    hbase.run("start")
    assert finds(index, values, 100_000)

    os.kill(hbase.pid("thrift"), signal.SIGSTOP)  # so that the query is surely waiting for it
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(finds, index, values, 200_000)
        time.sleep(0.3)
        assert not answer.done()
        hbase.kill("thrift")
        hbase.run("start")
        assert answer.result()


def test_hbase_is_killed_after_a_build(hbase, location, values):
    hbase.kill("hbase")
    try:
        fails_in_seconds(location, 12)
    finally:
        hbase.run("start")
    index = lumberyard.open(f"{location}?timeout=60")
    assert (index.check(), finds(index, values)) == ([], True)
