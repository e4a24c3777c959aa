"""Exact 10-NN over 1M whole series of 256 samples, against FAISS."""

import faiss
import numpy as np
from harness import (
    MAIN,
    built,
    heading,
    load,
    ms,
    parse_options,
    row,
    time_each,
    timed,
    times,
    whole_series,
    znormalize,
)

PEERS = ("Flat", "PCA256,FlatL2Panorama8_512")
BATCH = 1000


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


def compare(dataset, patterns, random):
    rows = whole_series(dataset, random)
    singles, batch = dataset.patterns(256, patterns + 1, random), dataset.patterns(256, BATCH, random)
    with built(rows, whole=True) as (index, _):
        ours, seconds = time_each(index.search, singles)
        our_batch, batch_seconds = timed(lambda: index.search_many(batch))
    units = np.concatenate([znormalize(part).astype(np.float32) for part in np.array_split(rows, 100)])
    (found, *flat), (_, *panorama) = (time_faiss(kind, units, singles, batch) for kind in PEERS)
    for pattern, matches, ids in zip(singles[1:] + batch, ours + our_batch, found, strict=True):
        check(rows, pattern, matches, ids)
    for label, own, *peers in zip(
        ("one", f"{BATCH:,}"), (np.median(seconds), batch_seconds), flat, panorama, strict=True
    ):
        row(dataset.name, label, *map(ms, peers), ms(own), times(min(peers) / own))


options = parse_options(__doc__, MAIN, patterns=100)
heading("data", "queries", "Flat ms", "Panorama ms", "our ms", "speed-up")
for name in options.datasets:
    compare(load(name, options), options.patterns, np.random.default_rng(options.seed))
