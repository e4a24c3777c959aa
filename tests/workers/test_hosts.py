"""A cluster of six hosts, under load, whose links are cut and whose processes are killed.

`front` has Ray's head and the service, and `left` and `right` have a worker each. `store` has HBase's master, Thrift
and one region server, and `region` has another. `late` joins later. The tests run in order; the last leaves hosts off.
"""

import os
import re
import runpy
import secrets
import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree import ElementTree

import happybase
import numpy as np
import pytest
import signals
from helpers import ROOT, need
from hosts import Network
from serving import Served

import lumberyard

pytestmark = [pytest.mark.ray, pytest.mark.hbase, pytest.mark.slow]

LOCATION = "hbase://store:9090/grid"
LUMBERYARD = [sys.executable, "-m", "lumberyard"]
TOKEN = secrets.token_hex(16)
SEGMENT = 100_000


def wait_until(condition, seconds=120):
    """Return the seconds that it took."""
    began = time.monotonic()
    while True:
        with suppress(OSError):
            if condition():
                return time.monotonic() - began
        assert time.monotonic() - began < seconds
        time.sleep(0.1)


def hbase_command(host, folder, main, *arguments):
    """Return the command of one of HBase's programs, with the standalone settings but on a host's own address."""
    site = ElementTree.parse(ROOT / "hbase_schema/conf/hbase-site.xml")
    settings = {
        "hbase.cluster.distributed": str(host.name != "store").lower(),
        "hbase.zookeeper.quorum": "store",
        "hbase.zookeeper.property.clientPortAddress": "0.0.0.0",
        "hbase.master.hostname": "store",
        "hbase.master.ipc.address": "store",
        "hbase.unsafe.regionserver.hostname": host.name,
        "hbase.regionserver.ipc.address": host.name,
        "hbase.master.wait.on.regionservers.mintostart": "2",
        "hbase.master.wait.on.regionservers.maxtostart": "2",
        "zookeeper.session.timeout": "10000",
    }
    for setting in settings.items():
        entry = ElementTree.SubElement(site.getroot(), "property")
        for tag, text in zip(("name", "value"), setting, strict=True):
            ElementTree.SubElement(entry, tag).text = text
    conf = folder / f"conf-{host.name}"
    conf.mkdir(exist_ok=True)
    site.write(conf / "hbase-site.xml")
    ports = {"zookeeper": 2181, "master": 16000, "regionserver": 16020}
    java = runpy.run_path(str(ROOT / "hbase_schema/standalone"))["java"](folder, ports)
    java = [word.replace("--class-path=", f"--class-path={conf}:") for word in java]
    light = ["-Xmx400m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
    return [*java, *light, f"org.apache.hadoop.hbase.{main}", *arguments]


def start_hbase(network, folder):
    """Start HBase, with a table whose regions are on both servers."""
    store = network["store"]
    region = network["region"]
    store.start("master", *hbase_command(store, folder, "master.HMaster", "start"))
    region.start("region", *hbase_command(region, folder, "regionserver.HRegionServer", "start"))
    store.start("thrift", *hbase_command(store, folder, "thrift.ThriftServer", "-b", "store", "start"))
    wait_until(lambda: "Master has completed initialization" in (folder / "master.log").read_text())
    store.run(*hbase_command(store, folder, "util.RegionSplitter", "-c", "4", "-f", "d", "grid", "UniformSplit"))
    with store.entered():
        regions = happybase.Connection(store.address, timeout=60_000).table("grid").regions()
    assert {region["server_name"] for region in regions} == {b"store", b"region"}


class Cluster:
    """The service, and an index in a folder that has the same data and so knows the right answers."""

    def __init__(self, network, twin, environment):
        self.network = network
        self._environment = environment
        self.twin = twin
        self.random = np.random.default_rng(16)

    def join(self, name):
        node = ["node", "--host", name, "--join", "front:6379", "--detach"]
        self.network[name].run(*LUMBERYARD, *node, env=self._environment)

    def call(self, path, body=None):
        with self.network["front"].entered():
            return Served(None, 8642).call(path, body)

    def workers(self):
        return self.call("/health")[1]["workers"]

    def host_of(self, worker):
        address = self.workers()[worker]["host"]
        return next(name for name in ("left", "right", "late") if self.network[name].address == address)

    def is_whole(self):
        return self.call("/health")[1].get("status") == "ok"

    def is_warm(self):
        return self.is_whole() and all(0 < one["cached_bytes"] == one["owned_bytes"] for one in self.workers())

    def append(self, name):
        values = signals.walk(self.random, SEGMENT)
        assert self.call("/append", {"series": {name: values.tolist()}})[0] == 200
        self.twin.append({name: values})

    def search(self):
        """Return None for a right answer, or the refusal. A wrong answer fails."""
        length, options = [(64, {}), (200, {}), (40, {"dtw": 2})][self.random.integers(3)]
        pattern = signals.walk(self.random, length)
        began = time.monotonic()
        status, answer = self.call("/search", {"pattern": pattern.tolist(), **options})
        assert time.monotonic() - began < 25
        if status != 200:
            assert status in (422, 503)
            return answer["error"]
        assert answer["exact"]
        assert answer["matches"] == self.twin.search(pattern, **options).to_dict()["matches"]
        return None

    @contextmanager
    def under_load(self):
        """Search in two threads during the block. Yields the list of refusals."""
        refusals = []
        failures = []
        done = threading.Event()

        def load():
            try:
                while not done.wait(0.1):
                    refusals.extend(filter(None, [self.search()]))
            except Exception as error:
                failures.append(error)

        threads = [threading.Thread(target=load) for _ in range(2)]
        for thread in threads:
            thread.start()
        try:
            time.sleep(0.3)
            yield refusals
        finally:
            done.set()
            for thread in threads:
                thread.join()
        assert not failures


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    programs = ("ip", "unshare", "nsenter", "java", "mvn")
    need(os.geteuid() == 0 and all(map(shutil.which, programs)), "root, with iproute2, Java and Maven,")
    folder = tmp_path_factory.mktemp("hosts")
    data = {name: signals.walk(np.random.default_rng(seed), 3 * SEGMENT) for seed, name in enumerate("ab")}
    twin = lumberyard.build(folder / "twin", data, [64], segment_samples=SEGMENT)
    network = Network(["front", "left", "right", "store", "region", "late"], folder)
    short_folder = Path(tempfile.mkdtemp())  # for Ray's sockets
    environment = os.environ | {"RAY_AUTH_TOKEN": TOKEN, "RAY_TMPDIR": str(short_folder)}
    try:
        start_hbase(network, folder)
        front = network["front"]
        front.run(*LUMBERYARD, "copy", "twin", LOCATION)
        front.run(*LUMBERYARD, "node", "--host", "front", "--no-workers", "--detach", env=environment)
        cluster = Cluster(network, twin, environment)
        cluster.join("left")
        cluster.join("right")
        serve = ["serve", f"{LOCATION}?timeout=2", "--ray", "front:6379", "--writable"]
        front.start("service", *LUMBERYARD, *serve, env=environment)
        wait_until(cluster.is_warm, 300)
        yield cluster
    finally:
        network.close()
        shutil.rmtree(short_folder)


def test_each_host_has_a_worker_and_the_service_tells_of_it(cluster):
    assert {cluster.host_of(0), cluster.host_of(1)} == {"left", "right"}
    assert [worker["segments"] for worker in cluster.workers()] == [3, 3]
    assert cluster.search() is None
    metrics = cluster.call("/metrics")[1].decode()
    assert re.findall(r'^lumberyard_search_worker_up\{host="10[.\d]+",worker="\d"\} (.*)', metrics, re.M) == ["1.0"] * 2


def test_a_worker_is_killed(cluster):
    with cluster.under_load() as refusals:
        victim = cluster.workers()[0]["pid"]
        cluster.network[cluster.host_of(0)].run("kill", "-KILL", str(victim))
        wait_until(lambda: cluster.workers()[0]["pid"] != victim and cluster.is_warm())
    assert not refusals
    assert {cluster.host_of(0), cluster.host_of(1)} == {"left", "right"}


def test_a_host_is_cut_off_for_a_while(cluster):
    name = cluster.host_of(0)
    with cluster.under_load() as refusals:
        with cluster.network.cut(name):
            wait_until(lambda: cluster.call("/health")[1]["status"] == "degraded")
            assert "not answered" in cluster.workers()[0]["fault"]
            assert cluster.search() is None
        wait_until(cluster.is_whole)
    assert not refusals


def test_a_host_is_cut_off_from_hbase_while_data_arrives(cluster):
    with cluster.network.cut_between(cluster.host_of(0), "store"):
        cluster.append("c")
        cluster.append("d")
        with cluster.under_load() as refusals:
            wait_until(lambda: "hbase://store" in (cluster.workers()[0]["fault"] or ""))
    assert not refusals
    wait_until(cluster.is_warm)
    assert cluster.search() is None


def test_a_host_that_joins_gets_a_worker_and_its_share(cluster):
    segments = sum(worker["segments"] for worker in cluster.workers())
    with cluster.under_load() as refusals:
        cluster.join("late")
        wait_until(lambda: len(cluster.workers()) == 3 and cluster.is_warm())
    assert not refusals
    assert cluster.host_of(2) == "late"
    shares = [worker["segments"] for worker in cluster.workers()]
    assert (sum(shares), shares[2]) == (segments, segments // 3)


def test_a_region_server_and_a_workers_host_die_together(cluster):
    """The other worker must then fetch from regions that are out of reach, until HBase has moved them."""
    with cluster.under_load() as refusals:
        cluster.network[cluster.host_of(0)].power_off()
        cluster.network["region"].power_off()
        assert len(cluster.workers()) >= 2
        wait_until(lambda: cluster.search() is None)
    assert all(re.search(r"Check that HBase is up|No worker is up|needs over|busy", text) for text in refusals)
