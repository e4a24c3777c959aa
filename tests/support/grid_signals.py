"""The frequency of a power grid, with and without oscillations."""

import numpy as np

RATE = 30


def ambient(random, seconds=300):
    return 60 + 1e-3 * random.standard_normal(seconds * RATE) + 1e-4 * random.standard_normal(seconds * RATE).cumsum()


def inject(values, start, frequency, damping, cycles, peak=0.05):
    phases = 2 * np.pi * frequency * np.arange(int(cycles / frequency * RATE)) / RATE
    envelope = np.exp(-damping * phases)
    values[start : start + len(phases)] += peak * envelope / envelope.max() * np.sin(phases + 1)
    return values


def eventful(random):
    values = inject(ambient(random), 1500, 0.8, -0.02, 30)
    inject(inject(values, 4000, 3.1, 0, 60), 6000, 0.4, 0.06, 10)
    values[random.integers(len(values), size=40)] = np.nan
    return values
