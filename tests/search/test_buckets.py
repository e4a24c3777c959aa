"""Buckets against their definition."""

import naive
import numpy as np
import pytest
import signals

import lumberyard
from lumberyard import InputError
from lumberyard.store import Traffic

SIZES = {"leaf_entries": 40, "region_entries": 2000, "page_bytes": 1024, "tail_samples": 1000}


def naive_bucket(index, values, pattern, bits):
    """The starts of the windows whose indexed stretch has the word of the pattern's same stretch."""
    (segment,) = index.snapshot.segments
    tree = segment.trees[len(pattern)]
    basis, (length, stride, _) = tree.leaf_directory(Traffic()).directory.basis, tree.entry_spec

    def words(rows):
        coordinates = naive.znormalize(rows) / np.sqrt(length) @ basis.vectors[:, :16]
        return (coordinates[:, :, None] >= basis.breakpoints).sum(axis=2) >> 8 - bits

    starts = np.arange(len(values) - len(pattern) + 1)
    phases, stretches = -starts % stride, np.lib.stride_tricks.sliding_window_view
    own = words(stretches(pattern, length))[phases]
    return set(starts[(words(stretches(values, length)[::stride])[(starts + phases) // stride] == own).all(axis=1)])


def repeating(random, count):
    return np.resize(signals.walk(random, 1001), count) + 0.05 * signals.noise(random, count)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [signals.walk, repeating])
def test_a_bucket_lists_the_windows_that_have_the_word(build, random, store_type, kind):
    values = kind(random, 40_000)
    index = build(values, [64], store_type=store_type, **SIZES)
    patterns = [values[start : start + 64] for start in random.integers(39_000, size=4)] + [signals.walk(random, 64)]
    cases = [(pattern, bits, naive_bucket(index, values, pattern, bits)) for pattern in patterns for bits in (1, 3, 5)]
    assert sum(len(expected) for _, _, expected in cases) > 12
    for pattern, bits, expected in cases:
        found = index.bucket(pattern, bits)
        assert (set(found.starts), found.exact) == (expected, False)
    assert "--radius" in index.bucket(signals.noise(random, 64)).notes[0]


@pytest.mark.parametrize("basis", ["fitted", "paa"])
@pytest.mark.parametrize(("period", "window"), [(10, 64), (2000, 8), (2000, 16)])
def test_a_window_is_in_its_own_bucket_at_any_scale(build, random, period, window, basis):
    values = np.resize(random.integers(9, size=period), 2000)
    index = build(values, [window], basis=basis)
    for start in random.integers(1900, size=20):
        assert start in index.bucket(0.3 * values[start : start + window] + 7).starts


def test_the_command_lists_a_bucket(run, random):
    rows = random.standard_normal((3000, 32)).cumsum(axis=1)
    np.save("row.npy", rows[7])
    np.save("other.npy", signals.noise(random, 32))
    lumberyard.build("index", rows, whole=True)
    assert run("bucket", "index", "row.npy", "--format", "csv").stdout.splitlines()[1].startswith("7,0,0.0")
    assert "does not prove" in run("bucket", "index", "other.npy", "--explain").stderr


def test_a_bucket_needs_a_tree(build):
    index = build(np.arange(999) % 17, [16])
    with pytest.raises(InputError, match=r"has 20 samples.*\[16\]"):
        index.bucket(np.arange(20))
    with pytest.raises(InputError, match="1 to 8"):
        index.bucket(np.arange(16), 9)
