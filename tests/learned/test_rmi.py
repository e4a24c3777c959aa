"""The RMI against `bisect` on Python's own numbers and strings, whose comparisons never round."""

import gzip
import math
import sys
from bisect import bisect_left, bisect_right

import numba
import numpy as np
import pytest
from key_sets import EDGES, SHAPES, layout, near

from lumberyard.errors import InputError, MissingExtraError
from lumberyard.learned.numeric_keys import ordinal_of
from lumberyard.learned.rmi import RMI
from lumberyard.learned.rmi.experts import predict
from lumberyard.learned.rmi.root import cdf_at, piece_of


def check(rmi, keys, queries):
    keys, asked = (each.tolist() if isinstance(each, np.ndarray) else each for each in (keys, queries))
    lefts = [bisect_left(keys, query) if query == query else len(keys) for query in asked]
    rights = [bisect_right(keys, query) for query in asked]
    assert rmi.searchsorted(queries).tolist() == lefts
    assert rmi.searchsorted(queries, "right").tolist() == rights
    assert rmi.lookup(queries).tolist() == [a if a < b else -1 for a, b in zip(lefts, rights, strict=True)]


@pytest.mark.parametrize("shape", SHAPES)
def test_any_keys_and_any_queries(shape, random):
    for count in (0, 1, 2, 15, 16, 17, 300, 5000):
        keys = np.sort(SHAPES[shape](random, count))
        for options in ({}, {"experts": 1, "pieces": 1}, {"experts": 2000, "pieces": 7}):
            rmi = RMI(keys, **options)
            for queries in (*near(random, keys), *EDGES):
                check(rmi, keys, queries)


@numba.njit
def guess_and_error(bits, axis, stretch, knots, experts):
    place = piece_of(ordinal_of(bits, axis[0]), axis, stretch, knots)
    return predict(cdf_at(place, knots) * len(experts), experts)


@pytest.mark.parametrize("shape", SHAPES)
def test_no_guess_is_further_off_than_its_error(shape, random):
    keys = np.sort(SHAPES[shape](random, 3000))
    rmi, queries = RMI(keys), near(random, keys)[0]
    for bits, position in zip(queries.view(np.int64), np.searchsorted(keys, queries), strict=True):
        guess, error = guess_and_error(bits, *rmi._root, rmi._experts)
        assert abs(position - guess) <= error <= rmi.max_error <= len(keys) // 2


@pytest.mark.parametrize("shape", ["lognormal", "clusters", "equal"])
def test_a_network_root_loads_without_its_trainer(shape, random, tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    keys = np.sort(SHAPES[shape](random, 4000))
    RMI(keys, hidden=(8, 8), experts=50).save(tmp_path / "rmi")
    monkeypatch.setitem(sys.modules, "sklearn.neural_network", None)
    check(RMI.load(tmp_path / "rmi"), keys, near(random, keys)[0])
    with pytest.raises(MissingExtraError, match="learned"):
        RMI(keys, hidden=[4])


@pytest.mark.parametrize("shape", SHAPES)
def test_any_root_gives_right_answers(shape, random):
    keys, others = (np.sort(SHAPES[shape](random, count)) for count in (2000, 40))
    check(RMI(others).refitted(keys), keys, near(random, keys)[0])
    arrays = RMI(keys).to_arrays() | {"knots": np.sort(random.integers(2**32, size=9))}
    check(RMI.from_arrays(arrays), keys, near(random, keys)[0])


@pytest.mark.parametrize("shared", ["", "https://example.org/"])
def test_strings(shared, random, tmp_path):
    letters = ["\0", "a", "é", "\ud800", "\U0001f332", "longer than eight"]

    def words(count):
        return ["".join(letters[i] for i in random.integers(6, size=random.integers(5))) for _ in range(count)]

    for count in (0, 1, 5, 2000):
        keys = sorted(shared + word for word in words(count))
        RMI(keys).save(tmp_path / "rmi")
        check(RMI.load(tmp_path / "rmi"), keys, [*keys, *words(99), *(shared + x for x in words(99)), shared[:-1]])
    check(RMI([b"", b"\xff", b"\xff" * 9]), [b"", b"\xff", b"\xff" * 9], [b"\xff" * n for n in range(11)])
    assert RMI(np.array(["a", "b"])).lookup("b") == 1


def test_str_and_bytes_are_one_kind_of_key():
    words = ["", "a", "é", "é\0", "\ud83c", "\udf32", "\U0001f332"]  # side by side, the two surrogates make no pair
    encoded = [word.encode(errors="surrogatepass") for word in words]
    for keys in (words, encoded, words[:3] + encoded[3:]):
        for queries in (words, encoded, tuple(words), np.array(words, object)):
            assert RMI(keys).lookup(queries).tolist() == list(range(7))
        assert RMI(keys).lookup(["", "", "é", "", "é", ""]).tolist() == [0, 0, 2, 0, 2, 0]


def test_the_stored_form_is_fixed():
    model = {"measure": ("int64", 0), "knots": ("uint32", 1), "experts": ("int64", 0)}
    assert layout(RMI([0.5, 2])) == model | {"keys": ("float64", 1), "ends": ("float64", 1)}
    assert layout(RMI(["a"])) == model | {"content": ("uint8", 1), "edges": ("int64", 1), "ends": ("int64", 1)}
    stored = {"keys": [0.5, 2, 2, 9], "measure": 2, "ends": [0.5, 9], "knots": [0, 2**32 - 1], "experts": 2}
    rmi = RMI.from_arrays({name: np.array(value) for name, value in stored.items()})
    assert rmi.lookup([2, 9, 3]).tolist() == [1, 3, -1]
    assert {name: array.tolist() for name, array in rmi.to_arrays().items()} == stored


def test_ranges_shapes_and_lists():
    rmi = RMI(np.array([1, 3, 3, 7, 2**63 + 1], np.uint64))
    assert rmi.range(3, 7) == (1, 4)
    assert [each.tolist() for each in rmi.range([-1, 2.5, 8], 3)] == [[0, 1, 4], [3, 3, 4]]
    assert rmi.lookup([[1, 2], [2**63 + 1, 2**63]]).tolist() == [[0, -1], [4, -1]]
    assert rmi.lookup(np.arange(8, dtype=">u8")[::-2]).tolist() == [3, -1, 1, 0]
    assert rmi.lookup(np.float32(7)) == 3
    assert rmi.lookup([]).tolist() == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: RMI([2, 1]), "Sort"),
        (lambda: RMI(["b", "a"]), "Sort"),
        (lambda: RMI([1, math.nan]), "NaN"),
        (lambda: RMI([[1, 2]]), "flat"),
        (lambda: RMI([1j]), "complex"),
        (lambda: RMI([1], experts=0), "experts"),
        (lambda: RMI([1], seed=-1), "seed"),
        (lambda: RMI([1], hidden=8), "widths"),
        (lambda: RMI([1]).lookup(["a"]), "integers or floats"),
        (lambda: RMI(["a"]).lookup([1]), "strings"),
        (lambda: RMI([1]).lookup([-1, 2**63 + 1]), "exactly"),
        (lambda: RMI([1]).searchsorted(1, "middle"), "side"),
        (lambda: RMI([1]).range(0, math.nan), "NaN"),
        (lambda: RMI([1]).refitted([1.5]), "float64"),
        (lambda: RMI.from_arrays(RMI([1]).to_arrays() | {"knots": np.array([2, 1])}), "order"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_the_model_is_small_and_close(random):
    keys = np.sort(random.lognormal(0, 2, 300_000))
    rmi = RMI(keys)
    assert rmi.nbytes < 0.02 * keys.nbytes
    assert rmi.max_error < 200


def test_real_keys(shared_data):
    for path in (shared_data / "keys").glob("*.npy"):
        keys = np.load(path)
        assert (RMI(keys).lookup(keys) == np.searchsorted(keys, keys)).all()
    words = gzip.decompress((shared_data / "keys" / "place_names.txt.gz").read_bytes()).decode().splitlines()
    assert (RMI(words).lookup(words) == np.arange(len(words))).all()
