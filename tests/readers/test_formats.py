"""Each format's reader, and the real files that people saved."""

import csv
import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import lumberyard
from lumberyard import InputError
from lumberyard.readers import formats
from lumberyard.series import Series

# What the errors for these files ask for.
OPTIONS = {
    "exo_sonde_utf16.csv": ("--encoding utf-16", {"encoding": "utf-16"}),
    "nivus_flow.txt": ("--encoding cp1252", {"encoding": "cp1252"}),
    "sts_pressure.txt": ("--encoding cp1252", {"encoding": "cp1252"}),
    "trades_epoch_ms.csv": ("--duplicates", {"duplicates": "keep"}),
    "ec2_request_latency_system_failure.csv": ("--duplicates", {"duplicates": "keep"}),
    "machine_temperature_system_failure.csv": ("--duplicates", {"duplicates": "keep"}),
}
NAMES = {"value (location=FR04014)": "FR04014", "up (job=Thoth Metrics (stage))": "job=Thoth Metrics (stage)"}


def built(tmp_path, path):
    cause, options = OPTIONS.get(path.name, (None, {}))
    if cause:
        with pytest.raises(InputError, match=cause):
            lumberyard.survey(path)
    surveyed = lumberyard.survey(path, **options)
    return surveyed, lumberyard.build(tmp_path / path.name, surveyed, [])


def test_the_wild_files(shared_data, tmp_path):
    with (shared_data / "wild" / "expected.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if ".fa" not in row["file"]]
    assert len(rows) == 22
    for row in rows:
        surveyed, index = built(tmp_path, shared_data / "wild" / row["file"])
        outlines, column = list(surveyed.outlines()), NAMES.get(row["column"], row["column"])
        assert len(outlines) == int(row["series_count"]), row
        lengths = sorted({one.samples for one in outlines})
        if "-" in row["samples_per_series"]:
            assert f"{lengths[0]}-{lengths[-1]}" == row["samples_per_series"]
        else:
            assert lengths == sorted({int(count) for count in row["samples_per_series"].split(";")})
        fitting = [x for x in outlines if x.name == column] or [x for x in outlines if column in x.name] or outlines
        values = index.read(fitting[0].name)
        values = values[np.isfinite(values)]
        expected = [float(row[key]) for key in ("column_non_missing", "first_value", "last_value")]
        assert [len(values), values[0], values[-1]] == pytest.approx(expected, 1e-9), row
        if written := row["first_timestamp"]:
            first = pd.Timestamp(written if "T" in written else f"1970-01-01T{written}").to_datetime64()
            assert index.series_info(fitting[0].name).timeline.time_of(0) == first, row


def test_metrics_and_power_keep_every_row_and_its_time(shared_data, tmp_path):
    paths = [*shared_data.glob("ops/*/*.csv"), *shared_data.glob("power/[ip]*.csv"), *shared_data.glob("power/*/*.csv")]
    assert len(paths) == 48
    for path in paths:
        (_, index), frame = built(tmp_path, path), pd.read_csv(path, float_precision="round_trip")
        frame = frame if path.name in OPTIONS else frame.drop_duplicates()
        times = pd.to_datetime(frame["time"] if "time" in frame else frame.iloc[:, 0]).sort_values(kind="stable")
        name = next(name for name in frame.columns if frame[name].dtype.kind == "f" or name == "value")
        values, timeline = index.read(name), index.series_info(name).timeline
        present, times = np.flatnonzero(np.isfinite(values)), times[frame[name].notna()]
        assert values[present].tolist() == frame[name][times.index].tolist(), path
        assert np.abs(timeline.times_of(present) - times.to_numpy("datetime64[ns]").astype(int)).max() <= 1000, path
        assert timeline.clock.is_regular == ("Traffic" not in str(path))


def test_events_years_apart_take_no_room_between_them(shared_data, tmp_path):
    index = lumberyard.build(tmp_path, shared_data / "power" / "lbnl_events", [32])
    info, last = index.series_info("L1-Mag [Vrms]"), pd.read_csv(max(shared_data.glob("power/*/*.csv")))
    assert (info.timeline.clock.rate, index.info().stored_bytes < 5e6) == (120, True)
    match = index.search(last[info.name][40:72].to_numpy(), series=info.name)[0]
    assert match.distance == 0
    assert abs(match.time.astype(int) - last.iloc[40, 0]) <= 1000
    assert np.isfinite(index.envelope(info.name).lows).sum() > 20
    with pytest.raises(InputError, match="lie in holes"):
        index.read(info.name)


def test_wfdb(shared_data):
    for given in ("wfdb", "wfdb/100.dat", "wfdb/100.*"):
        leads = lumberyard.survey(str(shared_data / "ecg" / given)).series
        assert [(one.name, one.rate) for one in leads] == [("100/MLII", 360), ("100/V5", 360)]
    assert np.array_equal(leads[1].values, (np.load(shared_data / "ecg" / "100_V5.npy") - 1024) / 200)


def test_miniseed(shared_data, tmp_path):
    index = lumberyard.build(tmp_path / "index", sorted(shared_data.glob("seismic/*.mseed")))
    values, timeline = index.read("NL.HGN.00.BHZ"), index.series_info("NL.HGN.00.BHZ").timeline
    assert (len(values), values[0], values[-1], values.dtype) == (11_947, 2787, 2853, np.int32)
    assert (timeline.time_of(0), timeline.clock.rate) == (np.datetime64("2003-05-29T02:13:22.0434"), 40)
    edges = np.flatnonzero(np.diff(np.isfinite(index.read("BW.BGLD..EHE")), prepend=False, append=False))
    assert np.diff(edges)[::2].tolist() == [412, 824, 824, 50_668]
    (tmp_path / "BW.BGLD..EHE.D.2008.001").write_bytes(next(shared_data.glob("seismic/BW*")).read_bytes())
    assert index.append(tmp_path / "BW.BGLD..EHE.D.2008.001") == (0, range(0), 52_728)


def test_the_ucr_archive(shared_data):
    paths = list(shared_data.glob("ucr/*/*.tsv"))
    assert len(paths) == 22
    for path in paths:
        rows = np.loadtxt(path)[:, 1:]
        assert np.array_equal(lumberyard.survey(path, whole=True).series[0].values, rows)
    assert np.array_equal([one.values for one in lumberyard.survey(path).series], rows)


def test_a_label_is_known_without_the_archives_names(tmp_path, random):
    rows = random.standard_normal((9, 40))
    np.savetxt(tmp_path / "a.txt", np.column_stack([np.arange(9) % 2, rows]))
    np.savetxt(tmp_path / "b.txt", rows)
    for name in ("a.txt", "b.txt"):
        assert np.array_equal(lumberyard.survey(tmp_path / name, whole=True).series[0].values, rows)
    assert lumberyard.survey(tmp_path / "b.txt", input_format="ucr").series[0].values.shape == (39,)


def test_ts(tmp_path):
    (tmp_path / "a.ts").write_text("# about\n@problemName a\n@classLabel true x y\n@data\n1,2,?,4:x\n5,6,7,8:y\n")
    np.testing.assert_array_equal(
        lumberyard.survey(tmp_path / "a.ts", whole=True).series[0].values, [[1, 2, np.nan, 4], [5, 6, 7, 8]]
    )


def test_wav_and_npz(tmp_path):
    stereo = np.arange(40, dtype=np.int16).reshape(20, 2)
    wavfile.write(tmp_path / "a.wav", 8000, stereo)
    np.savez_compressed(tmp_path / "b.npz", left=stereo[:, 0], gain=3)
    index = lumberyard.build(tmp_path / "index", [tmp_path / "a.wav", tmp_path / "b.npz"])
    assert [one.name for one in index.series()] == ["a/0", "a/1", "left"]
    assert np.array_equal(index.read("a/1"), stereo[:, 1])
    assert index.series_info("a/1").timeline.clock.rate == 8000
    np.savez(tmp_path / "b.npz", objects=np.array([1, {}], object))
    with pytest.raises(InputError, match=r"not a whole \.npy file of numbers"):
        lumberyard.survey(tmp_path / "b.npz")


def test_metrics_are_named_by_their_tags(tmp_path):
    result = [{"metric": {"__name__": "cpu", "b": "2", "a": "1"}, "values": [[1700000000.5, "1"], [1700000001, "NaN"]]}]
    (tmp_path / "a.json").write_text(json.dumps({"status": "success", "data": {"result": result}}))
    (tmp_path / "b.txt").write_text("put cpu 1700000002 3 b=2 a=1\n\nput cpu 1700000002500 4 a=1  b=2\n")
    (series,) = lumberyard.survey(tmp_path).series
    assert series.name == "cpu{a=1,b=2}"
    np.testing.assert_array_equal(series.values, [1, np.nan, 3, 4])
    assert (np.asarray(series.times) // 10**8 - 17 * 10**9).tolist() == [5, 10, 20, 25]


@pytest.mark.parametrize(
    "suffix",
    ["npy", "npz", "parquet", "xlsx", "wav", "hea", "edf", "mseed", "sac", "ods", "json", "ts", "zip", "gz", "zst"],
)
@pytest.mark.parametrize("content", [b"", b"some words\nthat are not it", b"RIFF\0\0\0\0WAVE\xff\xfe"])
def test_a_file_that_is_not_what_it_says(tmp_path, suffix, content):
    (tmp_path / f"wrong.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="wrong"):
        lumberyard.survey(tmp_path / f"wrong.{suffix}")


def read_morse(source):
    yield Series(source.name, np.array([len(word) for word in source.path.read_text().split()]))


def test_another_package_can_add_a_reader(tmp_path, monkeypatch):
    (tmp_path / "morse-1.dist-info").mkdir()
    (tmp_path / "morse-1.dist-info" / "METADATA").write_text("Name: morse\nVersion: 1\n")
    (tmp_path / "morse-1.dist-info" / "entry_points.txt").write_text(
        "[lumberyard.readers]\nmorse = test_formats:read_morse"
    )
    (tmp_path / "a.morse").write_text(". .. ...")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(formats, "_plugins", formats._plugins.__wrapped__)
    assert lumberyard.build(tmp_path / "index", tmp_path / "a.morse").read("a").tolist() == [1, 2, 3]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wfdb", None)
    (tmp_path / "a.hea").touch()
    with pytest.raises(lumberyard.MissingExtraError, match=r"'wfdb' extra.*pip install"):
        lumberyard.survey(tmp_path / "a.hea")
