"""Spark reads Parquet files and DataFrames as a local build does, or refuses."""

import shutil
from datetime import datetime, timedelta

import deltalake
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from collectors import tcollector
from helpers import spark_session

import lumberyard
from lumberyard import InputError
from lumberyard import spark as cluster
from lumberyard.readers import ReadOptions, read_series
from lumberyard.spark import frames
from lumberyard.spark.inputs import Assignment, read_on_cluster
from lumberyard.store import store_at

ROWS = np.arange(200)
TIMES = np.datetime64("2024-01-01", "us") + ROWS * np.timedelta64(1, "s")
LATER = TIMES + np.timedelta64(200, "s")
DAYS = [datetime(2024, 1, 1) + timedelta(day) for day in range(200)]
COMPACT = [int(f"{day:%Y%m%d}") for day in DAYS]
NIGHT = np.datetime64("2023-10-29T00:00", "us") + np.r_[:180, 120:300] * np.timedelta64(1, "m")
BERLIN = {"zone": "Europe/Berlin"}


def long(name="a", times=TIMES, values=None, **others):
    values = np.sin(np.arange(len(times))) if values is None else values
    return pl.DataFrame({"series": [name] * len(times), "time": times, "value": values, **others})


def both(*tables):
    return pl.concat(tables)


# Each has its files and its options.
SORTED_BY_SPARK = {
    "ids by file": ([long("b"), long().head(0), both(long("c"), long("a"), long("b", LATER))], {}),
    "integer names, uint64": ([both(*(long(x, values=ROWS.astype("u8") + 2**63) for x in (2, 10)))], {}),
    "1970 in ns, uint16": ([long(times=(ROWS * 10**7 + 1).astype("M8[ns]"), values=ROWS.astype("u2"))], {}),
    "a fixed zone": ([long(times=TIMES.astype("M8[ns]"))], {"zone": "+02:00"}),
    "durations": ([long(times=ROWS.astype("m8[ms]"))], {}),
    "dates": ([long(times=TIMES[0].astype("M8[D]") + ROWS)], {}),
    "epochs, some null": ([long(times=[None] * 300 + [*range(1_700_000_000, 1_700_000_100)])], {}),
    "last": ([both(long(), long(values=ROWS * 2.0)).reverse(), long(values=ROWS * 3.0)[:50]], {"duplicates": "last"}),
    "two values": ([both(long("a b", temp=ROWS), long("a", temp=-ROWS))], {}),
}
READ_BY_FILE = {
    "other columns": ([long(), long("b").rename({"value": "reading"}), pl.DataFrame({"time": TIMES, "p": ROWS})], {}),
    "other types": ([long(values=ROWS), long("b", TIMES.astype("M8[ns]"))], {}),
    "hosts": ([both(long(host=["x"] * 200), long(host=["y"] * 200)), long(times=LATER, host=["x"] * 200)], {}),
    "a sensor a file": (
        [pl.DataFrame({"time": times, "device_id": name, "p": ROWS}) for name, times in [("a", TIMES), ("b", LATER)]],
        {},
    ),
    "summer time": ([long(times=NIGHT.astype("M8[ns]"))], BERLIN),
    "compact dates": ([long(times=COMPACT)], {}),
    "row numbers": ([long(times=ROWS)], {"rate": 30}),
    "day first": ([long(times=[f"{x:%d/%m/%Y %H:%M}" for x in days]) for days in (DAYS[:9], DAYS[9:])], {}),
    "integers with a hole": ([both(long(values=ROWS), long("b", values=[None, *range(199)]))], {}),
}
DATAFRAMES = {
    "named": (both(long(2), long(10)), {"name": "x"}),
    "first": (both(long(values=ROWS * 2.0), long()), {"duplicates": "first"}),
    "a unit, a hole": (both(long("a", ROWS, ROWS), long("b", ROWS, [None, *range(199)])), {"date_format": "ms"}),
    "compact dates": (long(times=COMPACT), {"date_format": "%Y%m%d"}),
    "summer time": (long(times=NIGHT), BERLIN),
}


@pytest.fixture(scope="module")
def spark():
    yield from spark_session("local[2]")


@pytest.fixture
def shuffles(monkeypatch):
    """For each table that Spark sorted, how many tasks had its rows."""
    counts, map_rows = [], frames.map_rows

    def counting(*arguments):
        counts.append(len(found := map_rows(*arguments)))
        return found

    monkeypatch.setattr(frames, "map_rows", counting)
    return counts


def saved(folder, tables):
    """The names fall as the files go on, and have characters that Hadoop treats apart."""
    paths = [folder / f"{9 - number} [a+b]%20é.parquet" for number in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        table.write_parquet(path)
    return paths


def described(surveyed):
    """All that an index is made from. The order of the series gives their ids."""
    return [
        (
            x.name,
            x.rate,
            x.start,
            x.values.dtype,
            np.asarray(x.values).tobytes(),
            x.times is not None and np.asarray(x.times).tolist(),
        )
        for x in surveyed.series
    ]


def check(spark, folder, data, local, options):
    (folder / "stage").mkdir()
    options = ReadOptions(**options)
    surveyed, _ = read_on_cluster(spark, data, Assignment(store_at(folder / "stage").address, options, False))
    assert described(surveyed) == described(read_series(local, options=options))


def as_dataframe(spark, folder, table):
    table.write_parquet(folder / "frame.parquet")
    return spark.read.parquet(str(folder / "frame.parquet"))


@pytest.mark.parametrize("case", [*SORTED_BY_SPARK, *READ_BY_FILE])
def test_parquet(spark, tmp_path, shuffles, case):
    tables, options = (SORTED_BY_SPARK | READ_BY_FILE)[case]
    paths = saved(tmp_path, tables)
    check(spark, tmp_path, paths, paths, options)
    assert shuffles == [2] * (case in SORTED_BY_SPARK)


def test_parquet_that_spark_wrote(spark, tmp_path, shuffles):
    columns = "'a' as series", "timestamp_micros(1700000000000000 + id * 7) as time", "sin(id) as value"
    spark.range(400).selectExpr(*columns).write.parquet(str(tmp_path / "out"))
    check(spark, tmp_path, tmp_path / "out", tmp_path / "out", {})
    assert shuffles == [2]


@pytest.mark.parametrize("partition_by", [None, ["series"]])
def test_a_delta_table(spark, tmp_path, shuffles, partition_by):
    deltalake.write_deltalake(tmp_path / "table", both(long(), long("b")), partition_by=partition_by)
    deltalake.DeltaTable(tmp_path / "table").delete("series = 'b' and value > 0")
    check(spark, tmp_path, tmp_path / "table", tmp_path / "table", {})
    assert [len(one.values) for one in read_series(tmp_path / "table").series] == [200, (np.sin(ROWS) <= 0).sum()]
    assert shuffles == [2] * (partition_by is None)


def test_a_zone_of_half_hours(spark, tmp_path, shuffles):
    table = long().to_arrow()
    table = table.set_column(1, "time", table["time"].cast(pa.timestamp("us", "+05:30")))
    pq.write_table(table, tmp_path / "a.parquet")
    check(spark, tmp_path, tmp_path / "a.parquet", long(), {})
    assert shuffles == [2]


def test_an_archive_of_arrays_with_markers(spark, tmp_path):
    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays" / "a.npy", np.arange(9_000_000))  # more than a reading holds in memory
    archive = shutil.make_archive(tmp_path / "arrays", "zip", tmp_path / "arrays")
    np.save(tmp_path / "b.npy", -ROWS)
    paths = [archive, tmp_path / "b.npy"]
    check(spark, tmp_path, paths, paths, {"missing": [-5]})


def test_a_series_whose_files_take_turns(spark, tmp_path):
    paths = saved(tmp_path, [long()[::2], long()[1::2]])
    check(spark, tmp_path, paths, long(), {})


def test_a_hidden_file_that_is_named(spark, tmp_path):
    long("b").write_parquet(tmp_path / "_b.parquet")
    paths = [tmp_path / "_b.parquet", *saved(tmp_path, [long()])]
    check(spark, tmp_path, paths, paths, {})


@pytest.mark.parametrize("case", DATAFRAMES)
def test_dataframes(spark, tmp_path, case):
    table, options = DATAFRAMES[case]
    check(spark, tmp_path, as_dataframe(spark, tmp_path, table), table, options)


@pytest.mark.parametrize(
    ("table", "remedy"),
    [(long(times=ROWS), "date_format"), (long(times=COMPACT), "date_format"), (long(host=ROWS), "series_column")],
)
def test_a_dataframe_that_tasks_could_misread(spark, tmp_path, table, remedy):
    with pytest.raises(InputError, match=remedy):
        cluster.build(tmp_path / "index", as_dataframe(spark, tmp_path, table), [16])


def test_a_build_and_an_append(spark, tmp_path):
    first, second, third = saved(tmp_path, [long("b"), long(), both(long("c", LATER), long("b", LATER))])
    local = lumberyard.build(tmp_path / "local", [first, second], [16])
    cluster.build(tmp_path / "index", [first, second], [16])
    assert cluster.append(tmp_path / "index", third) == local.append(third)
    found, expected = (
        [(x.id, x.name, x.timeline.clock, index.read(x.name).tobytes()) for x in index.series()]
        for index in (lumberyard.open(tmp_path / "index"), local)
    )
    assert found == expected


def test_a_collectors_files_with_repeats_a_stray_and_a_change_of_step(spark, tmp_path):
    values = np.where((ROWS >= 60) & (ROWS < 100), 0, ROWS)
    times = 1_700_000_000 + np.append(ROWS[:150] * 15, 2250 + ROWS[:50] * 60)
    readings = list(zip(times.tolist(), values.tolist(), strict=True))
    for name, points in {"first": [*tcollector(readings[:120]), (2**32 - 1, 9)], "second": readings[120:]}.items():
        (tmp_path / f"{name}.txt").write_text("".join(f"put a {time} {value}\n" for time, value in points))
    cluster.build(tmp_path / "index", tmp_path / "first.txt", spark=spark)
    cluster.append(tmp_path / "index", tmp_path / "second.txt", spark=spark)
    index = lumberyard.open(tmp_path / "index")
    assert index.read("a").tolist() == values.tolist()
    assert (index.series_info("a").timeline.times_of(ROWS) // 10**9).tolist() == times.tolist()
    assert [len(one.samples) for one in index.series()] == [200, 1]
