"""Discords and the matrix profile, beside SCAMP, STUMPY, and aeon's MERLIN and MADRID.

Our times include building an index in a new folder, as `lumberyard.build` does by default. SCAMP runs in float64. Its
time does not depend on the question, so it is timed once for each data set and length on `--peer-samples`, and scaled
by the number of pairs. Answers are checked against it at that size.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
from harness import MAIN, heading, one_series, parse_options, row, scamp, timed, times

import lumberyard

PARTS = ("discords", "profile", "small", "madrid", "merlin")
K = 10


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--lengths", nargs="+", type=int, default=[64, 256, 1024])
    parser.add_argument("--peer-samples", type=int, default=100_000)
    parser.add_argument("--discord-samples", nargs="+", type=int, default=[650_000, 8_000_000])
    parser.add_argument("--profile-samples", nargs="+", type=int, default=[100_000, 650_000])
    parser.add_argument("--range-samples", nargs="+", type=int, default=[100_000], help="for discords of 20 lengths")
    parser.add_argument("--windows", nargs="*", type=int, help="the lengths to build trees for; by default the usual")
    own, sys.argv[1:] = parser.parse_known_args()
    return argparse.Namespace(**vars(own), **vars(parse_options(__doc__, (*MAIN, "noise"), 1)))


def samples(name: str) -> np.ndarray:
    return one_series(name, options.data, options.seed)


def ours(values: np.ndarray, ask: Callable[[lumberyard.Index], object], repeats: int = 1) -> tuple[object, float]:
    """The answer, and the median seconds to build an index and ask it."""
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            timed(lambda run=run: ask(lumberyard.build(Path(folder, str(run)), values, windows=options.windows)))
            for run in range(repeats)
        ]
    return runs[0][0], float(np.median([seconds for _, seconds in runs]))


@cache
def peer(name: str, length: int) -> tuple[np.ndarray, float]:
    return scamp(samples(name)[: options.peer_samples], length)


def beside_scamp(name: str, length: int, size: int, ask: Callable[[lumberyard.Index], object], repeats: int) -> str:
    _, seconds = ours(samples(name)[:size], ask, repeats)
    return f"{times(peer(name, length)[1] * (size - length + 1) ** 2 / seconds)}, {seconds:.2f} s"


def check(name: str, length: int) -> None:
    index = lumberyard.build(None, samples(name)[: options.peer_samples])
    expected, _ = peer(name, length)
    exclusion = length // 4 - 1  # SCAMP allows a neighbour a quarter window away, and STUMPY does not
    np.testing.assert_allclose(index.profile(length, exclusion=exclusion).distances, expected, rtol=1e-3, atol=1e-3)
    left = expected.copy()
    for start in index.discords(length, k=K, exclusion=exclusion).starts:
        assert left[start] >= left.max() * (1 - 1e-4)
        left[max(start - length + 1, 0) : start + length] = -1


def beside_scamp_table() -> None:
    """On noise, discords are as slow as the profile, so they are left out at the largest size."""
    discord_sizes = options.discord_samples if "discords" in options.parts else []
    profile_sizes = options.profile_samples if "profile" in options.parts else []
    titles = [f"{K} discords, {size:,}" for size in discord_sizes] + [f"profile, {size:,}" for size in profile_sizes]
    lumberyard.build(None, samples("walk")[:20_000]).profile(64, normalize=False)  # compiles the float64 kernels
    heading("data", "length", "SCAMP, billion pairs a second", *titles)
    for name in options.datasets:
        for length in options.lengths:
            check(name, length)  # which also compiles
            cells = []
            for size in discord_sizes:
                is_quick = size < 1e6 and name != "noise"
                if name == "noise" and size > 1e6:
                    cells.append("")
                else:
                    cells.append(
                        beside_scamp(name, length, size, lambda x, m=length: x.discords(m, k=K), 1 + 2 * is_quick)
                    )
            for size in profile_sizes:
                cells.append(beside_scamp(name, length, size, lambda x, m=length: x.profile(m), 3 if size < 2e5 else 1))
            row(name, length, f"{0.5e-9 / peer(name, length)[1]:.2f}", *cells)


def small_table() -> None:
    import stumpy

    def median(work: Callable[[], object]) -> float:
        return float(np.median([timed(work)[1] for _ in range(10)][1:]))

    heading("5,000 samples in memory", "length", "`stumpy.stump` ms", f"{K} discords", "profile")
    for name in options.datasets:
        values = samples(name)[:5000].astype(np.float64)
        for length in options.lengths:
            own = [
                median(lambda x=values, m=length: lumberyard.build(None, x).discords(m, k=K)),
                median(lambda x=values, m=length: lumberyard.build(None, x).profile(m)),
            ]
            stump = median(lambda x=values, m=length: stumpy.stump(x, m))
            row(name, length, f"{stump * 1000:.0f}", *(f"{times(stump / one)}, {one * 1000:.1f} ms" for one in own))


def lengths_table(with_merlin: bool) -> None:
    """The first discord of each length from 100 to 119, by the peer's own definition. Both peers have one thread.

    MADRID looks only at the past, after a fifth of the data. MERLIN is timed on the first two lengths, and scaled.
    """
    from aeon.anomaly_detection.series.distance_based import MADRID, MERLIN

    warnings.simplefilter("ignore")
    lengths = range(100, 120)
    timed_lengths = lengths[:2] if with_merlin else lengths
    detector = MERLIN if with_merlin else MADRID

    def each_length(index: lumberyard.Index, size: int) -> list:
        past = {} if with_merlin else {"since": size // 5, "past_only": True}
        return [index.discords(length, k=1, exclusion=length - 1, **past) for length in lengths]

    detector(8, 10).fit_predict(samples("walk")[:500].astype(np.float64))
    ours(samples("walk")[:50_000], partial(each_length, size=50_000))
    heading("20 lengths", "samples", f"{detector.__name__} s", "ours s", "ratio")
    for name in options.datasets:
        for size in options.range_samples if name != "noise" else []:
            values = samples(name)[:size].astype(np.float64)
            _, seconds = timed(partial(detector(timed_lengths[0], timed_lengths[-1]).fit_predict, values))
            seconds *= len(lengths) / len(timed_lengths)
            _, own = ours(values, partial(each_length, size=size), 5)
            row(name, f"{size:,}", f"{seconds:.1f}", f"{own:.3f}", times(seconds / own))


options = parse()
if {"discords", "profile"} & {*options.parts}:
    beside_scamp_table()
if "small" in options.parts:
    small_table()
if "madrid" in options.parts:
    lengths_table(with_merlin=False)
if "merlin" in options.parts:
    lengths_table(with_merlin=True)
