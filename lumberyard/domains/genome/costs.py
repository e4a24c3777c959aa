"""About how many nanoseconds each step takes. These choose between seeds and a scan, and cannot change an answer."""

from lumberyard.compiled.jit import helper

ROUND = 25_000  # shared by the queries of a batch
LOOKUP = 250
HIT = 12
CANDIDATE = 3000


@helper
def of_aligning(letters: int, length: int, limit: int) -> float:
    """Return edlib's time for so many letters of text. It works on the query's 64-letter blocks in its band."""
    return letters * (1.5 + 2.6 * -(-min(length, 2 * limit + 32) // 64))
