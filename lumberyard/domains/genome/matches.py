"""A match, and its forms for other programs."""

import re
from typing import Any, NamedTuple

from lumberyard._util.extras import import_extra
from lumberyard._util.text import printable

STRANDS = "+-"
_IN_JSON = ("target", "start", "end", "strand", "edits", "cigar", "mapq")


class Match(NamedTuple):
    """The whole query, aligned to part of a record. Positions and letters are those of the forward strand."""

    target: str
    start: int
    end: int  # excluded
    strand: str  # "-" if it is the query's reverse complement that matches
    edits: int
    cigar: str  # with = and X; I is a letter that only the query has, and D one that it lacks
    query_letters: bytes
    target_letters: bytes
    target_length: int
    mapq: int  # the mapping quality: from 0, if another place is as good, to 60
    primary: bool  # whether it is the query's first match

    def alignment(self) -> tuple[str, str, str]:
        """Return the query, a row with | where letters agree, and the target. A gap is a hyphen."""
        path = {"locations": [(0, len(self.target_letters) - 1)], "cigar": self.cigar}
        edlib = import_extra("edlib", "genome")
        rows = edlib.getNiceAlignment(path, self.query_letters.decode(), self.target_letters.decode())
        return rows["query_aligned"], rows["matched_aligned"].replace("-", " "), rows["target_aligned"]

    def to_dict(self, query: str) -> dict[str, Any]:
        """Return what `--format json` prints, for a query of this name."""
        return {"query": query, **{name: getattr(self, name) for name in _IN_JSON}}

    def to_paf(self, query: str) -> str:
        """Return a line of minimap2's Pairwise mApping Format, for a query of this name."""
        length = len(self.query_letters)
        columns = length + sum(map(int, re.findall(r"(\d+)D", self.cigar)))
        cells = (
            printable(query), length, 0, length, self.strand, printable(self.target), self.target_length, self.start,
            self.end, columns - self.edits, columns, self.mapq, f"NM:i:{self.edits}", f"cg:Z:{self.cigar}",
            "tp:A:P" if self.primary else "tp:A:S",
        )  # fmt: skip
        return "\t".join(map(str, cells))
