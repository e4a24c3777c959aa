"""The kernel that searches a folder's tree from end to end: alone, in teams, and on pages that it must verify."""

import time

import naive
import numpy as np
import pytest
import signals
from helpers import TINY

import lumberyard
from lumberyard import DamagedIndexError
from lumberyard.search.engines.tree import cursor
from lumberyard.snapshot import checks
from lumberyard.store import FolderStore

OPTIONS = [{}, {"k": 1}, {"k": 40, "exclusion": 3}, {"min_correlation": 0.9}, {"k": 5, "normalize": False}]


@pytest.fixture(params=["alone", "team"])
def threads(request, monkeypatch):
    monkeypatch.setattr(cursor, "free_cores", lambda: 3 if request.param == "team" else 1)
    monkeypatch.setattr(cursor, "_WORK_PER_THREAD", 1)


@pytest.mark.parametrize("kind", signals.KINDS)
def test_windows(build, random, threads, kind):
    data = {"a": kind(random, 9000), "b": kind(random, 3000)}
    index = build(data, [40], store_type=FolderStore, segment_samples=int(random.choice([7000, 1 << 20])), **TINY)
    for options in OPTIONS[: -1 if kind is signals.extreme_scales else None]:
        pattern = signals.pattern_for(random, data["a"], int(random.integers(40, 46)))
        naive.check(index.search(pattern, **options), dict(enumerate(data.values())), pattern, **options)


@pytest.mark.parametrize("kind", signals.KINDS)
def test_a_batch_of_whole_series(build, random, kind):
    rows = kind(random, 400 * 90).reshape(-1, 90)
    index = build(rows, whole=True, store_type=FolderStore, segment_samples=int(random.choice([1500, 1 << 20])), **TINY)
    patterns = [np.zeros(90), *(signals.pattern_for(random, rows.ravel(), 90) for _ in range(40))]
    for options in ({}, {"k": 1}, {"k": 30, "min_correlation": 0.8}, {"k": 3, "amplitude": (1, 1e9)}):
        answers = index.search_many(patterns, **options)
        for pattern, answer in zip(patterns[::7], answers[::7], strict=True):
            assert list(answer) == list(index.search(pattern, **options))
        naive.check(answers[-1], dict(enumerate(rows)), patterns[-1], **options)


def test_a_batch_shares_its_leaves_and_notices_their_damage(build, random, tmp_path, monkeypatch):
    rows = random.standard_normal((3000, 64)).cumsum(axis=1)
    index = build(rows, whole=True, store_type=FolderStore, leaf_entries=40)
    with monkeypatch.context() as patch:
        patch.delattr(cursor.TreeCursor, "seed")
        assert [answer.ids[0] for answer in index.search_many(rows[:64])] == list(range(64))
    for path in (*(tmp_path / "index0").glob("samples*"), *(tmp_path / "index0").glob("tree*")):
        sound = path.read_bytes()
        path.write_bytes(sound[:600] + b"rubbish!" + sound[608:])
        with pytest.raises(DamagedIndexError, match=path.name):
            lumberyard.open(tmp_path / "index0").search_many(rows[::20])
        path.write_bytes(sound)


def test_the_usual_search_needs_no_visit_from_python(build, random, threads, monkeypatch):
    values = signals.walk(random, 60_000)
    index = build(values[100:], [64], store_type=FolderStore, leaf_entries=40)
    monkeypatch.delattr(cursor.TreeCursor, "_visit")
    stats = index.search(values[:64]).stats
    assert stats.engine == "tree"
    assert stats.leaves > 16 and stats.bytes_fetched > 0


@pytest.mark.parametrize("blob", ["samples", "tree"])
def test_damage_to_the_best_match_is_noticed(build, random, tmp_path, threads, blob):
    values = signals.walk(random, 60_000)
    index = build(values, [64], store_type=FolderStore)
    (segment,) = index.snapshot.segments
    tree = segment.trees[64]
    leaves = tree.leaf_pages
    (leaf,) = [leaf for leaf in range(len(leaves.sizes)) if 30_000 in tree.leaf(leaf, lumberyard.store.Traffic())[0]]
    (path,) = (tmp_path / "index0").glob(f"{blob}*")
    with path.open("r+b") as file:
        file.seek(8 * 30_010 if blob == "samples" else leaves.offsets[leaf] + 600)
        file.write(b"rubbish!")
    with pytest.raises(DamagedIndexError, match=path.name):
        lumberyard.open(tmp_path / "index0").search(values[30_000:30_064])


def test_the_rest_of_a_blob_in_use_is_verified_in_the_background_up_to_any_damage(build, random, tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "_BYTES_A_TASK", 1 << 16)
    values = signals.walk(random, 60_000)
    build(values, [64], store_type=FolderStore)
    (path,) = (tmp_path / "index0").glob("samples*")
    with path.open("r+b") as file:
        file.seek(20 << 14)
        file.write(b"rubbish!")
    index = lumberyard.open(tmp_path / "index0")
    (segment,) = index.snapshot.segments
    segment.column.require_each(np.array([0, 5000]), 64, lumberyard.store.Traffic())
    deadline = time.monotonic() + 30
    while not segment.column.pages.ready[:20].all() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert np.flatnonzero(segment.column.pages.ready).tolist() == list(range(20))
    with pytest.raises(DamagedIndexError, match="page 20"):
        index.read("series")


@pytest.mark.parametrize("options", [{}, {"time_budget": 1000}], ids=["kernel", "cursor"])
def test_a_seed_whose_candidates_crowd_into_a_few_places_is_widened(build, random, monkeypatch, options):
    monkeypatch.setattr(cursor, "_SCAN_START_COST", 20_000)  # as in a large index
    values = signals.walk(random, 40_000)
    for start in range(0, 39_000, 3000):  # copies of a slow wave, of which many alignments fit
        values[start : start + 900] = np.sin(np.arange(900) / 150) * 99 + random.standard_normal(900) * start / 3000
    pattern = np.sin(np.arange(200, 712) / 150)
    answer = build(values, [512], store_type=FolderStore, leaf_entries=32).search(pattern, **options)
    assert answer.stats.engine == "tree"
    naive.check(answer, {0: values}, pattern)


def test_a_pattern_far_from_all_whole_series_needs_no_scan(build, random):
    rows = random.standard_normal((8000, 8)).repeat(16, axis=1)  # their codes leave no residual
    pattern = rows[0] / rows[0].std() + 2.7 * (-1) ** np.arange(128)
    answer = build(rows, whole=True, store_type=FolderStore, leaf_entries=40).search(pattern)
    assert answer.stats.engine == "tree" and answer.correlations[-1] < 0.39
    naive.check(answer, dict(enumerate(rows)), pattern)
