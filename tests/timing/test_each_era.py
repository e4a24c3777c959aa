"""Each era of a series that has changed its step is treated by its own clock."""

import numpy as np
import pandas as pd

from lumberyard.domains.oscillations import find_oscillations
from lumberyard.domains.oscillations.live import IndexMonitor
from lumberyard.search.scope.steps import samplings_of


def test_a_poll_that_spans_a_change_of_step_sees_the_samples_before_it(build, random):
    values = random.normal(0, 0.01, 9000)
    values[6000:7800] += np.sin(2 * np.pi * np.arange(1800) / 30)
    index = build({"a": values[:4500]}, rate=30, start="2026-03-01")
    monitor = IndexMonitor(index)
    index.append({"a": values[4500:]})
    index.append({"a": random.normal(0, 0.01, 3000)}, rate=60, start="2026-03-01T00:05")
    expected = [(episode.start_time, episode.stop_time) for episode in find_oscillations(index)]
    assert expected
    assert [(episode.start_time, episode.stop_time) for episode in monitor.poll() if not episode.ongoing] == expected


def test_each_era_is_regular_or_not_by_itself(build, random):
    times = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(1, 100, 99).cumsum(), "s")
    index = build({"a": pd.Series(random.random(99), times)})
    index.append({"a": pd.Series(random.random(99), pd.date_range("2026-03-02", periods=99, freq="1h"))})
    samplings = samplings_of(index.snapshot, index.snapshot.catalogue)
    assert [sampling.is_regular for sampling in samplings] == [False, True]
