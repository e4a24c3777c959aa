"""The bytes that a newly opened index fetches for a 10-NN recall, by how the entries of its global index are divided.

All else is the same: the codes, the leaves' sizes, the calibration and the search. The index is a folder with HBase's
size of page. Patterns are unseen. Bytes are interpolated between searches that ask for several recalls, at those that
they really get. In brackets are the bytes without the candidates' samples, which no partition changes.
"""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from harness import heading, load, parse_options, row
from partitions import WAYS

import lumberyard
from lumberyard.accelerate.building import Design
from lumberyard.accelerate.job import accelerate
from lumberyard.global_index.top import Top

ASKED = (0.7, 0.83, 0.91, 0.96, 0.985)
RECALLS = (0.9, 0.97)


def cost_of(folder, patterns, truth, asked):
    """The mean recall, and the mean bytes: all of them, and those that are no samples."""
    costs = []
    for pattern, true in zip(patterns, truth, strict=True):
        index = lumberyard.open(folder)
        found = index.search(pattern, recall=asked)
        if found.stats.engine != "global":
            return None
        pages = index.snapshot.segments[0].column.pages
        samples = np.diff(pages.edges)[pages.ready].sum()
        recall = len(true & set(zip(found.ids, found.starts, strict=True))) / len(true)
        costs.append((recall, found.stats.bytes_fetched, found.stats.bytes_fetched - samples))
    return np.mean(costs, axis=0)


def measure(folder, way, patterns, truth):
    """The CPU seconds of `accelerate`, and the two counts of bytes at each recall."""
    models = []

    def train(sample, count):
        models.append(way.train(sample, count))
        return models[0]

    index = lumberyard.open(folder)
    index.drop_accelerators()
    with ExitStack() as stack:
        for one in (*way.patches(), patch.object(Top, "restore_model", staticmethod(lambda arrays: models[0]))):
            stack.enter_context(one)
        began = time.process_time()
        accelerate(index.snapshot, design=Design(train, way.divide))
        seconds = time.process_time() - began
        costs = np.array([cost for asked in ASKED if (cost := cost_of(folder, patterns, truth, asked)) is not None])
    # The logarithm of the bytes is close to a parabola in that of what is missed.
    curves = np.polyfit(np.log(1.002 - costs[:, 0]), np.log(costs[:, 1:]), 2)
    return seconds, np.exp([np.polyval(curves, np.log(1.002 - recall)) for recall in RECALLS])


options = parse_options(__doc__, ("walk", "ecg-strangers", "seismic", "band-passed"), patterns=150)
heading("data", "regions and cells", "CPU s", *(f"kB at recall {recall}" for recall in RECALLS))
results = {label: [] for label in WAYS}
for name in options.datasets:
    dataset = load(name, options)
    patterns = dataset.patterns(256, options.patterns, np.random.default_rng(options.seed))
    with tempfile.TemporaryDirectory() as folder:
        with patch("lumberyard.index.functions.with_page_size_for", lambda _, old: replace(old, page_bytes=4096)):
            index = lumberyard.build(folder, dataset.series)
        truth = [set(zip(found.ids, found.starts, strict=True)) for found in index.search_many(patterns)]
        for label, way in WAYS.items():
            seconds, sizes = measure(folder, way, patterns, truth)
            results[label].append(sizes)
            row(name, label, f"{seconds:.1f}", *(f"{every / 1e3:,.0f} ({own / 1e3:,.0f})" for every, own in sizes))
for label, sizes in results.items():
    gains = np.exp(np.log(np.divide(results["iSAX"], sizes)).mean(axis=0))
    row("gain over iSAX, geometric mean", label, "", *(f"{every:.2f}x ({own:.2f}x)" for every, own in gains))
