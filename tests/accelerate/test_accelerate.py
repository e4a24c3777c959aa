"""Buckets against their definition, and accelerators that change no exact answer."""

import naive
import numpy as np
import pytest
import signals

import lumberyard
from lumberyard import InputError
from lumberyard.accelerate import trials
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


@pytest.fixture
def keeps_all(monkeypatch):
    monkeypatch.setattr(trials, "LEAST_GAIN", -np.inf)
    monkeypatch.setattr(trials, "_QUERIES", 20)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [signals.walk, repeating])
def test_a_bucket_is_the_same_with_and_without_accelerators(build, random, keeps_all, store_type, kind):
    values = kind(random, 40_000)
    index = build(values, [64], store_type=store_type, **SIZES)
    patterns = [values[start : start + 64] for start in random.integers(39_000, size=4)] + [signals.walk(random, 64)]
    cases = [(pattern, bits, naive_bucket(index, values, pattern, bits)) for pattern in patterns for bits in (1, 3, 5)]
    assert sum(len(expected) for _, _, expected in cases) > 12
    strangers, leaves = [signals.noise(random, 64) for _ in range(20)], []
    for used in ("", "rmi+bloom"):
        leaves.append(sum(index.bucket(pattern).stats.leaves for pattern in strangers))
        for pattern, bits, expected in cases:
            found = index.bucket(pattern, bits)
            assert (set(found.starts), found.exact, found.stats.accelerators) == (expected, False, used * (bits > 1))
        assert used or all(verdict.is_kept for verdict in index.accelerate())
    assert leaves[1] < leaves[0] / 5
    assert "--radius" in index.bucket(strangers[0]).notes[0]


@pytest.mark.parametrize("basis", ["fitted", "paa"])
@pytest.mark.parametrize(("period", "window"), [(10, 64), (2000, 8), (2000, 16)])
def test_a_window_is_in_its_own_bucket_at_any_scale(build, random, period, window, basis):
    values = np.resize(random.integers(9, size=period), 2000)
    index = build(values, [window], basis=basis)
    for start in random.integers(1900, size=20):
        assert start in index.bucket(0.3 * values[start : start + window] + 7).starts


@pytest.mark.slow
def test_exact_answers_stay_through_every_change(build, random, keeps_all, tmp_path):
    data = {"a": signals.walk(random, 30_000), "b": signals.missing(random, 9000)}
    index = build(data, [32, 64], **SIZES)
    index.accelerate()

    def check(accelerators):
        for length in (64, 70):
            pattern = signals.pattern_for(random, data["a"], length)
            naive.check(matches := index.search(pattern), dict(enumerate(data.values())), pattern)
            assert matches.stats.accelerators == accelerators
        assert index.check() == []

    check("bloom+lsh")
    index = lumberyard.copy(tmp_path / "index0", tmp_path / "copy")
    index.append({"a": data["a"][:500]})
    index.change_windows(drop=[32])
    data["a"] = np.append(data["a"], data["a"][:500])
    check("bloom+lsh")
    assert len(list(tmp_path.glob("copy/rmi*"))) == 1
    index.remove("b")
    del data["b"]
    index.compact()
    check("")
    index.accelerate()
    index.drop_accelerators()
    check("")


@pytest.mark.slow
def test_only_what_helps_is_kept(run, random, tmp_path):
    rows = random.standard_normal((30_000, 32)).cumsum(axis=1)
    np.save("row.npy", rows[7])
    np.save("other.npy", signals.walk(random, 32))
    lumberyard.build("index", rows, whole=True)
    lines = [line.split() for line in run("accelerate", "index").stdout.splitlines()[1:]]
    assert len(lines) == 4
    assert all((line[-1] == "on") == (float(line[5]) <= 0.9 * float(line[4])) for line in lines)
    kept = {path.name.partition("-")[0] for path in tmp_path.glob("index/*.lumber")} & {"rmi", "bloom", "lsh"}
    assert kept == {line[2] for line in lines if line[-1] == "on"} >= {"bloom"}
    assert run("bucket", "index", "row.npy", "--format", "csv").stdout.splitlines()[1].startswith("7,0,0.0")
    empty = run("bucket", "index", "other.npy", "--explain").stderr
    assert all(words in empty for words in ("does not prove", "bloom"))


def test_a_bucket_needs_a_tree_and_a_small_index_no_accelerator(build):
    index = build(np.arange(999) % 17, [16])
    assert index.accelerate() == []
    with pytest.raises(InputError, match=r"has 20 samples.*\[16\]"):
        index.bucket(np.arange(20))
    with pytest.raises(InputError, match="1 to 8"):
        index.bucket(np.arange(16), 9)
