"""A picture of an answer: the pattern over its matches, and where they lie."""

import os
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array
from lumberyard._util.extras import import_extra
from lumberyard.encoding import znormalize
from lumberyard.errors import InputError
from lumberyard.index import Index
from lumberyard.matches import Matches

_MAX_DRAWN = 50
_MAX_LABELLED = 10
_MAX_STRIPS = 4
_MAX_CHANNELS = 4
_COLUMNS = 1500  # a strip is drawn as this many ranges from lowest to highest
_MATCH = "#1f77b4"
_PATTERN = "#d95f02"
_CONTEXT = "#b0b7bf"
# For ticks of years, months, days, hours, minutes and seconds.
_WITHOUT_DATES = {"zero_formats": [""] * 3 + ["%H:%M"] * 3, "offset_formats": [""] * 5 + ["%H:%M"]}


def plot_matches(index: Index, matches: Matches, path: str | os.PathLike[str]) -> None:
    """Write a picture, in the format that the path's suffix names. Needs the `plot` extra."""
    figure = import_extra("matplotlib.figure", "plot").Figure(layout="constrained")
    names = []
    if not index.info().whole:
        names = list(dict.fromkeys(match.series for match in matches[:_MAX_DRAWN]))[:_MAX_STRIPS]
    strips = max(len(names), 1)
    figure.set_size_inches(10, 3.6 + 1.3 * strips)
    channels = min(matches.pattern.size // len(matches.pattern), _MAX_CHANNELS)
    grid = figure.add_gridspec(1 + strips, channels, height_ratios=[3] + [1] * strips)
    for channel in range(channels):
        _draw_overlay(figure.add_subplot(grid[0, channel]), matches, channel)
    strip_axes = [figure.add_subplot(grid[1 + strip, :]) for strip in range(strips)]
    for axes, name in zip(strip_axes, names, strict=False):
        _draw_strip(axes, index, name, matches)
    if not names:
        strip_axes[0].plot(matches.ids, matches.distances, "o", color=_MATCH)
        strip_axes[0].set(xlabel="series id", ylabel="distance", xlim=(-0.5, index.info().series - 0.5))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, path)


def save_figure(figure: Any, path: str | os.PathLike[str]) -> None:
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write the picture to {path}: {error}") from error


def _draw_overlay(axes: Any, matches: Matches, channel: int) -> None:
    """Draw one channel of the pattern over the same channel of its matches."""

    def curve(values: Array) -> Array:
        column = np.atleast_2d(values.T)[channel]
        return znormalize(column) if matches.normalized else column

    drawn = min(len(matches), _MAX_DRAWN)
    for rank in range(drawn):
        values = curve(matches.samples(rank))
        across = np.linspace(0, len(matches.pattern) - 1, len(values))  # its series may have another step
        axes.plot(across, values, color=_MATCH, alpha=0.35, linewidth=1, label=None if rank else "matches")
    axes.plot(curve(matches.pattern), color=_PATTERN, linewidth=1.8, label="pattern")
    axes.set_xlabel("sample" if matches.pattern.ndim == 1 else f"sample of channel {channel + 1}")
    if channel == 0:
        axes.set_ylabel("z-normalised" if matches.normalized else "value")
        axes.set_title(f"The pattern and its {drawn} best matches" if drawn else "No match", loc="left")
        axes.legend(frameon=False)


def _draw_strip(axes: Any, index: Index, name: str, matches: Matches) -> None:
    """Draw the envelope of a whole series, with its matches shaded and the best ones numbered."""
    _, _, samples, timeline = index.series_info(name)
    x_of = timeline.time_of if timeline else int
    edges, low, high, times = index.envelope(name, columns=_COLUMNS)
    axes.fill_between((edges if times is None else times)[:-1], low, high, color=_CONTEXT, linewidth=0.6)
    labelled: list[int] = []
    for rank, match in enumerate(matches[:_MAX_DRAWN], 1):
        if match.series == name:
            left = x_of(match.start)
            axes.axvspan(left, x_of(match.start + int(matches.lengths[rank - 1])), color=_MATCH, alpha=0.7)
            has_room = all(abs(match.start - start) > len(samples) / 70 for start in labelled)
            if rank <= _MAX_LABELLED and has_room:
                labelled.append(match.start)
                axes.text(left, 1, str(rank), transform=axes.get_xaxis_transform(), ha="center", va="bottom", size=8)
    axes.set_xlim(x_of(samples.start), x_of(samples.stop))
    # With the true extremes as limits, one spike would flatten the rest.
    bottom = np.nanquantile(low, 0.01)
    top = np.nanquantile(high, 0.99)
    if bottom < top:
        axes.set_ylim(1.2 * bottom - 0.2 * top, 1.2 * top - 0.2 * bottom)
    if timeline:
        _label_times(axes, name)
    else:
        axes.set_xlabel(f"sample of {name!r}", parse_math=False)
        axes.xaxis.set_major_formatter("{x:,.0f}")


def _label_times(axes: Any, name: str) -> None:
    dates = import_extra("matplotlib.dates", "plot")
    is_elapsed = all(0 <= days < 1 for days in axes.get_xlim())  # a series without a start is dated 1970-01-01
    formats = _WITHOUT_DATES if is_elapsed else {}
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator(), **formats))
    axes.set_xlabel(f"{name!r}, {'time elapsed' if is_elapsed else 'UTC'}", parse_math=False)
