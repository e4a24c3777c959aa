"""The best match under DTW, band 12, length 256, in the first searches of a newly opened index, against the UCR Suite.

Both sides get the same patterns. Ours is each one's median time over several openings.
"""

import tempfile

import _ucrdtw
import numpy as np
from harness import MAIN, heading, load, ms, parse_options, row, time_each, time_newly_opened, times

import lumberyard

LENGTH, BAND, OPENINGS = 256, 12, 5
STRANGERS = ("ecg-strangers", "ecg-other-lead", "seismic-strangers")
NOISE_FOR_PEER = 50_000  # samples. It would take minutes for each pattern on all of them.


def load_or_stranger(name, options):
    """The set "seismic-strangers" has patterns from another station."""
    if name != "seismic-strangers":
        return load(name, options)
    (station,) = lumberyard.survey(options.data / "network" / "YA.UV10.00.HHZ.2010-09-01.mseed").series
    return load("seismic", options)._replace(name=name, held_out=[np.asarray(station.values)])


def time_ours(values, patterns):
    """The distances of all patterns but the first, and a row of their seconds for each opening."""
    with tempfile.TemporaryDirectory() as folder:
        lumberyard.build(folder, values, [LENGTH]).close()
        asked = patterns[1:] * OPENINGS + patterns[:1]
        answers, seconds = time_newly_opened(folder, asked, len(patterns) - 1, k=1, dtw=BAND)
    return [matches.distances[0] for matches in answers[: len(patterns) - 1]], seconds


def time_theirs(values, patterns):
    values = values.astype(np.float64)
    return time_each(lambda pattern: _ucrdtw.ucrdtw(values, pattern, 0.05, False)[1], patterns)


def compare(label, values, patterns):
    distances, all_seconds = time_ours(values, patterns)
    theirs, their_seconds = time_theirs(values, patterns)
    np.testing.assert_allclose(distances, theirs, 1e-4)  # its running sums are less precise
    seconds = np.median(all_seconds, axis=0)
    ratios = their_seconds / seconds
    speed_ups = times(np.median(ratios)), times(ratios.min())
    row(label, f"{len(values):,}", ms(their_seconds), ms(seconds), *speed_ups, ms(all_seconds[:, 0]))


def main():
    options = parse_options(__doc__, (*MAIN, *STRANGERS, "noise"), patterns=10)
    heading("data", "samples", "UCR Suite ms", "our ms", "speed-up", "least", "the first, ms")
    for name in options.datasets:
        dataset = load_or_stranger(name, options)
        values = np.concatenate(list(dataset.series.values()))  # the UCR Suite takes one series, so both sides do
        patterns = dataset.patterns(LENGTH, options.patterns + 1, np.random.default_rng(options.seed))
        if name == "noise":
            compare(name, values[:NOISE_FOR_PEER], patterns)
            _, seconds = time_ours(values, patterns[:4])
            row(name, f"{len(values):,}", "", ms(seconds), "", "", ms(seconds[:, 0]))
        else:
            compare(name, values, patterns)


if __name__ == "__main__":
    main()
