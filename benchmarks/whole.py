"""Exact 10-NN over 1M whole series of 256 samples in a newly opened index, against FAISS.

Single queries are the first 100 of each of three openings. FAISS gets the first --patterns of them, and the batch.
"""

import time

import faiss
import numpy as np
from harness import (
    ECG_LEADS,
    MAIN,
    built,
    heading,
    load,
    ms,
    parse_options,
    row,
    time_each,
    time_newly_opened,
    timed,
    times,
    whole_series,
    znormalize,
)

import lumberyard

PEERS = ("Flat", "PCA256,FlatL2Panorama8_512")
BATCH = 1000
SINGLES = 100
OPENINGS = 3


def time_faiss(kind, units, singles, batch):
    peer = faiss.index_factory(units.shape[1], kind)
    peer.train(units[::10].copy())
    peer.add(units)
    singles, batch = znormalize(singles).astype(np.float32), znormalize(batch).astype(np.float32)
    found, seconds = time_each(lambda pattern: peer.search(pattern[None], 10)[1][0], singles)
    (_, batch_found), batch_seconds = timed(lambda: peer.search(batch, 10))
    return [*found, *batch_found], np.median(seconds), batch_seconds


def check(rows, pattern, matches, peers_ids):
    """FAISS works in float32, so its choice is measured again: ours must be true and at least as near."""
    ours, theirs = (
        np.linalg.norm(znormalize(rows[ids]) - znormalize(pattern), axis=1) for ids in (matches.ids, peers_ids)
    )
    np.testing.assert_allclose(matches.distances, ours, 1e-6, 1e-6)
    np.testing.assert_array_less(ours, np.sort(theirs) + 1e-6)
    np.testing.assert_equal(len(set(matches.ids)), 10)


def time_batch(location, batch):
    time.sleep(0.2)
    with lumberyard.open(location) as index:
        return timed(lambda: index.search_many(batch))


def compare(dataset, checked, random):
    rows = whole_series(dataset, random)
    singles, batch = dataset.patterns(256, OPENINGS * SINGLES + 1, random), dataset.patterns(256, BATCH, random)
    with built(rows, whole=True) as (index, _):
        location = index.snapshot.store.location
        ours, seconds = time_newly_opened(location, singles, SINGLES)
        our_batches, batch_seconds = zip(*(time_batch(location, batch) for _ in range(OPENINGS)), strict=True)
        _, preloaded = time_each(index.search, singles[-1:] + singles[:-1])
        _, preloaded_batch = timed(lambda: index.search_many(batch))
    units = np.concatenate([znormalize(part).astype(np.float32) for part in np.array_split(rows, 100)])
    theirs = singles[-1:] + singles[:checked]
    (found, *flat), (_, *panorama) = (time_faiss(kind, units, theirs, batch) for kind in PEERS)
    for pattern, matches, ids in zip(singles[:checked] + batch, ours[:checked] + our_batches[0], found, strict=True):
        check(rows, pattern, matches, ids)
    lines = ("one", seconds, preloaded, ms(seconds[:, :10])), (f"{BATCH:,}", batch_seconds, preloaded_batch, "")
    for (label, own, warm, first_ten), *peers in zip(lines, flat, panorama, strict=True):
        row(dataset.name, label, *map(ms, peers), ms(own), times(min(peers) / np.median(own)), first_ten, ms(warm))


options = parse_options(__doc__, (*MAIN, *ECG_LEADS), patterns=100)
heading("data", "queries", "Flat ms", "Panorama ms", "our ms", "speed-up", "the first ten, ms", "preloaded ms")
for name in options.datasets:
    compare(load(name, options), options.patterns, np.random.default_rng(options.seed))
