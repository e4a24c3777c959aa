"""Every format takes a reading option or says that it does not, and a file of no format is told so."""

import numpy as np
import polars as pl
import pytest
from scipy.io import wavfile
from xopen import xopen

import lumberyard
from lumberyard import InputError


def values(data, **options):
    return {one.name: np.asarray(one.values) for one in lumberyard.survey(data, **options).series}


@pytest.mark.parametrize(("dtype", "marker"), [("i2", -9999), ("u1", "255"), ("f4", -999.9), ("f8", "-1e30")])
def test_missing_applies_to_every_kind_of_array(tmp_path, dtype, marker):
    array = np.array([1, float(marker), 3, 4]).astype(dtype)
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", a=array)
    wavfile.write(tmp_path / "a.wav", 8000, array)
    pl.DataFrame({"a": array}).write_parquet(tmp_path / "a.parquet")
    for data in ({"a": array}, *tmp_path.iterdir()):
        np.testing.assert_array_equal(values(data, missing=[marker, "n/a"])["a"], [1, np.nan, 3, 4], str(data))
    np.testing.assert_array_equal(values(array[None], whole=True, missing=marker)[""], [[1, np.nan, 3, 4]])
    assert not np.isnan(array).any()


def test_integers_without_a_marker_stay_integers():
    (found,) = values(np.array([1, 2, 255], np.uint8), missing=[-1, 1.5, 1e300, "nan"]).values()
    assert (found.dtype, found.tolist()) == (np.uint8, [1, 2, 255])


def test_the_columns_of_a_matrix_take_roles(tmp_path):
    matrix = np.column_stack([1_700_000_000 + 60 * np.arange(6), np.arange(6) * 1.5, -np.arange(6)])
    np.save(tmp_path / "series.npy", matrix)
    for data in (matrix, tmp_path / "series.npy"):
        (outline,) = lumberyard.survey(data, time_column=1, value_column=3).outlines()
        assert (outline.name, outline.step, str(outline.first)[:19]) == ("series/2", 60, "2023-11-14T22:13:20")


def test_the_arrays_of_an_npz_file_take_roles(tmp_path):
    np.savez(tmp_path / "a.npz", who=np.array(list("xxyy")), level=np.arange(4.0))
    found = values(tmp_path / "a.npz", series_column="who")
    assert {name: own.tolist() for name, own in found.items()} == {"x": [0, 1], "y": [2, 3]}
    with pytest.raises(InputError, match=r"no series 'levle'\. Give --value-column one of level"):
        values(tmp_path / "a.npz", value_column="levle")


def test_an_option_that_does_not_apply_is_named(tmp_path, caplog):
    wavfile.write(tmp_path / "a.wav", 8000, np.arange(8, dtype=np.int16).reshape(4, 2))
    assert values(tmp_path / "a.wav", value_column=2, header_row=0)["a/1"].tolist() == [1, 3, 5, 7]
    assert caplog.messages == [f"{tmp_path / 'a.wav'}: --header-row does not apply to wav files"]


@pytest.mark.parametrize("name", ["a.h5", "a.dat", "a.csv", "a"])
@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_a_binary_file_is_not_told_to_name_its_encoding(tmp_path, random, name, encoding):
    for content in (random.bytes(5000), np.arange(100.0).tobytes(), b"\x89HDF\r\n\x1a\n" + bytes(900)):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match="is a binary file of no known format"):
            lumberyard.survey(tmp_path / name, encoding=encoding)


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_a_compressed_file_is_read_once_it_has_its_suffix(tmp_path, suffix):
    with xopen(tmp_path / "a", "w", format=suffix, threads=0) as file:
        file.write("\n".join(map(str, range(100))))
    with pytest.raises(InputError, match="give it the suffix"):
        lumberyard.survey(tmp_path / "a")
    assert values((tmp_path / "a").rename(tmp_path / f"a.{suffix}"))["a"].tolist() == [*range(100)]
