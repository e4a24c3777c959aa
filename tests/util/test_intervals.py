import numpy as np

from lumberyard._util.intervals import complement, count_up, overlaps, union


def members(intervals):
    return [number for start, stop in intervals.clip(-5, 70) for number in range(start, stop)]


def test_intervals_behave_as_sets(random):
    for _ in range(300):
        first, second = (random.integers(50, size=(random.integers(6), 1)) for _ in range(2))
        first, second = (
            np.hstack([starts, starts + random.integers(-3, 12, starts.shape)]) for starts in (first, second)
        )
        assert members(union(first)) == sorted(set(members(first)))
        assert members(complement(first)) == sorted(set(range(-5, 70)) - set(members(first)))
        pieces, rows = overlaps(first, union(second))
        for row in range(len(first)):
            assert members(pieces[rows == row]) == sorted(set(members(first[[row]])) & set(members(second)))


def test_count_up():
    assert count_up(np.array([5, 0, 20]), np.array([2, 0, 3]), 4).tolist() == [5, 9, 20, 24, 28]
