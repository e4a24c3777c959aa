"""Plotting episodes."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from lumberyard._util.extras import import_extra
from lumberyard._util.text import printable
from lumberyard._util.times import iso_text
from lumberyard.domains.oscillations.episodes import Episode
from lumberyard.domains.oscillations.recordings import Recording, recordings_of
from lumberyard.index import Index
from lumberyard.plotting import save_figure
from lumberyard.readers import Data

_MOST_PANELS = 8
_MOST_SAMPLES = 1 << 18  # of an episode, from its start
_COLOURS = {"growing": "#d7301f", "sustained": "#e69f00", "damped": "#1f77b4"}


def plot_episodes(
    data: Data | Index, episodes: Sequence[Episode], path: str | os.PathLike[str], **reading: Any
) -> None:
    """Draw the eight episodes that stand out most, each in its surroundings. Needs the `plot` extra."""
    strongest = sorted(episodes, key=lambda episode: episode.ambient / episode.amplitude)[:_MOST_PANELS]
    figure = import_extra("matplotlib.figure", "plot").Figure((10, 0.4 + 1.9 * len(strongest)), layout="constrained")
    figure.suptitle(f"Oscillations: {len(strongest)} of {len(episodes):,} episodes" if episodes else "No oscillation")
    names = {episode.series for episode in strongest}
    recordings = {one.name: one for one in recordings_of(data, names, reading)[0]} if names else {}
    for number, episode in enumerate(sorted(strongest, key=lambda episode: episode.start_time), 1):
        era = next(era for era in recordings[episode.series].eras() if episode.start < era.samples.stop)
        _draw(figure.add_subplot(len(strongest), 1, number), era, episode)
    save_figure(figure, path)


def _draw(axes: Any, recording: Recording, episode: Episode) -> None:
    length = min(episode.stop - episode.start, _MOST_SAMPLES)
    rate = float(recording.timeline.clock.rate)
    shown = recording.within(episode.start - length, episode.start + 2 * length)
    values = np.full(len(shown), np.nan)
    for start, chunk in recording.chunks(shown):
        values[start - shown.start :][: len(chunk)] = chunk
    seconds = (np.arange(shown.start, shown.stop) - episode.start) / rate
    axes.plot(seconds, values, color="#333333", linewidth=0.8)
    axes.axvspan(0, (episode.stop - episode.start) / rate, color=_COLOURS[episode.kind], alpha=0.2, linewidth=0)
    axes.set(xlim=(seconds[0], seconds[-1]), xlabel=f"seconds from {iso_text(episode.start_time)}")
    title = f"{printable(episode.series)}: {episode.kind}, {episode.frequency:.3g} Hz, ±{episode.amplitude:.3g}"
    axes.set_title(title, loc="left", size=10, parse_math=False)
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)
