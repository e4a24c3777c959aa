import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from grid_signals import RATE, ambient, eventful, inject
from helpers import ROOT
from scipy.signal import firwin

import lumberyard
from lumberyard import InputError
from lumberyard.domains.oscillations import IndexMonitor, Monitor, find_oscillations
from lumberyard.domains.oscillations.bank import bank
from lumberyard.domains.oscillations.criteria import Criteria
from lumberyard.domains.oscillations.scanner import Scanner


def find(values, **options):
    return find_oscillations({"f": values}, rate=RATE, **options)


def kinds(episodes):
    return [episode.kind for episode in episodes]


def naive_fits(window, labels):
    """The correlation and the amplitude of each pattern, by least squares with and without it."""
    time = np.arange(len(window))
    drift = np.vander(time / len(window), 4)

    def left_by(*curves):
        design = np.column_stack([drift, *curves])
        return np.sum((window - design @ np.linalg.lstsq(design, window)[0]) ** 2)

    explained, whole = [], left_by()
    for frequency, damping in labels:
        phases = 2 * np.pi * frequency * time
        envelope = np.exp(-damping / np.sqrt(1 - damping**2) * phases)
        explained.append(max(whole - left_by(envelope * np.cos(phases), envelope * np.sin(phases)), 0))
    return np.sqrt(np.array(explained) / whole), np.sqrt(2 * np.array(explained) / len(window))


def test_since_keeps_the_ambient_level_of_the_samples_before(random):
    values = inject(ambient(random), 6000, 0.8, 0.05, 12)
    (whole,) = find(values)
    (late,) = find(values, since="sample:6000")
    assert (late.kind, late.start) == ("damped", 6000)
    assert late.ambient == pytest.approx(whole.ambient, rel=0.1)
    assert find(values, since="sample:6500") == []


@pytest.mark.slow
@pytest.mark.parametrize("octave", [0, 2])
def test_hits_are_the_windows_that_least_squares_finds(random, octave):
    scale, time = 2**octave, np.arange(90 * 2**octave)
    values = 0.25 * random.standard_normal(len(time)) * scale**0.5 + 0.01 * time
    values += np.exp(time / len(time)) / 2 * np.sin(2 * np.pi * 0.19 * time / scale)
    scanner = Scanner(Criteria(min_amplitude=0.8, min_correlation=0.9), range(octave, octave + 1), 0.0, 0)
    hits = {hit.start: hit for hit in scanner.scan(values)}

    halved, places = values, time
    for first in (1, 0)[:octave]:  # the samples that the scanner keeps
        halved = np.convolve(halved, firwin(15, 0.5, window=("kaiser", 5.6)), "valid")[first::2]
        places = places[7:-7][first::2]
    labels = [x for x in zip(bank().frequencies, bank().dampings, strict=True) if x[0] <= 0.25 or not octave]
    outcomes = set()
    for first in range(0, len(halved) - 24, 5):
        correlations, amplitudes = naive_fits(halved[first : first + 24], labels)
        best, hit = correlations.argmax(), hits.get(places[first])
        assert bool(hit) == (correlations[best] >= 0.9 and amplitudes[best] >= 0.8)
        outcomes.add(bool(hit))
        if hit:
            assert (hit.correlation, hit.amplitude) == pytest.approx((correlations[best], amplitudes[best]), 1e-5)
            assert correlations[labels.index((hit.frequency * scale, hit.damping))] > correlations[best] - 1e-5
    assert outcomes == {True, False}


@pytest.mark.parametrize("frequency", [0.13, 0.47, 0.7, 2.9, 7.5, 12.3])
@pytest.mark.parametrize(
    ("kind", "damping", "cycles"), [("growing", -0.017, 35), ("sustained", 0, 35), ("damped", 0.03, 25)]
)
def test_kind_frequency_and_place(random, frequency, kind, damping, cycles):
    (episode,) = find(inject(ambient(random, 500), 3000, frequency, damping, cycles))
    assert (episode.kind, episode.frequency) == (kind, pytest.approx(frequency, 0.04))
    assert episode.damping == pytest.approx(damping, abs=0.008)
    assert 0.02 < episode.amplitude < 0.055
    period = RATE / frequency
    assert 3000 - 10 * period < episode.start < episode.stop < 3000 + (cycles + 10) * period
    assert abs(episode.start_time - np.datetime64(episode.start * 10**9 // RATE, "ns")) < np.timedelta64(1, "us")


def test_slow_growth_is_not_called_sustained(random):
    assert kinds(find(inject(ambient(random, 900), 900, 2, -0.0002, 1600))) == ["growing"]


@pytest.mark.parametrize("frequency", [0.3, 5.9, 13.1])
def test_a_clean_sine_is_one_episode_from_end_to_end(frequency):
    (episode,) = find(np.sin(2 * np.pi * frequency * np.arange(9000) / RATE))
    assert episode.kind == "sustained" and episode.start < 50 and 8950 < episode.stop <= 9000


def test_a_lasting_oscillation_hides_no_slower_one(random):
    values = inject(inject(ambient(random), 0, 6, 0, 1800), 4000, 0.5, -0.02, 30)
    assert [(one.kind, one.frequency > 1) for one in find(values)] == [("sustained", True), ("growing", False)]


def test_what_is_no_oscillation(random):
    time = np.arange(9000)
    data = {name: ambient(random) for name in ("noise", "step", "sag", "spikes", "recovery", "dropout")}
    data["step"][4003:] += 1
    data["sag"][4003:4040] -= 1
    data["spikes"][[1000, 4000, 7001]] = 0, np.inf, 1e30
    data["recovery"][4005:] += 1 - 2 * np.exp(-time[:4995] / 20)
    data["dropout"][3000:5000] = np.nan
    data |= {"constant": np.full(9000, 60.1), "ramp": (0.37 * time).astype(np.float32), "toggle": time % 5 // 3}
    data |= {"nothing": np.full(9000, np.nan), "short": [1.0, 2, 1, 2]}
    assert find_oscillations(data, rate=RATE) == []


def test_drift_glitches_and_lost_frames_leave_one_episode(random):
    values = inject(ambient(random), 3000, 0.6, 0, 60) + np.linspace(0, 3, 9000) ** 2
    values[4500] = 0
    values[random.random(9000) < 0.02] = np.nan
    (episode,) = find(values)
    assert episode.kind == "sustained" and episode.start < 3100 and episode.stop > 5900


@pytest.mark.parametrize(("name", "turn"), [("VoltageAng", 360), ("L1 angle [rad]", 2 * np.pi)])
def test_angles_are_unwrapped(random, name, turn):
    angles = (inject(ambient(random), 3000, 0.3, -0.02, 25) + np.arange(9000) * 1.3) / 360 * turn
    (wrapped,), (plain,) = find_oscillations({name: angles % turn}, rate=RATE), find(angles)
    assert (wrapped.kind, wrapped.amplitude) == ("growing", pytest.approx(plain.amplitude))


def test_floors_and_frequencies(random):
    values = eventful(random)
    assert kinds(find(values)) == kinds(find(values * 1e9)) == ["growing", "sustained", "damped"]
    assert kinds(find(values, frequencies=(0.6, 1))) == ["growing"]
    assert kinds(find(values, min_amplitude=0.045)) == ["sustained"]
    assert find(values, min_ratio=1000) == []
    assert kinds(find(values, since="1970-01-01T00:02:00", until=5500)) == ["sustained"]


def test_pushes_of_any_size_give_the_batchs_episodes(random):
    data, monitor = {"a": eventful(random), "b": eventful(random)}, Monitor(RATE, "2026-03-02")
    cuts = [0, *np.sort(random.integers(9000, size=300)), 8999]
    reports = [x for a, b in pairwise(cuts) for x in monitor.push({name: data[name][a:b] for name in data})]
    reports += monitor.push({name: data[name][-1] for name in data}) + monitor.finish()
    batch = find_oscillations(data, rate=RATE, start="2026-03-02")
    assert len(batch) == 6 and sorted(one for one in reports if not one.ongoing) == sorted(batch)
    assert any(one.ongoing and one.kind == "growing" and one.stop < 2400 for one in reports)  # it peaks at 2625


def test_an_index_gives_the_episodes_of_its_data(random, build, store_type):
    values = eventful(random)
    index = build({"f": values, "other": values}, store_type=store_type, rate=RATE)
    assert find_oscillations(index, series="f") == find(values) != []


def test_a_hole_of_years_is_skipped(random, build):
    first, second = eventful(random), eventful(random)
    index = build({"f": first}, rate=RATE, start="2020-01-01")
    index.append({"f": second}, start="2026-01-01")
    episodes = find_oscillations(index)
    assert kinds(episodes) == ["growing", "sustained", "damped"] * 2
    assert str(episodes[3].start_time).startswith("2026-01-01T00:0")


def test_following_an_index(random, build):
    old, new = eventful(random), eventful(random)
    index = build({"f": old}, rate=RATE)
    monitor, reports = IndexMonitor(index), []
    assert monitor.poll() == []
    for piece in np.array_split(new, 6):
        index.append({"f": piece, "g": piece})
        reports += monitor.poll()
    expected = [one for one in find_oscillations(index) if one.series == "g" or one.start > 9000]
    assert len(expected) == 6 and sorted(one for one in reports if not one.ongoing) == sorted(expected)
    index.append({"f": ambient(random, 200)}, start="1969-12-31T23:56:40")  # moves every sample's number
    assert monitor.poll() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": None}, "--rate"),
        ({"frequencies": (2, 1)}, "lowest < highest"),
        ({"frequencies": (20, 30)}, "nothing above 14.1 Hz"),
        ({"frequencies": (1e-12, 1)}, "too slow"),
        ({"min_ratio": np.nan}, "min_ratio"),
        ({"min_correlation": 85}, "min_correlation"),
        ({"series": "g*"}, "names begin: 'f'"),
        ({"since": "23:00:00"}, "--since"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        find_oscillations({"f": np.arange(99.0)}, **{"rate": RATE} | options)


@pytest.mark.slow
def test_the_command(run, random, monkeypatch):
    np.save("f", eventful(random))
    table = run("oscillations", "f.npy", "--rate", RATE, "--plot", "f.png").stdout
    assert [line.split()[5] for line in table.splitlines()] == ["kind", "growing", "sustained", "damped"]
    assert Path("f.png").stat().st_size > 10_000
    run("build", "grid", "f.npy", "--rate", RATE)
    assert run("oscillations", "grid").stdout == table
    assert "index" in run("oscillations", "grid", "--rate", 5, fails=True).stderr
    assert "or one index" in run("oscillations", "grid", "f.npy", fails=True).stderr
    assert "index" in run("oscillations", "f.npy", "--follow", fails=True).stderr

    series_writes = [inject(ambient(random), 1500, 0.8, -0.02, 30)]

    def append_or_interrupt(seconds):
        if not series_writes:
            raise KeyboardInterrupt
        lumberyard.open("grid").append({"f": series_writes.pop()})

    monkeypatch.setattr("lumberyard.watching.watcher.time.sleep", append_or_interrupt)
    lines = run("oscillations", "grid", "--follow", "--format", "json").stdout.splitlines()
    assert [one["kind"] for one in map(json.loads, lines) if one["start"] > 9000] == ["growing"]


def episodes_in(run, path):
    return json.loads(run("oscillations", path, "--format", "json").stdout)["episodes"]


def test_the_ringdown(run, shared_data):
    episodes = episodes_in(run, shared_data / "power" / "pmu_ringdown_2010-10-30.csv")
    assert all(one["kind"] == "damped" and "05:27:52" < one["start_time"][11:] < "05:27:56" for one in episodes)
    frequencies = {one["series"]: one["frequency"] for one in episodes}
    assert [frequencies["Frequency"], frequencies["VoltageMag"]] == pytest.approx([0.7, 0.7], abs=0.06)


def test_both_episodes_before_the_iberian_blackout(run, shared_data):
    episodes = episodes_in(run, shared_data / "power" / "iberian_blackout_toledo_2025-04-28.csv")
    for phase in "123":
        ends = [(one["start"], one["stop"]) for one in episodes if one["series"] == f"AnalyzerL{phase}PhaseVoltage"]
        assert np.array(ends) == pytest.approx(np.array([(1899, 2027), (2375, 2458)]), abs=24)


def test_the_example(shared_data, tmp_path):
    script, picture = ROOT / "examples" / "oscillations.py", tmp_path / "out.png"
    paths = [*(shared_data / "power").glob("pmu*.csv"), *(shared_data / "power").glob("iberian*.csv")]
    done = subprocess.run([sys.executable, script, *paths, "--out", picture], capture_output=True, text=True)
    assert "damped" in done.stdout and "sustained" in done.stdout, done.stderr
    assert picture.stat().st_size > 10_000
