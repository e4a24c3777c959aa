"""While page faults read the disk, a folder's searches ask for pages before they touch them."""

import itertools
from collections import defaultdict

import naive
import numpy as np
import pytest
import signals

import lumberyard
from lumberyard import DamagedIndexError
from lumberyard.store import Traffic
from lumberyard.store.folder import mapped


@pytest.fixture
def asked(monkeypatch):
    """Count every file as large, and record the numbers of the pages that are read ahead, by kind of blob."""
    pages_by_kind = defaultdict(set)
    read_ahead = mapped.MappedPages.read_ahead

    def recording(pages, numbers):
        pages_by_kind[pages.blob.key.split("-")[0]].update(numbers.tolist())
        read_ahead(pages, numbers)

    monkeypatch.setattr(mapped, "_LARGE", 0)
    monkeypatch.setattr(mapped.MappedPages, "read_ahead", recording)
    return pages_by_kind


def with_faults(monkeypatch, counts):
    monkeypatch.setattr(mapped.system, "disk_faults", counts.__next__)
    monkeypatch.setattr(mapped, "_DISK", mapped._DiskWatch())


@pytest.fixture
def walk(tmp_path, random):
    values = signals.walk(random, 300_000)
    lumberyard.build(tmp_path, {"walk": values}, [64]).close()
    return values


def test_a_search_from_disk_asks_for_all_the_leaves_that_it_verifies(tmp_path, random, monkeypatch, walk, asked):
    with_faults(monkeypatch, itertools.count())
    pattern = signals.walk(random, 64)
    with lumberyard.open(tmp_path) as index:
        naive.check(index.search(pattern, k=5), {0: walk}, pattern, k=5)
        (segment,) = index.snapshot.segments
        verified = set(np.flatnonzero(segment.tree_for(64).pages.ready).tolist())
    assert len(verified) > 1
    assert verified <= asked["tree64"]


def test_candidates_on_disk_are_asked_for_together(tmp_path, monkeypatch, walk, asked):
    with_faults(monkeypatch, itertools.count())
    with lumberyard.open(tmp_path) as index:
        (segment,) = index.snapshot.segments
        starts = np.array([5, 9]) * segment.column.per_page - 1
        segment.column.require_each(starts, 64, Traffic())
    assert asked["samples"] == {4, 5, 8, 9}


def test_a_search_from_memory_asks_only_for_the_directory(tmp_path, random, monkeypatch, walk, asked):
    with_faults(monkeypatch, itertools.repeat(7))
    with lumberyard.open(tmp_path) as index:
        assert index.search(signals.walk(random, 64), k=5).stats.leaves > 1
    assert len(asked["tree64"]) == 1


def test_the_disk_counts_as_busy_only_for_a_while(monkeypatch):
    with_faults(monkeypatch, iter([3, 3, 4, 4, 4]))
    assert [mapped._DISK.is_busy() for _ in range(3)] == [False, True, True]
    later = mapped.time.monotonic() + mapped._BUSY_SECONDS
    monkeypatch.setattr(mapped.time, "monotonic", lambda: later)
    assert not mapped._DISK.is_busy()


@pytest.mark.parametrize("kind", ["tree64", "samples"])
def test_damage_is_noticed_in_pages_that_were_read_ahead(tmp_path, monkeypatch, walk, asked, kind):
    with_faults(monkeypatch, itertools.count())
    (path,) = tmp_path.glob(f"{kind}-*")
    content = np.fromfile(path, np.uint8)
    content[: len(content) // 2 : 64] ^= 1
    content.tofile(path)
    with lumberyard.open(tmp_path) as index, pytest.raises(DamagedIndexError, match="checksum"):
        index.search(np.random.default_rng(0).standard_normal(64), k=100)
