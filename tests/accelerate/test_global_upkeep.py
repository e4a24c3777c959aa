"""The global index through appends, removals and other upkeep."""

import numpy as np
import pytest
import signals

import lumberyard
from lumberyard.accelerate import building, job
from lumberyard.global_index.numbering import Numbering, Shape, pack_starts, unpack_starts
from lumberyard.store.global_record import Level

WINDOW = 32


@pytest.fixture(autouse=True)
def _uncalibrated(monkeypatch):
    """Wide margins stand in for the calibration, which takes most of a small build's time."""
    levels = tuple(Level(k, 0.999, 6, 7, 7, 1) for k in (10, 100))
    monkeypatch.setattr(job, "calibrate", lambda snapshot: levels)


@pytest.fixture
def values(random):
    return signals.walk(random, 60_000)


@pytest.fixture
def index(tmp_path, values):
    index = lumberyard.build(tmp_path / "index", {"a": values[:40_000]}, [WINDOW], segment_samples=15_000)
    index.accelerate()
    return index


def best(index, pattern):
    matches = index.search(pattern, exact=False)
    return *matches[0][:3], matches.stats.engine


def tops(index):
    return [record.top for record in index.snapshot.manifest.global_runs]


def test_appends_are_found_at_once_and_added_by_a_small_run(index, values):
    (first,) = tops(index)
    index.append({"a": values[40_000:49_000]})
    for start in (39_990, 45_000):
        *match, engine = best(index, values[start : start + WINDOW])
        assert match == ["a", start, 0] and engine.startswith("global+")
    assert [verdict.entries for verdict in index.accelerate()] == [4997, 1126]
    assert tops(index)[0] == first
    for start in (100, 39_968, 39_969, 39_990, 49_000 - WINDOW):
        assert best(index, values[start : start + WINDOW]) == ("a", start, 0, "global")

    before = index.version
    index.accelerate()
    assert index.version == before
    index.append({"b": values[49_000:]})
    assert len(index.accelerate()) == 1 and tops(index) != [first]


def test_uncovered_segments_are_searched_as_the_stated_recall_needs(index, random):
    index.append({"b": signals.walk(random, 200_000)})
    for _ in range(20):
        pattern = signals.walk(random, WINDOW) + 2 * random.standard_normal(WINDOW)
        rough = index.search(pattern, exact=False)
        assert rough.expected_recall == 0.9 and list(rough) == list(index.search(pattern, recall=0.9))


def test_removed_samples_are_skipped_and_those_in_their_place_are_found(index, values):
    index.remove("a", since=30_000)
    assert best(index, values[35_000 : 35_000 + WINDOW])[2] > 0
    index.append({"a": values[50_000:]})
    for _ in range(2):
        assert best(index, values[55_000 : 55_000 + WINDOW])[:3] == ("a", 35_000, 0)
        assert best(index, values[200 : 200 + WINDOW])[:3] == ("a", 200, 0)
        index.compact()


def test_a_late_row_that_fills_a_hole_is_found(tmp_path, values):
    times = np.datetime64("2026-01-01", "s") + np.arange(20_000)
    kept = np.arange(20_000) != 7010
    np.savez(tmp_path / "all.npz", time=times[kept], a=values[:20_000][kept])
    np.savez(tmp_path / "late.npz", time=times[~kept], a=values[7010:7011])
    index = lumberyard.build(None, tmp_path / "all.npz", [WINDOW])
    index.accelerate()
    index.append(tmp_path / "late.npz")
    index.compact()
    assert best(index, values[7000 : 7000 + WINDOW])[1:3] == (7000, 0)


def test_it_survives_compact_and_copy_and_is_checked(index, values, tmp_path):
    index.remove("a", before=5000)
    before = tops(index)
    index.compact()
    assert tops(index) == before
    copy = lumberyard.copy(index, tmp_path / "copy")
    assert best(copy, values[9000 : 9000 + WINDOW]) == ("a", 9000, 0, "global")
    assert copy.check() == []
    (volume,) = (tmp_path / "copy").glob("volume*")
    with volume.open("r+b") as file:
        file.write(b"damage")
    assert "volume" in copy.check()[0]


@pytest.mark.parametrize("kind", ["volume", "top", "starts"])
def test_a_lost_file_of_it_is_repaired_by_dropping_it(run, values, tmp_path, kind):
    folder = tmp_path / "shelved"
    index = lumberyard.build(folder, values[:20_000], [WINDOW], segment_samples=700)
    before = {path.name for path in folder.glob("*.lumber")}
    index.accelerate()
    assert index.snapshot.segments.records.root
    index.close()
    next(folder.glob(f"{kind}-*")).unlink()
    with pytest.raises(lumberyard.DamagedIndexError, match=r"accelerate .* --drop"):
        lumberyard.open(folder)
    assert "no global index" in run("accelerate", folder, "--drop").stderr
    assert "global index" not in run("info", folder).stdout
    assert {path.name for path in folder.glob("*.lumber")} == before
    assert lumberyard.open(folder).check() == []


def test_a_run_is_built_anew_once_most_of_it_is_gone(index, values):
    index.remove("a", before=25_000)
    assert [verdict.entries for verdict in index.accelerate()] == [1872]
    index.append({"b": values[:100]})
    index.remove("a")
    assert tops(index) == []


def test_it_holds_when_the_longest_series_goes(index, values):
    index.append({f"short{number}": values[40_000:][number * 2000 :][:2000] for number in range(10)})
    index.accelerate()
    index.remove("a")
    index.compact()
    assert best(index, values[46_100 : 46_100 + WINDOW])[:3] == ("short3", 100, 0)


@pytest.mark.parametrize(
    "drop", [lambda index: index.drop_accelerators(), lambda index: index.change_windows([], [32])]
)
def test_its_files_go_with_it(index, tmp_path, drop):
    index.change_windows([20])
    drop(index)
    assert {path.name.partition("-")[0] for path in (tmp_path / "index").iterdir()}.isdisjoint(
        {"top", "volume", "starts"}
    )
    assert 20 in {verdict.window for verdict in index.accelerate()}


def test_what_writers_replace_during_a_build_is_not_covered(index, values, tmp_path):
    index.drop_accelerators()
    other = lumberyard.open(tmp_path / "index")
    steps = []

    def meanwhile(done):
        if not steps:
            other.remove("a", since=35_000)
            other.append({"a": values[50_000:52_000]})
        steps.append(done)

    index.accelerate(meanwhile)
    assert steps == sorted(steps) and steps[-1] == pytest.approx(1)
    assert best(index, values[51_000 : 51_000 + WINDOW])[:3] == ("a", 36_000, 0)
    assert "global" in best(index, values[200 : 200 + WINDOW])[3]


def test_many_chunks_volumes_and_a_heavy_region_hold_every_entry_once(monkeypatch, tmp_path, values):
    for module in (building, job):
        monkeypatch.setattr(module, "CHUNK_ENTRIES", 700)
    monkeypatch.setattr(building, "_VOLUME_ENTRIES", 2000)
    data = {"a": values[:30_000], "same": np.tile(values[:8], 3000), "flat": np.zeros(999)}
    index = lumberyard.build(tmp_path / "index", data, [WINDOW])
    index.accelerate()
    (run,) = index.snapshot.global_runs
    top = run.top
    for pages, numbers in top.lacking_directories(top.filled_regions):
        pages.require(numbers, lumberyard.store.Traffic())
    top.read_directories(top.filled_regions)
    numbers = np.concatenate([top.entries_in(slot) for slot in np.flatnonzero(top.leaf_sizes)])
    assert len(top.volumes) > 2 and top.leaf_sizes.max() <= building.Design().leaf_entries
    assert np.array_equal(np.sort(numbers), np.arange(3747 + 2997))
    assert best(index, values[777 : 777 + WINDOW]) == ("a", 777, 0, "global")


@pytest.mark.parametrize("window", [4, 13, 64])
def test_each_window_has_an_entry_inside_it(random, window):
    shape = Shape(window, whole=False)
    starts = np.sort(random.choice(2000, 20, replace=False)).reshape(-1, 2)
    assert np.array_equal(unpack_starts(pack_starts(starts, 512), 512), starts)
    numbering = Numbering(starts, shape)
    for first, stop in starts:
        for start in range(first, stop):
            ((number, after),) = numbering.entries_of(np.array([[start, start + 1]]))
            (offset,) = numbering.offsets_of(np.array([number]))
            assert after == number + 1 and start <= offset <= start + window - shape.entry_spec.length
