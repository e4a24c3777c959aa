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
from harness import HBASE, drop_table, heading, row, with_peak_memory
from scipy.signal import butter, sosfilt

import lumberyard

LENGTH = 256
SERIES_SAMPLES = 1_000_000
COLD = 20  # patterns that each get a client of their own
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


def build(name, table):
    """Build the index. Return what it took, and patterns."""
    with tempfile.TemporaryDirectory() as folder:
        data, settings, held_out = load(name, folder)
        began = time.perf_counter(), time.process_time()
        lumberyard.build(f"{HBASE}/{table}", data, overwrite=True, **settings).close()
        seconds = time.perf_counter() - began[0], time.process_time() - began[1]
    random = np.random.default_rng(options.seed + 1)
    sources = [held_out[number] for number in random.integers(len(held_out), size=options.patterns)]
    return seconds, [one[random.integers(len(one) - LENGTH + 1) :][:LENGTH].astype(np.float64) for one in sources]


def accelerate(table):
    with lumberyard.open(f"{HBASE}/{table}?cache=500") as index:
        began = time.perf_counter(), time.process_time()
        verdicts, memory = with_peak_memory(index.accelerate)
        seconds = time.perf_counter() - began[0], time.process_time() - began[1]
        return seconds, memory, sum(verdict.size for verdict in verdicts), index.info()


def found_by(index, pattern, **search):
    return [(one.series, one.start, one.distance) for one in index.search(pattern, scan_limit=np.inf, **search)]


def answers(table, patterns, **search):
    with lumberyard.open(f"{HBASE}/{table}") as index:
        return [found_by(index, pattern, **search) for pattern in patterns]


def costs(table, patterns, **search):
    """The round trips and bytes of a cold search for each pattern, and of one for the next pattern after it."""
    measured = []
    for pattern, later in zip(patterns[::2], patterns[1::2], strict=True):
        marks = [(0, relay.bytes)]
        with lumberyard.open(f"{relay.address}/{table}") as index:
            for one in (pattern, later):
                found_by(index, one, **search)
                marks.append((index.snapshot.store.traffic.round_trips, relay.bytes))
        measured.append(np.diff(marks, axis=0).ravel())
    return np.array(measured)


def report(name, label, found, exact, measured):
    pairs = list(zip(found, exact, strict=True))
    recall = np.mean([len({one[:2] for one in rough} & {one[:2] for one in true}) / 10 for rough, true in pairs])
    rank = np.mean([1 + sum(one[2] < rough[0][2] for one in true) for rough, true in pairs])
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
    built, patterns = step(f"{name}-build", lambda: build(name, table))

    def searched(label, cold, **search):
        return step(
            f"{name}-{label}",
            lambda: (answers(table, patterns, **search), costs(table, patterns[: 2 * cold], **search)),
        )

    exact, exact_costs = searched("exact", COLD // 4)
    report(name, "exact, by the trees", exact, exact, exact_costs)
    found, measured = searched("trees", COLD // 4, exact=False)
    report(name, "approximate, by the trees", found, exact, measured)
    if options.trees_only:
        return None
    seconds, memory, size, info = step(f"{name}-accelerate", lambda: accelerate(table))
    for recall in (0.9, 0.99):
        found, measured = searched(f"recall{recall}", COLD, recall=recall)
        report(name, f"recall={recall}", found, exact, measured)
    report(
        name,
        "exact, with a first limit",
        exact,
        exact,
        step(f"{name}-limit", lambda: costs(table, patterns[: COLD // 2])),
    )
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
parser.add_argument("--trees-only", action="store_true", help="stop before accelerating")
options = parser.parse_args()
relay = Relay()
heading(
    "data", "search", "recall", "first match's rank", "cold trips (most)", "cold MB (most)", "next search, MB (most)"
)
builds = [measure(name) for name in options.datasets]
heading("data", "segments", "bytes", "accelerate / build, s", "their CPU s", "peak memory, GB")
for cells in filter(None, builds):
    row(*cells)
