"""What is built on series still works, and says so, when a series has changed its step."""

import numpy as np
import pandas as pd
import pytest
import signals

import lumberyard
from lumberyard import InputError
from lumberyard.domains.oscillations import find_oscillations
from lumberyard.watching import Watcher

START = pd.Timestamp("2024-01-01")


def at(seconds):
    return START + pd.to_timedelta(np.rint(np.asarray(seconds) * 1000), "ms")


def timed(seconds, values, name="a"):
    return pd.Series(values, at(seconds), name=name)


def two_oscillations(random):
    """Five minutes at 50 Hz with an oscillation of 2 Hz, and then five at 10 Hz with one of 0.5 Hz."""
    seconds = np.concatenate([np.arange(15_000) / 50, 300 + np.arange(3000) / 10])
    values = 1e-3 * random.standard_normal(len(seconds))
    for start, frequency in ((150, 2), (450, 0.5)):
        values += 0.05 * np.sin(2 * np.pi * frequency * seconds) * ((seconds >= start) & (seconds < start + 60))
    return timed(seconds, values)


@pytest.mark.parametrize("is_stored", [False, True])
def test_oscillations_are_found_at_each_step(is_stored, tmp_path, random, caplog):
    rows = two_oscillations(random)
    data = lumberyard.build(tmp_path, rows, []) if is_stored else rows
    fast, slow = find_oscillations(data)
    assert [fast.frequency, slow.frequency] == pytest.approx([2, 0.5], rel=0.05)
    starts = [(episode.start_time - START).total_seconds() for episode in (fast, slow)]
    assert starts == pytest.approx([150, 450], abs=8)
    assert find_oscillations(data, until=at(290)) == [fast]
    assert find_oscillations(data, since=at(300)) == [slow]

    assert find_oscillations(data, frequencies=(6, 10)) == []
    assert "Left out the stretch from 2024-01-01T00:05:00Z" in caplog.text
    with pytest.raises(InputError, match="10 samples a second"):
        find_oscillations(data, since=at(300), frequencies=(6, 10))


def test_an_outline_and_info_say_that_the_step_changed(run, random):
    rows = timed(np.cumsum([15] * 60 + [60] * 60), signals.walk(random, 120))
    (outline,) = lumberyard.survey(rows).outlines()
    assert (outline.earlier_steps, outline.step) == ((15,), 60)
    rows.to_csv("a.csv", index_label="time")
    assert "1min (changed from 15s)" in run("build", "index", "a.csv").output
    assert "1min (changed from 15s)" in run("info", "index").output

    with lumberyard.open("index") as index:
        index.append(timed(4500 + np.cumsum([5] * 60), signals.walk(random, 60), outline.name))
        assert "5s (changed 2 times, last from 1min)" in run("info", "index").output
        index.remove(before=at(4600))
    assert "changed" not in run("info", "index").output


def test_a_watch_skips_a_series_whose_step_does_not_suit_the_pattern(tmp_path, random, caplog):
    values = signals.walk(random, 400)
    pattern = timed(np.arange(40), values[300:340])

    def rows(part):
        samples = np.arange(400)[part]
        return {"slow": timed(samples * 3600, values[part]), "fast": timed(samples, values[part])}

    index = lumberyard.build(tmp_path, rows(slice(100)), [16])
    watcher = Watcher(index, pattern, min_correlation=0.9999)
    matches = []
    for first in (100, 200, 300):
        index.append(rows(slice(first, first + 100)))
        matches += watcher.poll()
    assert [(match.series, match.start) for match in matches] == [("fast", 300)]
    assert caplog.text.count("Skipping the series 'slow'") == 1


def test_removing_from_an_earlier_step_leaves_no_padding_at_the_end(tmp_path, random):
    regular = np.delete(np.arange(200), range(100, 105))
    irregular = 200 + np.cumsum(random.uniform(58, 62, 100))
    index = lumberyard.build(tmp_path, timed(np.append(regular, irregular), signals.walk(random, 295)), [16])
    clock = index.series_info("a").timeline.clock
    assert (len(clock.earlier), clock.is_regular) == (1, False)
    index.remove(since=at(105))
    assert index.series_info("a").samples == range(100)
