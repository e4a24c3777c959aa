"""The data, the clock and the report that all benchmarks share."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import butter, sosfilt

import lumberyard
from lumberyard.index.warmup import ensure_compiled

MAIN = ("walk", "ecg", "seismic", "band-passed")
# Sets whose patterns come from two patients that are not in the index: the first letters of the lead that is stored,
# MLII or a V lead, and of the lead that patterns are cut from.
ECG_LEADS = {"ecg-strangers": "MM", "ecg-v-strangers": "VV", "ecg-other-lead": "MV"}
STRANGERS = ("105", "208")
HBASE = os.environ.get("LUMBERYARD_HBASE", "hbase://127.0.0.1:9090")
STORED, HELD_OUT = 8_000_000, 640_000
SCAMP_TILE = 128_000  # samples


class Dataset(NamedTuple):
    name: str
    series: dict[str, np.ndarray]
    held_out: list[np.ndarray]  # patterns are cut from these, and none of it is indexed

    def patterns(self, length: int, count: int, random: np.random.Generator) -> list[np.ndarray]:
        sources = [self.held_out[number] for number in random.integers(len(self.held_out), size=count)]
        return [source[random.integers(len(source) - length) :][:length].astype(np.float64) for source in sources]

    def joined(self) -> np.ndarray:
        """All series as one, with NaN between them so that no window spans two."""
        return np.concatenate([np.append(values.astype(np.float64), np.nan) for values in self.series.values()])[:-1]

    def joined_starts(self, matches: lumberyard.Matches) -> np.ndarray:
        return np.cumsum([0, *(len(values) + 1 for values in self.series.values())])[matches.ids] + matches.starts


def load(name: str, options: argparse.Namespace) -> Dataset:
    if name.startswith("ecg"):
        leads = {path.stem: np.load(path) for path in sorted((options.data / "ecg").glob("*.npy"))}
        if name == "ecg":
            return Dataset(
                name, {key: lead[:290_000] for key, lead in leads.items()}, [x[290_000:] for x in leads.values()]
            )
        stored, asked = ECG_LEADS[name]
        series = {key: lead for key, lead in leads.items() if key[:3] not in STRANGERS and key[4] == stored}
        return Dataset(name, series, [lead for key, lead in leads.items() if key[:3] in STRANGERS and key[4] == asked])
    if name in ("walk", "noise"):
        values = np.random.default_rng(options.seed).standard_normal(STORED + HELD_OUT)
        values = (values.cumsum() if name == "walk" else values).astype(np.float32)
    else:
        values = np.load(options.data / "seismic" / "YA.UV05.00.HHZ.2010-09-01.npy")
        if name == "band-passed":
            values = sosfilt(butter(4, [2, 15], "bandpass", fs=100, output="sos"), values - values[0]).astype(
                np.float32
            )
    return Dataset(name, {name: values[HELD_OUT:]}, [values[:HELD_OUT]])


@cache
def one_series(name: str, data: Path, seed: int) -> np.ndarray:
    """8M samples as one series. The ECG's are whole recordings, end to end."""
    if name == "ecg":
        return np.concatenate([np.load(path) for path in sorted((data / "ecg").glob("*.npy"))])[:STORED]
    return load(name, argparse.Namespace(data=data, seed=seed)).series[name]


def scamp(values: np.ndarray, length: int) -> tuple[np.ndarray, float]:
    """SCAMP's profile in float64, and its seconds on all cores, over the square of the number of windows.

    On one tile or less it can use only one thread, and is then credited with perfect scaling to all cores.
    """
    import pyscamp

    threads = 1 if len(values) <= SCAMP_TILE else os.cpu_count()
    (distances, _), seconds = timed(lambda: pyscamp.selfjoin(values.astype(np.float64), length, threads=threads))
    return distances, seconds * threads / os.cpu_count() / len(distances) ** 2


def whole_series(dataset: Dataset, random: np.random.Generator, count: int = 1_000_000) -> np.ndarray:
    """Rows of 256 samples: separate random walks, or every eighth window of a recording."""
    if dataset.name == "walk":
        return random.standard_normal((count, 256), np.float32).cumsum(axis=1)
    windows = [np.lib.stride_tricks.sliding_window_view(values, 256)[::8] for values in dataset.series.values()]
    rows = np.concatenate(windows, dtype=np.float32)
    return rows[:: max(len(rows) // count, 1)][:count]


def znormalize(rows: np.ndarray) -> np.ndarray:
    rows = np.asarray(rows, np.float64)
    deviations = rows.std(axis=-1, keepdims=True)
    return (rows - rows.mean(axis=-1, keepdims=True)) / np.where(deviations == 0, 1, deviations)


def parse_options(description: str, datasets: tuple[str, ...], patterns: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--datasets", nargs="+", default=datasets)
    parser.add_argument("--patterns", type=int, default=patterns, help="timed for each row")
    parser.add_argument("--seed", type=int, default=2027)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, Numba {version('numba')}")
    options = parser.parse_args()
    ensure_compiled()  # so that nothing times a compilation, or runs beside one
    return options


@contextmanager
def built(data: object, **options: object) -> Iterator[tuple[lumberyard.Index, float]]:
    """A temporary index with all its pages read, and the seconds that building it took."""
    with tempfile.TemporaryDirectory() as folder:
        lumberyard.build(Path(folder, "warm"), np.arange(9))
        index, seconds = timed(lambda: lumberyard.build(Path(folder, "index"), data, **options))
        index.preload()
        yield index, seconds


def time_newly_opened(
    location: str, patterns: list[np.ndarray], each: int, **options: object
) -> tuple[list[lumberyard.Matches], np.ndarray]:
    """Answers and seconds for all patterns but the last, with a row of seconds for each opening of the index.

    An opening searches for `each` patterns, without a pause. The last pattern only loads the machine code beforehand.
    """
    with lumberyard.open(location) as index:
        index.search(patterns[-1], **options)
    results = []
    for first in range(0, len(patterns) - 1, each):
        time.sleep(0.02)  # lets the background work of the opening before end
        with lumberyard.open(location) as index:
            results += [timed(partial(index.search, pattern, **options)) for pattern in patterns[first : first + each]]
    return [answer for answer, _ in results], np.reshape([seconds for _, seconds in results], (-1, each))


@contextmanager
def serving(folder: object, *flags: str) -> Iterator[tuple[int, int]]:
    """The service's port and process id."""
    command = [sys.executable, "-m", "lumberyard", "serve", folder, "--port", "0", "--writable", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stderr.readline().rpartition(":")[2]), process.pid
        finally:
            process.terminate()


def drop_table(location: str) -> None:
    with suppress(lumberyard.LocationError):
        lumberyard.drop(location)


def timed(work: Callable[[], object]) -> tuple[object, float]:
    began = time.perf_counter()
    result = work()
    return result, time.perf_counter() - began


def with_peak_memory(work: Callable[[], object], process: object = "self") -> tuple[object, int]:
    """The work's result, and the most memory beyond mapped files that a process held meanwhile. Needs Linux."""
    peaks, done = [0], threading.Event()

    def watch() -> None:
        with suppress(OSError, TypeError):  # the process has ended
            while not done.wait(0.01):
                peaks.append(int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) << 10)

    threading.Thread(target=watch, daemon=True).start()
    try:
        return work(), max(peaks)
    finally:
        done.set()


def time_each(search: Callable[[np.ndarray], object], patterns: list[np.ndarray]) -> tuple[list, np.ndarray]:
    """Answers and seconds for all patterns but the first, which only warms up. Each runs once."""
    time.sleep(0.2)  # lets the other side's spinning threads go to sleep
    answers, seconds = zip(*(timed(lambda pattern=pattern: search(pattern)) for pattern in patterns), strict=True)
    return list(answers[1:]), np.array(seconds[1:])


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*("---" for _ in cells))


def ms(seconds: np.ndarray | float) -> str:
    median = np.median(seconds) * 1000
    return f"{median:.2f}" if median < 10 else f"{median:.0f}"


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio < 10 else f"{ratio:.0f}x"
