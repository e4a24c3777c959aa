"""Searches, questions, puts and upkeep through the library, the service and two workers, on small and large indexes.

Each request is asked just after a put, as under steady ingest, and reads about as many samples in every index. So what
grows from left to right is overhead. With --cpu, times are the CPU's, of all processes together. Needs Linux.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import harness
import numpy as np
import orjson
import urllib3

import lumberyard
from lumberyard.index.warmup import ensure_compiled
from lumberyard.write.ingest.points import Points

START = np.datetime64("2026-01-01", "ns")
SECOND = np.timedelta64(1, "s")
ASKED = 20_000  # samples of the series that questions are about
# The other series, their length, and the most samples in a segment.
SHAPES = {
    "small": (5, 1000, None),
    "long": (5, 4_000_000, None),
    "series": (100_000, 70, None),
    "segments": (5, 800_000, 2000),
}

helpers = []  # the ids of the processes that work for this one
random = np.random.default_rng(2027)
pattern = random.standard_normal(64).cumsum()
about = {"series": "asked"}
REQUESTS = {
    "search of a series": lambda index: index.search(pattern, **about),
    "search of 40 s of all series": lambda index: index.search(pattern[:16], since=START, until=START + 40 * SECOND),
    "discords": lambda index: index.discords(64, **about),
    "motifs": lambda index: index.motifs(64, **about),
    "profile": lambda index: index.profile(64, **about),
    "anomalies": lambda index: index.anomalies(**about, until=4000),
    "regimes": lambda index: index.regimes("asked", 2, length=64),
    "detect": lambda index: index.detect({"bend": [pattern]}, min_correlation=0.95, **about),
    "distance_profile": lambda index: index.distance_profile(pattern, "asked"),
    "related": lambda index: index.related("asked", 0, 60, where={"host": ["1", "2", "3"]}),
    "info": lambda index: index.info(),
}


def name_of(number):
    return f"cpu{{dc=d{number % 10},host={number}}}"


def build(location, series, length, segment_samples):
    data = {name_of(number): row for number, row in enumerate(random.standard_normal((series, length)).cumsum(axis=1))}
    data["asked"] = random.standard_normal(ASKED).cumsum()
    windows = [] if segment_samples else [64]
    lumberyard.build(location, data, windows, rate=1, start=START, segment_samples=segment_samples)


def cpu_seconds():
    return time.process_time() + sum(time.clock_gettime((~pid << 3) | 2) for pid in helpers)  # as clock_getcpuclockid


def timed(work):
    began = clock()
    work()
    return clock() - began


def median_ms(work, before=lambda: None):
    """The median of a few trials, after one that loads machine code."""
    seconds = []
    for _ in range(options.trials + 1):
        before()
        seconds.append(timed(work))
    return harness.ms(seconds[1:])


def measure(location, series):
    """Return each row's cell for the library, the service and the workers."""
    alone = lumberyard.open(location)
    cells = {}
    with ExitStack() as stack:
        port, pid = stack.enter_context(harness.serving(location, "--max-seconds", "100"))
        url = f"http://127.0.0.1:{port}"
        ways = [alone, lumberyard.open(url)]
        helpers.append(pid)
        stack.callback(helpers.clear)
        if not options.no_workers:
            ways.append(stack.enter_context(lumberyard.open(location, ray="local", workers=2)))
            helpers.extend(worker.pid for worker in ways[-1].workers())

        def tick():
            alone.append({name_of(0): [1.0]})

        for label, ask in REQUESTS.items():
            if not options.only or label in options.only:
                cells[label] = [median_ms(lambda: (way.refresh(), ask(way)), tick) for way in ways]  # noqa: B023
        for path in ("/health", "/metrics"):
            cells[path] = ["", median_ms(lambda: urllib3.request("GET", url + path), tick)]  # noqa: B023
        for size in (50, 20_000):
            cells[f"a put of {size:,}"] = time_puts(alone, url, min(size, series), size)
    cells["list"] = [median_ms(lambda: lumberyard.list_indexes(location.parent))]
    cells["space"] = [median_ms(lambda: lumberyard.space(location))]
    cells["drop, once"] = [harness.ms(timed(lambda: lumberyard.drop(location)))]
    cells["create"] = [median_ms(lambda: lumberyard.create(location, overwrite=True))]
    return cells


def time_puts(index, url, series, size):
    """Time puts of so many points, which go on from the ends of so many series."""
    names = [name_of(number) for number in range(series)]
    owners, steps = np.divmod(np.arange(size), size // series)
    sent = {}

    def prepare():
        index.refresh()
        catalogue = index.snapshot.catalogue
        times = catalogue.states(catalogue.ids_named(names))["last_time"][owners] + (steps + 1) * 10**9
        values = random.standard_normal(size)
        sent["points"] = Points(names, owners, times, values)
        sent["body"] = orjson.dumps(
            [
                {"metric": "cpu", "timestamp": when, "value": value, "tags": {"dc": f"d{one % 10}", "host": str(one)}}
                for one, when, value in zip(owners.tolist(), (times // 10**9).tolist(), values.tolist(), strict=True)
            ]
        )

    def post():
        headers = {"Content-Type": "application/json"}
        assert urllib3.request("POST", f"{url}/api/put", body=sent["body"], headers=headers).status == 204

    return [median_ms(lambda: index.append_points(sent["points"]), prepare), median_ms(post, prepare)]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shapes", nargs="+", default=[*SHAPES], choices=SHAPES)
parser.add_argument("--only", nargs="+", choices=REQUESTS)
parser.add_argument("--trials", type=int, default=3)
parser.add_argument("--cpu", action="store_true")
parser.add_argument("--no-workers", action="store_true")
parser.add_argument("--data", help="is not used")
options = parser.parse_args()
clock = cpu_seconds if options.cpu else time.perf_counter
columns = []
ensure_compiled()
with tempfile.TemporaryDirectory() as temporary:
    for shape in options.shapes:
        build(Path(temporary, shape), *SHAPES[shape])
        columns.append(measure(Path(temporary, shape), SHAPES[shape][0]))
harness.heading("ms: library / service / workers", *options.shapes)
for label in columns[0]:
    harness.row(label, *(" / ".join(column[label]) for column in columns))
