"""Putting back the unchanged values that a collector left out.

tcollector sends an unchanged value every 300 s, and once more just before it changes. So its silences end with a
repeat, and an outage mostly does not. Telegraf's `dedup` processor sends an unchanged value every 600 s, and gives no
notice of a change. Such a *heartbeat* shows that the sender *holds* its values: any shorter silence is a flat stretch.
"""

import math
from typing import NamedTuple

import numpy as np

from lumberyard._util.arrays import Array, Ints
from lumberyard._util.intervals import count_up
from lumberyard._util.lazy import CHUNK, Scratch, Values, end_to_end
from lumberyard._util.times import SECOND
from lumberyard.timing.changes import PROOF, TOLERANCE, Change, are_alike, changes_of_step, repeats_in
from lumberyard.timing.steps import clock_for, steps_between

_TCOLLECTOR = 300 * SECOND
_TELEGRAF = 600 * SECOND
IDLE_STEP = (1 - TOLERANCE) * _TCOLLECTOR  # a series whose step is this long may have been idle so far

_SLOWEST_POLL = 60 * SECOND  # that is assumed while the step is unknown
_SHORTEST_GUESS = 5 * SECOND
_FEW = 4  # fewer steps are believed only if their length is a round one
_BLOCK_ROWS = 1 << 11  # few, since each row may become 600


class Restored(NamedTuple):
    times: Values
    values: Values
    holds: bool  # whether the sender holds its values, as of the last row


def restored_from_start(
    times: Values, values: Values, scratch: Scratch, stored: int = 0, holds: bool = False
) -> Restored:
    """Return all rows of a series, with the repeats put back. The first `stored` rows were restored before."""
    head_times = np.asarray(times[:CHUNK])
    steps = steps_between(head_times)
    is_repeat = repeats_in(np.asarray(values[:CHUNK]))
    has_heartbeat = bool(heartbeats(steps, is_repeat).any())
    step = _sending_step(head_times, steps, is_repeat, holds or has_heartbeat)
    if step is None:
        return Restored(times, values, False)
    holds |= has_heartbeat and not _short_repeats(steps, is_repeat, step)[max(stored - 1, 0) :].any()
    changes = changes_of_step(times, step, True, values)
    return restored(times, values, [Change(0, step), *changes], scratch, stored, holds)


def heartbeats(steps: Ints, is_repeat: Array, step: Array | float = _SLOWEST_POLL) -> Array:
    """Return whether each step is one after which Telegraf sends an unchanged value again."""
    return is_repeat & (steps >= _TELEGRAF) & (steps <= _TELEGRAF + step)


def _short_repeats(steps: Ints, is_repeat: Array, step: Array | float) -> Array:
    """Return whether each step leads to an unchanged value, no later than tcollector would send one."""
    return is_repeat & (steps <= _TCOLLECTOR + step + SECOND)


def _sending_step(times: Ints, steps: Ints, is_repeat: Array, holds: bool) -> float | None:
    """Return how often the sender took its first samples, or None if the rows do not show a steady step."""
    rows = np.flatnonzero(~is_repeat & (steps > 0) & (steps <= _TELEGRAF))[:PROOF]
    evidence = np.sort(steps[rows])
    if holds and len(evidence):  # Telegraf's times are whole multiples of its step
        common = math.gcd(_TELEGRAF, *evidence.tolist(), *steps[is_repeat & (steps < _TELEGRAF)][:PROOF].tolist())
        if common >= _SHORTEST_GUESS or are_alike(evidence, common).sum() >= _FEW:
            return common
    clock = clock_for(times[: rows[-1] + 2] if len(rows) == PROOF else times)
    if clock.is_regular and (clock.step < IDLE_STEP or not len(evidence)):
        return float(clock.step)
    if not len(evidence):
        return None
    step = int(evidence[(len(evidence) - 1) // 2])
    if len(evidence) >= _FEW:
        return step if are_alike(evidence, step).mean() >= 0.5 else None
    # A collector that sleeps between its samples is sometimes a second late.
    guesses = (step, step - SECOND) if step > 10 * SECOND else (step,)
    return next((guess for guess in guesses if _TCOLLECTOR % guess == 0), None)


def restored(
    times: Values, values: Values, changes: list[Change], scratch: Scratch, stored: int, holds: bool
) -> Restored:
    """Return the rows with the repeats put back from the first of the `changes` on, at the steps that those give."""
    change_rows, change_steps = map(np.array, zip(*changes, strict=True))
    parts: list[tuple[Values, Values]] = []
    done = 0
    for first in range(changes[0].row, len(times) - 1, _BLOCK_ROWS):
        block_times = np.asarray(times[first : first + _BLOCK_ROWS + 1])
        block_values = np.asarray(values[first : first + _BLOCK_ROWS + 1])
        steps = steps_between(block_times)
        is_repeat = repeats_in(block_values)
        rows = first + np.arange(len(steps))
        step = change_steps[change_rows.searchsorted(rows, "right") - 1]

        is_short = _short_repeats(steps, is_repeat, step)
        is_heartbeat = heartbeats(steps, is_repeat, step) & (step < IDLE_STEP)
        # A heartbeat shows that the sender holds its values. A repeat that came any sooner shows that it does not.
        is_evidence = is_heartbeat | (is_short & (rows + 1 >= stored))
        latest = np.maximum.accumulate(np.where(is_evidence, np.arange(len(steps)), -1))
        sender_holds = np.where(latest < 0, holds, is_heartbeat[latest])
        holds = bool(sender_holds[-1])

        is_flat = (is_short | (sender_holds & (steps <= _TELEGRAF + step))) & (step >= (1 - TOLERANCE) * SECOND)
        counts = np.where(is_flat, np.floor(steps / step + 0.5), 1).clip(1).astype(np.int64)
        if counts.max() > 1:
            offsets = count_up(np.zeros_like(counts), counts) * step.astype(np.int64).repeat(counts)
            new_times = block_times[:-1].repeat(counts) + offsets
            new_values = block_values[:-1].repeat(counts)
            parts += [(times[done:first], values[done:first]), (scratch.keep(new_times), scratch.keep(new_values))]
            done = first + len(steps)
    if not parts:
        return Restored(times, values, holds)
    all_times, all_values = zip(*parts, (times[done:], values[done:]), strict=True)
    return Restored(end_to_end(all_times), end_to_end(all_values), holds)


def at_longer_step(times: Ints, values: Array, old_step: float, new_step: float) -> Array:
    """Return which rows to keep, of those that were restored at the old step before the new one was proved."""
    is_repeat = repeats_in(values)
    flat_since = times[np.maximum.accumulate(np.where(np.append(False, is_repeat), 0, np.arange(len(times))))]
    is_on_step = np.abs((times - flat_since + new_step / 2) % new_step - new_step / 2) <= old_step / 2
    return is_on_step | ~np.append(is_repeat, False)
