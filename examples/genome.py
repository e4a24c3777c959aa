"""Find noisy reads in a genome, exactly and by the iSAX index of its walk, and draw both.

    python examples/genome.py GENOME.fasta [--out genome.png]

Any FASTA of DNA will do. E. coli K-12 MG1655 (Blattner et al., 1997) is GenBank's U00096, at
https://www.ncbi.nlm.nih.gov/nuccore/U00096, and phage lambda (Sanger et al., 1982) is NC_001416. The reads are
simulated: cut from the longest record, with random substitutions. Needs the `genome` extra.
"""

import argparse
import tempfile
import time

import numpy as np
from matplotlib.figure import Figure

import lumberyard
from lumberyard.domains import genome

LENGTH, READS, PERCENTS = 150, 20, (0, 1, 5, 10, 15, 20)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("paths", nargs="+")
parser.add_argument("--out", default="genome.png")
options = parser.parse_args()
random = np.random.default_rng(0)
longest = max((record.letters for path in options.paths for record in genome.read_records(path)), key=len)


def noisy_read(percent):
    read = bytearray(longest[random.integers(len(longest) - LENGTH) :][:LENGTH])
    for at in random.choice(LENGTH, round(LENGTH * percent / 100), replace=False):
        read[at] = random.choice([base for base in b"ACGT" if base != read[at]])
    return bytes(read)


figure = Figure(figsize=(11, 6.5), layout="constrained")
axes = figure.subplot_mosaic([["walk", "walk"], ["edits", "time"]])
with tempfile.TemporaryDirectory() as folder:
    index = genome.build(folder, options.paths)
    shown, reads = noisy_read(2), [[noisy_read(percent) for _ in range(READS)] for percent in PERCENTS]
    for label, exact in (("exact", True), ("approximate: the walk's iSAX index", False)):
        match = index.search(shown, 1, max_edits=LENGTH, exact=exact)[0]
        print(f"{label}: {match.target}:{match.start}-{match.end}, strand {match.strand}, {match.edits} edits")
        print(*(row[:100] for row in match.alignment()), sep="\n")
        edits, milliseconds = [], []
        for batch in reads:
            began = time.perf_counter()
            answers = index.search_many(batch, 1, max_edits=LENGTH, exact=exact)  # however poor the match
            edits.append(np.mean([matches[0].edits for matches in answers]))
            milliseconds.append((time.perf_counter() - began) * 1000 / READS)
        axes["edits"].plot(PERCENTS, edits, "o-", label=label)
        axes["time"].plot(PERCENTS, milliseconds, "o-")

    match = index.search(shown)[0]
    walk = lumberyard.open(folder).envelope(match.target)  # a genome index is an index of time series too
    axes["walk"].fill_between(walk.edges[:-1], walk.lows, walk.highs, color="#8c96a0")
    axes["walk"].axvline(match.start, label=f"a read's match, with {match.edits} edits")

axes["walk"].set_title(f"{match.target} as a walk: A +2, G +1, C -1, T -2", loc="left", parse_math=False)
axes["walk"].set(xlabel="base")
axes["edits"].set(xlabel="substitutions, %", ylabel="edits of the match, mean")
axes["time"].set(xlabel="substitutions, %", ylabel="milliseconds a read", yscale="log")
for name in ("walk", "edits"):
    axes[name].legend(frameon=False)
figure.savefig(options.out, dpi=130)
