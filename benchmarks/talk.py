"""The iSAX paper's experiment, as the Lumberyard talk quotes it: the nearest of 100M random walks of 256 samples.

There a scan took 1,800 minutes, exact search 90, and approximate search 1.1 s for a match of mean rank 8. Here the
walks are int8, and as many as fit on the disk, at 600 bytes each. All that it writes is deleted. Needs Linux.
"""

import argparse
import os
import resource
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
from harness import heading, row, timed, with_peak_memory, znormalize
from scipy.special import ndtri

import lumberyard
from lumberyard.index.warmup import run_every_kernel
from lumberyard.snapshot.segment import Segment

LENGTH = 256
PEAK_BYTES = 600  # of disk for each walk, while the global index is built
BATCH = 4_000_000  # walks, which fill a segment
CHUNK = 4096
RANKED = 200
STEPS = ndtri((np.arange(4096) + 0.5) / 4096).astype(np.float32)  # quantiles of the normal distribution


@numba.njit(fastmath=True)
def fill_with_walks(draws, steps, walks, units):
    """Write walks that span the range of int8, and the same centred and scaled to norm 1."""
    for number in range(len(walks)):
        walk, unit = walks[number], units[number]
        level = lowest = highest = np.float32(0)
        for at in range(LENGTH):
            level += steps[draws[number, at] >> 4]
            unit[at] = level
            lowest, highest = min(lowest, level), max(highest, level)
        scale = np.float32(254) / (highest - lowest)
        total = squares = np.float32(0)
        for at in range(LENGTH):
            unit[at] = np.rint((unit[at] - lowest) * scale) - np.float32(127)
            walk[at] = unit[at]
            total += unit[at]
            squares += unit[at] * unit[at]
        mean = total / np.float32(LENGTH)
        inverse = np.float32(1) / np.sqrt(squares - total * mean)
        for at in range(LENGTH):
            unit[at] = (unit[at] - mean) * inverse


class BruteForce:
    """Makes walks, and keeps each pattern's nearest ones: their ids, and their correlations in float32."""

    def __init__(self, pattern_count):
        self._random = np.random.default_rng(2027)
        self.patterns = self._random.standard_normal((pattern_count, LENGTH)).cumsum(axis=1)
        self._directions = (znormalize(self.patterns) / LENGTH**0.5).astype(np.float32)
        self.nearest = np.zeros((pattern_count, RANKED), np.int64)
        self.correlations = np.full(self.nearest.shape, -1, np.float32)
        self.count = 0

    def more_walks(self, count):
        walks = np.empty((count, LENGTH), np.int8)
        units = np.empty((CHUNK, LENGTH), np.float32)
        for part in np.split(walks, range(CHUNK, count, CHUNK)):
            draws = self._random.bit_generator.random_raw(part.size // 4).view(np.uint16).reshape(part.shape)
            fill_with_walks(draws, STEPS, part, units)
            products = self._directions @ units[: len(part)].T
            for one in np.flatnonzero(products.max(axis=1) > self.correlations[:, -1]):
                (better,) = np.nonzero(products[one] > self.correlations[one, -1])
                joined = np.append(self.correlations[one], products[one, better])
                kept = np.argsort(-joined)[:RANKED]
                self.nearest[one] = np.append(self.nearest[one], self.count + better)[kept]
                self.correlations[one] = joined[kept]
            self.count += len(part)
        return walks


def build(folder, count, pattern_count):
    """Build from one batch of walks and append the others, so that the walks need not also be in a file."""
    truth = BruteForce(pattern_count)
    for first in range(0, count, BATCH):
        batch = {f"batch{first // BATCH}": truth.more_walks(min(BATCH, count - first))}
        if first:
            step("append", lambda batch=batch: lumberyard.open(folder / "index").append(batch), folder)
        else:
            step("build", lambda batch=batch: lumberyard.build(folder / "index", batch, whole=True), folder)
        batch.clear()
        distances = np.sqrt(2 * LENGTH * (1 - truth.correlations))
        np.savez(folder / "truth.npz", patterns=truth.patterns, nearest=truth.nearest, distances=distances)


def step(name, work, folder):
    began = sum(os.times()[:2])
    (_, seconds), peak = with_peak_memory(lambda: timed(work))
    info = lumberyard.open(folder / "index").info()
    print(
        f"{name}: {info.series:,} walks, {seconds:.0f} s, {sum(os.times()[:2]) - began:.0f} CPU s, "
        f"{peak / 2**30:.1f} GiB of memory, {info.stored_bytes / 1e9:.1f} GB stored",
        flush=True,
    )


def evict(folder):
    """Take the index's files out of the system's cache, so that the next search reads the disk."""
    for path in folder.glob("*.lumber"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def search_cold(folder, pattern, keywords):
    """Return the nearest match, the seconds with opening, the seconds of a repeat, and the shares that were read."""
    evict(folder)
    blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
    index, opening = timed(lambda: lumberyard.open(folder))
    with index:
        matches, seconds = timed(lambda: index.search(pattern, k=1, **keywords))
        read = 512 * (resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks)
        _, again = timed(lambda: index.search(pattern, k=1, **keywords))
        stats = matches.stats
        return matches.ids[0], matches.distances[0], opening + seconds, again, read, stats.codes, stats.candidates


WAYS = {  # the keywords, and the share of the patterns that is searched for
    "scan": ({}, 0.02),
    "exact": ({}, 0.2),
    "recall=0.99": ({"recall": 0.99}, 1),
    "approximate": ({"exact": False}, 1),
}


def search(folder, ways):
    patterns, nearest, distances = np.load(folder / "truth.npz").values()
    with lumberyard.open(folder / "index") as index:
        info = index.info()
        index.search(patterns[0, ::-1], exact=False)  # this and the next load the kernels
    run_every_kernel()
    heading("search", "patterns", "from disk, s", "again, s", "MB read", "of the index", "codes", "walks", "mean rank")
    for way in ways:
        keywords, share = WAYS[way]
        count = max(round(share * len(patterns)), 1)
        with patch.object(Segment, "tree_for", lambda *_: None) if way == "scan" else nullcontext():
            results = [search_cold(folder / "index", pattern, keywords) for pattern in patterns[:count]]
        ids, found, cold, again, read, codes, walks = np.array(results).T
        # The brute force works in float32, so a match that it cannot tell from the nearest has rank 1.
        ranks = 1 + (distances[:count] < found[:, None] - 1e-3).sum(axis=1)
        assert all(one in rows for one, rows, rank in zip(ids, nearest, ranks, strict=False) if rank < RANKED / 2)
        assert keywords or (ranks == 1).all()
        shares = [f"{100 * part:.2g}%" for part in (read.mean() / info.stored_bytes, codes.mean() / info.series)]
        times = [f"{seconds.mean():.3g}" for seconds in (cold, again)]
        row(way, count, *times, f"{read.mean() / 1e6:,.1f}", *shares, f"{walks.mean():,.0f}", f"{ranks.mean():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walks", type=int, default=100_000_000, help="at most")
    parser.add_argument("--patterns", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder to work in, which is then kept for other --parts")
    parser.add_argument("--parts", nargs="+", default=["build", "accelerate", *WAYS])
    parser.add_argument("--data", help="is not used")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the folder is deleted then too
    with ExitStack() as stack:
        # Not in /tmp, which may be memory.
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory(dir=Path(__file__).parent)))
        folder.mkdir(exist_ok=True)
        if "build" in options.parts:
            build(folder, min(options.walks, int(0.9 * shutil.disk_usage(folder).free / PEAK_BYTES)), options.patterns)
        if "accelerate" in options.parts:
            step("accelerate", lambda: lumberyard.open(folder / "index").accelerate(), folder)
        if ways := [way for way in WAYS if way in options.parts]:
            os.sync()
            search(folder, ways)
