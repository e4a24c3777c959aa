"""The learned Bloom filter never misses a key, keeps its rate, and is never larger than a plain one."""

import gzip
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from key_sets import layout

from lumberyard.errors import InputError, MissingExtraError
from lumberyard.learned.bloom import LearnedBloom
from lumberyard.learned.bloom.keys import Keys
from lumberyard.learned.bloom.scorer import Scorer
from lumberyard.learned.network import Network


def textbook_bytes(count, fpr=0.01):
    return count * -math.log(fpr) / math.log(2) ** 2 / 8


def walks(random, count, reach):
    """Rows of 3-bit symbols, each within `reach` of the one before."""
    return (random.integers(-reach, reach + 1, (count, 16)).cumsum(axis=1) % 8).astype(np.uint8)


def absent(candidates, keys):
    known = set(map(bytes, keys))
    return candidates[[bytes(row) not in known for row in candidates]]


@pytest.fixture(scope="module")
def rows():
    """Keys, non-keys and more non-keys, which a model can partly tell apart."""
    random = np.random.default_rng(0)
    keys = walks(random, 20_000, 1)
    others = np.concatenate([walks(random, 57_000, 2), walks(random, 3_000, 1)])
    return keys, *np.array_split(absent(random.permutation(others), keys), 2)


@pytest.fixture(scope="module", params=["partitioned", "hashed", "plain"])
def bloom(request, rows):
    bloom = LearnedBloom(*rows[:2], method=request.param, model_bytes=500)
    assert bloom.method == request.param
    return bloom


def test_every_key_is_found_and_the_rate_holds(bloom, rows):
    keys, _, tests = rows
    assert bloom.contains(keys).all()
    assert 0.005 < bloom.contains(tests).mean() < 0.0125
    assert len(bloom) == len(set(map(bytes, keys)))
    assert bloom.nbytes < textbook_bytes(len(bloom)) * (1.02 if bloom.method == "plain" else 0.7)


def test_nbytes_counts_all_that_is_saved(bloom):
    assert 0 <= sum(array.nbytes for array in bloom.to_arrays().values()) - bloom.nbytes <= 32


@pytest.mark.parametrize("fpr", [0.3, 0.05, 0.002])
def test_other_rates(rows, fpr):
    keys, non_keys, tests = rows
    bloom = LearnedBloom(keys, non_keys, fpr, model_bytes=300)
    assert bloom.contains(keys).all()
    assert bloom.contains(tests).mean() < 1.1 * fpr + 0.001


@pytest.mark.parametrize("count", [1, 7, 300, 20_000])
def test_a_useless_model_is_dropped(random, count):
    numbers = random.choice(2**62, count + 40_000, replace=False)
    bloom = LearnedBloom(numbers[:count], numbers[count:-20_000])
    assert (bloom.method, bloom.model_nbytes) == ("plain", 0)
    assert bloom.nbytes <= textbook_bytes(count) * 1.002 + 10
    assert bloom.contains(numbers[:count]).all()
    assert count < 300 or bloom.contains(numbers[-20_000:]).mean() < 0.015


def test_queries_unlike_the_non_keys_can_be_guarded_against(random, rows):
    keys, non_keys, _ = rows
    lookalikes, more = np.array_split(absent(walks(random, 20_000, 1), keys), 2)
    easy = walks(random, 20_000, 3)

    def rate(**settings):
        return LearnedBloom(keys, easy, model_bytes=500, **settings).contains(lookalikes).mean()

    assert rate() > 0.5
    assert rate(worst_fpr=0.05) < 0.06
    assert rate(worst_fpr=0.05, method="hashed") < 0.06
    assert rate(held_out=more) < 0.015
    assert LearnedBloom(keys, np.concatenate([keys, non_keys]), model_bytes=500).method == "partitioned"


def test_text_of_any_length_and_script():
    keys = ["", "\0", "a\0", "Zürich", "東京", "\ud800", "x" * 5000, *(f"key-{number}" for number in range(5000))]
    bloom = LearnedBloom(iter(keys), {f"other/{number}" for number in range(5000)})
    assert bloom.method == "partitioned"
    assert bloom.contains(keys).all()
    assert bloom.contains(np.array(keys[3:5])).all()
    assert "Zürich".encode() in bloom
    assert "other/12345" not in bloom


def test_equal_values_are_one_key_whatever_their_type(rows):
    bloom = LearnedBloom([-(2**63), -1, 5, 2**63 + 1], fpr=1e-9)
    assert all(bloom.contains(np.array([5], dtype)) for dtype in ("u1", "i2", ">i4", "u8", object))
    assert bloom.contains(np.array([-1, 6], np.int8)).tolist() == [True, False]
    assert np.uint64(2**63 + 1) in bloom
    keys = rows[0][:100]
    bloom = LearnedBloom(keys)
    assert all(bloom.contains(same).all() for same in (keys.tolist(), np.asfortranarray(keys, int), keys[::-2]))


def test_nothing_is_in_an_empty_filter_and_nothing_may_be_asked(bloom):
    assert LearnedBloom([], ["a"]).contains([1, 2]).tolist() == [False, False]
    assert bloom.contains([]).shape == bloom.contains(np.empty((0, 16), np.uint8)).shape == (0,)


def test_keys_that_share_a_hash_are_both_kept():
    keys = Keys.of(["ab", "ab", "ac"])
    vars(keys)["hashes"] = np.zeros(3, np.uint64)
    assert len(keys.distinct()) == 2


def test_hashes_scores_and_bits_are_those_of_python_integers(random):
    """Saved filters depend on these very formulas."""
    odd = 0x9E3779B97F4A7C15

    def stir(state):
        state = state * odd % 2**64
        return state ^ state >> 32

    def naive_hash(key):
        state = stir(len(key) + 1)
        for byte in key:
            state = stir(state ^ byte)
        return stir(stir(state))

    def naive_score(key, is_row):
        symbols, score = [256, *key[:96], 256], 0
        for first in range(len(symbols) - 1):
            state = 512 * (first + 1 if is_row else 1)
            for symbol in symbols[first : first + 5]:
                state = stir(state + symbol)
                score += weights[(state * odd % 2**64 >> 32) * len(weights) >> 32]
        return score

    scorer = Scorer(random.integers(256, size=99, dtype=np.uint8), random.integers(-127, 128, 16, dtype=np.int8))
    weights = [int(scorer.levels[code]) for pair in scorer.codes for code in (pair % 16, pair // 16)]
    for is_row, keys in enumerate([[random.bytes(length) for length in range(120)], walks(random, 50, 2)]):
        assert Keys.of(keys).hashes.tolist() == [naive_hash(bytes(key)) for key in keys]
        assert scorer(Keys.of(keys)).tolist() == [naive_score(bytes(key), is_row) for key in keys]

    spellings = {"é": "c3a9", -2: "fffffffffffffffe", 258: "0000000000000102", (-1, 7): "ff07"}
    for key, spelling in spellings.items():
        arrays = LearnedBloom([key], fpr=1e-9).to_arrays()
        size, probes = arrays["bands.stops"].item(), arrays["bands.probes"].item()
        key_hash = naive_hash(bytes.fromhex(spelling))
        bits = {(stir(stir(key_hash + probe * odd)) >> 32) * size >> 32 for probe in range(probes)}
        assert int.from_bytes(arrays["bands.bits"].tobytes(), "little") == sum(1 << bit for bit in bits)


def test_the_stored_form_is_fixed(bloom):
    whole, numbers, octets = ("int64", 0), ("int64", 1), ("uint8", 1)
    plain = {"format": whole, "kind": whole, "count": whole, "fpr": ("float64", 0)}
    plain |= {"bands.cuts": numbers, "bands.stops": numbers, "bands.probes": octets, "bands.bits": octets}
    partitioned = plain | {"scorer.codes": octets, "scorer.levels": ("int8", 1)}
    hashed = partitioned | {"bitmap.lowest": whole, "bitmap.bits": octets}
    assert layout(bloom) == {"plain": plain, "partitioned": partitioned, "hashed": hashed}[bloom.method]


def test_a_saved_filter_answers_alike(bloom, rows, tmp_path):
    bloom.save(tmp_path / "filter")
    loaded, asked = LearnedBloom.load(tmp_path / "filter"), np.concatenate(rows)
    assert np.array_equal(loaded.contains(asked), bloom.contains(asked))
    assert repr(loaded) == repr(bloom)


@pytest.mark.slow
def test_another_processor_without_the_extra_answers_alike(rows, tmp_path):
    bloom, asked = LearnedBloom(*rows[:2], model_bytes=500), np.concatenate(rows)
    bloom.save(tmp_path / "filter.npz")
    np.save(tmp_path / "asked.npy", asked)
    script = """
import sys, numpy
sys.modules["sklearn"] = None
from lumberyard.learned.bloom import LearnedBloom
numpy.save("found.npy", LearnedBloom.load("filter.npz").contains(numpy.load("asked.npy")))
"""
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | settings, check=True, timeout=120)
    assert np.array_equal(np.load(tmp_path / "found.npy"), bloom.contains(asked))


def test_training_without_the_extra_says_what_to_install(rows, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.linear_model", None)
    with pytest.raises(MissingExtraError, match="learned"):
        LearnedBloom(*rows[:2])


@pytest.mark.slow
def test_a_damaged_file_is_refused_or_harmless(tmp_path):
    path, keys = tmp_path / "filter.npz", list(range(50))
    LearnedBloom(keys).save(path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            assert LearnedBloom.load(path).contains(keys).all()
        except InputError as error:
            assert str(path) in str(error)


def test_wrong_files_are_refused(tmp_path):
    Network([np.ones((1, 1))], [np.ones(1)]).save(tmp_path / "network")
    np.savez(tmp_path / "arrays.npz", x=[1])
    np.savez(tmp_path / "pickle.npz", x=np.array([{}]))
    for name, message in {"network": "Network.load", "arrays.npz": "no saved", "pickle.npz": "no saved"}.items():
        with pytest.raises(InputError, match=message):
            LearnedBloom.load(tmp_path / name)
    with pytest.raises(InputError, match="Cannot read"):
        LearnedBloom.load(tmp_path / "missing")
    with pytest.raises(InputError, match="Cannot write"):
        LearnedBloom([1]).save(tmp_path / "missing" / "filter")


def test_arrays_that_do_not_fit_never_reach_a_kernel(bloom):
    for name in ("bands.bits", "bands.stops", "bands.probes"):
        arrays = bloom.to_arrays()
        with pytest.raises(ValueError):
            LearnedBloom.from_arrays(arrays | {name: arrays[name][:-1]})
    with pytest.raises(ValueError, match="format is 2"):
        LearnedBloom.from_arrays(arrays | {"format": np.array(2)})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: LearnedBloom("word"), "in a list"),
        (lambda: LearnedBloom([1.5]), "float64"),
        (lambda: LearnedBloom(["a", 1]), "one kind"),
        (lambda: LearnedBloom([[1], [1, 2]]), "length"),
        (lambda: LearnedBloom([[1, 256]]), "to 256"),
        (lambda: LearnedBloom([2**64]), "64 bits"),
        (lambda: LearnedBloom(["a"], [1]), "these are integers"),
        (lambda: LearnedBloom([[1, 2]]).contains([[1, 2, 3]]), "rows of 3"),
        (lambda: LearnedBloom([1], fpr=1), "0.01"),
        (lambda: LearnedBloom([1], fpr=math.nan), "0.01"),
        (lambda: LearnedBloom([1], worst_fpr=0.001), "worst_fpr"),
        (lambda: LearnedBloom([1], method="best"), "partitioned"),
        (lambda: LearnedBloom([1], model_bytes=0), "model_bytes"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_words_against_place_names_take_70_percent_less(shared_data):
    words, places = (
        set(gzip.decompress((shared_data / "keys" / name).read_bytes()).decode().lower().splitlines())
        for name in ("english_words.txt.gz", "place_names.txt.gz")
    )
    places = sorted(places - words)
    tests = places[::5]
    bloom = LearnedBloom(words, set(places) - set(tests), model_bytes=12_000)
    assert bloom.contains(words).all()
    assert bloom.contains(tests).mean() < 0.0115
    assert bloom.nbytes < 0.3 * textbook_bytes(len(words))
