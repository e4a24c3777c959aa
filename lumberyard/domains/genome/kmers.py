"""Every position of the text, sorted by the letters that follow it.

A *key* is a k-mer's digits, then its position. So the occurrences of any k letters or fewer are one range of keys.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lumberyard._util.arrays import Bytes, Ints
from lumberyard.compiled.jit import helper, kernel
from lumberyard.domains.genome.alphabets import Alphabet

KMER_BITS = 30
POSITION_BITS = 32
MAX_LETTERS = 1 << POSITION_BITS
_GROUP_SHIFT = KMER_BITS + POSITION_BITS - 12  # keys are grouped by their first 12 bits
_SORTED_AT_ONCE = 1 << 26
_MOST_SPELLINGS = 64  # of a seed with ambiguity codes


def sorted_keys(text: Bytes, alphabet: Alphabet) -> Iterator[Ints]:
    """Yield all keys in order, in a few runs. Each run takes a pass over the text, and only one is in memory."""
    ends = _count_groups(text, alphabet.digits, alphabet.bits).cumsum()
    first = done = 0
    while done < len(text):
        last = int(ends.searchsorted(min(done + _SORTED_AT_ONCE, len(text))))
        keys = _keys_of_groups(text, alphabet.digits, alphabet.bits, first, last, ends[last] - done)
        keys.sort()
        yield keys
        first = last + 1
        done += len(keys)


@helper
def _prepend(kmer: int, digit: int, bits: int) -> Any:
    """Return the k-mer one position earlier. Past the text's end, digits are 0."""
    return kmer >> bits | np.int64(digit) << KMER_BITS - bits


@kernel
def _count_groups(text: Bytes, digits: Bytes, bits: int) -> Ints:
    counts = np.zeros(1 << KMER_BITS + POSITION_BITS - _GROUP_SHIFT, np.int64)
    kmer = 0
    for position in range(len(text) - 1, -1, -1):
        kmer = _prepend(kmer, digits[text[position]], bits)
        counts[kmer << POSITION_BITS >> _GROUP_SHIFT] += 1
    return counts


@kernel
def _keys_of_groups(text: Bytes, digits: Bytes, bits: int, first: int, last: int, count: int) -> Ints:
    keys = np.empty(count + 1, np.int64)
    found = kmer = 0
    for position in range(len(text) - 1, -1, -1):
        kmer = _prepend(kmer, digits[text[position]], bits)
        keys[found] = kmer << POSITION_BITS | position
        found += first <= keys[found] >> _GROUP_SHIFT <= last
    return keys[:count]


@helper
def searchable_prefix(seed: Bytes, digit_choices: Bytes, bits: int) -> tuple[int, Any]:
    """Return how many of a seed's first letters to look up, and the number of ways to spell them in digits.

    Looking up fewer letters only adds hits.
    """
    length = min(len(seed), KMER_BITS // bits)
    spellings = np.int64(1)
    for at in range(length):
        more = spellings * np.int64(digit_choices[seed[at], 0])
        if more > _MOST_SPELLINGS:
            return at, spellings
        spellings = more
    return length, spellings


@helper
def key_range(prefix: Bytes, spelling: int, digit_choices: Bytes, bits: int) -> tuple[Any, Any]:
    """Return the start and stop of the keys that begin with a prefix, in the spelling that has this number."""
    digits = np.int64(0)
    for letter in prefix:
        choice = 0
        if spelling:
            choice = spelling % digit_choices[letter, 0]
            spelling //= digit_choices[letter, 0]
        digits = digits << bits | np.int64(digit_choices[letter, 1 + choice])
    shift = KMER_BITS + POSITION_BITS - bits * len(prefix)
    return digits << shift, digits + 1 << shift
