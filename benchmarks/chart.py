"""Draw docs/speed.png from the tables in docs/performance.md, so that the two cannot disagree."""

import re
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
# A label; and the section, row and column whose ratios it shows. A row is its cells, joined by " | ".
LINES = [
    ("windows with a tree: STUMPY", "Sliding windows", r"\d+, tree", r""),
    ("windows of other lengths: STUMPY", "Sliding windows", r"\d+ \|", r""),
    ("raw distance: STUMPY", "Raw distance", r"raw", r"speed-up"),
    ("two channels: STUMPY", "Raw distance", r"two", r"speed-up"),
    ("whole series, one query: FAISS", "Whole series", r".*\| one", r"speed-up"),
    ("whole series, 1,000 queries: FAISS", "Whole series", r".*\| 1,000", r"speed-up"),
    ("DTW: the UCR Suite, dtaidistance", "DTW", r"", r"speed-up"),
    ("genome, 5% edits or fewer: edlib", "Genomes", r"E. coli \| (150|300|1,000) \| [025]%", r"speed-up"),
    ("genome, random queries: edlib", "Genomes", r"(?!tiny).*random", r"speed-up"),
    ("a genome of 1,000 bases: edlib", "Genomes", r"tiny", r"speed-up"),
    ("classifier, DTW: aeon, tslearn", "The classifier", r"", r"DTW, .* speed-up"),
    ("classifier, Euclidean: scikit-learn", "The classifier", r"", r"Euclidean speed-up"),
    ("100,000 shapes: an FFT", "Shapes", r"100,000", r"speed-up"),
    ("400 shapes: an FFT", "Shapes", r"400", r"speed-up"),
    ("the service: the library", "The service", r"", r"share"),
]


def cells_of(section: str) -> Iterator[tuple[str, str, str]]:
    """Each cell with its row and its column's heading."""
    text = re.search(rf"^## {section}.*?(?=^## |\Z)", (DOCS / "performance.md").read_text(), re.DOTALL | re.MULTILINE)
    for table in re.findall(r"(?:^\|.*\n)+", text[0], re.MULTILINE):
        headings, _, *rows = (re.split(r" *\| *", line.strip("| ")) for line in table.splitlines())
        for row in rows:
            yield from ((" | ".join(row), *pair) for pair in zip(headings, row, strict=False))


def ratios_of(section: str, rows: str, columns: str) -> list[float]:
    chosen = (cell for row, column, cell in cells_of(section) if re.match(rows, row) and re.match(columns, column))
    found = filter(None, (re.match(r"([\d.]+)([x%])", cell) for cell in chosen))
    return [float(one[1]) / (100 if one[2] == "%" else 1) for one in found]


figure = Figure((9, 5.2), layout="constrained")
axes = figure.subplots()
for height, (_, *place) in enumerate(LINES):
    ratios = ratios_of(*place)
    axes.hlines(height, min(ratios), max(ratios), color="#b0b7bf", linewidth=1)
    axes.scatter(ratios, [height] * len(ratios), 22, ["#1f77b4" if one >= 1 else "#d95f02" for one in ratios], zorder=2)
axes.axvline(1, color="black", linewidth=0.8)
axes.set(xscale="log", xlabel="times as fast as the peer; each dot is a figure in the tables")
axes.set_yticks(range(len(LINES)), [label for label, *_ in LINES])
axes.invert_yaxis()
axes.xaxis.set_major_formatter("{x:,g}x")
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.png", dpi=110)
