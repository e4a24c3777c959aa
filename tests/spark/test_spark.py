"""Spark builds what threads build, on real executors, whatever fails."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import file_servers
import naive
import numpy as np
import polars as pl
import pytest
import signals
from damages import flip_a_byte, largest_file
from helpers import ROOT, need, spark_session

import lumberyard
from lumberyard import InputError
from lumberyard import spark as cluster
from lumberyard.accelerate import building
from lumberyard.spark import jobs, tasks
from lumberyard.store import store_at
from lumberyard.store.manifest import load_manifest

JOBS = ROOT / "jobs"
SIZES = {"page_bytes": 512, "leaf_entries": 40, "region_entries": 500, "segment_samples": 40_000, "tail_samples": 300}


@pytest.fixture(scope="module")
def spark():
    """A master, and two executors that are processes of their own."""
    yield from spark_session("local-cluster[2,1,1024]")


@pytest.fixture
def small(monkeypatch):
    for module in (jobs, lumberyard.index.functions):
        monkeypatch.setattr(module, "with_page_size_for", lambda store, settings: replace(settings, **SIZES))


@pytest.fixture(params=["folder", "hbase"])
def target(request, tmp_path):
    return tmp_path / "target" if request.param == "folder" else request.getfixturevalue("hbase").location(tmp_path)


def described(location):
    index = lumberyard.open(location)
    assert index.check() == []
    series = {}
    for one in index.series():
        times = one.timeline and one.timeline.times_of(np.array(one.samples)).tolist()
        series[one.name] = one.id, index.read(one.name).astype(float).tobytes(), times
    return series, index.info().segments


def save_files(folder, random, day):
    """A huge series, one of another dtype, and a table with holes whose files overlap."""
    folder.mkdir()
    np.save(folder / "huge.npy", signals.flat_stretches(random, 90_000))
    np.save(folder / "short.npy", signals.full_int16(random, 700))
    for part in (0, 1):
        rows = np.arange(3000 * (2 * day + part), 3000 * (2 * day + part + 1) + 50)
        rows = rows[rows % 997 > rows % 3 * 40]
        values = np.where(rows % 401, np.sin(rows / 9) * rows, np.nan)
        pl.DataFrame({"time": (rows * 60_000).astype("datetime64[ms]"), "flow": values}).write_csv(
            folder / f"{part}.csv"
        )
    return folder


def test_files_give_what_a_local_build_and_append_do(spark, small, target, tmp_path, random):
    first, second = (save_files(tmp_path / f"day{day}", random, day) for day in (0, 1))
    outlines, local = [], lumberyard.build(tmp_path / "local", first, [32, 100])
    index = cluster.build(target, first, [32, 100], on_read=outlines.extend)
    assert outlines == list(lumberyard.survey(first).outlines())
    assert described(target) == described(tmp_path / "local")
    assert [node.entries for node in index.nodes(0)] == [node.entries for node in local.nodes(0)]
    assert cluster.append(target, second) == local.append(second)
    assert described(target) == described(tmp_path / "local")

    patterns = [signals.walk(random, length) for length in (32, 100, 7, 300)] + [
        np.ones(50),
        local.read("huge", 30_000, 30_050),
    ]
    for options in ({"k": 40}, {"dtw": 2, "series": "h*", "since": 999}, {"min_correlation": 0.97}):
        found = cluster.search_many(target, patterns, **options)
        assert [list(matches) for matches in found] == [list(x) for x in local.search_many(patterns, **options)]
    pair = np.column_stack([patterns[0], -patterns[0]])
    (found,) = cluster.search_many(target, [pair], channels=["huge", "huge"], lags=[0, 40_000])
    naive.check(found, {found.ids[0]: [local.read("huge")] * 2}, pair, lags=[0, 40_000])


def test_long_parquet_in_any_order(spark, small, target, tmp_path, random):
    sizes = {"huge": 60_000, "a [1]": 900, "b": 5}
    steps = [np.ones(60_000, int), random.integers(1, 99, 900), np.ones(5, int)]
    frame = pl.DataFrame(
        {
            "series": np.repeat(list(sizes), list(sizes.values())),
            "time": (1_700_000_000_000 + 1000 * np.concatenate([one.cumsum() for one in steps])).astype(
                "datetime64[ms]"
            ),
            "value": signals.walk(random, sum(sizes.values())).astype(np.float32),
        }
    ).sample(fraction=1, shuffle=True, seed=0)
    for number, part in enumerate(frame.with_columns(pl.col("time").dt.cast_time_unit("ns")).iter_slices(40_000)):
        part.write_parquet(tmp_path / f"part [{number}].parquet")
    lumberyard.build(tmp_path / "local", frame, [32])
    index = cluster.build(target, sorted(tmp_path.glob("*.parquet")), [32])
    assert described(target) == described(tmp_path / "local")
    assert index.read("huge").dtype == np.float32


def test_a_dataframe_with_its_own_column_names(spark, tmp_path):
    frame = spark.range(2000).selectExpr("id % 2 as `the.sensor`", "timestamp_seconds(id div 2) as at", "sin(id) as x")
    roles = {"series_column": "the.sensor", "time_column": "at", "value_column": "x"}
    index = cluster.build(tmp_path / "index", frame, [16], bandpass=(0.1, 0.3), **roles)
    expected = lumberyard.build(tmp_path / "local", np.sin(np.arange(1, 2000, 2)), rate=1, bandpass=(0.1, 0.3))
    np.testing.assert_allclose(index.read("1"), expected.read("series"), atol=1e-12)
    with pytest.raises(InputError, match="needs columns named series, time and value"):
        cluster.append(tmp_path / "index", frame)


@pytest.mark.parametrize("kind", ["identical", "skewed"])
def test_whole_series_and_even_regions(spark, small, tmp_path, random, kind):
    rows = signals.walk(random, 2400 * 15).reshape(-1, 15).astype(np.float32)
    rows[: 2400 if kind == "identical" else 2000] = rows[0]
    np.save(tmp_path / "rows.npy", rows)
    index = cluster.build(tmp_path / "index", tmp_path / "rows.npy", whole=True)
    naive.check(index.search(rows[-1]), dict(enumerate(rows)), rows[-1])
    weights = np.bincount(*zip(*((node.region, node.entries) for node in index.nodes() if node.is_leaf), strict=True))
    assert (index.check(), len(weights), weights.max() < 1.5 * weights.mean()) == ([], 5, True)


def test_a_tasks_error_comes_back_as_what_it_was(spark, tmp_path):
    (tmp_path / "a.csv").write_text("1\n2\nthree\n4\n")
    with pytest.raises(InputError, match=r"^\S+a\.csv, line 3: cannot read 'three'.*--missing.*\.$"):
        cluster.build(tmp_path / "index", tmp_path / "a.csv")
    assert not list(tmp_path.glob("index/*.lumber"))


def test_every_task_runs_twice(spark, small, target, tmp_path, random, monkeypatch):
    as_task = tasks.as_task

    def twice(work):
        task = as_task(work)
        return lambda arguments: (task(arguments), task(arguments))[1]

    monkeypatch.setattr(tasks, "as_task", twice)
    files = save_files(tmp_path / "files", random, 0)
    lumberyard.build(tmp_path / "local", files, [32])
    cluster.build(target, files, [32])
    assert described(target) == described(tmp_path / "local")


def test_a_task_with_part_of_its_input_writes_nothing(spark, small, hbase, tmp_path, random, monkeypatch):
    """As the worker of a killed executor is left with, at the worst moment: after the task's next attempt."""
    as_task = tasks.as_task

    def then_with_less(work):
        def task(arguments):
            result = as_task(work)(arguments)
            if work.__name__ in ("join", "build", "finish") and len(arguments[1]) > 1:
                with contextlib.suppress(EOFError):
                    work(arguments[0], arguments[1][:-1])
            return result

        return task if hasattr(work, "__name__") else as_task(work)

    monkeypatch.setattr(tasks, "as_task", then_with_less)
    assert cluster.build(hbase.location(tmp_path), save_files(tmp_path / "files", random, 0), [32]).check() == []


def executors():
    """The pids of those that this process's Spark has started."""
    listed = subprocess.run(["ps", "-eww", "-o", "pid,ppid,args"], capture_output=True, text=True, check=True).stdout
    rows = [line.split(None, 2) for line in listed.splitlines()[1:]]
    children = {pid for pid, parent, _ in rows if int(parent) == os.getpid()}
    return [int(pid) for pid, parent, command in rows if parent in children and "ExecutorBackend" in command]


def test_an_executor_is_killed_in_mid_build(spark, small, hbase, tmp_path, random):
    files, killed = save_files(tmp_path / "files", random, 0), []

    def kill_once_regions_are_written():
        registry = hbase.connection().table(hbase.name(tmp_path))
        while not any(key.startswith(b"d:tree") for key in registry.row(b"\0blobs")):
            time.sleep(0.01)
        killed.append(executors()[0])
        os.kill(killed[0], signal.SIGKILL)

    killer = threading.Thread(target=kill_once_regions_are_written, daemon=True)
    lumberyard.build(tmp_path / "local", files, [32])
    cluster.build(hbase.location(tmp_path), files, [32], on_read=lambda outlines: killer.start())
    assert killed
    assert described(hbase.location(tmp_path)) == described(tmp_path / "local")


def submit(job, *arguments, **options):
    need(shutil.which("java"), "Java, which Spark needs,")
    command = [
        Path(sys.executable).with_name("spark-submit"),
        "--master",
        "local[2]",
        "--conf",
        "spark.ui.enabled=false",
    ]
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    return subprocess.Popen(
        [*command, JOBS / job, *arguments], env=environment, start_new_session=True, text=True, **options
    )


@pytest.mark.spark
def test_the_jobs_and_a_driver_that_is_killed_before_it_publishes(hbase, tmp_path, random):
    values, location = signals.walk(random, 3_000_000), hbase.location(tmp_path, lease=2)
    np.save(tmp_path / "old.npy", values[:9000])
    np.save(tmp_path / "new.npy", values)
    np.save(tmp_path / "patterns.npy", values[500:628].reshape(2, 64))
    assert submit("build_index.py", location, tmp_path / "old.npy", "--window", "64").wait(300) == 0
    published = hbase.blob_keys(tmp_path)

    driver, registry = submit("build_index.py", location, tmp_path / "new.npy", "--append"), hbase.connection()
    while not any(key.startswith(b"d:summaries") for key in registry.table(hbase.name(tmp_path)).row(b"\0blobs")):
        assert driver.poll() is None
        time.sleep(0.01)
    workers = subprocess.run(["pgrep", "-s", str(driver.pid)], capture_output=True, text=True, check=True).stdout
    subprocess.run(["kill", "-9", *workers.split()], check=False)
    assert driver.wait() == -9
    assert hbase.blob_keys(tmp_path) > published

    search = submit("search.py", location, tmp_path / "patterns.npy", "--format", "json", stdout=subprocess.PIPE)
    answers = [json.loads(line) for line in search.communicate(timeout=300)[0].splitlines() if line.startswith("{")]
    assert [(one["pattern"], one["matches"][0]["start"]) for one in answers] == [("0", 500), ("1", 564)]
    lumberyard.open(location).compact()
    assert hbase.blob_keys(tmp_path) == published == {blob.key for blob in load_manifest(store_at(location)).blobs()}


def test_the_command_line(spark, run, random):
    np.save("a.npy", signals.walk(random, 5000))
    np.save("rest.npy", np.load("a.npy")[-10:])
    assert "5,000 samples" in run("build", "index", "a.npy", "--spark", spark.sparkContext.master).stderr
    assert "Appended 5,000" in run("append", "index", "a.npy", "--spark", spark.sparkContext.master).stderr
    run("remove", "index", "--since", "sample:9990")
    assert "in 1 segment" in run("compact", "index", "--spark", spark.sparkContext.master).stderr
    run("append", "index", "rest.npy", "--name", "a")
    local = run("batch", "index", "a.npy", "-k", 2).stdout
    assert local.splitlines()[1:] == ["0,a,0,0.0,1.0,", "0,a,5000,0.0,1.0,"]
    assert run("batch", "index", "a.npy", "-k", 2, "--spark", spark.sparkContext.master).stdout == local


def test_discovery_on_the_cluster_is_as_it_is_locally(spark, run, random):
    lumberyard.build("index", {"a": signals.walk(random, 3000)}, [], segment_samples=1024)
    jobs_before = len(spark.sparkContext.statusTracker().getJobIdsForGroup())
    for line in (["discords", "index", 32], ["motifs", "index", 32], ["profile", "index", 32]):
        assert run(*line, "--spark", spark.sparkContext.master).stdout == run(*line).stdout
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup()) > jobs_before

    expected = run("discords", "index", 32, "--format", "csv").stdout
    job = submit("discover.py", "discords", "index", "32", "--format", "csv", stdout=subprocess.PIPE)
    assert expected in job.communicate(timeout=300)[0]


def test_the_global_index_is_the_one_that_threads_build(spark, small, run, target, tmp_path, random, monkeypatch):
    monkeypatch.setattr(building, "CHUNK_ENTRIES", 3000)
    monkeypatch.setattr(building, "_VOLUME_ENTRIES", 4000)
    data = {"a": signals.walk(random, 50_000), "b": signals.missing(random, 30_000)}
    local, index = (lumberyard.build(place, data, [32], segment_samples=2500) for place in (tmp_path / "local", target))
    assert index.snapshot.manifest.segment_list.root  # so tasks must read the shelves themselves
    run("accelerate", target, "--spark", spark.sparkContext.master)
    verdicts = local.accelerate()

    assert index.refresh() and index.check() == []
    (ours,), (theirs,) = (one.snapshot.manifest.global_runs for one in (index, local))
    assert len(ours.volumes) == 3 and (ours.entries, ours.levels) == (theirs.entries, theirs.levels)
    patterns = [signals.walk(random, 32) for _ in range(5)]
    found, expected = (one.search_many(patterns, recall=0.9) for one in (index, local))
    assert [(list(one), one.stats.accelerators) for one in found] == [(list(one), "global") for one in expected]
    assert lumberyard.space(target).waiting == 0  # the entries that passed between the tasks are gone
    assert cluster.accelerate(target) == verdicts and not index.refresh()


def test_upkeep_on_the_cluster_beside_a_writer(spark, small, run, target, tmp_path, random):
    values = signals.walk(random, 60_000)
    index = lumberyard.build(target, {"a": values, "b": values[:9000]}, [32])
    index.remove("a", before=25_000)
    changes = [lambda: (index.append({"a": values[:500]}), index.remove("b", since=8000))]
    cluster.compact(target, progress=lambda share: changes and changes.pop()())
    assert index.refresh() and not changes and index.info().sample_bytes < 8 * 50_000
    assert np.array_equal(index.read("a"), np.r_[values[25_000:], values[:500]])
    assert np.array_equal(index.read("b"), values[:8000])

    on_spark = "--spark", spark.sparkContext.master
    backup = tmp_path / "backup"
    run("copy", target, backup, *on_spark)
    assert described(backup) == described(target)
    assert "is sound" in run("check", target, *on_spark).stdout
    flip_a_byte(damaged := largest_file(backup))
    assert damaged.name in run("check", backup, *on_spark, fails=True).stdout
    assert "checksum" in run("copy", backup, target, "--overwrite", *on_spark, fails=True).stderr
    assert index.check() == [] and not index.refresh()


@pytest.mark.spark
def test_files_on_s3_and_hdfs(tmp_path, random):
    """Executors take the settings from their own environment, so these have a session of their own."""
    files = save_files(tmp_path / "files", random, 0)
    others = tmp_path / "others"
    others.mkdir()
    for name in ("short.npy", "1.csv"):
        (files / name).rename(others / name)
    with file_servers.s3(tmp_path) as to_s3, file_servers.hdfs(tmp_path) as to_hdfs:
        urls = to_s3(files), to_hdfs(others)
        assert submit("build_index.py", tmp_path / "index", *urls, "--window", "32").wait(300) == 0
    lumberyard.build(tmp_path / "local", [files, others], [32])
    assert described(tmp_path / "index") == described(tmp_path / "local")


@pytest.mark.slow
def test_executors_find_the_motifs_of_one_process(spark, tmp_path, random):
    alone = lumberyard.build(tmp_path, signals.walk(random, 600_000), [])
    expected = alone.motifs(64, k=5).to_dict()["rows"]
    assert cluster.open(tmp_path).motifs(64, k=5).to_dict()["rows"] == expected
