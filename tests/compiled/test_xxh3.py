"""The checksums that kernels compute, against the library that writes them."""

import numpy as np
import pytest
import xxhash

from lumberyard.compiled.xxh3 import MIN_BYTES
from lumberyard.snapshot.checks import UNVERIFIED, Verifier, verify_values
from lumberyard.store import FolderStore, NamedPage

SIZES = [MIN_BYTES, 255, 256, 257, 1023, 1024, 1025, 1088, 2048, 16384, 30001]


def verify(pages, number):
    return verify_values(Verifier(pages).checks, 0, 1, np.array([number]), 1)


@pytest.fixture(params=["numbered", "named"])
def written(request, tmp_path, random):
    contents = [random.integers(256, size=size, dtype=np.uint8) for size in SIZES]
    if request.param == "named":
        contents[:-1] = [NamedPage(random.bytes(32), content) for content in contents[:-1]]
    store = FolderStore(tmp_path)
    return store, store.write(f"blob-{xxhash.xxh3_64_hexdigest(random.bytes(8))}", contents)


def test_sound_pages_are_verified_once(written):
    store, blob = written
    pages = store.open(blob)
    assert [verify(pages, number) for number in range(len(SIZES))] == SIZES
    assert pages.ready.all()
    assert verify(pages, 3) == 0


def test_no_flipped_bit_passes(written, tmp_path, random):
    store, blob = written
    (path,) = tmp_path.glob("*.lumber")
    sound = path.read_bytes()
    edges = np.cumsum([0, *SIZES])
    trailer = len(sound) - 8 * (2 * len(SIZES) + 1) - 32 * len(SIZES) * blob.has_names
    for number in range(len(SIZES)):
        start, stop = edges[number : number + 2]
        edge, checksum = trailer + 8 * (number + 1), trailer + 8 * (len(SIZES) + 1 + number)
        name = [len(sound) - 32 * (len(SIZES) - number)] * blob.has_names
        for offset in (start, stop - 1, *random.integers(start, stop, 3), edge, edge + 7, checksum, *name):
            damaged = bytearray(sound)
            damaged[offset] ^= 1 << random.integers(8)
            path.unlink()
            path.write_bytes(damaged)
            pages = store.open(blob)
            assert verify(pages, number) == UNVERIFIED
            assert not pages.ready.any()


def test_a_short_page_is_left_to_the_library(tmp_path):
    store = FolderStore(tmp_path)
    assert verify(store.open(store.write("short", [np.zeros(MIN_BYTES - 1, np.uint8)])), 0) == UNVERIFIED
