"""Creating, listing, measuring and dropping indexes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import signals

import lumberyard
from lumberyard import InputError, LocationError
from lumberyard.write.ingest.points import Point


@pytest.fixture(params=["folder", "hbase"])
def location(request, tmp_path):
    if request.param == "hbase":
        return request.getfixturevalue("hbase").location(tmp_path)
    return str(tmp_path / "plant.index")


def test_an_index_is_created_filled_listed_and_dropped(run, location, random):
    place = os.path.dirname(location)  # noqa: PTH120
    run("create", location, "--window", 32)
    assert "already holds an index" in run("create", location, fails=True).stderr
    index = lumberyard.open(location)
    assert (index.info().series, index.info().windows, index.check()) == (0, (32,), [])

    values = signals.walk(random, 200)
    index.append_points([Point("cpu", (1_700_000_000 + step) * 10**9, value) for step, value in enumerate(values)])
    assert index.search(values[50:82], since="2023-11-14")[0][:3] == ("cpu", 50, 0)
    (entry,) = [one for one in json.loads(run("list", place, "--format", "json").stdout) if one["location"] == location]
    assert (entry["series"], entry["samples"], entry["windows"]) == (1, 200, [32])
    assert location in run("list", place).stdout

    for answer in ("n\n", ""):
        refused = run("drop", location, stdin=answer, fails=True)
        assert "200 samples of 1 series" in refused.stderr and "--yes" in refused.stderr
    run("drop", location, stdin="y\n")
    assert location not in lumberyard.list_indexes(place) and not Path(location).exists()
    assert "no index" in run("drop", location, "--yes", fails=True).stderr
    with pytest.raises(LocationError, match="no index"):
        index.append({"late": [1.0]})
    assert lumberyard.create(location).info().samples == 0


@pytest.mark.parametrize("reading", [{"rate": 10}, {"rate": 10, "start": "2026-03-01", "zone": "Europe/Berlin"}, {}])
def test_the_first_append_to_a_new_index_settles_what_a_build_would(tmp_path, reading):
    built = lumberyard.build(tmp_path / "built", {"a": np.arange(99.0)}, [16], **reading)
    created = lumberyard.create(tmp_path / "created", [16])
    created.append({"a": np.arange(99.0)}, **reading)
    assert created.snapshot.settings == built.snapshot.settings
    assert created.info() == built.info()


@pytest.mark.parametrize("options", [{"windows": [2]}, {"zone": "Nowhere"}, {"basis": "other"}])
def test_bad_settings_create_nothing(tmp_path, options):
    with pytest.raises(InputError):
        lumberyard.create(tmp_path / "index", **options)
    assert not list(tmp_path.iterdir())


def test_drop_takes_only_an_index_even_a_damaged_one(run, tmp_path):
    lumberyard.build("index", {"a": np.arange(99.0)}, [16])
    Path("index/notes.txt").write_text("mine")
    assert "no index" in run("drop", tmp_path, "--yes", fails=True).stderr
    Path("index/lumberyard.json").write_text("{")
    assert "is damaged" in run("list", ".").stdout
    assert "cannot be read" in run("drop", "index", stdin="y\n").stderr
    assert [path.name for path in Path("index").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", ["plan.lumber", "lumberyard.json"])
def test_a_file_that_is_only_named_like_an_indexs_is_not_dropped(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(LocationError, match="no index"):
        lumberyard.drop(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_neither_upkeep_nor_drop_takes_what_else_is_in_the_folder(tmp_path):
    index = lumberyard.create(tmp_path)
    lumberyard.create(tmp_path / "inner.lumber")
    (tmp_path / "plan.lumber").write_text("mine")
    index.compact()
    lumberyard.drop(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inner.lumber", "plan.lumber"]


def test_another_programs_table_is_neither_listed_nor_dropped(hbase, tmp_path):
    for family in "dx":
        name = hbase.name(tmp_path / family)
        hbase.connection().create_table(name, {family: {}})
        hbase.connection().table(name).put(b"row", {f"{family}:a": b"precious"})
        assert name not in "".join(lumberyard.list_indexes(f"hbase://127.0.0.1:{hbase.port}"))
        with pytest.raises(LocationError):
            lumberyard.drop(hbase.location(tmp_path / family))
        assert len(hbase.rows(tmp_path / family)) == 1


def test_space_moves_from_live_to_reclaimable_to_waiting(run, location, random):
    def space():
        described = json.loads(run("info", location, "--format", "json").stdout)
        assert described["space"]["live"] + described["space"]["reclaimable"] == described["stored_bytes"]
        return lumberyard.space(location), described

    index = lumberyard.build(location, {"a": signals.walk(random, 400_000)}, [32], rate=1, start="2026-03-01")
    built, described = space()
    assert built[1:] == (0, 0) and described["listed"][0]["last_time"].startswith("2026-03-05T15:06:39")
    index.remove(before="sample:300000")
    removed, _ = space()
    assert removed.reclaimable == pytest.approx(0.75 * built.live, rel=0.05)

    report = run("compact", location).stderr
    compacted, _ = space()
    assert compacted.reclaimable == 0 and compacted.live == pytest.approx(removed.live, rel=0.15)
    is_remote = location.startswith("hbase:")
    assert compacted.waiting == pytest.approx(built.live * is_remote, rel=0.05)
    assert ("waiting" in report) == is_remote
