"""Appending 1,000 samples at a time to 100M, and what 1,000 such appends do to a query."""

import numpy as np
from harness import built, heading, load, ms, parse_options, row, time_each, timed

STORED, APPENDS, APPENDED = 100_000_000, 1000, 1000
LENGTHS = (256, 100, 1024)


def long_signal(name, options, random):
    """No recording here is this long, so one is repeated, with noise of a tenth of its typical step."""
    size = STORED + APPENDS * APPENDED
    if name == "walk":
        return random.standard_normal(size).cumsum().astype(np.float32)
    recording = np.concatenate(list(load(name, options).series.values()), dtype=np.float32)
    return np.resize(recording, size) + random.standard_normal(size, np.float32) * np.diff(recording).std() / 10


def measure(name, options, random):
    values, dataset = long_signal(name, options, random), load(name, options)
    with built(values[:STORED]) as (grown, build_seconds), built(values) as (fresh, _):
        parts = np.split(values[STORED:], APPENDS)
        seconds = np.array([timed(lambda part=part: grown.append(part))[1] for part in parts])
        grown.preload()
        ratios = []
        for length in LENGTHS:
            patterns = dataset.patterns(length, options.patterns + 1, random)
            (answers, grown_seconds), (expected, fresh_seconds) = (
                time_each(x.search, patterns) for x in (grown, fresh)
            )
            np.testing.assert_equal([list(one) for one in answers], [list(one) for one in expected])
            ratios.append(f"{np.median(grown_seconds) / np.median(fresh_seconds):.2f} ({ms(fresh_seconds)} ms)")
        shares = (
            f"{ms(one)} ms, {one / build_seconds:.2%}" for one in (np.median(seconds), seconds.mean(), seconds.max())
        )
        row(name, f"{build_seconds:.1f}", *shares, grown.info().segments, *ratios)


options = parse_options(__doc__, ("walk", "ecg", "seismic"), patterns=30)
queries = (f"query of {length}, against fresh" for length in LENGTHS)
heading("data", "build s", "median append", "mean", "longest", "segments", *queries)
for name in options.datasets:
    measure(name, options, np.random.default_rng(options.seed))
