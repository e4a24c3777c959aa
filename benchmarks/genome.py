"""Genome search beside a full edlib scan and minimap2. The library's exact answers are all checked by the scan."""

import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import edlib
import harness
import mappy
import numpy as np
from harness import heading, row, timed, times

from lumberyard.domains import genome
from lumberyard.domains.genome.alphabets import ALPHABETS
from lumberyard.domains.genome.queries import significant_edits

_DNA, _AMINO_ACIDS = b"ACGT", b"ACDEFGHIKLMNPQRSTVWY"
_COMPLEMENTS = bytes.maketrans(_DNA, b"TGCA")
_FILES = {
    "ecoli": "ecoli_K12_MG1655.fasta.gz",
    "vcholerae": "vcholerae_O395.fasta.gz",
    "lambda": "lambda_phage.fasta",
    "swissprot": "swissprot_sample.fasta.gz",
}
_RANDOM_SIZES = {"tiny": 1000, "large": 46_000_000}
# A query's length and its share of edits. None is a query of random letters.
_RANDOM = [(30, None), (150, None), (1000, None)]
_USUAL = [(30, 0.05), (150, 0.05), (1000, 0.05), *_RANDOM]
_CASES = {
    "ecoli": [
        *((length, share) for length in (150, 300, 1000) for share in (0, 0.02, 0.05)),
        *[(30, 0.05), (150, 0.1), (150, 0.15), (1000, 0.1), (1000, 0.2), (5000, 0.1), *_RANDOM],
    ],
    "tiny": [(150, 0.05), (150, None)],
    "large": [(150, 0.05), (150, None)],
}
_COMMAND = """
import atexit, lumberyard.cli
atexit.register(lambda: print(open("/proc/self/status").read()))
lumberyard.cli.main()
"""


class Subject:
    """A file's records, queries drawn from them, and the scan."""

    def __init__(self, path: Path, alphabet: bytes, seed: int) -> None:
        self.records = [record.letters for record in genome.read_records(path)]
        self.alphabet = alphabet
        self.strands = 2 if alphabet == _DNA else 1
        self._random = random.Random(seed)

    def query(self, length: int, share: float | None) -> bytes:
        """From a random place and strand, with equal odds of substitution, insertion and deletion."""
        chance = self._random
        if share is None:
            return bytes(chance.choices(self.alphabet, k=length))
        (record,) = chance.choices(self.records, [max(len(one) - length, 0) for one in self.records])
        start = chance.randrange(len(record) - length)
        query = bytearray(record[start : start + length])
        for at in sorted(chance.sample(range(length), round(share * length)), reverse=True):
            other = chance.choice([letter for letter in self.alphabet if letter != query[at]])
            query[at : at + 1] = chance.choice([[other], [other, query[at]], []])
        return chance.choice(self._strands(bytes(query)))

    def scan(self, query: bytes, records: list[bytes] | None = None) -> int:
        """With no limit on edits, and for the distance alone."""
        strands, records = self._strands(query), records or self.records
        return min([edlib.align(strand, record, "HW")["editDistance"] for strand in strands for record in records])

    def edits_near(self, query: bytes, start: int) -> int:
        """In the first record. This judges an aligner by the place that it finds, whatever its own scores."""
        return self.scan(query, [self.records[0][max(start - len(query), 0) : start + 2 * len(query)]])

    def _strands(self, query: bytes) -> list[bytes]:
        return [query, query.translate(_COMPLEMENTS)[::-1]] if self.alphabet == _DNA else [query]


def run_each(search: Callable[[bytes], object], queries: list[bytes]) -> tuple[tuple, tuple[float, ...]]:
    """One query a call, and each once."""
    return tuple(zip(*(timed(partial(search, query)) for query in queries), strict=True))


def mean_ms(seconds: tuple[float, ...]) -> str:
    mean = np.mean(seconds) * 1000
    return f"{mean:.3f}" if mean < 1 else harness.ms(mean / 1000)


def inexact_searches(index: genome.Genome, path: Path) -> list[Callable[[bytes], int | None]]:
    """Each gives its first match's start. minimap2 has its presets for short and long reads."""
    short, long = (mappy.Aligner(str(path), preset=preset) for preset in ("sr", "map-ont"))

    def minimap2(query: bytes) -> int | None:
        hit = next((short if len(query) < 500 else long).map(query), None)
        return hit and hit.r_st

    def approximate(query: bytes) -> int | None:
        return next((match.start for match in index.search(query, exact=False)), None)

    return [approximate, minimap2]


def compare(name: str, path: Path, location: Path, options) -> None:
    index, seconds = timed(lambda: genome.build(location, path))
    subject = Subject(path, _DNA if index.alphabet == "dna" else _AMINO_ACIDS, options.seed)
    each = sum(file.stat().st_size for file in location.iterdir()) / index.letters
    print(f"\n{name}: {index.letters:,} letters, built in {seconds:.1f} s, stored in {each:.0f} bytes each")
    others = inexact_searches(index, path) if name == "ecoli" else []
    labels = ["approximate, ms", "at the best place", "minimap2, ms", "at the best place"] if others else []
    heading("length", "edits", "scan, ms", "exact, ms", "speed-up", "least", *labels)
    for length, share in _CASES.get(name, _USUAL):
        count = options.patterns if index.letters * length < 5e9 else max(options.patterns // 4, 2)
        warm, *queries = (subject.query(length, share) for _ in range(count + 1))
        best, scans = run_each(subject.scan, queries)
        index.search(warm)
        answers, ours = run_each(index.search, queries)
        limit = significant_edits(length, index.letters * subject.strands, ALPHABETS[index.alphabet].agreement)
        assert [[match.edits for match in one] for one in answers] == [[edits] * (edits <= limit) for edits in best]
        cells = [mean_ms(scans), mean_ms(ours), times(sum(scans) / sum(ours)), times(min(np.divide(scans, ours)))]
        for search in others:
            search(warm)
            starts, seconds = run_each(search, queries)
            edits = [
                None if at is None else subject.edits_near(one, at) for one, at in zip(queries, starts, strict=True)
            ]
            cells += [mean_ms(seconds), f"{sum(np.equal(edits, best))} of {count}"]
        row(f"{length:,}", "random" if share is None else f"{share:.0%}", *cells)


def time_the_command(path: Path, location: Path, options) -> None:
    """From a cold start. Every answer is checked against the edits that were made, and a few against the scan."""
    subject, file = Subject(path, _DNA, options.seed), location.with_suffix(".fa")
    queries = [subject.query(150, 8 / 150) for _ in range(50_000)]
    command = [sys.executable, "-c", _COMMAND, "genome", "search", location, file, "--format", "paf"]
    heading("`genome search`: 150 bases, 8 edits", "seconds", "peak MB")
    for count in (1, 1000, len(queries)):
        file.write_bytes(b"".join(b">%d\n%s\n" % pair for pair in enumerate(queries[:count])))
        output, seconds = timed(partial(subprocess.check_output, command, text=True))
        edits = [int(line.split("\t")[12].removeprefix("NM:i:")) for line in output.splitlines()[:count]]
        sample = slice(0, count, count // 5 or 1)
        assert max(edits) <= 8 and edits[sample] == [subject.scan(query) for query in queries[sample]]
        row(f"{count:,}", f"{seconds:.2f}", int(output.partition("VmHWM:")[2].split()[0]) // 1000)


def count_errors(index: genome.Genome, path: Path, options) -> None:
    """How often the default limit admits a shuffled query, and how often it refuses a true one."""
    subject = Subject(path, _DNA if index.alphabet == "dna" else _AMINO_ACIDS, options.seed)
    shuffler = random.Random(options.seed)
    heading("length", "most edits", "shuffled: matched", "5% edits: lost", "15% edits: lost")
    for length in (20, 30, 50, 150):
        shuffled = [bytes(shuffler.sample(subject.query(length, 0), length)) for _ in range(100)]
        false = sum(map(bool, index.search_many(shuffled)))
        reads = ([subject.query(length, share) for _ in range(100)] for share in (0.05, 0.15))
        lost = [index.search_many(some).count([]) for some in reads]
        limit = significant_edits(length, index.letters * subject.strands, ALPHABETS[index.alphabet].agreement)
        row(*map(str, (length, limit)), *(f"{count} of 100" for count in (false, *lost)))


def write_random(path: Path, size: int, seed: int) -> Path:
    bases = np.random.default_rng(seed).choice(np.frombuffer(_DNA, np.uint8), size)
    path.write_bytes(b">random\n" + bases.tobytes())
    return path


def main() -> None:
    options = harness.parse_options(__doc__, (*_FILES, *_RANDOM_SIZES), 12)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        genome.build(folder / "warm", options.data / "genome" / _FILES["lambda"])
        for name in options.datasets:
            if name in _FILES:
                path = options.data / "genome" / _FILES[name]
            else:
                path = write_random(folder / "a.fa", _RANDOM_SIZES[name], options.seed)
            compare(name, path, folder / name, options)
            if name in ("ecoli", "swissprot"):
                count_errors(genome.Genome(folder / name), path, options)
            if name == "ecoli":
                time_the_command(path, folder / name, options)


if __name__ == "__main__":
    main()
