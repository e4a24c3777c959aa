"""An answer is the same table as rows, a DataFrame, JSON, a pickle and a packed file."""

import json
import pickle
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pytest

import lumberyard
from lumberyard import InputError, Stats
from lumberyard._util.arrays import Floats, Ints
from lumberyard.questions.answer import Answer, Texts, Times, column
from lumberyard.questions.lookups import in_samples, labels_of
from lumberyard.questions.packing import packed, unpacked
from lumberyard.search.request import kinds
from lumberyard.search.scope.selection import Filters
from lumberyard.search.searcher import Searcher

NOON = np.datetime64("2026-03-01T12:00:00.000000001")


@dataclass(eq=False, repr=False)
class Parts(Answer):
    sizes: Ints = column("size")


@dataclass(eq=False, repr=False)
class Things(Answer):
    names: Texts = column("series")
    distances: Floats = column("distance")
    times: Times = column("time")
    pairs: Floats = column("pair")
    bound: float
    parts: Parts


def things(count=2):
    names = np.array(["=a", None])
    times = np.array([NOON, "NaT"], "datetime64[ns]")
    columns = names, np.array([0.1, np.inf]), times, np.array([[1, np.nan], [3, 4]])
    own = [values[:count] for values in columns]
    return Things(*own, np.inf, Parts(np.array([7])), exact=False, notes=("Mind.",), stats=Stats(leaves=3))


def test_rows_and_columns_agree():
    answer = things()
    assert [row[:3] for row in answer] == [("=a", 0.1, NOON), (None, np.inf, None)]
    assert answer[-1].pair == [3, 4]
    frame = answer.to_dataframe()
    assert list(frame) == ["series", "distance", "time", "pair"]
    assert (str(frame.time.dt.tz), frame.time[0].value) == ("UTC", NOON.astype(np.int64))
    with pytest.raises(IndexError):
        answer[2]


def test_json_has_null_for_what_is_not_finite():
    document = json.loads(json.dumps(things().to_dict(), allow_nan=False))
    assert document["rows"] == [
        {"series": "=a", "distance": 0.1, "time": "2026-03-01T12:00:00.000000001Z", "pair": [1, None]},
        {"series": None, "distance": None, "time": None, "pair": [3, 4]},
    ]
    assert (document["bound"], document["parts"]["rows"], document["exact"]) == (None, [{"size": 7}], False)


@pytest.mark.parametrize("count", [2, 0])
def test_a_copy_loses_nothing(count):
    answer = things(count)
    for copy in (unpacked(Things, packed(answer)), pickle.loads(pickle.dumps(answer))):
        for heading, values in answer.columns().items():
            np.testing.assert_array_equal(copy.columns()[heading], values, strict=True)
        assert (copy.bound, copy.notes, copy.stats, list(copy.parts)) == (np.inf, ("Mind.",), answer.stats, [(7,)])


def test_a_duration_counts_the_steps_of_the_chosen_series():
    index = lumberyard.build(None, {"fast": np.arange(99)}, [], rate=100)
    index.append({"slow": np.arange(99)}, rate=10)
    searcher = Searcher(index.snapshot)

    def samples(length, *series):
        return in_samples(searcher, kinds.Length().checked("length", length), Filters(1, series=series or None))

    assert [samples(7), samples("6s", "fast"), samples(timedelta(seconds=0.26), "slow")] == [7, 600, 3]
    with pytest.raises(InputError, match="steps from 10ms to 100ms"):
        samples("6s")
    for doubtful in (2.5, "2.5", "6", True, None):
        with pytest.raises(InputError, match="length"):
            samples(doubtful, "fast")
    with pytest.raises(InputError, match="no times"):
        in_samples(Searcher(lumberyard.build(None, np.arange(9), []).snapshot), "6s", Filters(1))


def test_labels_of_many_windows_are_those_of_each(random):
    index = lumberyard.build(None, {"a": np.arange(3000), "b": np.arange(9)}, [], rate=3, start="2026-03-01")
    ids = random.permutation([0] * 2000 + [1] * 5 + [-1] * 5)
    starts = random.integers(0, np.where(ids == 0, 3000, 9))
    expected = [
        index.snapshot.label_of(*pair) if pair[0] >= 0 else (None, None) for pair in zip(ids, starts, strict=True)
    ]
    names, times = labels_of(index.snapshot, ids, starts)
    assert [(name, None if np.isnat(time) else time) for name, time in zip(names, times, strict=True)] == expected


@pytest.mark.parametrize("key", ["distance", (slice(None), 0)])
def test_asking_for_a_column_in_brackets_names_the_attributes(key):
    with pytest.raises(TypeError, match="attributes: names, distances, times, pairs"):
        things()[key]
