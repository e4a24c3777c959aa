"""Nucleotides and amino acids: how letters are compared, packed into k-mers and turned into a series.

An *ambiguity code* of IUPAC, such as Y for C or T, stands for several letters. In a query it matches each of them, and
each code that stands for no others. So a reference's N, which is an unknown base, matches only a query's N.

edlib's equalities hold both ways. To make them hold one way, a query's ambiguity codes are put in lower case, which a
reference never has.
"""

import math
import re
import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lumberyard._util.arrays import Array, Bytes
from lumberyard.errors import InputError

_UPPER = bytes.maketrans(string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
_SPACES = string.whitespace.encode()
_LETTERS = f"{string.ascii_uppercase}*-".encode()  # with a stop and a gap
_JUDGED_LETTERS = 1 << 20  # of each sequence, to detect the alphabet


@dataclass(frozen=True, eq=False)
class Alphabet:
    name: str
    size: int  # the number of common letters
    agreement: float  # the probability that two random letters are the same
    bits: int  # of a digit
    digits: Bytes  # each letter's digit in a k-mer. Rare letters share one, which adds false hits and loses none.
    ambiguity_codes: Mapping[str, str]  # the letters that each stands for
    steps: Array  # each letter's step in a walk
    window: int  # the length that the walks are indexed for
    synonyms: bytes | None = None  # this and the next are tables for `bytes.translate`
    complements: bytes | None = None

    def strands(self, letters: bytes) -> tuple[bytes, ...]:
        """Return a query and any reverse complement of it, with their ambiguity codes in lower case."""
        forward = letters.translate(self._query_spelling)
        return (forward, forward.translate(self.complements)[::-1]) if self.complements else (forward,)

    def equalities(self, strands: tuple[bytes, ...]) -> tuple[tuple[str, str], ...]:
        """Return the pairs of an ambiguity code in these strands and a letter that it matches, for edlib."""
        if strands[0].isupper():
            return ()
        codes = [code for code in self._matched if any(ord(code) in strand for strand in strands)]
        return tuple((code, letter) for code in codes for letter in self._matched[code])

    def effective_length(self, strand: bytes) -> float:
        """Return a strand's length, with each ambiguity code counted by how much it says: Y as half, and N as 0."""
        length = float(len(strand))
        for code, letters in self.ambiguity_codes.items():
            length -= strand.count(ord(code.lower())) * min(math.log(len(letters), self.size), 1)
        return length

    @cached_property
    def digit_choices(self) -> Bytes:
        """A row for each letter of a query: the number of digits that it may match in a k-mer, then those digits."""
        table = np.zeros((256, 2 + self.size), np.uint8)
        table[:, 0] = 1
        table[:, 1] = self.digits
        for code, letters in self._matched.items():
            choices = np.unique(self.digits[list(letters.encode())])
            table[ord(code), : 1 + len(choices)] = len(choices), *choices
        return table

    @cached_property
    def _matched(self) -> dict[str, str]:
        """The reference's letters that each lower-case ambiguity code matches."""
        codes = self.ambiguity_codes
        return {
            code.lower(): letters + "".join(other for other in codes if set(codes[other]) <= set(letters))
            for code, letters in codes.items()
        }

    @cached_property
    def _query_spelling(self) -> bytes:
        codes = "".join(self.ambiguity_codes).encode()
        return bytes.maketrans(codes, codes.lower()).translate(self.synonyms)


def _by_letter(values: Mapping[str, int], default: int, dtype: type) -> Array:
    return np.array([values.get(chr(letter), default) for letter in range(256)], dtype)


# Kyte and Doolittle's scale, in tenths.
_HYDROPATHY = {
    "I": 45, "V": 42, "L": 38, "F": 28, "C": 25, "M": 19, "A": 18, "G": -4, "T": -7, "S": -8,
    "W": -9, "Y": -13, "P": -16, "H": -32, "E": -35, "Q": -35, "D": -35, "N": -35, "K": -39, "R": -45,
}  # fmt: skip

DNA = Alphabet(
    "dna",
    size=4,
    agreement=1 / 4,
    bits=2,
    digits=_by_letter({"A": 0, "C": 1, "G": 2, "T": 3}, 2, np.uint8),  # N shares G's digit, since runs of G are rare
    ambiguity_codes={
        "R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC",
        "B": "CGT", "D": "AGT", "H": "ACT", "V": "ACG", "N": "ACGT",
    },
    steps=_by_letter({"A": 2, "G": 1, "C": -1, "T": -2}, 0, np.int8),
    window=64,
    synonyms=bytes.maketrans(b"U", b"T"),
    complements=bytes.maketrans(b"ACGTrykmbvdh", b"TGCAyrmkvbhd"),
)  # fmt: skip
PROTEIN = Alphabet(
    "protein",
    size=20,
    agreement=1 / 17,  # some amino acids are far more common than others
    bits=5,
    digits=_by_letter({letter: digit for digit, letter in enumerate(_HYDROPATHY)}, 20, np.uint8),
    ambiguity_codes={"B": "DN", "Z": "EQ", "J": "IL", "X": "".join(_HYDROPATHY) + "OU"},
    steps=_by_letter(_HYDROPATHY, 0, np.int8),
    window=32,
)
ALPHABETS = {alphabet.name: alphabet for alphabet in (DNA, PROTEIN)}


def as_letters(sequence: str | bytes, label: str) -> bytes:
    """Return a sequence in upper case, without spaces. `label` is what an error calls it."""
    if not isinstance(sequence, str | bytes):
        raise InputError(f"{label} is a {type(sequence).__name__}. Give its letters as str or bytes.")
    content = sequence.encode(errors="replace") if isinstance(sequence, str) else sequence
    letters = content.translate(_UPPER, _SPACES)
    if letters.translate(None, _LETTERS) and (stray := re.search(r"[^A-Z*-]", letters.decode(errors="replace"))):
        raise InputError(
            f"{label} has {stray[0]!r} at position {stray.start():,}. A sequence holds only letters, * and -. "
            "Remove the rest, such as line numbers."
        )
    return letters


def detect(sequences: Iterable[bytes]) -> Alphabet:
    """Return DNA if 80% of the letters are bases or N, or if half are and the rest are ambiguity codes.

    In a protein, about 30% are.
    """
    total = 0
    others = 0
    has_only_codes = True
    for letters in sequences:
        judged = letters[:_JUDGED_LETTERS].translate(None, b"-")
        rest = judged.translate(None, b"ACGTUN")
        total += len(judged)
        others += len(rest)
        has_only_codes &= not rest.translate(None, b"RYSWKMBDHV")
    return DNA if others <= total / (2 if has_only_codes else 5) else PROTEIN
