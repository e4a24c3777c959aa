"""Oscillations injected into the real Wuhan frequency record, and the speed for 120 sensors at 30 Hz.

The defaults were chosen on the first 65 recordings. The tables are of the other 65, unless `--datasets tuning`.
"""

import csv
import subprocess
import sys
import tempfile
import tracemalloc
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import built, heading, parse_options, row, timed, times
from scipy.ndimage import uniform_filter1d
from scipy.signal import butter, sosfilt

import lumberyard
from lumberyard._util.intervals import runs, union
from lumberyard.domains.oscillations import IndexMonitor, Monitor, find_oscillations
from lumberyard.domains.oscillations.bank import WINDOW, bank

RATE = 10
KINDS, RATIOS = ("growing", "sustained", "damped"), (2, 4, 8, 16, 32)
SENSORS, PMU_RATE = 120, 30


class Found(NamedTuple):
    start: int
    stop: int
    kind: str
    frequency: float


class Trial(NamedTuple):
    values: np.ndarray
    truth: Found
    ratio: int
    damping: float

    def is_seen_in(self, found: Found) -> bool:
        """Frequencies may differ by half an octave, which is all that a band tells."""
        truth = self.truth
        is_near = abs(np.log2(found.frequency / truth.frequency)) <= 0.5
        return is_near and found.start < truth.stop and truth.start < found.stop


@cache
def octave_filter(middle: float, rate: int) -> np.ndarray:
    return butter(2, [middle / 2**0.5, middle * 2**0.5], "bandpass", fs=rate, output="sos")


def inject(recording: np.ndarray, kind: str, ratio: int, random: np.random.Generator) -> Trial:
    """Its peak is `ratio` times the amplitude of the recording's own noise in the octave around its frequency.

    A growing one starts at half that noise, and is cut off at its peak.
    """
    while True:
        frequency = np.exp(random.uniform(np.log(0.15), np.log(2)))
        if kind == "sustained":
            damping, cycles = 0, random.uniform(10, 60)
        elif kind == "growing":
            damping = -np.exp(random.uniform(np.log(0.003), np.log(0.05)))
            cycles = np.log(2 * ratio) / (-2 * np.pi * damping)
        else:
            damping = np.exp(random.uniform(np.log(0.01), np.log(0.15)))
            cycles = np.log(10 * ratio) / (2 * np.pi * damping)
        length = int(cycles / frequency * RATE)
        if length < len(recording) - 120 * RATE:
            break
    noise = sosfilt(octave_filter(frequency, RATE), recording - recording[0])
    ambient = 2**0.5 * 1.4826 * np.median(np.abs(noise))
    phases = 2 * np.pi * frequency * np.arange(length) / RATE
    envelope = np.exp(-damping * phases)
    start, values = int(random.integers(60 * RATE, len(recording) - length - 30 * RATE)), recording.copy()
    values[start : start + length] += (
        ratio * ambient * envelope / envelope.max() * np.cos(phases + random.uniform(0, 2 * np.pi))
    )
    return Trial(values, Found(start, start + length, kind, frequency), ratio, damping)


def by_patterns(values: np.ndarray) -> list[Found]:
    return [Found(x.start, x.stop, x.kind, x.frequency) for x in find_oscillations(values, rate=RATE)]


def by_band_power(values: np.ndarray, threshold: float, rate: int = RATE) -> list[Found]:
    """The plain way: octave filters, power over four cycles against its median, and the kind by the power's trend."""
    middles = rate / 4 / 2 ** np.arange(0, np.log2(rate / 0.4), 0.5)
    levels = np.empty((len(middles), len(values)))
    for level, middle in zip(levels, middles, strict=True):
        power = sosfilt(octave_filter(middle, rate), values - values[0]) ** 2
        uniform_filter1d(power, int(4 * rate / middle), output=level)
        level /= np.median(level[::8])
    found = []
    for start, stop in union(runs(levels.max(axis=0) > threshold**2), bridge=2 * rate):
        band = levels[:, start:stop].sum(axis=1).argmax()
        first, second = (half.mean() for half in np.array_split(levels[band, min(start, stop - 2) : stop], 2))
        kind = "growing" if second > 1.2 * first else "damped" if first > 1.2 * second else "sustained"
        found.append(Found(start, stop, kind, middles[band]))
    return found


class Score:
    def __init__(self, trials: list[Trial], detect) -> None:
        self.given = Counter((trial.truth.kind, trial.ratio) for trial in trials)
        self.called, self.alarms, self.right = Counter(), Counter(), Counter()
        for trial in trials:
            found = detect(trial.values)
            seen = max(filter(trial.is_seen_in, found), key=lambda one: one.stop - one.start, default=None)
            self.called[trial.truth.kind, trial.ratio, seen and seen.kind] += 1
            self.alarms[trial.ratio] += sum(one.kind == "growing" for one in found)
            self.right[trial.ratio] += bool(seen) and seen.kind == trial.truth.kind == "growing"

    def precision_and_recall(self, ratios: tuple[int, ...]) -> tuple[float, float]:
        right = sum(self.right[ratio] for ratio in ratios)
        alarms, given = sum(self.alarms[x] for x in ratios), sum(self.given["growing", x] for x in ratios)
        return right / alarms if alarms else np.nan, right / given


def trials_in(recordings: list[np.ndarray], each: int, random: np.random.Generator) -> list[Trial]:
    return [
        inject(recordings[number % len(recordings)], kind, ratio, random)
        for kind in KINDS
        for ratio in RATIOS
        for number in range(each)
    ]


def first_alarm(trial: Trial) -> int | None:
    """The sample by which a monitor that gets a second at a time has called the injection growing."""
    monitor, first = Monitor(RATE), trial.truth.start
    monitor.push({"f": trial.values[:first]})
    for start in range(first, min(trial.truth.stop + 60 * RATE, len(trial.values)), RATE):
        reports = monitor.push({"f": trial.values[start : start + RATE]})
        if any(one.kind == "growing" and trial.is_seen_in(one) for one in reports):
            return start + RATE
    return None


def accuracy(tuning: list[np.ndarray], recordings: list[np.ndarray], each: int, random: np.random.Generator) -> None:
    practice = trials_in(tuning, 20, random)

    def f_measure(threshold: float) -> float:
        precision, recall = Score(practice, lambda x: by_band_power(x, threshold)).precision_and_recall(RATIOS)
        return precision * recall / (precision + recall)

    threshold = max((2, 2.5, 3, 4, 6), key=f_measure)
    detectors = {"patterns": by_patterns, f"band power, {threshold}x": lambda x: by_band_power(x, threshold)}
    trials = trials_in(recordings, each, random)
    scores = {name: Score(trials, detect) for name, detect in detectors.items()}

    print(f"\nGrowing oscillations: {each} injected a row, among as many sustained and as many damped ones.")
    heading("peak / ambient", *(f"{name}: {measure}" for name in scores for measure in ("precision", "recall")))
    for ratios in [*((ratio,) for ratio in RATIOS), RATIOS[2:]]:
        shares = [share for score in scores.values() for share in score.precision_and_recall(ratios)]
        row(", ".join(map(str, ratios)), *("no alarm" if np.isnan(share) else f"{share:.1%}" for share in shares))

    heading("detector", "injected, 8 to 32 times ambient", *(f"called {kind}" for kind in KINDS), "missed")
    for name, score in scores.items():
        for kind in KINDS:
            row(name, kind, *(sum(score.called[kind, x, call] for x in RATIOS[2:]) for call in (*KINDS, None)))

    hours = sum(map(len, recordings)) / RATE / 3600
    heading(f"untouched, {hours:.1f} hours", "episodes an hour", "growing ones an hour")
    for name, detect in detectors.items():
        kinds = [one.kind for recording in recordings for one in detect(recording)]
        row(name, f"{len(kinds) / hours:.2f}", f"{kinds.count('growing') / hours:.2f}")

    heading(
        "live, peak / ambient", "growing: flagged before its peak", "median cycles after it passed 4x ambient",
        "median amplitude by then", "sustained: called growing for a time",
    )  # fmt: skip
    for ratio in RATIOS[2:]:
        growing, sustained = (
            [(one, first_alarm(one)) for one in trials if (one.truth.kind, one.ratio) == (kind, ratio)]
            for kind in KINDS[:2]
        )
        early = np.mean([alarm is not None and alarm <= one.truth.stop for one, alarm in growing])
        flagged = [(one, (alarm - one.truth.start) / RATE * one.truth.frequency) for one, alarm in growing if alarm]
        delay = np.median([cycles - np.log(8) / (-2 * np.pi * one.damping) for one, cycles in flagged])
        reached = np.median([min(np.exp(-2 * np.pi * one.damping * cycles) / 2, ratio) for one, cycles in flagged])
        mistaken = np.mean([alarm is not None for _, alarm in sustained])
        row(ratio, f"{early:.0%}", f"{delay:.1f}", f"{reached:.1f}x", f"{mistaken:.0%}")


def fleet(ambient: np.ndarray, seconds: int, random: np.random.Generator, hum: float = 0) -> dict[str, np.ndarray]:
    """Stretches of the record, played at 30 Hz. A growing oscillation of 0.8 Hz is injected half way through each."""
    time, sensors = np.arange(40 * PMU_RATE) / PMU_RATE, {}
    for number in range(SENSORS):
        values = np.resize(np.roll(ambient, -random.integers(len(ambient))), seconds * PMU_RATE)
        values[len(values) // 2 :][: len(time)] += 0.1 * np.exp(0.1 * (time - 40)) * np.cos(2 * np.pi * 0.8 * time)
        values += hum * np.sin(np.arange(len(values)) * 2 * np.pi * 9.1 / PMU_RATE)
        sensors[f"pmu{number:03}"] = values.astype(np.float32)
    return sensors


def count_injected(episodes: list, seconds: int) -> int:
    middle = (seconds // 2 + 35) * PMU_RATE
    return len(
        {x.series for x in episodes if x.kind == "growing" and x.start < middle < x.stop and 0.7 < x.frequency < 0.9}
    )


def report(name: str, covered: float, seconds: float, check: str) -> None:
    row(name, f"{seconds:.3g}", times(covered / seconds), check)


def archives(ambient: np.ndarray, random: np.random.Generator) -> None:
    hour = fleet(ambient, 3600, random)
    with tempfile.TemporaryDirectory() as folder:
        index = lumberyard.build(folder, hour, windows=[], rate=PMU_RATE)
        episodes, seconds = timed(lambda: find_oscillations(index))
        report("an hour, from an index", 3600, seconds, f"{count_injected(episodes, 3600)} of 120 injected found")
        command = [sys.executable, "-m", "lumberyard", "oscillations", folder]
        done, taken = timed(lambda: subprocess.run(command, capture_output=True, check=True))
        assert len(done.stdout.splitlines()) == len(episodes) + 1
        report("the same by the command", 3600, taken, "as many episodes")
    _, peer = timed(lambda: [by_band_power(values, 4, PMU_RATE) for values in hour.values()])
    report("the same by band power (SciPy, one core)", 3600, peer, f"takes {times(peer / seconds)} as long")

    with built({name: values[:9000] for name, values in hour.items()}, rate=PMU_RATE) as (index, _):
        patterns, phases = bank(), np.arange(4) / 2 * np.pi
        labels = list(zip(patterns.frequencies, patterns.dampings, strict=True))[: patterns.in_an_octave]
        waves = [np.exp(2 * np.pi * f * (1j - damping) * np.arange(4 * WINDOW) / 4) for f, damping in labels]
        octave = [(wave * np.exp(1j * phase)).real for wave in waves for phase in phases]
        _, peer = timed(lambda: index.search_many(octave, min_correlation=0.85, amplitude=(0.01, None)))
        report("5 minutes by `search_many`: one octave of 7, 4 phases", 300, peer, "for its time alone")

    with tempfile.TemporaryDirectory() as folder:
        index = lumberyard.build(folder, fleet(ambient, 36_000, random), windows=[], rate=PMU_RATE)
        episodes, seconds = timed(lambda: find_oscillations(index))
        tracemalloc.start()
        find_oscillations(index, series="pmu00[0-3]")
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        report("ten hours", 36_000, seconds, f"{count_injected(episodes, 36_000)} found; {peak:.0f} MB allocated")


def pushes(ambient: np.ndarray, random: np.random.Generator) -> None:
    for name, step, hum in (
        ("pushed a second at a time", PMU_RATE, 0),
        ("pushed a frame at a time", 1, 0),
        ("pushed a second at a time, all oscillating at 9 Hz throughout", PMU_RATE, 0.05),
    ):
        sensors, monitor, reports, seconds = fleet(ambient, 120, random, hum), Monitor(PMU_RATE), [], 0.0
        for start in range(0, 120 * PMU_RATE, step):
            frames = {name: values[start : start + step] for name, values in sensors.items()}
            new, taken = timed(lambda frames=frames, monitor=monitor: monitor.push(frames))
            reports, seconds = reports + new, seconds + taken
        ended = {one for one in reports + monitor.finish() if not one.ongoing}
        assert ended == set(find_oscillations(sensors, rate=PMU_RATE)) and count_injected(ended, 120)
        report(f"2 minutes, {name}", 120, seconds, "the batch's episodes")


def following(ambient: np.ndarray, random: np.random.Generator) -> None:
    sensors, reports, appending, polling = fleet(ambient, 120, random), [], 0.0, 0.0
    with built({name: values[: 60 * PMU_RATE] for name, values in sensors.items()}, rate=PMU_RATE) as (index, _):
        follower = IndexMonitor(index)
        for start in range(60 * PMU_RATE, 120 * PMU_RATE, PMU_RATE):
            frames = {name: values[start : start + PMU_RATE] for name, values in sensors.items()}
            appending += timed(lambda frames=frames: index.append(frames))[1]
            new, taken = timed(follower.poll)
            reports, polling = reports + new, polling + taken
    report("a minute, following an index a second at a time", 60, polling, f"{count_injected(reports, 120)} found")
    report("the same, with the appends", 60, polling + appending, "")


def main() -> None:
    options = parse_options(__doc__, ("accuracy", "archives", "pushes", "following"), 130)
    record = np.load(options.data / "power" / "wuhan_frequency_10hz.npy").astype(np.float64)
    with Path(options.data, "power", "wuhan_frequency_segments.csv").open() as file:
        recordings = [record[int(one["start"]) :][: int(one["length"])] for one in csv.DictReader(file)]
    tuning, held_out = recordings[:65], recordings[65:]
    for name, chosen in (("tuning", tuning), ("accuracy", held_out)):
        if name in options.datasets:
            accuracy(tuning, chosen, options.patterns, np.random.default_rng(options.seed))
    by_patterns(record[:1000])
    for measure in (archives, pushes, following):
        if measure.__name__ in options.datasets:
            heading(f"120 sensors at 30 Hz: {measure.__name__}", "seconds", "times real time", "check")
            measure(record, np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
