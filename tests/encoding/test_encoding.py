import naive
import numpy as np
import pytest
import signals
from scipy.stats import norm

from lumberyard import InputError
from lumberyard.encoding import Word, breakpoints, isax, paa, sax, znormalize


@pytest.mark.parametrize("kind", signals.KINDS)
def test_znormalize(random, kind):
    rows = kind(random, 6000).reshape(3, 50, 40)
    np.testing.assert_allclose(znormalize(rows).reshape(-1, 40), naive.znormalize(rows.reshape(-1, 40)), atol=1e-12)


def test_paa():
    assert paa([1, 3, 5, 9], 2).tolist() == [2, 7]
    assert paa([[1, 3, 5, 9, 10], [0, 0, 3, 3, 3]], 2).tolist() == [[2, 8], [0, 3]]


@pytest.mark.parametrize("cardinality", [2, 3, 10, 256])
def test_breakpoints_are_gaussian_quantiles(cardinality):
    np.testing.assert_allclose(breakpoints(cardinality), norm.ppf(np.arange(1, cardinality) / cardinality), atol=1e-12)


def test_sax():
    assert sax(np.arange(16), 4, 4).tolist() == [0, 1, 2, 3]
    assert sax([[5, 5, 5, 5], [9, 9, 0, 0]], 2, 3).tolist() == [[1, 1], [2, 0]]


def test_fewer_bits_give_the_lower_cardinalitys_word(random):
    rows = signals.walk(random, 5000).reshape(-1, 50)
    for cardinality in (1, 2, 16, 256):
        assert np.array_equal(isax(rows, 7, cardinality).symbols, sax(rows, 7, cardinality))
        assert isax(rows, 7, cardinality).contains(isax(rows, 7)).all()


def test_text_form():
    word = isax(np.arange(16), 4, [2, 4, 8, 1])
    assert str(word) == "0/2 1/4 5/8 0/1"
    assert Word.parse(str(word)) == word == eval(repr(word))
    assert str(Word([[0], [1]], 2)) == "0/2\n1/2"
    assert len({word, Word.parse(str(word))}) == 1


def test_promotion_chooses_the_nearest_bits():
    assert str(Word.parse("0/2 1/2 1/2 5/8").promote(Word.parse("6/8 6/8 1/8 0/2"))) == "3/8 6/8 4/8 5/8"


def test_a_split_divides_a_word():
    parent = Word.parse("1/2 2/4")
    low, high = parent.split(1)
    assert (str(low), str(high)) == ("1/2 4/8", "1/2 5/8")
    assert [parent.contains(low), parent.contains(high), low.contains(parent), low.contains(high)] == [1, 1, 0, 0]


def test_mindist_by_hand():
    gap = 2 * norm.ppf(0.75)
    assert Word.parse("0/4 1/4").mindist(Word.parse("3/4 2/4"), 10) == pytest.approx((5 * gap**2) ** 0.5)


@pytest.mark.parametrize(("length", "segments"), [(64, 8), (50, 16), (17, 16), (9, 1)])
def test_mindist_is_a_lower_bound(random, length, segments):
    first, second = signals.walk(random, 2 * 500 * length).reshape(2, 500, length)
    words, others = (isax(rows, segments, 2 ** random.integers(9, size=(500, segments))) for rows in (first, second))
    true = np.linalg.norm(naive.znormalize(first) - naive.znormalize(second), axis=1)
    between_words, to_series = words.mindist(others, length), words.mindist_to_series(second)
    assert (between_words <= to_series + 1e-9).all()
    assert (to_series <= true + 1e-9).all()
    np.testing.assert_allclose(words.promote(others).mindist(others.promote(words), length), between_words)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: paa([1, 2], 3),
        lambda: znormalize([]),
        lambda: znormalize(["a"]),
        lambda: sax([1, np.nan], 2, 4),
        lambda: sax([1, 2], 2, 1000),
        lambda: isax([1, 2], 2, 3),
        lambda: isax([1, 2], 2, [2, 2, 2]),
        lambda: Word([4], 4),
        lambda: Word.parse("1 2"),
        lambda: Word([0], 256).split(0),
    ],
)
def test_mistakes_are_named(mistake):
    with pytest.raises(InputError):
        mistake()
