"""Building: what it takes, what it refuses, and what a failure leaves behind."""

import json
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import signals

import lumberyard
from lumberyard import InputError, LocationError, LumberyardError
from lumberyard.readers import read_series
from lumberyard.store.manifest import FORMAT


def names(index):
    return [one.name for one in index.series()]


def test_series_are_named_after_keys_files_and_rows(build, tmp_path):
    np.save(tmp_path / "lead.one.npy", np.arange(50))
    np.save(tmp_path / "pair.npy", np.ones((50, 2)))
    (tmp_path / "column.txt").write_text("1\n2\n")
    assert names(build({"b": [1, 2, 3], 7: np.ones((2, 9))})) == ["b", "7/0", "7/1"]
    assert names(build(np.arange(9))) == ["series"]
    assert names(build(tmp_path / "column.txt")) == ["column"]
    assert names(build(iter(sorted(tmp_path.glob("*.npy"))))) == ["lead.one", "pair/0", "pair/1"]
    index = build({"x": np.eye(12)[:11], "y": np.arange(12)}, whole=True)
    assert names(index)[-2:] == ["x/10", "y"]
    assert index.read("x/10").argmax() == 10


@pytest.mark.parametrize(
    "content",
    [
        b"1.5\n-2\nnan\n4e1",
        b'x\n1.5\n-2\n""\n40\n',
        b"# from\n# the logger\nPM2.5,\n1.5,\n-2,\nnan,\n40,\n",
        b"\xef\xbb\xbf1.5\r\n-2\r\nNaN\r\n40\r\n\r\n",
        b'volts\n"1.5"\n -2 \n\nnan\n+40.0\n',
    ],
)
def test_a_column_as_people_save_it(build, tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    np.testing.assert_array_equal(build(tmp_path / "a.csv").read("a"), [1.5, -2, np.nan, 40])


def test_masked_samples_are_missing(build):
    np.testing.assert_array_equal(build(np.ma.masked_equal([1, -99, 3], -99)).read("series"), [1, np.nan, 3])


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ({}, {}, "no samples"),
        ({"a": []}, {}, "no samples"),
        ({"a": ["1", "x"]}, {}, "Series 'a' holds str"),
        ({"a": [[1, 2], [3]]}, {}, "one length"),
        (np.ones(9, complex), {}, "complex128"),
        (np.ones((2, 2, 2)), {}, "shape"),
        (np.ones((99, 50)), {}, "--whole"),
        ({1: [1], "1": [2]}, {}, "Two series"),
        ({"a": np.ones((2, 9)), "a/1": np.ones(9)}, {}, "Two series"),
        ({"a": np.ones((2, 9)), "a/1": np.ones(9)}, {"whole": True}, "Two series"),
        ({"a": np.ones(9), "b": np.ones(8)}, {"whole": True}, "one length"),
        (np.ones((9, 3)), {"whole": True}, "from 4 to"),
        (np.ones((9, 9)), {"whole": True, "windows": [5]}, "Leave out"),
        (np.ones(9), {"windows": [2.5]}, "not 2.5"),
        (np.ones(9), {"windows": [10**9]}, "262,144"),
        (np.ones(9), {"basis": "dct"}, "'paa'"),
    ],
)
def test_bad_data_is_refused_before_anything_is_written(tmp_path, data, options, cause):
    with pytest.raises(InputError, match=cause):
        lumberyard.build(tmp_path / "index", data, **options)
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize(
    ("pattern", "options", "cause"),
    [
        ([1, 2, 3], {}, "from 4"),
        ([1, 2, np.inf, 4], {}, "inf at sample 2"),
        (np.ma.masked_equal([1, 2, 3, 4], 4), {}, "nan at sample 3"),
        (list("abcd"), {}, "real numbers"),
        (np.arange(101), {}, "longest series has 100"),
        (np.arange(9), {"k": 0}, "k must be"),
        (np.arange(9), {"k": 1.5}, "k must be"),
        (np.arange(9), {"radius": np.nan}, "radius must be"),
        (np.arange(9), {"min_correlation": 90}, "-1 to 1"),
        (np.arange(9), {"exclusion": -1}, "exclusion must be"),
    ],
)
def test_bad_queries_are_refused(build, pattern, options, cause):
    with pytest.raises(InputError, match=cause):
        build(np.arange(100)).search(pattern, **options)


def test_whole_series_need_a_pattern_of_their_length(build):
    with pytest.raises(InputError, match="whole series of 8 samples"):
        build(np.eye(8), whole=True).search(np.arange(5))


def test_a_closed_index_says_so(build):
    with build(np.arange(100)) as index:
        matches = index.search([1, 2, 3, 4], k=1)
    assert matches[0].series == "series"
    with pytest.raises(LumberyardError, match="closed"):
        index.search([1, 2, 3, 4])


def test_only_an_index_is_overwritten_and_only_on_request(tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    for location in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(LocationError, match="not an index"):
            lumberyard.build(location, np.arange(9), overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]

    old = lumberyard.build(tmp_path / "index", {"old": np.arange(9)})
    (tmp_path / "index" / "notes.txt").write_text("mine")
    with pytest.raises(LocationError, match="--overwrite"):
        lumberyard.build(tmp_path / "index", np.arange(9))
    assert names(lumberyard.build(tmp_path / "index", {"new": np.arange(9)}, overwrite=True)) == ["new"]
    assert old.search([1, 2, 3, 4])[0].series == "old"
    assert (tmp_path / "index" / "notes.txt").read_text() == "mine"
    assert len(list((tmp_path / "index").glob("samples*"))) == 1


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    lumberyard.build(tmp_path, np.arange(9))
    manifest = tmp_path / "lumberyard.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format": FORMAT + 1}))
    with pytest.raises(LocationError, match=rf"format {FORMAT + 1}.*Upgrade"):
        lumberyard.open(tmp_path)


@contextmanager
def limited(name, most):
    import resource

    kind = getattr(resource, name)
    limits = resource.getrlimit(kind)
    resource.setrlimit(kind, (most, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, limits)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "whole"), [((50_000,), False), ((50_000, 1), False), ((500, 100), True)])
@pytest.mark.posix
def test_many_files_are_neither_held_open_nor_copied(tmp_path, shape, whole):
    paths = [tmp_path / f"{number}.npy" for number in range(300)]
    for number, path in enumerate(paths):
        np.save(path, np.full(shape, number, np.int16))
    tracemalloc.start()
    with limited("RLIMIT_NOFILE", 200):
        series = read_series(paths, whole).series
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert lumberyard.build(tmp_path / "index", paths, None if whole else [], whole=whole).info().samples == 15e6
    assert held < 3e6
    assert np.unique(series[-1].values).tolist() == [299]


@pytest.mark.posix
def test_a_refused_write_leaves_the_old_index_and_nothing_else(tmp_path, random):
    lumberyard.build(tmp_path, {"old": np.arange(9)})
    before = sorted(tmp_path.iterdir())
    with limited("RLIMIT_FSIZE", 300_000), pytest.raises(LocationError, match="Cannot write"):
        lumberyard.build(tmp_path, signals.few_levels(random, 100_000), overwrite=True)
    assert sorted(tmp_path.iterdir()) == before
    assert names(lumberyard.open(tmp_path)) == ["old"]


@pytest.mark.slow
def test_a_killed_build_does_not_open_and_can_be_repeated(tmp_path):
    script = (
        "import os, sys, numpy, lumberyard\n"
        "lumberyard.build(sys.argv[1], numpy.arange(9000), progress=lambda share: share > 0.9 and os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == 9
    leftovers = set(tmp_path.glob("*.lumber"))
    assert leftovers
    with pytest.raises(LocationError, match="no index"):
        lumberyard.open(tmp_path)
    assert names(lumberyard.build(tmp_path, {"again": np.arange(9)})) == ["again"]
    assert not leftovers & set(tmp_path.iterdir())


def test_progress_rises_to_one(tmp_path, random):
    shares = []
    lumberyard.build(tmp_path, signals.walk(random, 100_000), [32, 64, 200_000], progress=shares.append)
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


def test_a_cap_on_segments_holds_for_the_build_and_for_appends(tmp_path, random):
    values = signals.walk(random, 5000)
    index = lumberyard.build(tmp_path / "index", {"a": values[:4000]}, [32], segment_samples=500)
    index.append({"a": values[4000:]})
    assert index.info().segments == 10
    assert index.search(values[4480:4512])[0].start == 4480
    with pytest.raises(InputError, match="segment_samples must be a whole number"):
        lumberyard.build(tmp_path / "other", values, segment_samples=0)
