"""The packed array, the gapped array and the learned hash map against a dict."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from key_sets import EDGES, SHAPES, layout, near

from lumberyard.errors import InputError
from lumberyard.learned.arrays.gapped import GappedArray
from lumberyard.learned.arrays.packed import PackedArray
from lumberyard.learned.hashmap.map import LearnedHashMap

TABLES = {"packed": PackedArray, "gapped": GappedArray, "gapless": partial(GappedArray, scale=1)}
HASHES = [{}, {"learned": False}, {"learned": True}, {"learned": True, "keys_per_slot": 3, "keys_per_piece": 1}]


def add(expected, keys, values):
    was_new = []
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        was_new.append(key not in expected)
        expected.setdefault(key, value)
    return was_new


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", TABLES)
def test_any_history(kind, shape, random, tmp_path, monkeypatch):
    monkeypatch.setattr("lumberyard.learned.arrays.directory._MAX_RECENT", 30)
    keys, expected = SHAPES[shape](random, random.choice([0, 1, 500])), {}
    table = TABLES[kind](keys, np.arange(len(keys)))
    add(expected, keys, np.arange(len(keys)))
    for step in range(12):
        keys = np.tile(SHAPES[shape](random, random.choice([0, 1, 40, 700])), 2)
        values = random.integers(10**6, size=len(keys))
        assert table.insert(keys, values).tolist() == add(expected, keys, values)
        for queries in (*near(random, keys), *EDGES):
            assert table.get(queries, -1).tolist() == [expected.get(key, -1) for key in queries.tolist()]
            doomed = random.choice(queries, len(queries) // 3)
            assert table.delete(doomed).tolist() == [expected.pop(key, None) is not None for key in doomed.tolist()]
        ends = [*keys[:4].tolist(), -np.inf, 0.5, 2**63, np.inf]
        low, high = (ends[number] for number in random.integers(len(ends), size=2))
        assert table.range(low, high)[0].tolist() == sorted(key for key in expected if low <= key <= high)
        if step == 4:
            table.train() if kind == "packed" else table.rescale(3)
        if step == 8:
            table.save(tmp_path / "table")
            table = type(table).load(tmp_path / "table")
        assert len(table) == len(expected)
    assert list(zip(*(each.tolist() for each in table.range()), strict=True)) == sorted(expected.items())


@pytest.mark.parametrize("kind", TABLES)
def test_runs_of_keys_without_values(kind):
    table = TABLES[kind]([0])
    for start in range(1, 3000, 250):
        assert table.insert(np.arange(start, start + 250)).all()
        assert table.insert(-np.arange(start, start + 250)).all()
    assert table.range()[0].tolist() == list(range(-3000, 3001))
    assert len(set(table.select(np.arange(-3000, 3001)).tolist()) - {-1}) == 6001


def test_small_batches_into_a_large_gapped_array(random):
    """Here new borders wait beside the settled ones for many batches."""
    expected = set(range(0, 2_000_000, 100))
    table = GappedArray(sorted(expected), scale=1)
    for step in range(60):
        ends = np.arange(10 * step, 10 * step + 10)
        keys = np.concatenate([-1 - ends, 2_000_000 + ends, random.integers(50_000, size=20)])
        table.insert(keys)
        expected |= set(keys.tolist())
        assert (table.select(list(expected)) >= 0).all()
        low, high = np.sort(random.choice(keys, 2))
        assert table.range(low, high)[0].tolist() == sorted(key for key in expected if low <= key <= high)
    assert len(table) == len(expected)


def test_the_stored_forms_are_fixed():
    items, whole, real = {"keys": ("int64", 1), "values": ("float64", 1)}, ("int64", 0), ("float64", 0)
    model = {"measure": whole, "ends": ("int64", 1), "knots": ("uint32", 1), "experts": whole}
    settings = {"keys_per_slot": real, "keys_per_piece": whole, "learned": ("bool", 0)}
    assert layout(PackedArray([1], [0.5])) == items | model
    assert layout(GappedArray([1], [0.5])) == items | {"scale": real}
    assert layout(LearnedHashMap([1], [0.5])) == items | settings


def test_rescaling_gives_room_back():
    table = GappedArray(np.arange(10_000), np.ones((10_000, 3)))
    before = table.nbytes
    table.delete(np.arange(9000))
    table.rescale(2)
    assert table.nbytes < before / 9
    assert table.get([9000, 0], 0).tolist() == [[1, 1, 1], [0, 0, 0]]


@pytest.mark.parametrize("kind", TABLES)
def test_mistakes_change_nothing(kind):
    table = TABLES[kind]([1, 2], np.array([10, 20], np.uint8))
    for keys, values in [([3, 3.5], [1, 1]), ([np.nan], [1]), ([3], None), ([3], [1, 2]), ([3], [256]), ([3], [0.5])]:
        with pytest.raises(InputError):
            table.insert(keys, values)
    for mistake in (lambda: table.get([3]), lambda: table.get([3], -1), lambda: GappedArray([1], scale=0.5)):
        with pytest.raises(InputError):
            mistake()
    assert [each.tolist() for each in table.range()] == [[1, 2], [10, 20]]


@pytest.mark.parametrize("shape", SHAPES)
def test_hash_map(shape, random):
    for count, options in product((0, 1, 33, 3000), HASHES):
        keys, expected = SHAPES[shape](random, count), {}
        add(expected, keys, np.arange(count))
        hashed = LearnedHashMap.from_arrays(LearnedHashMap(keys, **options).to_arrays())
        for queries in (keys, *near(random, keys), *EDGES):
            assert hashed.get(queries, -1).tolist() == [expected.get(key, -1) for key in queries.tolist()]


@pytest.mark.parametrize("options", HASHES)
def test_hash_map_of_strings(options, random, tmp_path):
    keys = [f"{'sensor number ' * (number % 2)}{number}" for number in random.permutation(2000)[:1000]]
    LearnedHashMap([*keys, *keys], **options).save(tmp_path / "map")
    hashed = LearnedHashMap.load(tmp_path / "map")
    assert hashed.get(keys).tolist() == list(range(1000))
    assert not hashed.contains(["", "~", *(key + "\0" for key in keys)]).any()


def test_evenly_spaced_keys_never_conflict():
    assert LearnedHashMap(np.arange(0, 70_000, 7)).conflicts == 0


@pytest.mark.parametrize("step", [1, 60, 2**20, 2**32, 2**45, 1.0, 0.001])
def test_the_random_hash_is_as_good_as_chance_on_regular_keys(step):
    assert LearnedHashMap(np.arange(50_000) * step, learned=False).conflicts < 0.38 * 50_000  # chance gives 1 / e


def test_a_model_that_conflicts_more_than_chance_is_dropped():
    hashed = LearnedHashMap([first + step for first in range(0, 10**9, 10**6) for step in range(10)])
    assert not hashed.is_learned
    assert hashed.conflicts < 0.39 * len(hashed)


def test_values_never_change_silently():
    for stored, new in [(np.float64([1]), [2**60 + 1]), (np.float32([1]), [1e300])]:
        with pytest.raises(InputError, match="cannot hold"):
            GappedArray([0], stored).insert([1], new)
    with pytest.raises(InputError, match="default"):
        LearnedHashMap([1], [2]).get([1, 2], default="a")
