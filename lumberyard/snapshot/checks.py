"""Verifying the pages of a local blob inside kernels, just before they are first read.

A kernel can only find a page sound. If it cannot, because the page is damaged, very short or in a remote store, it
reads nothing of that page and returns `UNVERIFIED`. `Pages.require` then fetches the page, or says what is wrong.
"""

import math
import weakref
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Bytes, Ints
from lumberyard._util.threads import in_background
from lumberyard.compiled.jit import helper, kernel, routine
from lumberyard.compiled.xxh3 import MIN_BYTES, xxh3_64, xxh32
from lumberyard.store import Pages, Traffic
from lumberyard.store.pages import key_hash

UNVERIFIED = -1

_GOOD_SHARE = 1 / 16
_BYTES_A_TASK = 1 << 23
_NO_TRAILER = np.frombuffer(b"", np.int64), np.frombuffer(b"", np.uint64), np.frombuffer(b"", np.uint8)


class Checks(NamedTuple):
    """An open blob, as kernels verify it. The three arrays of its trailer are empty if they cannot."""

    data: Bytes
    ready: Array
    key_hash: int
    edges: Ints
    checksums: Array
    names: Bytes  # end to end


class Verifier:
    """Gives kernels a blob's `checks`, and hears what they have verified.

    Once they have needed a good share of a large blob, they will probably need most of it. An idle core then verifies
    the rest, so that later searches meet neither checksums nor page faults.
    """

    def __init__(self, pages: Pages) -> None:
        edges, checksums, names = pages.trailer or _NO_TRAILER
        self.checks = Checks(pages.data, pages.ready, key_hash(pages.blob.key), edges, checksums, names)
        self._pages = pages
        self._bytes_left = math.inf if pages.blob.size < _BYTES_A_TASK else pages.blob.size * _GOOD_SHARE

    def count(self, size: int, traffic: Traffic) -> None:
        """Record that a kernel has verified so many bytes."""
        traffic.count(size)
        self._bytes_left -= size
        if self._bytes_left < 0:
            self._bytes_left = math.inf
            self._queue(0)

    def _queue(self, first: int) -> None:
        verifier = weakref.proxy(self)  # so that a waiting task keeps no file mapped
        in_background(lambda: verifier._verify_from(first))

    def _verify_from(self, first: int) -> None:
        """Verify a few pages, and queue the next few behind other work. It ends with the index, or at any damage.

        It also ends if the file seems not to be in memory. Reading all of it would hold up the searches' own reads.
        """
        if self._pages.may_be_on_disk():
            return
        self._pages.notice_changes()
        edges = self.checks.edges
        stop = max(int(edges.searchsorted(edges[first] + _BYTES_A_TASK)), first + 1)
        numbers = first + np.flatnonzero(np.diff(edges[first : stop + 1]) >= MIN_BYTES)
        if verify_values(self.checks, 0, 1, numbers, 1) != UNVERIFIED and stop < len(edges) - 1:
            self._queue(stop)


@kernel
def verify_values(checks: Checks, first_page: int, per_page: int, starts: Ints, length: int) -> int:
    """Make ready the pages that hold `length` values from each start. Return the bytes verified, or `UNVERIFIED`."""
    return verify_each(checks, first_page, per_page, starts, length)


@helper
def verify_each(checks: Checks, first_page: int, per_page: int, starts: Ints, length: int) -> int:
    """Do as `verify_values`, inside a kernel's loop."""
    size = 0
    for start in starts:
        for number in range(first_page + start // per_page, first_page + (start + length - 1) // per_page + 1):
            if not checks.ready[number]:
                if not _verify(checks, number):
                    return UNVERIFIED
                size += checks.edges[number + 1] - checks.edges[number]
    return size


@routine
def _verify(checks: Checks, number: int) -> bool:
    """Mark a page as ready if it has the checksum that `store.pages.page_checksum` gives it. Return whether it has."""
    if not len(checks.checksums):
        return False
    start = checks.edges[number]
    stop = checks.edges[number + 1]
    if not (0 <= start < stop <= len(checks.data) and stop - start >= MIN_BYTES):
        return False
    seed = np.uint64(checks.key_hash << 32 | _address_hash(checks, number))
    if xxh3_64(checks.data, start, stop, seed) != checks.checksums[number]:
        return False
    checks.ready[number] = True
    return True


@helper
def _address_hash(checks: Checks, number: int) -> int:
    """Return the hash of a page's name or, if it has none, its number."""
    name_bytes = len(checks.names) // len(checks.checksums)
    for at in range(number * name_bytes, (number + 1) * name_bytes):
        if checks.names[at]:
            return xxh32(checks.names, number * name_bytes, (number + 1) * name_bytes)
    return number
