"""WFDB records and EDF files, compared with what their own libraries make of them."""

import shutil
from datetime import date, time

import edfio
import numpy as np
import pytest
import wfdb

import lumberyard

START = np.datetime64("2026-03-14T10:00:00")


def write_record(folder, name, values, when="", data=None):
    data = data or f"{name}.dat"
    np.asarray(values, "<i2").tofile(folder / data)
    (folder / f"{name}.hea").write_text(f"{name} 1 125 {len(values)} {when}\n{data} 16 1/mV 16 0 0 0 0 II\n")


def described(data, **options):
    return [(x.name, x.start, np.asarray(x.values).tolist()) for x in lumberyard.survey(data, **options).series]


def test_a_record_of_several_segments_is_read_once(tmp_path):
    (folder := tmp_path / "record").mkdir()
    write_record(folder, "r_1", [1, 2, 3])
    write_record(folder, "r_2", [4, 5], data="other.dat")
    (folder / "r.hea").write_text("r/2 1 125 5\nr_1 3\nr_2 2\n")
    for given in (folder, folder / "*", shutil.make_archive(tmp_path / "record", "zip", folder)):
        assert described(given) == [("r/II", None, [1, 2, 3, 4, 5])]
    assert described(folder / "r_2.hea") == [("r_2/II", None, [4, 5])]
    (folder / "s.hea").write_text("s/2 1 125 5 10:00:00 14/03/2026\nr_1 3\nr_2 2\n")
    assert described(folder) == [("s/II", START.astype("M8[ns]").astype(int), [1, 2, 3, 4, 5])]


def test_a_signal_file_is_read_through_the_header_that_names_it(tmp_path):
    write_record(tmp_path, "a", [1, 2, 3], data="other.dat")
    write_record(tmp_path, "b", [4, 5])
    assert described(tmp_path / "other.dat") == [("a/II", None, [1, 2, 3])]
    (tmp_path / "a.hea").unlink()
    with pytest.raises(lumberyard.InputError, match="A WFDB record needs its header"):
        described(tmp_path / "other.dat")


def test_a_year_that_was_moved_out_of_range(tmp_path, caplog):
    write_record(tmp_path, "a", [1, 2, 3], "10:44:18 04/05/2704")
    assert described(tmp_path) == [("a/II", None, [1, 2, 3])]
    assert "see --start" in caplog.text
    assert next(lumberyard.survey(tmp_path, start=START).outlines()).first == START


def test_public_wfdb_records(shared_data, tmp_path):
    folder = shared_data / "formats"
    numerics = "s25047-2704-05-04-10-44n"
    cases = [("041s", "041s/041s"), ("*4[46]*n.*", numerics), ("3234460n.dat", numerics)]
    for number, (given, record) in enumerate(cases):
        index = lumberyard.build(tmp_path / str(number), folder / given, [])
        expected = wfdb.read_record(folder / record, layout="expanded").signals.values
        for series, values in zip(index.series(), expected, strict=True):
            np.testing.assert_array_equal(index.read(series.name), values)


def write_edf(path, kind="Edf", day=date(2026, 3, 14), **options):
    signal = getattr(edfio, f"{kind}Signal")
    signals = [signal(np.sin(np.arange(4 * rate)), rate, label=label) for label, rate in (("Fz", 8), ("Resp", 2))]
    recording = getattr(edfio, kind)(signals, recording=edfio.Recording(startdate=day), starttime=time(10), **options)
    recording.write(path)
    return [one.data for one in getattr(edfio, f"read_{kind.lower()}")(path).signals]


@pytest.mark.parametrize(("kind", "name"), [("Edf", "a.edf"), ("Bdf", "a.bdf"), ("Edf", "a.rec")])
def test_edf(tmp_path, kind, name):
    expected = write_edf(tmp_path / name, kind, annotations=[edfio.EdfAnnotation(1, None, "lights off")])
    surveyed = lumberyard.survey(tmp_path / name, zone="+01:00")
    first = START - np.timedelta64(1, "h")
    assert [(x.name, 1 / x.step, x.first) for x in surveyed.outlines()] == [("Fz", 8, first), ("Resp", 2, first)]
    for series, values in zip(surveyed.series, expected, strict=True):
        np.testing.assert_array_equal(series.values, values)


def test_edf_files_of_several_patients_stay_apart(tmp_path):
    write_edf(tmp_path / "a.edf")
    write_edf(tmp_path / "b.edf", day=None)
    found = [(x.name, x.is_dated) for x in lumberyard.survey(tmp_path, value_column="Fz").series]
    assert found == [("a/Fz", True), ("b/Fz", False)]


def test_a_pause_in_an_edf_file_is_a_gap(tmp_path):
    _, expected = write_edf(path := tmp_path / "a.edf", annotations=[])
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+3\x14\x14", b"+5\x14\x14"))
    values = lumberyard.build(tmp_path / "index", path, []).read("Resp")
    np.testing.assert_array_equal(values, [*expected[:6], *[np.nan] * 4, *expected[6:]])
