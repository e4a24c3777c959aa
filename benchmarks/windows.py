"""Exact 10-NN over 8M samples in the first ten searches of a newly opened index, against stumpy.match.

Our times are over several openings. STUMPY's time does not depend on the pattern, so it gets only the first
--patterns of each length, whose answers are checked against it.
"""

import numpy as np
from harness import ECG_LEADS, MAIN, built, heading, load, ms, parse_options, row, time_each, time_newly_opened, times
from reference import Stumpy, check

TREES = (128, 192, 256, 512)
SCANNED = (4, 16, 64, 100, 160, 400, 1024, 2048, 4096)
FIRST = 10  # searches of each opening


def time_ours(index, dataset, length, random):
    """The patterns, their answers, and the seconds when newly opened and when preloaded."""
    count = FIRST * (10 if length in TREES else 3)
    patterns = dataset.patterns(length, count + 1, random)
    answers, seconds = time_newly_opened(index.snapshot.store.location, patterns, FIRST)
    _, preloaded = time_each(index.search, patterns[-1:] + patterns[:-1])
    return patterns, answers, seconds, preloaded


def compare(dataset, checked, random):
    with built(dataset.series, windows=TREES) as (index, _):
        ours = {length: time_ours(index, dataset, length, random) for length in TREES + SCANNED}
    values, peer_medians = dataset.joined(), {}
    columns = "STUMPY ms", "our ms", "speed-up", "the first, ms", "mean ms", "preloaded ms", "tenth correlates"
    heading(dataset.name, *columns)
    for length, (patterns, answers, seconds, preloaded) in ours.items():
        theirs, their_seconds = time_each(Stumpy(values, length).match, patterns[-1:] + patterns[:checked])
        for pattern, matches, starts in zip(patterns, answers, theirs, strict=False):
            check(values, pattern, dataset.joined_starts(matches), matches.distances, starts)
        peer = peer_medians[length] = np.median(their_seconds)
        tenth = np.median([matches.correlations[-1] for matches in answers])
        label = f"{length}, tree" if length in TREES else length
        others = ms(seconds[:, 0]), ms(seconds.mean()), ms(preloaded), f"{tenth:.2f}"
        row(label, ms(peer), ms(seconds), times(peer / np.median(seconds)), *others)
    with built(dataset.series, windows=[256]) as (index, seconds):
        info = index.info()
        print(f"\nBuilding window 256: {seconds:.2f} s, or {seconds / peer_medians[256]:.1f} STUMPY queries.", end=" ")
        print(f"It adds {info.index_bytes / info.samples:.2f} bytes a sample.")


options = parse_options(__doc__, (*MAIN, *ECG_LEADS, "noise"), patterns=10)
for name in options.datasets:
    compare(load(name, options), options.patterns, np.random.default_rng(options.seed))
