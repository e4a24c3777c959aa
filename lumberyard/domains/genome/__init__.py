"""Sequence search by edit distance, with the answer of a full scan. Needs the `genome` extra."""

from lumberyard.domains.genome.fastx import Record, read_records
from lumberyard.domains.genome.index import Genome, build
from lumberyard.domains.genome.matches import Match

__all__ = ["Genome", "Match", "Record", "build", "read_records"]
