"""Random builds, appends, removals, compactions and queries, against a model in memory."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import naive
import numpy as np
import pytest
import signals
from conftest import TINY
from copying_store import CopyingStore
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import lumberyard
from lumberyard.readers import read_series
from lumberyard.write.build import build_index, choose_settings

NAMES = st.sampled_from("abcd")
SEEDS = st.integers(0, 2**32)
SIZES = st.sampled_from([0, 1, 7, 60, 350, 2500])
KINDS = st.sampled_from([signals.walk, signals.noise, signals.missing, signals.flat_stretches, signals.full_int16])
QUESTIONS = st.fixed_dictionaries({}, optional={"dtw": st.just(2), "normalize": st.just(False), "k": st.just(40)})
SETTINGS = settings(
    max_examples=25, stateful_step_count=30, deadline=None, derandomize=True, database=None,
    suppress_health_check=list(HealthCheck),
)  # fmt: skip


@dataclass(frozen=True)
class Series:
    id: int
    values: np.ndarray  # NaN where removed
    first: int = 0


class Machine(RuleBasedStateMachine):
    def __init__(self, store_type):
        super().__init__()
        self.store_type = store_type

    def opened(self):
        return lumberyard.open(self.store_type(Path(self.folder.name)))

    def create(self, data, windows, whole):
        self.folder = getattr(self, "folder", None) or tempfile.TemporaryDirectory()
        store, series = self.store_type(Path(self.folder.name)), read_series(data, whole)
        chosen = replace(choose_settings(series, windows, whole, "fitted"), segment_samples=3200, **TINY)
        build_index(store, series, chosen, overwrite=True)
        self.index = lumberyard.open(store)

    def teardown(self):
        if hasattr(self, "folder"):
            assert self.index.check() == []
            self.folder.cleanup()

    @rule()
    def compact(self):
        self.index.compact()
        info = self.index.info()
        assert 2 * info.samples <= info.sample_bytes <= 8 * info.samples

    @rule()
    def reopen(self):
        self.index = self.opened()


class LongSeries(Machine):
    @initialize(seed=SEEDS, kind=KINDS)
    def start(self, seed, kind):
        values = kind(np.random.default_rng(seed), 900)
        self.create({"a": values}, [16], whole=False)
        self.model, self.next_id, self.pinned = {"a": Series(0, values.astype(float))}, 1, None

    @rule(seed=SEEDS, kind=KINDS)
    def build_again(self, seed, kind):
        pinned = self.pinned
        self.start(seed, kind)
        self.pinned = pinned

    @rule(sizes=st.dictionaries(NAMES, SIZES, min_size=1), seed=SEEDS, kind=KINDS)
    def append(self, sizes, seed, kind):
        data = {name: kind(np.random.default_rng([seed, size]), size + 1)[:size] for name, size in sizes.items()}
        self.index.append(data)
        for name, values in data.items():
            old = self.model.get(name, Series(self.next_id, np.empty(0)))
            self.next_id += name not in self.model
            self.model[name] = replace(old, values=np.append(old.values, values))

    @precondition(lambda self: self.model)
    @rule(data=st.data())
    def remove(self, data):
        name = data.draw(st.sampled_from(sorted(self.model)))
        self.index.remove(name)
        del self.model[name]

    @rule(names=st.sets(NAMES), before=st.integers(0, 3000))
    def remove_before(self, names, before):
        names = sorted(names & self.model.keys())
        before = min(before, max((len(self.model[name].values) for name in names or self.model), default=0))
        self.index.remove(*names, before=before)
        for name in names or self.model:
            old = self.model[name]
            first = max(old.first, min(before, len(old.values)))
            self.model[name] = Series(old.id, np.where(np.arange(len(old.values)) < first, np.nan, old.values), first)

    @rule(window=st.sampled_from([5, 16, 70]))
    def toggle_window(self, window):
        self.index.change_windows(**{"drop" if window in self.index.info().windows else "add": [window]})

    @rule()
    def pin_a_reader(self):
        self.pinned = self.opened(), dict(self.model)

    @rule(length=st.sampled_from([5, 16, 70, 170]), seed=SEEDS, question=QUESTIONS)
    def query(self, length, seed, question):
        for index, model in filter(None, [(self.index, self.model), self.pinned]):
            longest = max((one.values[one.first :] for one in model.values()), key=len, default=[])
            if len(longest) >= length:
                pattern = signals.pattern_for(np.random.default_rng(seed), longest, length)
                data = {one.id: one.values for one in model.values()}
                naive.check(index.search(pattern, **question), data, pattern, **question)

    @invariant()
    def holds_what_the_model_does(self):
        expected = [(name, one.id, range(one.first, len(one.values))) for name, one in self.model.items()]
        assert [info[:3] for info in self.index.series()] == expected
        for name, one in self.model.items():
            np.testing.assert_array_equal(self.index.read(name), one.values[one.first :])


class WholeSeries(Machine):
    @initialize(seed=SEEDS)
    def start(self, seed):
        rows = signals.walk(np.random.default_rng(seed), 1200).reshape(-1, 12)
        self.create(rows, None, whole=True)
        self.model, self.next_id = dict(enumerate(rows)), len(rows)

    @rule(count=st.sampled_from([1, 9, 250]), seed=SEEDS, kind=KINDS)
    def append(self, count, seed, kind):
        rows = kind(np.random.default_rng(seed), count * 12).reshape(-1, 12)
        self.index.append(rows)
        self.model |= dict(enumerate(rows, self.next_id))
        self.next_id += count

    @rule(seed=SEEDS, share=st.sampled_from([0.02, 0.5, 1]))
    def remove(self, seed, share):
        random = np.random.default_rng(seed)
        doomed = [number for number in self.model if random.random() < share]
        self.index.remove([str(number) for number in doomed])
        self.model = {number: row for number, row in self.model.items() if number not in doomed}

    @rule(seed=SEEDS, question=QUESTIONS)
    def query(self, seed, question):
        pattern = signals.walk(np.random.default_rng(seed), 12)
        naive.check(self.index.search(pattern, **question), self.model, pattern, **question)

    @invariant()
    def lists_what_the_model_does(self):
        assert [info[:2] for info in self.index.series()] == [(str(number), number) for number in self.model]


@pytest.mark.parametrize(("machine", "examples"), [(LongSeries, 25), (WholeSeries, 8)])
@pytest.mark.parametrize("store_type", ["copying", "hbase"], indirect=True)
def test_any_order_of_changes(machine, examples, store_type):
    examples = examples if store_type is CopyingStore else examples // 2
    run_state_machine_as_test(lambda: machine(store_type), settings=settings(SETTINGS, max_examples=examples))
