"""Indexes that earlier releases wrote open whole. Their files are never written again."""

import json
import shutil
from pathlib import Path

import naive
import numpy as np
import pytest
from scipy.signal import butter, sosfilt, sosfilt_zi

import lumberyard
from lumberyard.domains import genome, shapes
from lumberyard.standing.alerts import Alert
from lumberyard.store import Traffic
from lumberyard.store.manifest import FORMAT
from lumberyard.store.records import OUTBOX
from lumberyard.store.rmi import likely_places
from lumberyard.store.sections import keys_of
from lumberyard.watching import StandingWatcher


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored" / f"format-{request.param}", tmp_path / "stored")


@pytest.fixture
def data(stored):
    return dict(np.load(stored / "data.npz"))


@pytest.fixture(params=["folder", "hbase"])
def series_index(request, stored, data):
    if request.param == "folder":
        return lumberyard.open(stored / "series")
    hbase = request.getfixturevalue("hbase")
    connection = hbase.connection()
    connection.create_table(hbase.name(stored), {"d": {"max_versions": 1}})
    with connection.table(hbase.name(stored)).batch() as batch:
        for key, column, value in json.loads(data["hbase_cells"].item()):
            batch.put(bytes.fromhex(key), {bytes.fromhex(column): bytes.fromhex(value)})
    return lumberyard.open(hbase.location(stored))


def test_series_keep_their_samples_times_and_answers(series_index, data):
    index, regular = series_index, data["regular"]
    assert index.check() == []
    assert [(one.id, one.name) for one in index.series()] == [(0, "regular"), (2, "holed"), (3, "irregular")]
    np.testing.assert_array_equal(index.read("regular"), regular[60:], strict=True)
    for name in ("holed", "irregular"):
        np.testing.assert_array_equal(index.read(name), data[name], strict=True)

    trimmed = np.where(np.arange(len(regular)) < 60, np.nan, regular)
    for pattern in (regular[500:532], regular[3800:3990], np.ones(40), data["holed"][700:720]):
        matches = index.search(pattern, series=["regular", "holed"])
        naive.check(matches, {0: trimmed, 2: data["holed"]}, pattern)
    assert "tree" in index.search(regular[500:532]).stats.engine
    assert index.search(regular[90:122])[0].time == np.datetime64("2026-03-01T00:00:03")
    assert index.search(data["irregular"][200:220])[0].time == data["irregular_times"][200]
    assert index.search(data["irregular"][140:160])[0].distance > 0  # it spans the gap
    assert index.bucket(regular[512:544])[0].start == 512
    assert [query.name for query in index.standing_queries()] == ["bend"] * (index.info().format > 1)

    assert index.append({"regular": regular[:100], "new": regular[:40]}).new_ids == range(4, 5)
    index.compact()
    np.testing.assert_array_equal(index.read("regular"), np.append(regular[60:], regular[:100]))
    assert index.check() == []


def test_an_index_is_raised_to_the_newest_format_by_its_first_change(stored, request):
    index = lumberyard.open(stored / "series")
    assert index.info().format == request.node.callspec.params["stored"]
    assert not index.refresh()
    index.append({"holed": np.arange(20.0) ** 2}, rate=4, start="2026-03-03")
    index = lumberyard.open(stored / "series")
    assert index.info().format == FORMAT
    assert index.search(np.arange(4.0, 20) ** 2, series="holed")[0].time == np.datetime64("2026-03-03T00:00:01")
    assert index.check() == []


def test_the_global_index_answers():
    stored = Path(__file__).parent / "stored" / "format-2"
    regular = np.load(stored / "data.npz")["regular"]
    matches = lumberyard.open(stored / "global").search(regular[500:512], recall=0.95)
    assert matches.stats.engine == "global" and matches[0][:3] == ("regular", 500, 0)
    matches = lumberyard.open(stored / "global-rows").search(regular[500:512], recall=0.95)
    assert matches.stats.engine == "global" and matches[0][:3] == ("500", 0, 0)


@pytest.mark.parametrize("change", ["accelerate", "drop_accelerators"])
def test_the_accelerators_of_each_tree_are_kept_until_they_are_replaced(tmp_path, change):
    folder = tmp_path / "series"
    index = lumberyard.copy(Path(__file__).parent / "stored" / "format-1" / "series", folder)
    assert list(folder.glob("rmi*")) and list(folder.glob("bloom*")) and list(folder.glob("lsh*"))
    getattr(index, change)()
    assert not list(folder.glob("rmi*")) and not any(one.accelerators for one in index.snapshot.manifest.segments)
    assert index.check() == []


def test_a_change_of_step_and_restored_repeats():
    index = lumberyard.open(Path(__file__).parent / "stored" / "format-2" / "live")
    assert index.read("a").tolist() == [*range(30), *[0] * 10, *range(40, 90)]
    timeline = index.series_info("a").timeline
    assert [timeline.time_of(sample).item() // 10**9 - 1_772_323_200 for sample in (35, 59, 61)] == [525, 885, 960]
    assert timeline.clock.has_restored


def test_shelves_tables_and_tags():
    index = lumberyard.open(Path(__file__).parent / "stored" / "format-2" / "shelved")
    assert index.snapshot.manifest.segment_list.root.height == 1
    assert index.read("cpu{dc=d1,host=h7}").tolist() == [*range(0, 140, 7), -1]
    assert index.search(np.arange(20), k=99, where={"dc": "d1"}).ids.size == 16
    assert index.remove(before="2026-03-01T00:00:20", dry_run=True).samples == -49 * 20
    assert (index.info().series, index.check()) == (49, [])


def test_a_table_keeps_its_tags_settings_and_rmis():
    index = lumberyard.open(Path(__file__).parent / "stored" / "format-2" / "table")
    assert [info.name for info in index.series(where={"host": "h77"})] == ["h77"]
    assert index.read("h77", "2026-03-01T00:01").tolist() == [78, 79, 80]
    assert index.info().timing and "North" in index.info().labels.values()
    for name in ("states", "names", "ids", "ages", "tags"):
        (run,) = index.snapshot.catalogue.tables[name].runs
        keys = keys_of(run.all(Traffic()).fields)
        firsts, lasts = likely_places(run.pages.page(-1, Traffic()), keys, keys)
        assert (firsts[:, 0] <= np.arange(120)).all() and (lasts[:, 0] >= np.arange(120)).all()


def test_standing_queries_go_on_where_they_stopped(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "stored" / "format-2" / "standing", tmp_path / "standing")
    index = lumberyard.open(folder)
    index.append({"a": [0, 1, 2, 9, 0, 0, 0, 0]})
    with StandingWatcher(index) as watcher:
        alerts = watcher.poll()
    assert [(alert.query, alert.start) for alert in alerts] == [("ran", 20), ("waits", 28)]
    records = index.snapshot.store.records
    (waiting,) = records.names(OUTBOX)
    assert [Alert(*fields) for fields in json.loads(records.read(waiting))] == alerts[:1]
    assert index.check() == []


def test_whole_series(stored, data):
    index, rows = lumberyard.open(stored / "rows"), dict(enumerate(data["rows"]))
    pattern = rows.pop(7)
    assert index.check() == []
    for dtw in (None, 3):
        naive.check(index.search(pattern, k=100, dtw=dtw), rows, pattern, k=100, dtw=dtw)


def test_a_band_pass_goes_on_where_it_stopped(stored, data):
    index, values = lumberyard.open(stored / "filtered"), data["unfiltered"]
    index.append({"a": values[400:]})
    sections = butter(4, (2, 15), "bandpass", fs=100, output="sos")
    expected, _ = sosfilt(sections, values, zi=sosfilt_zi(sections) * values[0])
    np.testing.assert_allclose(index.read("a"), expected, atol=1e-9)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.posix
def test_a_genome(stored, data, exact):
    bases = "".join(data["bases"])
    (match,) = genome.Genome(stored / "genome").search(bases[3200:3400] + bases[3401:3600], exact=exact)
    assert (match.target, match.start, match.end, match.strand, match.edits) == ("second", 200, 600, "+", 1)
    assert lumberyard.check(stored / "genome") == []


def test_shapes(stored, data):
    first, second = shapes.ShapeIndex(stored / "shapes").search(data["image"])
    assert (first.name, second.name) == ("wedge", "bar")
    assert first.distance < 1e-3 and abs(first.angle) < 0.1
