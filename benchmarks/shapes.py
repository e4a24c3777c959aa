"""Shapes: leave-one-out accuracy on MPEG-7, and exact 10-NN with mirroring against an FFT over all rotations."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import heading, ms, parse_options, row, time_each, timed
from PIL import Image, ImageOps
from scipy import fft

from lumberyard.domains import shapes

K, DISGUISES, WAVES = 10, 3, 13
FIRST, LATER = 10, 500  # searches of a newly opened index, and those that come before the later ones


class BruteForce:
    """Every rotation of every shape by cross-correlation: in memory, in float32, with the spectra made beforehand."""

    def __init__(self, outlines):
        self.series = np.array([outline.series for outline in outlines])
        self.spectra = np.ascontiguousarray(fft.rfft(self.series, axis=1).transpose(1, 2, 0))
        self.energies = (self.series**2).sum(axis=(1, 2))

    def search(self, query):
        spectra = fft.rfft([query.series, query.series[::-1]], axis=1).conj().transpose(1, 0, 2)
        correlations = fft.irfft(spectra @ self.spectra, axis=0, workers=-1 if len(self.series) > 1000 else 1)
        return np.argpartition(self.energies - 2 * correlations.max(axis=(0, 1)), K)[:K]

    def distances(self, query, ids):
        turns = [np.roll(side, step, 0) for side in (query.series, query.series[::-1]) for step in range(len(side))]
        differences = self.series[ids, None].astype(np.float64) - turns
        return np.sqrt((differences**2).sum(axis=3).mean(axis=2).min(axis=1))

    def check(self, query, matches, own_ids):
        """It chooses in float32, so its choice is measured again: ours must be true and at least as near."""
        ids, ours = [int(match.name) for match in matches], [match.distance for match in matches]
        np.testing.assert_allclose(ours, self.distances(query, ids), atol=1e-6)
        np.testing.assert_array_less(ours, np.sort(self.distances(query, own_ids)) + 1e-6)
        np.testing.assert_equal(len(set(ids)), K)


def disguised(path, random):
    turned = Image.open(path).convert("L").rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
    return ImageOps.scale(turned, 2 ** random.uniform(-1, 1))


def accuracy(index, random):
    def share(find):
        return f"{np.mean([Path(find(name).name).parent == Path(name).parent for name in index.names()]):.2%}"

    def nearest_other(name):
        return next(one for one in index.search(disguised(name, random), 2, mirror=True) if one.name != name)

    heading("queries, each with its own original left out", "mirroring", "nearest is of the same class")
    row("as stored", "no", share(lambda name: index.search_like(name, 1)[0]))
    row("as stored", "yes", share(lambda name: index.search_like(name, 1, mirror=True)[0]))
    row("turned by any angle, resized 0.5x to 2x", "yes", ", ".join(share(nearest_other) for _ in range(DISGUISES)))


def bent(outlines, count, random):
    """Synthetic shapes: real outlines, with smooth random waves added."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(WAVES) - WAVES // 2, np.arange(128)) / 128)
    offsets = 0.03 * random.standard_normal((count, 2 * WAVES)).view(complex) @ waves
    return [shapes.Outline.along(outlines[random.integers(len(outlines))].points + one) for one in offsets]


def compare(stored, queries, location):
    index, building = timed(lambda: shapes.build(location, dict(enumerate(stored))))
    peer, size = BruteForce(stored), index.index.info().stored_bytes
    for outline in stored[:LATER]:
        index.search(outline)
    for label, patterns in queries.items():
        with shapes.ShapeIndex(location) as opened:
            first, first_seconds = time_each(partial(opened.search, k=K, mirror=True), patterns[: FIRST + 1])
        ours, seconds = time_each(partial(index.search, k=K, mirror=True), patterns)
        theirs, peer_seconds = time_each(peer.search, patterns)
        for answer in (*zip(patterns[1:], ours, theirs, strict=True), *zip(patterns[1:], first, theirs, strict=False)):
            peer.check(*answer)
        speed_up = f"{np.median(peer_seconds) / np.median(seconds):.2g}x"
        cells = ms(peer_seconds), ms(first_seconds), ms(seconds), speed_up
        row(f"{len(stored):,}", f"{building:.1f}", f"{size / 1e6:.1f}", label, *cells)


def command(label, *arguments):
    def run():
        line = [sys.executable, "-m", "lumberyard", "shapes", *map(str, arguments)]
        # A new process starts with its parent's peak memory on record, so a small one stands between.
        measure = "import os, sys; _, code, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
        measure += "print(used.ru_maxrss); sys.exit(code != 0)"
        return subprocess.run([sys.executable, "-c", measure, *line], check=True, capture_output=True).stdout

    output, seconds = timed(run)
    row(label, f"{seconds:.1f}", f"{int(output.split()[-1]) / 1000:.0f}")


def tracing(path, folder):
    heading("image", "ms to trace", "distance from the original")
    grey = Image.open(path).convert("L")
    for side, mode, suffix in (32, "L", "png"), (400, "L", "png"), (4000, "L", "png"), (4000, "RGB", "jpg"):
        ImageOps.contain(grey, (side, side)).convert(mode).save(copy := folder / f"{side}.{suffix}")
        outlines, seconds = time_each(shapes.trace, [copy] * 6)
        distance = BruteForce([shapes.trace(path)]).distances(outlines[0], [0])[0]
        row(f"{side:,} pixels, {suffix}", ms(seconds), f"{distance:.3f}")


options = parse_options(__doc__, ("400", "10000", "100000"), patterns=30)
random, images = np.random.default_rng(options.seed), options.data / "shapes"
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    real_index = shapes.build(folder / "real", images)
    accuracy(real_index, random)
    names = list(real_index.names())
    real = [real_index.outline(name) for name in names]
    # The last two classes are never stored.
    known, strangers, count = real[:-40], real[-40:], options.patterns + 1
    ellipse = np.exp(2j * np.pi * np.arange(500) / 500)
    queries = {
        "stored classes": bent(known, count, random),
        "other classes": bent(strangers, count, random),
        "near circles": [shapes.Outline.along(ellipse + x * ellipse.real) for x in random.uniform(0, 0.05, count)],
    }
    heading("synthetic shapes", "build s", "MB", "queries", "FFT ms", "our first, ms", "later, ms", "speed-up")
    for size in options.datasets:
        compare(bent(known, int(size), random), queries, folder / size)
    tracing(names[140], folder)
    heading("command", "seconds", "peak MB")
    command(f"build, {len(names)} images", "build", folder / "again", images)
    for size in options.datasets:
        command(f"search, {int(size):,} shapes", "search", folder / size, names[0], "--mirror")
