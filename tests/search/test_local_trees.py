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


@pytest.mark.parametrize("options", OPTIONS)
def test_a_batch_of_whole_series(build, random, options):
    rows = random.standard_normal((2020, 100)).cumsum(axis=1)
    index = build(rows[20:], whole=True, store_type=FolderStore, **TINY)
    answers = index.search_many(rows[:20], **options)
    assert all(answer.stats.engine.startswith("tree") for answer in answers)
    for pattern, answer in zip(rows[:3], answers, strict=False):
        distances = np.array(
            [naive.profile(row, pattern, None, options.get("normalize", True))[0][0] for row in rows[20:]]
        )
        within = np.sum(distances <= np.sqrt(200 * (1 - options.get("min_correlation", -np.inf))))
        assert answer.ids.tolist() == distances.argsort()[: options.get("k", within if options else 10)].tolist()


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
