"""Folders that are one table or one record: Hive partitions, Delta tables, and archives of them."""

import csv
import gzip
import io
import json
import shutil
import struct
import zipfile
import zlib
from datetime import time

import deltalake
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lumberyard
from lumberyard import InputError

FIRST = np.datetime64("2026-03-01", "us")
MINUTE = np.timedelta64(1, "m")


def rows(first=0, count=10, column="value", **others):
    numbers = np.arange(first, first + count)
    return pl.DataFrame({"time": FIRST + numbers * MINUTE, column: numbers * 1.5, **others})


def save(folder, tables):
    for name, table in tables.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (table.write_csv if name.endswith(".csv") else table.write_parquet)(folder / name)
    return folder


def values(data, **options):
    return {one.name: np.asarray(one.values).tolist() for one in lumberyard.survey(data, **options).series}


def lengths(data, **options):
    return {name: len(own) for name, own in values(data, **options).items()}


def test_the_faulty_files_of_binary_formats(shared_data):
    with (shared_data / "faults" / "expected.csv").open(encoding="utf-8") as file:
        cases = [row for row in csv.DictReader(file) if not row["file"].endswith((".csv", ".lvm"))]
    assert len(cases) == 6
    for case in cases:
        surveyed = lumberyard.survey(shared_data / "faults" / case["file"])
        series, outline = next(
            x for x in zip(surveyed.series, surveyed.outlines(), strict=True) if x[0].name == case["series"]
        )
        assert (outline.samples, outline.missing) == (int(case["samples"]), 0), case
        assert np.asarray(series.values)[0] == pytest.approx(float(case["first_value"])), case
        assert outline.first == np.datetime64(case["first_time"][:-1]), case
        assert outline.step * 10**9 == lumberyard._util.times.duration_of(case["step"]), case


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("host=a", "host=b", {"a": 10, "b": 10}),
        ("site=x/host=a%2F1", "site=x/host=__HIVE_DEFAULT_PARTITION__", {"x/a/1": 10, "x/(no name)": 10}),
        ("meter_id=20260301", "meter_id=20260302", {"20260301": 10, "20260302": 10}),
        ("_host=a/2026/03", "_host=b/2026/03", {"a": 10, "b": 10}),
        ("date=2026-03-01", "date=2026-03-02", {"value": 20}),
        ("year=2026/month=3", "year=2026/month=4", {"value": 20}),
        ("p=20260301/batch_id=1", "p=20260302/batch_id=2", {"value": 20}),
        ("eventDate=1/host=a", "eventDate=2/host=a", {"a": 20}),
    ],
)
def test_partitions_name_series_unless_they_are_times(tmp_path, suffix, first, second, expected):
    save(tmp_path, {f"{first}/part-0.{suffix}": rows(), f"{second}/part-1.{suffix}": rows(10)})
    assert lengths(tmp_path) == lengths(f"{tmp_path}/**/*.{suffix}") == expected


def test_partitions_with_columns_and_options(tmp_path):
    one_sensor = rows(column="cpu", sensor=["s"] * 10)
    two_sensors = pl.concat([one_sensor, rows(column="cpu", sensor=["t"] * 10)])
    save(tmp_path, {"host=a/0.parquet": one_sensor, "host=b/0.parquet": two_sensors})
    assert lengths(tmp_path) == lengths(tmp_path, series_column=["host", "sensor"]) == {"a/s": 10, "b/s": 10, "b/t": 10}
    assert lengths(tmp_path, series_column="host", name="x") == {"x/a/cpu": 10, "x/b/cpu": 10}
    assert lengths(tmp_path, series_column="none") == {"cpu": 10}


def test_an_append_of_one_partition_finds_its_series(tmp_path):
    table = pl.concat(rows(column="cpu", host=[host] * 10) for host in (1, 2))
    table.write_parquet(tmp_path / "lake", partition_by="host")
    index = lumberyard.build(tmp_path / "index", tmp_path / "lake", [])
    save(tmp_path / "lake", {"host=2/date=2026-03-02/0.parquet": rows(10, column="cpu")})
    index.append(tmp_path / "lake" / "host=2" / "date=2026-03-02")
    assert {one.name: len(index.read(one.name)) for one in index.series()} == {"1/cpu": 10, "2/cpu": 20}


def test_times_of_day_take_their_date_from_the_partition(tmp_path):
    day = pl.DataFrame({"time": [time(0), time(12)], "value": [1, 2]})
    save(tmp_path, {"date=2026-03-01/0.csv": day, "year=2026/month=3/day=2/0.parquet": day})
    (outline,) = lumberyard.survey(tmp_path).outlines()
    assert (outline.samples, outline.first, outline.step) == (4, FIRST, 12 * 3600)


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "Z", "+02:00", "Asia/Kolkata"])
def test_parquet_zones(tmp_path, zone):
    times = pa.array(np.arange(5) * 10**9, pa.timestamp("ns", zone))
    pq.write_table(pa.table({"time": times, "value": np.arange(5.0)}), tmp_path / "a.parquet")
    assert (
        np.asarray(lumberyard.survey(tmp_path / "a.parquet").series[0].times).tolist() == times.cast("int64").tolist()
    )


def delta_table(folder, **options):
    deltalake.write_deltalake(folder, pl.concat(rows(host=[host] * 10) for host in ("a", "b c/%")), **options)
    return deltalake.DeltaTable(folder)


@pytest.mark.parametrize("partition_by", [None, ["host"]])
def test_rows_deleted_from_a_delta_table_stay_deleted(tmp_path, partition_by):
    table = delta_table(tmp_path / "lake" / "t 1", partition_by=partition_by)
    table.delete("host = 'a' and value > 6")
    table.update({"value": "-1.0"}, predicate="value = 0")
    current = pl.read_delta(table).sort("time")
    expected = {host: own["value"].to_list() for (host,), own in current.group_by("host")}
    assert expected["a"] == [-1, 1.5, 3, 4.5, 6]
    archive = shutil.make_archive(tmp_path / "copy", "zip", tmp_path / "lake")
    for given in ("lake", "lake/t 1", "lake/t 1/*", "lake/**/*.parquet", archive):
        assert values(tmp_path / given) == expected, given


def strike_out(folder, deleted):
    """Add a deletion vector to a table's only file, as the Delta protocol lays it out. deltalake cannot write one."""
    actions = map(json.loads, max(folder.glob("_delta_log/*.json")).read_text().splitlines())
    added = next(action["add"] for action in actions if "add" in action)
    bitmap = struct.pack(f"<IQIIIHHI{len(deleted)}H", 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16, *deleted)
    vector = folder / "deletion_vector_00000000-0000-0000-0000-000000000000.bin"
    vector.write_bytes(struct.pack(">BI", 1, len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap)))
    about = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap)}
    changes = [
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": about | {"cardinality": len(deleted)}}},
    ]
    (folder / "_delta_log" / f"{1:020}.json").write_text("\n".join(map(json.dumps, changes)))


def test_a_deletion_vector(tmp_path):
    delta_table(tmp_path / "t 1", configuration={"delta.enableDeletionVectors": "true"})
    strike_out(tmp_path / "t 1", [0, 1, 19])
    assert values(tmp_path) == {"a": (np.arange(2, 10) * 1.5).tolist(), "b c/%": (np.arange(9) * 1.5).tolist()}


def test_a_delta_table_with_mapped_and_added_columns(tmp_path):
    delta_table(tmp_path / "mapped", partition_by=["host"], configuration={"delta.columnMapping.mode": "name"})
    assert lengths(tmp_path / "mapped") == {"a": 10, "b c/%": 10}
    deltalake.write_deltalake(tmp_path / "grown", rows())
    deltalake.write_deltalake(tmp_path / "grown", rows(10, load=[2.0] * 10), mode="append", schema_mode="merge")
    np.testing.assert_array_equal(values(tmp_path / "grown")["load"], [np.nan] * 10 + [2] * 10)


def test_a_delta_table_that_is_empty_or_incomplete(tmp_path):
    delta_table(tmp_path / "empty").delete()
    with pytest.raises(InputError, match="no current rows"):
        lumberyard.survey(tmp_path / "empty")
    delta_table(tmp_path / "t", partition_by=["host"])
    shutil.rmtree(tmp_path / "t" / "host=a")
    with pytest.raises(InputError, match=r"Cannot read .*host=a"):
        lumberyard.survey(tmp_path / "t")


@pytest.mark.parametrize(
    "marker", ["metadata/snap-1-0-a.avro", ".hoodie/hoodie.properties", "manifest/manifest-list-a-0"]
)
def test_tables_whose_logs_cannot_be_read_are_refused(tmp_path, marker):
    save(tmp_path / "t", {"data/0.parquet": rows(), marker: rows()})
    for given in (tmp_path, tmp_path / "t" / "data", tmp_path / "t" / "data" / "0.parquet"):
        with pytest.raises(InputError, match="Parquet to another folder"):
            lumberyard.survey(given)
    assert lengths(save(tmp_path / "export", {"0.parquet": rows()})) == {"value": 10}


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.mark.parametrize("inner", ["npy.gz", "npz", "zip"])
def test_one_budget_covers_all_that_is_nested(tmp_path, monkeypatch, inner):
    monkeypatch.setattr("lumberyard.readers.files.unpacking.ALWAYS_UNPACKED", 1 << 22)
    np.save(array := io.BytesIO(), np.zeros(3 << 20, np.uint8))
    packed = gzip.compress(array.getvalue()) if inner == "npy.gz" else None
    files = {f"{x}.{inner}": packed or zipped({f"{x}.npy": array.getvalue()}) for x in "ab"}
    (tmp_path / "all.zip").write_bytes(zipped(files))
    with pytest.raises(InputError, match=r"all\.zip: it unpacks .*unpack it yourself"):
        lumberyard.survey(tmp_path / "all.zip")
    shutil.unpack_archive(tmp_path / "all.zip", tmp_path / "all")
    assert [one.name for one in lumberyard.survey(tmp_path / "all").series] == ["a", "b"]


def test_archives_nest_only_so_deep(tmp_path):
    content = zipped({"a.csv": "1\n2\n3\n"})
    for _ in range(400):
        content = zipped({"a.zip": content})
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(InputError, match="inside 8 other archives"):
        lumberyard.survey(tmp_path / "a.zip")


def test_a_new_partition_is_named_in_an_append_as_in_a_build(tmp_path):
    save(tmp_path, {f"host={host}/0.csv": rows(column="cpu", host=[host] * 10) for host in "ab"})
    index = lumberyard.build(tmp_path / "index", tmp_path / "host=a", [])
    index.append(tmp_path / "host=b")
    assert [one.name for one in index.series()] == ["a/cpu", "b/cpu"]
