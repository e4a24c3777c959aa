"""Reading large CSV files beside Polars' own read of them, and building from very many series and files."""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import harness
import numpy as np
import polars as pl

import lumberyard

SENSORS = 200


def wide(first, count, random):
    times = (1_700_000_000_000 + 10 * np.arange(first, first + count)).astype("datetime64[ms]")
    return pl.DataFrame({"time": times, **{name: random.normal(0, 99, count).round(4) for name in "abcde"}})


def epochs(first, count, random):
    return wide(first, count, random).with_columns(pl.col("time").dt.epoch("ms"))


def long(first, count, random):
    rows = np.arange(first, first + count)
    times = (1_700_000_000_000 + 1000 * (rows // SENSORS)).astype("datetime64[ms]")
    frame = pl.DataFrame({"series": rows % SENSORS, "time": times, "value": random.normal(0, 99, count).round(4)})
    return frame.with_columns(series=pl.format("sensor{}", "series"))


def column(first, count, random):
    return pl.DataFrame({"value": random.normal(0, 99, count)})


def write(path, kind, size):
    random, first = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() < size:
            kind(first, 200_000, random).write_csv(file, include_header=not first)
            first += 200_000


def read(side, path):
    """Runs in a process of its own, after a small read that loads all the code."""
    reader = lumberyard.survey if side == "ours" else lambda path: pl.read_csv(path, try_parse_dates=True)
    reader(path.with_name("small.csv"))
    _, seconds = harness.timed(lambda: reader(path))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def best_of_three(side, path):
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return min(pool.submit(read, side, path).result() for _ in range(3))


def large_files(folder):
    harness.heading("CSV", "GB", "Polars, s", "ours, s", "ratio", "Polars' peak, GiB", "ours")
    for kind, size in [(wide, 1e9), (epochs, 1e9), (long, 1e9), (column, 1e9), (wide, 1e8), (wide, 3e9)]:
        write(folder / "small.csv", kind, 1)
        write(path := folder / "large.csv", kind, size)
        (theirs, their_peak), (ours, peak) = (best_of_three(side, path) for side in ("polars", "ours"))
        figures = size / 1e9, theirs, ours, ours / theirs, their_peak, peak
        harness.row(kind.__name__, *(f"{figure:.2f}" for figure in figures))


def many(folder):
    random = np.random.default_rng(0)
    harness.heading("input", "count", "build, s", "ms each")
    for count in (10_000, 100_000):
        times = np.tile(np.arange(100) * 60_000, count).astype("datetime64[ms]")
        frame = pl.DataFrame({"series": np.arange(count).repeat(100), "time": times, "y": random.random(len(times))})
        frame.with_columns(series=pl.format("s{}", "series")).write_csv(path := folder / "long.csv")
        _, seconds = harness.timed(lambda: lumberyard.build(folder / "index", path, [32], overwrite=True))
        harness.row("series of 100 samples in one CSV", f"{count:,}", f"{seconds:.1f}", f"{seconds / count * 1e3:.2f}")
    (days := folder / "days").mkdir()
    for first, count in ((0, 1000), (1000, 10_000)):
        for day in range(first, count):
            wide(day * 288, 288, random).write_csv(days / f"{day}.csv")
        _, seconds = harness.timed(lambda: lumberyard.build(folder / "index", days, overwrite=True))
        harness.row("CSV files of 288 rows", f"{count:,}", f"{seconds:.1f}", f"{seconds / count * 1e3:.2f}")


if __name__ == "__main__":
    options = harness.parse_options(__doc__, ("large", "many"), 0)
    with tempfile.TemporaryDirectory() as name:
        for part in options.datasets:
            {"large": large_files, "many": many}[part](Path(name))
