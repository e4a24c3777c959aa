"""Ten motifs, beside Attimo and SCAMP, and on little data beside STUMPY.

Our times include building an index in a new folder, as `lumberyard.build` does by default, and listing each motif's
occurrences. SCAMP is timed as in `discovery.py`, and our first motif is checked against its profile. Attimo has its
default chance of 0.05 to miss each motif. It is stopped once it has taken as long as SCAMP would, or `--patience` times
as long as we did, and the ratio is then a lower bound.
"""

import argparse
import math
import multiprocessing
import os
import sys
import tempfile
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from harness import MAIN, heading, one_series, parse_options, row, scamp, timed, times

import lumberyard

K = 10
SMALL = 5000


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--samples", nargs="+", type=int, default=[SMALL, 650_000, 8_000_000])
    parser.add_argument("--lengths", nargs="+", type=int, default=[64, 256, 1024])
    parser.add_argument("--peer-samples", type=int, default=100_000)
    parser.add_argument("--patience", type=float, default=50, help="for Attimo, in our times; 0 leaves it out")
    parser.add_argument("--attimo-memory", help="such as 2GB")
    parser.add_argument("--windows", nargs="*", type=int, help="the lengths to build trees for; by default the usual")
    own, sys.argv[1:] = parser.parse_known_args()
    return argparse.Namespace(**vars(own), **vars(parse_options(__doc__, (*MAIN, "noise"), 1)))


def samples(name: str) -> np.ndarray:
    return one_series(name, options.data, options.seed)


def ours(values: np.ndarray, length: int) -> tuple[np.ndarray, float, float]:
    """The motifs' distances, the seconds to build an index and find them, and the build's part of those."""
    with tempfile.TemporaryDirectory() as folder:
        index, building = timed(lambda: lumberyard.build(Path(folder, "index"), values, windows=options.windows))
        found, finding = timed(lambda: index.motifs(length, k=K))
    assert found.exact
    return found.distances, building + finding, building


@cache
def scamp_seconds_per_pair(name: str, length: int) -> float:
    values = samples(name)[: options.peer_samples]
    profile, seconds = scamp(values, length)
    found = lumberyard.build(None, values).motifs(length, k=1, exclusion=math.ceil(length / 4))
    np.testing.assert_allclose(found.distances[0], np.nanmin(profile), rtol=1e-3, atol=1e-3)
    return seconds


def run_attimo(values: np.ndarray, length: int, memory: str | None, pipe: Connection) -> None:
    from pyattimo import MotifsIterator

    os.chdir(tempfile.gettempdir())  # it leaves a log where it runs
    pipe.send("ready")
    settings = {"top_k": K, "max_memory": memory, "exclusion_zone": length, "observability_file": os.devnull}
    motifs, seconds = timed(lambda: list(MotifsIterator(values, length, **settings)))
    pipe.send(([motif.distance for motif in motifs], seconds))


def attimo(values: np.ndarray, length: int, patience: float) -> tuple[list[float], float] | None:
    """Attimo's distances and seconds, or None if it takes longer than this."""
    receiving, sending = multiprocessing.Pipe(duplex=False)
    arguments = (values.astype(np.float64), length, options.attimo_memory, sending)
    process = multiprocessing.get_context("spawn").Process(target=run_attimo, args=arguments)
    process.start()
    sending.close()  # so that its crash is an error here
    try:
        receiving.recv()
        return receiving.recv() if receiving.poll(patience) else None
    finally:
        process.kill()
        process.join()


def large_row(name: str, length: int, size: int) -> None:
    values = samples(name)[:size]
    all_pairs = scamp_seconds_per_pair(name, length) * (size - length + 1) ** 2
    ours(values[:100_000], length)  # which compiles
    distances, seconds, building = ours(values, length)
    cells = ["", ""]
    if options.patience and name != "noise":
        patience = min(options.patience * seconds, all_pairs)
        if answer := attimo(values, length, patience):
            assert distances[0] <= min(answer[0]) + 1e-3
            cells = [f"{answer[1]:.1f}", times(min(answer[1], all_pairs) / seconds)]
        else:
            cells = [f"over {patience:.0f}", "over " * (patience < all_pairs) + times(patience / seconds)]
    row(name, length, f"{seconds:.2f}", f"{building:.2f}", f"{all_pairs:,.0f}", times(all_pairs / seconds), *cells)


def small_row(name: str, length: int) -> None:
    import stumpy

    values = samples(name)[:SMALL].astype(np.float64)
    works = [
        lambda: stumpy.stump(values, length),
        lambda: lumberyard.build(None, values).motifs(length),
        lambda: lumberyard.build(None, values).motifs(length, k=K),
    ]
    peer, *own = (np.median([timed(work)[1] for _ in range(10)][1:]) for work in works)
    row(name, length, f"{peer * 1000:.0f}", *(f"{times(peer / one)}, {one * 1000:.1f} ms" for one in own))


if __name__ == "__main__":
    options = parse()
    for size in options.samples:
        if size == SMALL:
            heading("5,000 samples in memory", "length", "`stumpy.stump` ms", "3 motifs", f"{K} motifs")
        else:
            peers = "SCAMP s", "ratio", "Attimo s", "ratio to the faster"
            heading(f"{size:,} samples", "length", "ours s", "of which the build", *peers)
        for name in options.datasets:
            for length in options.lengths:
                if size == SMALL:
                    small_row(name, length)
                elif name != "noise" or size < 1e6:  # noise prunes little, so its ratio does not grow
                    large_row(name, length, size)
