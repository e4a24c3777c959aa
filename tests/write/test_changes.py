"""Appending, removing, compacting and filtering, where the stateful test cannot see: costs, times and mistakes."""

import numpy as np
import pytest
import signals
from helpers import TINY
from scipy.signal import butter, sosfilt, sosfilt_zi

import lumberyard
from lumberyard import InputError, LocationError


def folder_size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@pytest.mark.slow
def test_an_append_leaves_large_segments_alone_and_small_ones_merge(build, tmp_path, random):
    values = signals.walk(random, 140_000)
    index = build({"a": values[:100_000]}, [32], tail_samples=500)
    (original,) = (tmp_path / "index0").glob("samples*")
    for start in range(100_000, 120_000, 100):
        index.append({"a": values[start : start + 100]})
        assert index.info().segments <= 5
    assert original.exists()
    windows = np.lib.stride_tricks.sliding_window_view(values[99_900:120_000], 32)
    assert [matches.starts[0] for matches in index.search_many(windows[::7], k=1)] == list(range(99_900, 119_969, 7))


@pytest.mark.slow
def test_compaction_reclaims_space_and_keeps_numbers_and_times(tmp_path, random):
    values = signals.walk(random, 100_000)
    index = lumberyard.build(tmp_path, {"a": values, "secret": values}, rate=1, start="2026-01-01")
    full = folder_size(tmp_path)
    index.remove("secret")
    index.remove(before="2026-01-02")
    index.compact()
    assert folder_size(tmp_path) < 0.12 * full
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.iterdir())
    assert index.series_info("a").samples == range(86_400, 100_000)
    match = index.search(values[90_000:90_256])[0]
    assert (match.start, match.time) == (90_000, np.datetime64("2026-01-02T01:00"))
    files = sorted(tmp_path.iterdir())
    index.compact()
    assert sorted(tmp_path.iterdir()) == files


def test_a_window_can_be_added_and_dropped(build, random):
    values = signals.walk(random, 30_000)
    index = build(values, [])
    engines = [index.search(values[:50]).stats.engine]
    for change in ({"add": [50]}, {"drop": [50]}):
        index.change_windows(**change)
        engines.append(index.search(values[:50]).stats.engine)
    assert engines == ["fft", "tree", "fft"]


def test_refresh_moves_a_reader_on(tmp_path):
    writer = lumberyard.build(tmp_path, {"a": np.arange(9)})
    reader = lumberyard.open(tmp_path)
    assert not reader.refresh()
    writer.append({"a": [9]})
    assert (reader.info().samples, reader.refresh(), reader.info().samples) == (9, True, 10)


def test_rows_are_numbered_on(build):
    index = build({"day": np.eye(5)[:2]}, whole=True)
    index.append({"day": np.eye(5)[2:4], "day/9": np.arange(5)})
    index.remove("day/1")
    assert [one.name for one in index.series()] == ["day/0", "day/2", "day/3", "day/9"]
    assert index.read("day/3").argmax() == 3
    with pytest.raises(InputError, match="would be named 'day/9'"):
        index.append({"day": np.ones((9, 5))})


def filtered(values):
    sections = butter(4, [2, 15], "bandpass", fs=100, output="sos")
    return sosfilt(sections, values, zi=sosfilt_zi(sections) * values[0])[0]


def test_a_bandpass_goes_on_without_a_seam(build, tmp_path, random):
    values = signals.full_int16(random, 9000)
    build({"a": values[:3001]}, [32], rate=100, bandpass=(2, 15), segment_samples=2000, **TINY)
    for part in np.split(values[3001:], [1, 1, 700]):
        index = lumberyard.open(tmp_path / "index0")
        index.remove(before=2000)
        index.compact()
        index.append({"a": part})
    index.append({"b": values, "c": values[:500]}, rate=None)
    with pytest.raises(InputError, match="band-passed at 100"):
        index.append({"slow": values}, rate=50)
    assert np.array_equal(index.read("a"), filtered(values)[2000:])
    assert np.array_equal(index.read("b"), filtered(values))
    assert index.info().bandpass == (2, 15)
    assert index.search(values[:300], filter_pattern=True)[0][:3] == ("b", 0, 0)


def test_a_bandpass_starts_again_after_missing_samples(build, random):
    values = 1e6 + signals.walk(random, 900)
    values[[300, 599]] = np.nan, np.inf
    index = build(values[:600], rate=100, bandpass=(2, 15))
    index.append(values[600:])
    expected = [filtered(values[:300]), [np.nan], filtered(values[301:599]), [np.nan], filtered(values[600:])]
    np.testing.assert_array_equal(index.read("series"), np.concatenate(expected))
    assert np.nanmax(np.abs(index.read("series"))) < 20


def test_whole_series_are_filtered_each_from_its_start(build, random):
    rows = signals.walk(random, 600).reshape(6, 100)
    assert np.array_equal(build(rows, whole=True, rate=100, bandpass=(2, 15)).read("4"), filtered(rows[4]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bandpass": (2, 15)}, "--rate"),
        ({"bandpass": (2, 60), "rate": 100}, "high < 50 Hz"),
        ({"bandpass": 2, "rate": 100}, "two frequencies"),
        ({"start": "2020-01-01"}, "needs a rate"),
        ({"rate": 0}, "above 0"),
        ({"rate": "fast"}, "above 0"),
        ({"rate": 1, "start": "1/2/2020"}, "is no time"),
        ({"rate": 1, "start": "1500-01-01"}, "1678"),
    ],
)
def test_bad_times_and_filters_are_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        lumberyard.build(tmp_path / "index", np.arange(99), **options)
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize(
    ("whole", "mistake", "cause"),
    [
        (False, lambda index: index.append({"b": [1], "a": ["x"]}), "holds str"),
        (False, lambda index: index.append({"a": [1]}, rate=3), "has a step of 500ms"),
        (False, lambda index: index.append({"a": [1]}, start="1970-01-01"), "has other values stored"),
        (False, lambda index: index.append({"a": [1], "b": [1]}, name="c"), "One name"),
        (False, lambda index: index.remove("a", "nope"), "name fits 'nope'"),
        (False, lambda index: index.remove(before=123456), "taken as a sample's number"),
        (False, lambda index: index.remove(before=True), "neither a time"),
        (False, lambda index: index.remove("z*"), "name fits"),
        (False, lambda index: index.remove(), "Name the series"),
        (False, lambda index: index.change_windows(drop=[7]), "no window of 7"),
        (False, lambda index: index.read("a", 5, 10), "It has 0 up to 9"),
        (False, lambda index: index.search_like("a", 7, 12), "It has 0 up to 9"),
        (True, lambda index: index.append({"a": np.arange(9)}), "cannot grow"),
        (True, lambda index: index.append(np.ones((2, 8))), "of 9 samples"),
        (True, lambda index: index.remove(before=3), "cannot be shortened"),
        (True, lambda index: index.change_windows(add=[4]), "no windows"),
    ],
)
def test_a_mistake_changes_nothing(tmp_path, whole, mistake, cause):
    index = lumberyard.build(tmp_path, {"a": np.arange(9)}, whole=whole, rate=2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=cause):
        mistake(index)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_empty_list_of_names_removes_nothing(build):
    index = build(np.arange(9))
    index.remove([], before=5)
    index.remove([])
    assert index.info().samples == 9


def test_a_deleted_index_is_not_brought_back(tmp_path):
    index = lumberyard.build(tmp_path / "index", np.arange(9))
    (tmp_path / "index").rename(tmp_path / "moved")
    with pytest.raises(LocationError, match="no index"):
        index.append([1])
    assert not (tmp_path / "index").exists()


def test_a_matrix_extends_its_own_channels_whatever_its_shape(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.zeros((9, 3)))
    index = lumberyard.build(tmp_path / "index", tmp_path / "a.npy")
    assert index.append(tmp_path / "b.npy") == (27, range(3, 6), 0)
    for chunk in ([[1, 2, 3], [10, 20, 30]], [[4, 5, 6]], [[7], [8], [9]]):
        index.append({"a": chunk})
    assert index.read("a/1", 9).tolist() == [2, 20, 5, 8]
    for unclear in (np.eye(3), np.ones((9, 2)), [1, 2, 3]):
        with pytest.raises(InputError, match="stored as 3 series"):
            index.append({"a": unclear})


def test_a_series_without_a_start_is_not_dated_1970_among_dated_ones(build):
    index = build({"a": np.arange(9)}, rate=1, start="2026-03-01")
    with pytest.raises(InputError, match="needs its --start"):
        index.append({"b": np.arange(9)}, rate=1)
    index.append({"a": [9], "b": np.arange(9)})
    with pytest.raises(InputError, match="'b' has no times"):
        index.remove("b", before="2026-01-01")
    assert index.remove(before="2026-01-01").skipped_series == ["b"]
    assert index.info().samples == 19


def test_a_stale_handle_appends_by_the_newest_rules(tmp_path):
    stale = lumberyard.build(tmp_path, np.eye(8), whole=True)
    lumberyard.build(tmp_path, {"a": np.arange(9)}, overwrite=True)
    stale.append(np.eye(8)[:2])
    assert ([one.name for one in stale.series()], stale.check()) == (["a", "series/0", "series/1"], [])


def test_compaction_gives_a_tail_its_tree(build, random):
    values = signals.walk(random, 9000)
    index = build(values[:8000])
    index.append(values[8000:])
    index.compact()
    assert index.search(values[:256]).stats.engine == "tree"


def test_names_may_come_in_any_collection(build):
    index = build(dict.fromkeys("abcd", np.arange(9)))
    assert index.remove({"a": 1}.keys(), np.array(["b"]), "c").samples == -27
