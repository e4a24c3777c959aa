"""Approximate 10-NN against the exact answer. A match is recalled only at its very start."""

import numpy as np
from harness import MAIN, built, heading, load, ms, parse_options, row, time_each, whole_series


def report(label, index, patterns):
    rough, rough_seconds = time_each(lambda pattern: index.search(pattern, exact=False), patterns)
    exact, exact_seconds = time_each(index.search, patterns)
    recall = np.mean([len(set(a) & set(b)) / 10 for a, b in zip(rough, exact, strict=True)])
    ranks = [len(index.search(one, radius=found[0].distance)) for one, found in zip(patterns[1:], rough, strict=True)]
    codes = sum(node.entries for node in index.nodes(max_depth=0))
    share = max(matches.stats.codes for matches in rough) / codes
    row(label, f"{np.mean(ranks):.2f}", f"{recall:.2f}", f"{share:.2%}", ms(rough_seconds), ms(exact_seconds))


options = parse_options(__doc__, MAIN, patterns=200)
random = np.random.default_rng(options.seed)
heading("data", "first match's mean rank", "recall@10", "most codes read", "ms", "exact ms")
for name in options.datasets:
    dataset = load(name, options)
    for length in (128, 256):
        with built(dataset.series, windows=[length]) as (index, _):
            report(f"{name}, window {length}", index, dataset.patterns(length, options.patterns + 1, random))
    with built(whole_series(dataset, random), whole=True) as (index, _):
        report(f"{name}, whole", index, dataset.patterns(256, options.patterns + 1, random))
