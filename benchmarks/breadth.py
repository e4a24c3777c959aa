"""Each question beyond `search`, on kinds of data that none was tuned on: through the library, and as a command.

There is no peer, since the point is to find the cell that stands out. Each time is one question to a newly opened
index. A question that takes a time budget gets `--patience` seconds, and a + marks one that needed more.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import heading, row, timed

import lumberyard

QUESTIONS = ("discords", "motifs", "profile", "anomalies", "regimes", "detect", "distance_profile", "related", "where")
KINDS = ("one series", "raw", "holes", "two channels", "short series", "whole series")
SHORT = 288  # samples: a day of a metric
MOST_COMPARED = 100_000  # samples, for the questions that compare all pairs of one series
CLOCK = {"rate": 1 / 300, "start": "2026-03-01"}


class Case(NamedTuple):
    data: object
    length: int
    name: str  # of the series that patterns come from
    keywords: dict  # for the questions about windows
    settings: dict = CLOCK


def make(kind: str, size: int) -> Case:
    """Second leads of the ECG, or metrics that have a daily cycle, a drift and noise."""
    random = np.random.default_rng(size)
    if kind in ("short series", "whole series"):
        shape = size // SHORT, SHORT
        cycles = np.sin(2 * np.pi * (np.arange(SHORT) / SHORT + random.random((shape[0], 1))))
        rows = 10 * cycles + random.standard_normal(shape).cumsum(axis=1) + random.standard_normal(shape)
        named = {f"cpu{{dc=d{number % 10},host=h{number}}}": values for number, values in enumerate(rows)}
        if kind == "whole series":
            return Case(named, SHORT, next(iter(named)), {}, {"whole": True})
        return Case(named, 48, next(iter(named)), {})
    lead, other = (np.load(options.data / "ecg" / f"213_{name}.npy")[:size] for name in ("V1", "MLII"))
    if kind == "two channels":
        return Case({"a": lead, "b": other}, 200, "a", {"channels": ["a", "b"]})
    if kind == "holes":
        lead = np.where(random.random(size) < 1 / 1000, np.nan, lead)
    return Case({"a": lead}, 200, "a", {"normalize": False} if kind == "raw" else {})


def calls(case: Case, kind: str) -> dict[str, Callable[[lumberyard.Index], object]]:
    """The questions that this kind of data can be asked."""
    length, name, channels = case.length, case.name, case.keywords.get("channels")
    budget = {"time_budget": options.patience}
    windows = case.keywords | budget
    shapes = np.hanning(length) * np.sin(np.arange(1, 6)[:, None] * np.linspace(0, 6, length))
    templates = [dict.fromkeys(channels, shape) for shape in shapes] if channels else list(shapes)
    part = {"until": f"sample:{MOST_COMPARED}"}
    against = {"against": "*"} if kind == "short series" else {}
    possible = {
        "discords": lambda index: index.discords(length, **windows),
        "motifs": lambda index: index.motifs(length, **windows),
        "anomalies": lambda index: index.anomalies(channels=channels, **budget),
        "where": lambda index: index.search(shapes[0], where={"dc": "d3"}),
        "profile": lambda index: index.profile(length, series=name, **against, **windows, **part),
        "regimes": lambda index: index.regimes(name, **windows, **part).details,
        "detect": lambda index: index.detect(templates, min_correlation=0.8),
        "distance_profile": lambda index: index.distance_profile(shapes[0], name, normalize=kind != "raw"),
        "related": lambda index: index.related(name, "sample:100", "+60", max_lag=10),
    }
    left_out = {
        "whole series": list(possible)[4:],
        "short series": [],
        "raw": ["anomalies", "detect", "related", "where"],
        "two channels": ["distance_profile", "related", "where"],
    }.get(kind, ["related", "where"])
    return {question: call for question, call in possible.items() if question not in left_out}


def cell(location: Path, call: Callable[[lumberyard.Index], object]) -> str:
    clock = time.process_time if options.cpu else time.perf_counter
    began = clock()
    answer = call(lumberyard.open(location))
    return f"{(clock() - began) * 1000:,.0f}" + "+" * (not getattr(answer, "exact", True))


def library(folder: Path) -> None:
    lumberyard.build(None, make("one series", 200_000).data).motifs(64)  # little data would not load all its kernels
    heading("CPU ms" if options.cpu else "ms", "samples", *(f"`{question}`" for question in options.questions))
    for kind in options.kinds:
        for size in options.samples:
            case = make(kind, size)
            location = folder / f"{kind} {size}"
            lumberyard.build(location, case.data, **case.settings)
            asked = {name: call for name, call in calls(case, kind).items() if name in options.questions}
            for call in asked.values() if size == min(options.samples) else ():
                call(lumberyard.open(location))  # loads its kernels
            row(
                kind, f"{size:,}", *(cell(location, asked[name]) if name in asked else "" for name in options.questions)
            )


def commands(folder: Path) -> None:
    """On little data, so that what is timed is starting and printing."""
    case = make("short series", min(options.samples))
    location = str(folder / "commands")
    lumberyard.build(location, case.data, **case.settings)
    like = f"{case.name}:sample:100:48"
    arguments = {
        "query": ["--like", like, "--where", "dc=d3"],
        "discords": ["48"],
        "motifs": ["48"],
        "profile": ["48", "--series", case.name],
        "anomalies": [],
        "regimes": [case.name],
        "detect": ["--like", f"x={like}", "--min-correlation", "0.95"],
        "distance-profile": ["--like", like, "--series", case.name],
        "related": ["--like", like],
    }
    heading("command", "seconds")
    for command, rest in arguments.items():
        line = [sys.executable, "-m", "lumberyard", command, location, *rest]
        seconds = [timed(lambda line=line: subprocess.run(line, check=True, capture_output=True))[1] for _ in range(2)]
        row(f"`{command}`", f"{min(seconds):.2f}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
parser.add_argument("--parts", nargs="+", choices=["library", "commands"], default=["library", "commands"])
parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
parser.add_argument("--questions", nargs="+", choices=QUESTIONS, default=QUESTIONS)
parser.add_argument("--samples", nargs="+", type=int, default=[20_000, 600_000])
parser.add_argument("--patience", type=float, default=30)
parser.add_argument("--cpu", action="store_true", help="count the library's CPU time, for a machine that is busy")
options = parser.parse_args()
logging.getLogger("lumberyard").setLevel(logging.ERROR)
with tempfile.TemporaryDirectory() as temporary:
    for work in (library, commands):
        if work.__name__ in options.parts:
            work(Path(temporary))
