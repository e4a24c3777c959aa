"""A watch for the unusual reports each odd episode once, as it arrives, and nothing else."""

import json

import numpy as np
import pytest

import lumberyard
from lumberyard import InputError
from lumberyard.watching import UnusualWatcher, Watcher


def wave(random, size, noise=0.05):
    return np.sin(np.arange(size) / 5) + noise * random.standard_normal(size)


@pytest.mark.parametrize("batch", [700, 23])
def test_each_new_episode_is_reported_once(random, batch):
    calm = wave(random, 4100)
    noisy = wave(random, 4100, noise=0.3)  # what is usual here would be alarming there
    calm[500:520] = calm[2385:2405] = 0.8  # the first lies in the past, and makes the second, 60 cycles on, no news
    calm[3000:3010] += 1
    calm[3600:3700] = wave(random, 300)[::3]
    index = lumberyard.build(None, {"calm": calm[:2000], "noisy": noisy[:2000]}, rate=10, start="2026-03-01")
    watcher = UnusualWatcher(index, "3.2s")
    reports = []
    for first in range(2000, 4100, batch):
        index.append({"calm": calm[first : first + batch], "noisy": noisy[first : first + batch]})
        reports += watcher.poll()
    assert [report.series for report in reports] == ["calm", "calm"]
    assert 3000 - 32 < reports[0].start < 3010
    assert 3600 - 32 < reports[1].start < 3700
    assert min(report.score for report in reports) >= 1.5
    assert reports[0].time == np.datetime64("2026-03-01") + reports[0].start * np.timedelta64(100, "ms")
    assert watcher.poll() == []


def test_earlier_dropouts_do_not_raise_what_is_usual(random):
    values = wave(random, 3000)
    for start, size in ((1100, 12), (1350, 100), (1600, 25), (1833, 40)):
        values[start : start + size] = -3
    values[2500:2510] += 1
    index = lumberyard.build(None, {"a": values[:2000]})
    watcher = UnusualWatcher(index, 32)
    index.append({"a": values[2000:]})
    assert [2500 - 32 < report.start < 2510 for report in watcher.poll()] == [True]


def test_a_young_series_is_not_judged_and_levels_count_if_raw(random):
    values = wave(random, 2000)
    values[200:230] += 3
    values[1500:] *= np.minimum(np.linspace(1, 9, 500), 3)
    index = lumberyard.build(None, {"other": values[:99]})
    shapes = UnusualWatcher(index, 32, "a", min_score=3)
    levels = UnusualWatcher(index, 32, "a", min_score=3, normalize=False)
    index.append({"a": values, "other": values[99:]})
    assert shapes.poll() == []
    assert [(report.series, 1500 - 32 < report.start < 1700) for report in levels.poll()] == [("a", True)]
    with pytest.raises(InputError, match="no times"):
        UnusualWatcher(index, "6s")


def test_watches_follow_only_the_series_with_the_tags(random):
    values = wave(random, 2000)
    values[1800] += 2
    index = lumberyard.build(None, {"cpu{dc=d2}": values[:1500]})
    watchers = [UnusualWatcher(index, 32, where="dc=d1"), Watcher(index, values[1790:1822], radius=1, where="dc=d1")]
    for name, new, expected in [("cpu{dc=d2}", values[1500:], []), ("cpu{dc=d1}", values, ["cpu{dc=d1}"])]:
        index.append({name: new})
        assert [[report.series for report in watcher.poll()] for watcher in watchers] == [expected] * 2


def test_a_duration_of_too_few_samples_is_refused_at_once(random):
    index = lumberyard.build(None, {"a": wave(random, 100)}, rate=1)
    with pytest.raises(InputError, match="under 4 samples of 'a'"):
        UnusualWatcher(index, "3s")


def test_the_command(run, random, monkeypatch):
    values = wave(random, 2000)
    values[1800] += 2
    index = lumberyard.build("index", {"a": values[:1500]}, [])

    def append_and_poll(watcher):
        index.append({"a": values[1500:]})
        return watcher.poll()

    monkeypatch.setattr(UnusualWatcher, "follow", append_and_poll)
    report = json.loads(run("watch", "index", "--unusual", 32, "--format", "json").stdout)
    assert (report["series"], report["start"] <= 1800 < report["start"] + report["length"]) == ("a", True)
    assert run("watch", "index", "--unusual", 32, "--where", "dc=d1").stdout == ""
    assert "takes only" in run("watch", "index", "--unusual", 32, "--dtw", 2, fails=True).stderr
