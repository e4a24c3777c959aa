"""Prometheus's remote write, from a real Prometheus and by hand, and the standing queries that the service runs."""

import json
from itertools import count

import cramjam
import numpy as np
import psutil
import pytest
import servers
import urllib3
from servers import eventually, field, remote_write, time_series, write_request
from serving import serving

import lumberyard
from lumberyard import InputError
from lumberyard.readers.formats.remote_write import RemoteWriteReader

STALE = bytes.fromhex("020000000000f07f")
FIRST = 1_772_323_200_000  # 2026-03-01, in milliseconds


def samples(values, first=0):
    return [(FIRST + 15_000 * number, value) for number, value in enumerate(values, first)]


@pytest.fixture(scope="module")
def posted():
    """What the service's webhook has received."""
    return []


@pytest.fixture(scope="module")
def service(tmp_path_factory, posted):
    folder = tmp_path_factory.mktemp("service") / "index"
    lumberyard.create(folder)
    with (
        servers.http_server(lambda _, body: posted.append(json.loads(body)) or 200) as url,
        serving(folder, "--writable", "--webhook", url, "--max-workers", 0, "--max-body", 1) as served,
    ):
        served.index = lumberyard.open(served.url)
        yield served


def test_the_reader_gives_what_was_encoded_and_survives_any_damage(random):
    labels = [{"__name__": "a"}, {"__name__": "b", "path": "/é" * 99, "empty": ""}, {"host": "c"}]
    series = random.integers(0, 3, 40)
    times = random.integers(-(2**42), 2**42, (40, 2)) * random.integers(0, 2, (40, 2))
    values = random.choice([0.0, -1.5, 1e300, np.inf], (40, 2))
    unknown = field(3, b"\x08\x01") + b"\x4d1234"
    parts = [
        time_series(labels[n], zip(*pair, strict=True)) + unknown
        for n, *pair in zip(series, times, values, strict=True)
    ]
    body = unknown + b"".join(field(1, part) for part in parts)
    reader = RemoteWriteReader()
    for _ in range(2):
        request = reader.read(body)
        names = np.array(["a", f"b{{path={'/é' * 99}}}", "{host=c}"])
        assert [request.names[number] for number in request.series] == names[series].repeat(2).tolist()
        assert (request.times.tolist(), request.values.tolist()) == ((times.ravel() * 10**6).tolist(), [*values.flat])
    outcomes = set()
    for _ in range(500):
        damaged = bytearray(body[: random.choice([len(body), random.integers(1, len(body))])])
        damaged[random.integers(len(damaged))] = random.integers(256)
        try:
            outcomes.add(bool(reader.read(bytes(damaged)).refusals))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {False, True, "refused"}


@pytest.mark.slow
def test_retries_and_staleness_markers(service):
    values = [1, 2, 2, STALE, 2, np.inf, 3]
    for first, stop in [(0, 3), (0, 3), (2, 4), (3, 7), (0, 7)]:
        body = write_request(time_series({"__name__": "up", "job": "a"}, samples(values[first:stop], first)))
        assert remote_write(service.url, body).status == 204
    np.testing.assert_array_equal(service.index.read("up{job=a}"), [1, 2, 2, np.nan, 2, np.inf, 3])

    # Unlike a collector's, its silences are outages, even if the value is the same afterwards.
    steady = samples(range(40)) + samples([39, 40], 45)
    assert remote_write(service.url, write_request(time_series({"__name__": "steady"}, steady))).status == 204
    assert np.isnan(service.index.read("steady")).sum() == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (time_series({"__name__": "clash"}, [(FIRST, 1), (FIRST, 2)]), "two values"),
        (time_series({}, samples([1])), "needs labels"),
        (time_series({"a": "1"}, []) + time_series({"a": "2"}, samples([1])), "named once"),
        (time_series({"__name__": "far"}, [(2**62, 1)]), "2262"),
        (time_series({"__name__": "spread"}, []) + field(4, b""), "histograms"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_sample_is_refused_for_good_and_the_others_are_stored(service, bad, message):
    response = remote_write(service.url, write_request(bad, time_series({"__name__": message}, samples([5, 6]))))
    assert response.status == 400
    assert message in response.json()["error"]
    assert service.index.read(message).tolist() == [5, 6]


@pytest.mark.slow
def test_other_bodies(service):
    second_version = {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
    metadata = bytes(cramjam.snappy.compress_raw(field(3, field(2, b"up"))))
    assert remote_write(service.url, metadata).status == 204
    assert remote_write(service.url, write_request()).status == 204
    assert remote_write(service.url, metadata, **second_version).status == 415
    assert remote_write(service.url, metadata, **{"Content-Encoding": "zstd"}).status == 415
    assert remote_write(service.url, b"\x05hello").status == 400
    assert remote_write(service.url, bytes(cramjam.snappy.compress_raw(b"\x0a\x7f"))).status == 400
    assert remote_write(service.url, bytes(cramjam.snappy.compress_raw(bytes(2_000_000)))).status == 413


@pytest.mark.slow
def test_a_real_prometheus_loses_nothing_while_the_service_is_read_only_or_away(tmp_path):
    scrapes = count()
    exposed = {"ticks", "passing"}

    def expose(request, body):
        number = next(scrapes)
        return 200, "".join(f'{name}{{zone="a b"}} {number}\n' for name in list(exposed)).encode()

    def stored(metric):
        index.refresh()
        names = [series.name for series in index.series() if series.name.startswith(metric)]
        return index.read(names[0]) if names else np.empty(0)

    index = lumberyard.create(tmp_path / "index")
    port = servers.free_port()
    queue = {"batch_send_deadline": "100ms", "max_backoff": "200ms"}
    with servers.http_server(expose) as exporter:
        config = {
            "global": {"scrape_interval": "200ms", "scrape_timeout": "200ms"},
            "scrape_configs": [{"job_name": "a", "static_configs": [{"targets": [exporter.removeprefix("http://")]}]}],
            "remote_write": [{"url": f"http://127.0.0.1:{port}/api/v1/write", "queue_config": queue}],
        }
        with servers.prometheus(tmp_path, config) as url:
            with serving(tmp_path / "index", "--port", port) as served:
                eventually(lambda: b'route="/api/v1/write",status="503"' in served.call("/metrics")[1])
                assert served.call("/standing/add", {"name": "a", "pattern": [1, 2, 3, 4], "radius": 1})[0] == 403
                assert served.call("/standing") == (200, {"queries": []})
            with serving(tmp_path / "index", "--port", port, "--writable"):
                eventually(lambda: np.isfinite(stored("passing")).sum() > 5)
                exposed.remove("passing")
                last = next(scrapes) + 3
                eventually(lambda: np.nanmax(stored("ticks")) > last)
            (truth,) = urllib3.request("GET", f"{url}/api/v1/query?query=ticks[1h]").json()["data"]["result"]
    ticks = stored("ticks")
    present = np.flatnonzero(np.isfinite(ticks))
    times = index.series_info(f"ticks{{instance={exporter[7:]},job=a,zone=a b}}").timeline.times_of(present)
    expected = np.array(truth["values"], float)[: len(present)]
    np.testing.assert_array_equal(ticks[present], expected[:, 1])
    np.testing.assert_allclose(times / 1e9, expected[:, 0], rtol=0, atol=0.021)
    assert np.isnan(stored("passing")[-1])


@pytest.mark.slow
def test_the_service_runs_standing_queries_even_if_their_process_is_killed(service, posted):
    shape = np.sin(np.arange(16) / 2)
    service.index.add_standing_query("wave", shape, radius=0.1, where={"job": "waves"})
    (query,) = service.index.standing_queries()
    assert (query.name, query.pattern.values.tolist(), query.options.radius) == ("wave", shape.tolist(), 0.1)
    assert service.call("/standing/add", {"name": "a", "pattern": [*shape], "radius": 1, "webhook": "x"})[0] == 422
    for first in (0, 20):
        body = write_request(time_series({"__name__": "a", "job": "waves"}, samples([*shape, 0, 0, 0, 0], first)))
        assert remote_write(service.url, body).status == 204
        eventually(lambda: first in [alert["start"] for alert in posted])  # noqa: B023
        if not first:
            (process,) = service.workers()
            psutil.Process(process).kill()
    assert len({alert["id"] for alert in posted}) == 2
    eventually(lambda: service.metric("undelivered_batches") == 0)
    service.index.remove_standing_query("wave")
    with pytest.raises(InputError, match="no standing query"):
        service.index.remove_standing_query("wave")
