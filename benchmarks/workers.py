"""Search workers on 512M samples in 64 segments, beside one process on a folder and beside a client of HBase.

Start HBase first: hbase_schema/standalone start. It needs Linux, 12 GB of memory, and 15 GB of disk for a dataset.
With LUMBERYARD_KEEP=FOLDER, the indexes are built once and kept. LUMBERYARD_PARTS chooses among the parts, and
LUMBERYARD_KINDS among the searches.
"""

import os
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import numpy as np
import psutil
from harness import heading, ms, row, times

import lumberyard
from lumberyard._util.threads import one_core
from lumberyard.store import store_at

SERIES, LENGTH, SEGMENT = 16, 32_000_000, 8_000_000
# The length of each kind's patterns, its options, and the share of --patterns that it gets.
KINDS = {"tree": (256, {}, 1), "scan": (512, {}, 0.2), "FFT scan": (100, {}, 0.1), "DTW": (256, {"dtw": 12}, 0.1)}
KINDS = {kind: KINDS[kind] for kind in os.environ.get("LUMBERYARD_KINDS", ",".join(KINDS)).split(",")}


def build(folder, dataset, random):
    """A walk, or the recordings repeated with noise."""
    recorded = np.concatenate(list(dataset.series.values()))
    with tempfile.TemporaryFile() as file:
        data = np.memmap(file, np.float32, "w+", shape=(SERIES, LENGTH))
        for number, series in enumerate(data):
            noise = random.standard_normal(LENGTH, np.float32)
            if dataset.name == "walk":
                series[:] = noise.cumsum(dtype=np.float64)
            else:
                series[:] = np.resize(np.roll(recorded, number * 1_000_003), LENGTH) + 2 * noise
        lumberyard.build(folder, {f"s{number}": series for number, series in enumerate(data)}, segment_samples=SEGMENT)


def touch_pages(searcher, share):
    for segment in share.segments:
        for pages in segment.blobs:
            pages.require_all()
            pages.data[::4096].sum()


class Bench:
    def __init__(self, name, folder, options):
        self.name = name
        self.location = f"{harness.HBASE}/workers-{name}"
        self._dataset = harness.load(name, options)
        self._folder = folder
        self._count = options.patterns
        self._random = np.random.default_rng(options.seed + 1)
        if not folder.exists():
            build(folder, self._dataset, np.random.default_rng(options.seed))
            harness.drop_table(self.location)
        if store_at(self.location).read_manifest() is None:
            lumberyard.copy(folder, f"{self.location}?timeout=60")
        self.alone = lumberyard.open(folder)
        self.warm(self.alone)

    def patterns(self, kind, factor=1):
        length, _, share = KINDS[kind]
        return self._dataset.patterns(length, factor * max(round(share * self._count), 3), self._random)

    def warm(self, index):
        """Bring all pages into memory and load machine code, with other patterns than those that are timed."""
        index._searcher.map_shares(touch_pages)
        for length, options, share in KINDS.values():
            for pattern in self._dataset.patterns(length, 10 if share == 1 else 1, self._random):
                index.search(pattern, **options)

    def workers(self, count):
        """Two workers fetch from HBase. More map the folder, which they search by the same code as their caches."""
        index = lumberyard.open(self.location if count == 2 else self._folder, ray="local", workers=count)
        index.preload()
        self.warm(index)
        return index


def timed_searches(index, patterns, **options):
    answers, seconds = zip(*(harness.timed(lambda x=x: index.search(x, **options)) for x in patterns), strict=True)
    return answers, np.array(seconds)


def check_same(answers, expected):
    assert all(one.exact and list(one) == list(other) for one, other in zip(answers, expected, strict=True))


def latency(bench, index):
    heading("data", "search", "one process, ms", "2 workers, ms", "ratio", "rounds", "kB to the caller (most)")
    for kind, (_, options, _) in KINDS.items():
        patterns = bench.patterns(kind)
        # In turns, so that both meet the machine in the same state.
        turns = [[timed_searches(one, [x], **options) for one in (index, bench.alone)] for x in patterns]
        answers, expected = ([turn[side][0][0] for turn in turns] for side in range(2))
        ours, theirs = ([turn[side][1][0] for turn in turns] for side in range(2))
        check_same(answers, expected)
        rounds = np.median([answer.stats.round_trips for answer in answers])
        sizes = np.array([answer.stats.bytes_fetched for answer in answers]) / 1e3
        ratio = f"{np.median(ours) / np.median(theirs):.2f}x"
        row(bench.name, kind, ms(theirs), ms(ours), ratio, f"{rounds:g}", f"{np.median(sizes):.1f} ({sizes.max():.1f})")


def client(bench, index):
    heading("data", "client with a tenth in its cache, ms", "MB a search", "2 workers, ms", "speed-up")
    remote = lumberyard.open(f"{bench.location}?cache={bench.alone.info().stored_bytes / 1e7:.0f}")
    patterns = bench.patterns("tree")[:13]
    timed_searches(remote, patterns[:3], scan_limit=1e6)
    expected, theirs = timed_searches(remote, patterns[3:], scan_limit=1e6)
    answers, ours = timed_searches(index, patterns[3:])
    check_same(answers, expected)
    megabytes = np.median([answer.stats.bytes_fetched for answer in expected]) / 1e6
    row(bench.name, ms(theirs), f"{megabytes:.0f}", ms(ours), times(np.median(theirs) / np.median(ours)))


def killing(bench, index):
    """A worker is killed while two threads search without a pause. No pattern is searched for twice."""
    heading(
        "data", "its disk", "searches", "wrong or failed", "slowest, s", "worker back, s", "share whole, s",
        "median before, ms", "from 10 to 12 s: median, ms", "slowest, ms",
    )  # fmt: skip
    for disk in ("kept", "lost"):
        outcomes, back, whole = kill_under_load(bench, index, is_disk_lost=disk == "lost")
        patterns, answers, began, seconds = zip(*outcomes, strict=True)
        expected = bench.alone.search_many(patterns)
        wrong = sum(not one.exact or list(one) != list(other) for one, other in zip(answers, expected, strict=True))
        seconds = np.array(seconds)
        ended = seconds + began
        late = seconds[(ended > 10) & (np.array(began) < 12)]
        row(
            bench.name, disk, len(seconds), wrong, f"{seconds.max():.1f}", f"{back:.1f}", f"{whole:.1f}",
            ms(seconds[ended < 0]), ms(late), ms(late.max()),
        )  # fmt: skip


def kill_under_load(bench, index, is_disk_lost):
    """Return each search's pattern, answer, start and seconds, and when the worker was back and had its share again."""
    victim = index.workers()[0]
    files = [Path(file.path) for file in psutil.Process(victim.pid).open_files() if "lumberyard-worker-" in file.path]
    patterns = bench.patterns("tree", 100)
    outcomes = []
    killed = time.perf_counter() + 2

    def load():
        while (began := time.perf_counter() - killed) < 12:
            pattern = patterns.pop()
            answer, seconds = harness.timed(lambda pattern=pattern: index.search(pattern))
            outcomes.append((pattern, answer, began, seconds))

    def seconds_until(condition):
        while not condition(index.workers()[0]):
            time.sleep(0.02)
        return time.perf_counter() - killed

    with ThreadPoolExecutor() as threads:
        loads = [threads.submit(load) for _ in range(2)]
        time.sleep(killed - time.perf_counter())
        if is_disk_lost:
            shutil.rmtree(files[0].parent)
        os.kill(victim.pid, signal.SIGKILL)
        back = seconds_until(lambda worker: worker.up and worker.pid != victim.pid)
        whole = seconds_until(lambda worker: worker.cached_bytes == victim.owned_bytes)
        for finished in loads:
            finished.result()
    return outcomes, back, whole


def process_seconds(index):
    """The CPU time of the workers' processes so far, and of this one."""
    clocks = [(~worker.pid << 3) | 2 for worker in index.workers()]  # as clock_getcpuclockid makes them
    return np.array([sum(map(time.clock_gettime, clocks)), time.process_time()])


def cpu(bench, index):
    heading(
        "data", "search", "one process, CPU ms", "16 workers, in all", "ratio", "the busiest one's share (median)",
        "rounds", "Ray in the workers, ms", "the caller, ms", "most kB",
    )  # fmt: skip
    for kind, (_, options, _) in KINDS.items():
        patterns = bench.patterns(kind)
        before = process_seconds(index)
        answers, _ = timed_searches(index, patterns, **options)
        in_workers, in_caller = (process_seconds(index) - before) / len(patterns)
        began = time.process_time()
        with one_core():
            expected, _ = timed_searches(bench.alone, patterns, **options)
        alone = (time.process_time() - began) / len(patterns)
        check_same(answers, expected)
        seconds = np.array([answer.stats.worker_seconds for answer in answers])
        searching = seconds.sum(axis=1).mean()
        row(
            bench.name, kind, ms(alone), ms(searching), f"{searching / alone:.2f}x",
            f"1/{1 / np.median(seconds.max(axis=1) / seconds.sum(axis=1)):.1f}",
            f"{np.median([answer.stats.round_trips for answer in answers]):g}", ms(in_workers - searching),
            ms(in_caller), f"{max(answer.stats.bytes_fetched for answer in answers) / 1e3:.0f}",
        )  # fmt: skip


PARTS = {2: (latency, client, killing), 16: (cpu,)}  # by the number of workers


def main():
    options = harness.parse_options(__doc__, ("walk", "ecg"), 50)
    chosen = os.environ.get("LUMBERYARD_PARTS", "latency client killing cpu").split()
    for name in options.datasets:
        with tempfile.TemporaryDirectory() as temporary:
            bench = Bench(name, Path(os.environ.get("LUMBERYARD_KEEP", temporary), name), options)
            for count, parts in PARTS.items():
                if parts := [part for part in parts if part.__name__ in chosen]:
                    with bench.workers(count) as index:
                        for part in parts:
                            part(bench, index)
            if "LUMBERYARD_KEEP" not in os.environ:
                harness.drop_table(bench.location)


if __name__ == "__main__":
    main()
