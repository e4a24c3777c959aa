"""Exact 10-NN over 8M samples, against stumpy.match; and the cost of building one window."""

import numpy as np
from harness import MAIN, built, heading, load, ms, parse_options, row, time_each, times
from reference import Stumpy, check

TREES = (128, 192, 256)
SCANNED = (4, 16, 64, 100, 160, 400, 1024, 2048, 4096)

options = parse_options(__doc__, (*MAIN, "ecg-strangers", "noise"), patterns=15)
random = np.random.default_rng(options.seed)
for name in options.datasets:
    dataset = load(name, options)
    values, peer_medians = dataset.joined(), {}
    heading(name, "STUMPY ms", "our ms", "speed-up", "least", "tenth correlates", "speed-up where above 0.8")
    with built(dataset.series, windows=TREES) as (index, _):
        for length in TREES + SCANNED:
            patterns = dataset.patterns(length, options.patterns + 1, random)
            ours, our_seconds = time_each(index.search, patterns)
            theirs, their_seconds = time_each(Stumpy(values, length).match, patterns)
            for pattern, matches, starts in zip(patterns[1:], ours, theirs, strict=True):
                check(values, pattern, dataset.joined_starts(matches), matches.distances, starts)
            ratios, tenth = their_seconds / our_seconds, np.array([matches.correlations[-1] for matches in ours])
            close = f"{times(np.median(ratios[tenth > 0.8]))} ({np.sum(tenth > 0.8)})" if any(tenth > 0.8) else ""
            label = f"{length}, tree" if length in TREES else length
            speed_ups = times(np.median(ratios)), times(ratios.min())
            row(label, ms(their_seconds), ms(our_seconds), *speed_ups, f"{np.median(tenth):.2f}", close)
            peer_medians[length] = np.median(their_seconds)
    with built(dataset.series, windows=[256]) as (index, seconds):
        info = index.info()
        print(f"\nBuilding window 256: {seconds:.2f} s, or {seconds / peer_medians[256]:.1f} STUMPY queries.", end=" ")
        print(f"It adds {info.index_bytes / info.samples:.2f} bytes a sample.")
