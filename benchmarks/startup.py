"""The command line from a cold process, and the compilation that a new install does once."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import heading, load, parse_options, row, timed

import lumberyard


def seconds(*arguments, **environment):
    command = [sys.executable, "-m", "lumberyard", *arguments]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # pip writes bytecode as it installs
    return timed(lambda: subprocess.run(command, check=True, capture_output=True, env=os.environ | environment))[1]


def new_install(folder):
    """The environment of a process that finds no machine code."""
    return {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}


def report(label, runs):
    row(label, f"{np.median(runs):.2f}", f"{max(runs):.2f}")


options = parse_options(__doc__, ("seismic",), patterns=7)
dataset, random = load(options.datasets[0], options), np.random.default_rng(options.seed)
heading("command", "median s", "longest s")
with tempfile.TemporaryDirectory() as folder:
    index, pattern_file = Path(folder, "index"), Path(folder, "pattern.npy")
    lumberyard.build(index, dataset.series)
    seconds("query", index, "--like", f"{next(iter(dataset.series))}:0:256")
    report("--help", [seconds("--help") for _ in range(options.patterns)])
    for length in (256, 64, 1024):
        runs = []
        for pattern in dataset.patterns(length, options.patterns, random):
            np.save(pattern_file, pattern)
            runs.append(seconds("query", index, pattern_file))
        report(f"query, length {length}", runs)
        report("  the first of an install", [seconds("query", index, pattern_file, **new_install(folder))])
    report("demo, the first of an install", [seconds("demo", **new_install(folder))])
