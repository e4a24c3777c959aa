"""Matches reach a webhook at least once, whatever the receiver or the process does."""

import json
import logging
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import servers
import urllib3
from servers import eventually

import lumberyard
from lumberyard.watching import Webhook, run_standing_queries

SHAPE = np.sin(np.arange(32) / 4)
EVENT = np.concatenate([np.zeros(20), SHAPE, np.zeros(20)])


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setattr("lumberyard.watching.outbox._FIRST_PAUSE", 0.02)
    monkeypatch.setattr("lumberyard.watching.alerting._INTERVAL", 0.02)
    index = lumberyard.build(tmp_path / "index", {"old": EVENT}, [], rate=1, start="2026-03-01")
    index.add_standing_query("wave", SHAPE, radius=0.1)
    return index


@contextmanager
def alerting(index, url, format="json"):
    """Yields the alerts that are found."""
    found = []
    stop = threading.Event()
    thread = threading.Thread(target=run_standing_queries, args=[index, Webhook(url, format), found.append, stop])
    thread.start()
    try:
        yield found
    finally:
        stop.set()
        thread.join()


def undelivered(index):
    return index.snapshot.store.records.names("outbox")


def test_a_failing_receiver_gets_the_same_match_again_and_no_secret_is_logged(index, tmp_path, caplog):
    statuses = [500, 302, 401, 200]
    posts = []

    def receive(request, body):
        posts.append((request.path, request.headers["Authorization"], request.headers["Idempotency-Key"], body))
        return statuses[len(posts) - 1], b"said"

    caplog.set_level(logging.INFO)
    with servers.http_server(receive) as url, alerting(index, url.replace("//", "//me:s3cret@") + "/s3cret?k=s3cret"):
        index.append({"old": EVENT})
        eventually(lambda: len(posts) == 4 and not undelivered(index))
    ((path, login, key, body),) = set(posts)
    assert (path, login) == ("/s3cret?k=s3cret", "Basic bWU6czNjcmV0")
    assert json.loads(body) == {
        "id": key, "query": "wave", "series": "old", "tags": {}, "start": 92, "length": 32,
        "time": "2026-03-01T00:01:32Z", "distance": 0.0, "correlation": 1.0,
    }  # fmt: skip
    assert "status 500" in caplog.text
    assert "s3cret" not in caplog.text
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("status", [400, 500])
def test_a_match_that_is_never_accepted_holds_up_no_other(index, status):
    accepted = set()

    def receive(request, body):
        series = json.loads(body)["series"]
        if series == "bad":
            return status
        accepted.add(series)
        return 204

    with servers.http_server(receive) as url, alerting(index, url):
        index.append({"bad": EVENT, "with it": EVENT})
        eventually(lambda: accepted == {"with it"})
        index.append({"later": EVENT})
        eventually(lambda: accepted == {"with it", "later"})
    assert undelivered(index)


@pytest.mark.slow
def test_a_hanging_receiver_delays_nothing_and_the_next_process_delivers(index, monkeypatch):
    monkeypatch.setattr("lumberyard.watching.webhook._TIMEOUT", 1000)
    is_hanging = threading.Event()
    has_ended = threading.Event()

    def hang(request, body):
        is_hanging.set()
        has_ended.wait()
        return 500

    with servers.http_server(hang) as url:
        with alerting(index, url) as found:
            index.append({"first": EVENT})
            assert is_hanging.wait(60)
            index.append({"second": EVENT})
            eventually(lambda: len(found) == 2)
        has_ended.set()

    posts = []
    with (
        servers.http_server(lambda _, body: posts.append(json.loads(body)) or 200) as url,
        alerting(index, url) as again,
    ):
        eventually(lambda: not undelivered(index))
    assert (posts, again) == ([alert.to_dict() for alert in found], [])


@pytest.mark.slow
def test_alertmanager_takes_each_match_once(index, tmp_path):
    with servers.alertmanager(tmp_path) as url:
        with alerting(index, url, "alertmanager") as found:
            index.append({"cpu{1st.key=é,alertname=x,host=a}": np.tile(EVENT, 70)}, start="2036-01-01")
            eventually(lambda: len(found) == 70 and not undelivered(index))
        Webhook(f"{url}/api/v2/alerts", "alertmanager").post(found[:5])
        alerts = urllib3.request("GET", f"{url}/api/v2/alerts").json()
    assert sorted(alert["labels"]["match_id"] for alert in alerts) == sorted(alert.id for alert in found)
    (first,) = (alert for alert in alerts if alert["annotations"]["time"] == "2036-01-01T00:00:20Z")
    assert first["status"]["state"] == "active"
    labels = {"alertname": "wave", "metric": "cpu", "host": "a", "_1st_key": "é", "series": found[0].series}
    assert first["labels"] == {**labels, "match_id": found[0].id}


@pytest.mark.slow
@pytest.mark.posix
def test_watch_goes_on_after_it_is_killed(index, tmp_path):
    ids = {}

    def receive(request, body):
        alert = json.loads(body)
        ids.setdefault(alert["start"], set()).add(alert["id"])
        return 200

    with servers.http_server(receive) as url:
        command = [sys.executable, "-m", "lumberyard", "watch", tmp_path / "index", "--webhook", url]
        for ending in (signal.SIGKILL, signal.SIGTERM):
            index.append({"old": EVENT})
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
                line = process.stdout.readline()
                index.append({"old": EVENT})
                if ending == signal.SIGTERM:
                    eventually(lambda: len(ids) == 4)
                process.send_signal(ending)
            assert line.startswith("wave\told\t")
    assert process.returncode == 0
    assert {start: len(own) for start, own in ids.items()} == {92: 1, 164: 1, 236: 1, 308: 1}
