"""Approximate 10-NN over 1M whole series of 256 samples in memory, against FAISS's IVF-PQ and HNSW with re-ranking.

Lumberyard is only told the recall. Each of FAISS's indexes is tuned on the very queries that are timed, for the
quickest settings that reach the recall that Lumberyard got, and the quickest of each kind is reported.
"""

import argparse
import os
import pickle
import tempfile
import time
from bisect import bisect_left
from pathlib import Path

import faiss
import numpy as np
from harness import heading, load, row, timed, times, whole_series, znormalize

import lumberyard

KINDS = {
    "IVF-PQ": ("PCA32,IVF2048,PQ32x4fs", "PCA64,IVF2048,PQ32x4fs", "PCA64,IVF2048,PQ64x4fsr"),
    "HNSW": ("PCA48,HNSW16",),
}
EFFORTS = sorted({round(1.12**power) for power in range(56)})  # nprobe, or efSearch
FACTORS = (1.5, 2, 3, 5, 8, 16)  # candidates that are re-ranked, for each match
QUERIES = 4000
TUNED_ON = 1000
K = 10


def with_cpu_seconds(work):
    began = time.process_time()
    return work(), time.process_time() - began


def build_peer(factory, units):
    peer = faiss.index_factory(units.shape[1], factory)
    peer.train(units[::10].copy())
    peer.add(units)
    return peer


def kept(path, make):
    """What `make` returns, from an earlier run if it is there."""
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def recall_of(found, truth):
    return np.mean([len(set(own) & set(true)) for own, true in zip(found, truth, strict=False)]) / K


def searcher_of(peer, flat, effort, factor):
    """A function from z-normalised queries to ids, with these settings."""
    refined = faiss.IndexRefine(peer, flat)
    refined.k_factor = factor
    name = "nprobe" if faiss.try_extract_index_ivf(peer) else "efSearch"

    def search(queries):
        faiss.ParameterSpace().set_index_parameter(peer, name, effort)
        return refined.search(queries, K)[1]

    return search


def tuned(peer, flat, queries, truth, recall):
    """Yield, for each factor that can reach the recall, the least effort that does."""
    for factor in FACTORS:

        def reaches(effort, factor=factor):
            return recall_of(searcher_of(peer, flat, effort, factor)(queries[:TUNED_ON]), truth) >= recall

        stop = next((stop for stop in range(15, len(EFFORTS), 8) if reaches(EFFORTS[stop])), None)
        if stop is not None:
            yield EFFORTS[bisect_left(EFFORTS, True, 0, stop, key=reaches)], factor


def rate_of(search, queries):
    """Queries a second, at the best of three runs."""
    time.sleep(0.2)  # lets the other side's spinning threads go to sleep
    return len(queries) / min(timed(lambda: search(queries))[1] for _ in range(3))


def compare(name, folder, options):
    random = np.random.default_rng(options.seed)
    dataset = load(name, options)
    rows = whole_series(dataset, random)
    patterns = np.array(dataset.patterns(256, QUERIES, random))
    if name == "walk":
        patterns = random.standard_normal((QUERIES, 256)).cumsum(axis=1)
    queries = znormalize(patterns).astype(np.float32)
    flat = faiss.IndexFlatL2(256)
    for part in np.array_split(rows, 100):
        flat.add(znormalize(part).astype(np.float32))
    units = faiss.rev_swig_ptr(flat.get_xb(), rows.size).reshape(rows.shape)
    peers = {
        factory: kept(
            folder / f"{name}-{factory}", lambda one=factory: with_cpu_seconds(lambda: build_peer(one, units))
        )
        for factories in KINDS.values()
        for factory in factories
    }
    if options.peers_only:
        return

    index, build_seconds = with_cpu_seconds(lambda: lumberyard.build(None, rows, whole=True))
    build_seconds += with_cpu_seconds(index.accelerate)[1]
    truth = [matches.ids for matches in index.search_many(patterns[:TUNED_ON])]
    for wanted in (0.9, 0.99):

        def ours(batch, wanted=wanted):
            return [matches.ids for matches in index.search_many(batch, recall=wanted)]

        recall = recall_of(ours(patterns), truth)
        rate = rate_of(ours, patterns)
        sizes = f"{build_seconds:.0f}", f"{index.info().index_bytes / len(rows):.0f}"
        row(name, wanted, "Lumberyard", f"{recall:.3f}", f"{rate:,.0f}", "", *sizes)
        for factories in KINDS.values():
            trials = []
            for factory in factories:
                peer = peers[factory][0]
                path = folder / f"{name}-{factory}-{recall:.3f}"
                for settings in kept(
                    path, lambda peer=peer, recall=recall: [*tuned(peer, flat, queries, truth, recall)]
                ):
                    search = searcher_of(peer, flat, *settings)
                    trials.append((timed(lambda search=search: search(queries[:TUNED_ON]))[1], factory, settings))
            if not trials:
                row(name, wanted, factories[0], "not reached", "", "", "", "")
                continue
            rates = [
                (rate_of(searcher_of(peers[one][0], flat, *own), queries), one, own)
                for _, one, own in sorted(trials)[:3]
            ]
            peer_rate, factory, settings = max(rates)
            peer, seconds = peers[factory]
            reached = recall_of(searcher_of(peer, flat, *settings)(queries[:TUNED_ON]), truth)
            sizes = f"{seconds:.0f}", f"{len(faiss.serialize_index(peer)) / len(rows):.0f}"
            label = f"{factory}, {settings[0]}, {settings[1]:g}x"
            row(name, wanted, label, f"{reached:.3f}", f"{peer_rate:,.0f}", times(rate / peer_rate), *sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--datasets", nargs="+", default=["walk", "ecg-strangers"])
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--keep", type=Path, help="a folder for FAISS's indexes and settings, which later runs use")
    parser.add_argument("--peers-only", action="store_true", help="only build those")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, FAISS {faiss.__version__}")
    heading("data", "asked", "index", "recall", "queries a second", "our speed-up", "build, CPU s", "bytes a series")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.datasets:
            compare(name, options.keep or Path(temporary), options)
