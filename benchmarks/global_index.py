"""Approximate 10-NN through the global index, on HBase, from newly opened clients.

A relay counts every byte on the wire, both ways. A cold search includes opening the index and naming the matches.
Patterns are never from the indexed data, and a match is recalled only at its very start.
"""

import argparse
import pickle
import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from harness import HBASE, drop_table, heading, row, with_peak_memory, znormalize
from scipy.signal import butter, sosfilt

import lumberyard

LENGTH = 256
SERIES_SAMPLES = 1_000_000
PATIENT = "?timeout=300&lease=600"  # a call that is repeated would be counted twice
DATASETS = ("ecg", "stations", "noise", "walk-100M", "walk-100M-200", "walk-1000M", "whole-2M", "whole-20M")


class Relay:
    """Passes connections on to HBase's Thrift server, and counts their bytes."""

    def __init__(self):
        self._counts = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"hbase://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def bytes(self):
        return sum(self._counts)

    def _accept(self):
        server = urlsplit(HBASE)
        while True:
            near, _ = self._listener.accept()
            far = socket.create_connection((server.hostname, server.port))
            for source, target in ((near, far), (far, near)):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pass_on, args=(source, target), daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self._counts.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def walks(random, count, length, dtype, step):
    """Random walks that are rounded to a compact dtype."""
    rows = random.standard_normal((count, length), np.float32).cumsum(axis=1)
    return np.rint(rows * step).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def walks_on_disk(folder, random, count, length, dtype, step):
    rows = np.lib.format.open_memmap(Path(folder, "walks.npy"), "w+", dtype, (count, length))
    at_once = max(4_000_000 // length, 1)
    for first in range(0, count, at_once):
        rows[first : first + at_once] = walks(random, min(at_once, count - first), length, dtype, step)
    return rows


def band_passed(values):
    return sosfilt(butter(4, [2, 15], "bandpass", fs=100, output="sos"), values - values[0]).astype(np.float32)


def load(name, folder):
    """The data, the options of its build, and the series that patterns are cut from."""
    random = np.random.default_rng(options.seed)
    kind, *sizes = name.split("-")
    if kind == "walk":  # walk-SAMPLES[-SEGMENTS]
        count = int(sizes[0].removesuffix("M"))
        held_out = walks(random, 4, SERIES_SAMPLES, np.int16, 6)
        rows = walks_on_disk(folder, random, count, SERIES_SAMPLES, np.int16, 6)
        segments = {"segment_samples": rows.size // int(sizes[1])} if sizes[1:] else {}
        return {f"walk{number}": values for number, values in enumerate(rows)}, segments, held_out
    if kind == "whole":
        held_out = walks(random, 10_000, LENGTH, np.int8, 2)
        count = int(sizes[0].removesuffix("M")) * 1_000_000
        return walks_on_disk(folder, random, count, LENGTH, np.int8, 2), {"whole": True}, held_out
    if kind == "ecg":  # both leads of three patients are held out
        leads = {path.stem: np.load(path) for path in sorted((options.data / "ecg").glob("*.npy"))}
        strangers = [key for key in leads if key[:3] in ("103", "119", "213")]
        return {key: leads[key] for key in leads if key not in strangers}, {}, [leads[key] for key in strangers]
    if kind == "stations":
        import obspy

        days = {path.name[3:7]: obspy.read(path)[0].data for path in sorted((options.data / "network").glob("*.mseed"))}
        days = {station: band_passed(values) for station, values in days.items()}
        return {station: day[:-640_000] for station, day in days.items()}, {}, [day[-640_000:] for day in days.values()]
    values = random.standard_normal(21_000_000)
    values = band_passed(values) if kind == "noise" else values.astype(np.float32)  # or "white"
    return {kind: values[1_000_000:]}, {}, [values[:1_000_000]]


def prepare(name, table):
    """Build the index. Return what that took, some patterns, and their exact answers."""
    with tempfile.TemporaryDirectory() as folder:
        data, settings, held_out = load(name, folder)

        def build():
            return timed(lambda: lumberyard.build(f"{HBASE}/{table}{PATIENT}", data, overwrite=True, **settings))[1]

        random = np.random.default_rng(options.seed + 1)
        sources = [held_out[number] for number in random.integers(len(held_out), size=options.patterns)]
        patterns = [one[random.integers(len(one) - LENGTH + 1) :][:LENGTH].astype(np.float64) for one in sources]
        nearest = nearest_rows if settings.get("whole") else nearest_windows
        return step(f"{name}-built", build), patterns, nearest(data, patterns)


def nearest_windows(data, patterns):
    """The exact answers, by scans in memory of some series at a time."""
    found = [[] for _ in patterns]
    names = list(data)
    for first in range(0, len(names), 50):
        part = lumberyard.build(None, {name: data[name] for name in names[first : first + 50]}, windows=[])
        for own, matches in zip(found, part.search_many(patterns), strict=True):
            own += [(one.distance, one.id + first, one.start) for one in matches]
    return [sorted(own)[:10] for own in found]


def nearest_rows(rows, patterns):
    """The exact answers, by NumPy. Float32 chooses 30 rows for each pattern, and float64 decides among them."""
    shapes = znormalize(patterns)
    best = np.empty((len(shapes), 0), np.int64)
    products = np.empty((len(shapes), 0), np.float32)
    for first in range(0, len(rows), 20_000):
        part = rows[first : first + 20_000].astype(np.float32)
        deviations = np.sqrt(np.einsum("ij,ij->i", part, part) - part.sum(axis=1) ** 2 / LENGTH)
        products = np.hstack([products, shapes.astype(np.float32) @ part.T / deviations])
        numbers = np.hstack([best, np.broadcast_to(first + np.arange(len(part)), (len(shapes), len(part)))])
        kept = products.argpartition(-30, axis=1)[:, -30:]
        best, products = (np.take_along_axis(table, kept, axis=1) for table in (numbers, products))
    distances = [np.linalg.norm(znormalize(rows[own]) - shape, axis=1) for own, shape in zip(best, shapes, strict=True)]
    return [sorted(zip(own, ids, [0] * 30, strict=True))[:10] for own, ids in zip(distances, best, strict=True)]


def timed(work):
    """The work's result, and its seconds on the clock and of this process's CPU."""
    began = time.perf_counter(), time.process_time()
    result = work()
    return result, (time.perf_counter() - began[0], time.process_time() - began[1])


def accelerate(table):
    with lumberyard.open(f"{HBASE}/{table}{PATIENT}&cache=700") as index:
        (verdicts, memory), seconds = timed(lambda: with_peak_memory(index.accelerate))
        return seconds, memory, sum(verdict.size for verdict in verdicts), index.info()


def found_by(index, pattern, **search):
    return [(one.distance, one.id, one.start) for one in index.search(pattern, scan_limit=np.inf, **search)]


def answers(table, patterns, **search):
    with lumberyard.open(f"{HBASE}/{table}{PATIENT}") as index:
        return [found_by(index, pattern, **search) for pattern in patterns]


def costs(table, patterns, **search):
    """The round trips and bytes of a cold search for each pattern, and of one for the next pattern after it."""
    measured = []
    for pattern, later in zip(patterns[::2], patterns[1::2], strict=True):
        marks = [(0, relay.bytes)]
        with lumberyard.open(f"{relay.address}/{table}{PATIENT}") as index:
            for one in (pattern, later):
                found_by(index, one, **search)
                marks.append((index.snapshot.store.traffic.round_trips, relay.bytes))
        measured.append(np.diff(marks, axis=0).ravel())
    return np.array(measured)


def report(name, label, found, exact, measured):
    pairs = list(zip(found, exact, strict=False))
    recall = np.mean([len({one[1:] for one in rough} & {one[1:] for one in true}) / 10 for rough, true in pairs])
    rank = np.mean([1 + sum(one[0] < rough[0][0] - 1e-6 for one in true) for rough, true in pairs])
    trips, cold, _, later = measured.T
    megabytes = [f"{column.mean() / 1e6:.2f} ({column.max() / 1e6:.2f})" for column in (cold, later)]
    row(name, label, f"{recall:.3f}", f"{rank:.2f}", f"{trips.mean():.1f} ({trips.max()})", *megabytes)


def step(name, work):
    """The work's result. With --keep it is saved, so that a long run can be taken up again."""
    path = options.keep and options.keep / f"{name}.pickle"
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    result = work()
    if path:
        path.write_bytes(pickle.dumps(result))
    return result


def measure(name):
    """Print the rows of one dataset's searches, and return that of its build."""
    table = "global_" + name.replace("-", "_")
    built, patterns, exact = step(f"{name}-prepared", lambda: prepare(name, table))

    def searched(label, count, cold, **search):
        def work():
            return answers(table, patterns[:count], **search), costs(table, patterns[: 2 * cold], **search)

        found, measured = step(f"{name}-{label}", work)
        report(name, label, found or exact, exact, measured)

    if name in options.trees:
        searched("exact, by the trees", 0, options.cold_exact)
        searched("approximate, by the trees", 20, options.cold_exact, exact=False)
    seconds, memory, size, info = step(f"{name}-accelerate", lambda: accelerate(table))
    for recall in options.recalls:
        searched(f"recall={recall}", len(patterns), options.cold, recall=recall)
    if name in options.trees and info.segments > 32:
        searched("exact, with a first limit", 0, options.cold_exact)
    if not options.keep:
        drop_table(f"{HBASE}/{table}")
    bytes_each = f"{size / info.series:.1f} a series" if info.whole else f"{size / info.samples:.2f} a sample"
    times = [f"{mine:.0f} / {base:.0f}" for mine, base in zip(seconds, built, strict=True)]
    return name, info.segments, bytes_each, *times, f"{memory / 1e9:.1f}"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
parser.add_argument("--datasets", nargs="+", default=DATASETS)
parser.add_argument("--patterns", type=int, default=200)
parser.add_argument("--seed", type=int, default=2027)
parser.add_argument("--keep", type=Path, help="a folder for the results of each step. The tables are kept too.")
parser.add_argument("--trees", nargs="*", default=DATASETS, help="the datasets whose own trees are searched too")
parser.add_argument("--cold", type=int, default=15, help="clients for each recall")
parser.add_argument("--cold-exact", type=int, default=5, help="clients for each search by the trees")
parser.add_argument("--recalls", nargs="+", type=float, default=(0.9, 0.99))
options = parser.parse_args()
relay = Relay()
heading(
    "data", "search", "recall", "first match's rank", "cold trips (most)", "cold MB (most)", "next search, MB (most)"
)
builds = [measure(name) for name in options.datasets]
heading("data", "segments", "bytes", "accelerate / build, s", "their CPU s", "peak memory, GB")
for cells in builds:
    row(*cells)
