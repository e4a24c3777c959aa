"""The best match under DTW, band 12, length 256, among whole series."""

import numpy as np
from aeon.distances import dtw_pairwise_distance
from dtaidistance import dtw
from dtaidistance.subsequence.dtw import subsequence_search
from harness import MAIN, built, heading, load, ms, parse_options, row, time_each, times, whole_series, znormalize
from tslearn.metrics import cdist_dtw

LENGTH, BAND, ROWS = 256, 12, 100_000


def dtaidistance_all(units, pattern):
    """The C library on all cores. Row 0 is room for the pattern."""
    units[0] = pattern
    block = ((0, 1), (1, len(units)))
    return min(dtw.distance_matrix_fast(units, window=BAND + 1, block=block, compact=True))


def dtaidistance_search(units, pattern):
    """Its own search, with LB_Keogh and early abandoning."""
    found = subsequence_search(pattern, units[1:], dists_options={"window": BAND + 1}, use_lb=True, use_c=True)
    return found.kbest_matches(1)[0].distance


WHOLE_PEERS = {
    "dtaidistance": dtaidistance_all,
    "dtaidistance search": dtaidistance_search,
    "aeon": lambda units, x: dtw_pairwise_distance(x[None], units[1:], window=BAND / LENGTH, n_jobs=-1).min() ** 0.5,
    "tslearn": lambda units, x: cdist_dtw(x[None], units[1:], sakoe_chiba_radius=BAND).min(),
}


def compare_whole(dataset, patterns, random):
    rows = whole_series(dataset, random, ROWS)
    with built(rows, whole=True) as (index, _):
        distances, seconds = time_each(lambda pattern: index.search(pattern, k=1, dtw=BAND).distances[0], patterns)
    units, peers = znormalize(np.vstack([rows[:1], rows])), []
    for peer in WHOLE_PEERS.values():
        # A peer that is far slower on its first timed pattern than the best so far is not asked the rest.
        found, their_seconds = time_each(lambda x, peer=peer: peer(units, x), list(znormalize(patterns[:2])))
        if not peers or their_seconds[0] < 2 * min(map(np.median, peers)):
            found, their_seconds = time_each(lambda x, peer=peer: peer(units, x), list(znormalize(patterns)))
        np.testing.assert_allclose(distances[: len(found)], found, 1e-6)
        peers.append(their_seconds)
    row(dataset.name, *map(ms, peers), ms(seconds), times(np.median(min(peers, key=np.median) / seconds)))


options = parse_options(__doc__, MAIN, patterns=11)
random = np.random.default_rng(options.seed)
heading(f"{ROWS:,} whole series", *(f"{name} ms" for name in WHOLE_PEERS), "our ms", "speed-up")
for name in options.datasets:
    dataset = load(name, options)
    compare_whole(dataset, dataset.patterns(LENGTH, options.patterns + 1, random), random)
