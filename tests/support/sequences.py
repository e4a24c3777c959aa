"""Random biological sequences, and the oracle for searching them."""

from functools import cache
from pathlib import Path

import dnaio
import numpy as np

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"

# What each ambiguity code stands for, by the strands that the alphabet has.
CODES = {
    "+-": {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
    | {"B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT"},
    "+": {"B": "DN", "Z": "EQ", "J": "IL", "X": AMINO_ACIDS + "OU"},
}


@cache
def matched_by(letter, strands="+-"):
    """A query's letter matches each letter that stands for nothing more than it does."""
    codes = CODES[strands]
    own = set(codes.get(letter, letter))
    return np.array([set(codes.get(chr(other), chr(other))) <= own for other in range(128)])


def letters(random, length, alphabet="ACGT"):
    return "".join(random.choice(list(alphabet), length))


def mutated(random, sequence, edits, alphabet="ACGT"):
    result = list(sequence)
    for _ in range(edits):
        at, kind = random.integers(len(result)), random.integers(3 if len(result) > 1 else 2)
        result[at : at + (kind > 0)] = letters(random, int(kind < 2), alphabet)
    return "".join(result)


def cut(random, sequence, length):
    return sequence[random.integers(max(len(sequence) - length, 0) + 1) :][:length]


def reverse_complement(sequence):
    return sequence.translate(str.maketrans("ACGTRYSWKMBDHVN", "TGCAYRSWMKVHDBN"))[::-1]


def distances(query, target, strands, is_anchored=False):
    """From the query to the nearest part of the target that ends at 0, 1, 2...; if anchored, it starts at 0."""
    columns, codes = np.arange(len(target) + 1), np.frombuffer(target.encode(), np.uint8)
    row = columns * is_anchored
    for letter in query:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + ~matched_by(letter, strands)[codes]))
        row = np.minimum.accumulate(row - columns) + columns
    return row


def naive_search(records, query, k, max_edits, strands="+-"):
    """Take the closest match, cut it out of its strand, and look again."""
    names, asked = list(records), {"+": query, "-": reverse_complement(query)}

    def closest(number, strand, start, stop):
        row = distances(asked[strand], records[names[number]][start:stop], strands)[1:]
        return [(row.min(), number, start + row.argmin() + 1, strand, start, stop)] if len(row) else []

    free = [
        one for at, name in enumerate(names) for side in strands for one in closest(at, side, 0, len(records[name]))
    ]
    found = []
    while free and len(found) != k and (max_edits is None or min(free)[0] <= max_edits):
        free.remove(best := min(free))
        edits, number, end, strand, start, stop = best
        backwards = distances(asked[strand][::-1], records[names[number]][start:end][::-1], strands, is_anchored=True)
        first = end - np.flatnonzero(backwards == edits).max()
        found.append((names[number], first, end, strand, edits))
        free += closest(number, strand, start, first) + closest(number, strand, end, stop)
    return found


def read(path):
    with dnaio.open(path) as reader:
        return {record.id: record.sequence.upper() for record in reader}


def fasta(path, records):
    Path(path).write_text("".join(f">{name}\n{sequence}\n" for name, sequence in records.items()))
    return path


def awkward_records(random, alphabet):
    """With repeats, an inversion, tandem repeats, runs of one letter, rare letters and tiny records."""
    unit, rare = letters(random, 120, alphabet), "NRYKMSWBDHV" if alphabet == "ACGT" else "XBZU*"
    copies = [mutated(random, unit, edits, alphabet) + letters(random, 90, alphabet) for edits in (0, 0, 1, 3, 9)]
    return {
        "plain": letters(random, 1500, alphabet) + unit[:70],
        "repeats": unit[70:] + "".join(copies) + (reverse_complement(unit) if alphabet == "ACGT" else unit),
        "one": "C",
        "simple": "AC" * 90 + "A" * 150 + letters(random, 60, alphabet) + rare[0] * 130 + letters(random, 7) * 25,
        "short": letters(random, 9, alphabet),
        "rare": mutated(random, letters(random, 500, alphabet), 40, rare),
    }
