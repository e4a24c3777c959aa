"""A contact sheet of matches. It is drawn from the stored outlines, so it needs none of the image files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lumberyard._util.extras import import_extra
from lumberyard._util.text import printable
from lumberyard.domains.shapes.matches import ShapeMatches
from lumberyard.domains.shapes.outlines import Points
from lumberyard.plotting import save_figure
from lumberyard.readers.files.paths import FilePath

_MATCHES_A_ROW = 10
_MAX_ROWS = 30
_MAX_LABEL = 22  # characters
_CELL_INCHES = 1.45
_ROW_HEIGHT = 1.2  # in widths of a cell, like the next
_RADIUS = 0.44
_MATCH = "#a6c8e4"
_QUERY = "#d95f02"


def draw_sheet(answers: ShapeMatches | Sequence[ShapeMatches], path: FilePath) -> None:
    """Write a picture of each query and its matches, in the format that the path's suffix names."""
    answers = [answers] if isinstance(answers, ShapeMatches) else answers
    rows = [(answer, first) for answer in answers for first in range(0, len(answer) or 1, _MATCHES_A_ROW)]
    width = 1 + min(max(map(len, answers), default=0), _MATCHES_A_ROW)
    height = _ROW_HEIGHT * min(len(rows), _MAX_ROWS) + 0.2
    figure = import_extra("matplotlib.figure", "shapes").Figure((width * _CELL_INCHES, height * _CELL_INCHES))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, width - 0.5), ylim=(0.55 - height, 0.55))
    axes.set_axis_off()
    for row, (answer, first) in enumerate(rows[:_MAX_ROWS]):
        _draw_row(axes, -1j * _ROW_HEIGHT * row, answer, first)
    if len(rows) > _MAX_ROWS:
        figure.text(0.5, 0, f"The first {_MAX_ROWS} of {len(rows):,} rows", ha="center", va="bottom")
    save_figure(figure, path)


def _draw_row(axes: Any, left: complex, answer: ShapeMatches, first: int) -> None:
    """Draw each match as it lay in its image, and over it the query, turned to fit."""
    query = answer.query_outline
    if first == 0:
        _draw_cell(axes, left, query.points, query.points, _QUERY)
        _label(axes, left, answer.query, "query")
    for rank in range(first, min(first + _MATCHES_A_ROW, len(answer))):
        match = answer[rank]
        centre = left + 1 + rank - first
        turned = (query.mirrored() if match.mirrored else query).points * np.exp(1j * np.radians(match.angle))
        _draw_cell(axes, centre, answer.outlines[rank].points, turned, _MATCH)
        _label(axes, centre, match.name, f"{match.distance:.3f}, {round(match.angle)}°" + ", mirrored" * match.mirrored)


def _draw_cell(axes: Any, centre: complex, filled: Points, overlaid: Points, colour: str) -> None:
    scale = _RADIUS / np.abs([filled, overlaid]).max()
    for points, style in ((filled, {"color": colour}), (overlaid, {"fill": False, "edgecolor": _QUERY})):
        numbered = centre + scale * points
        axes.fill(numbered.real, numbered.imag, linewidth=0.7, **style)


def _label(axes: Any, centre: complex, name: str, detail: str) -> None:
    name = printable(name)
    if len(name) > _MAX_LABEL:
        name = name[-_MAX_LABEL:].partition("/")[2] or "…" + name[1 - _MAX_LABEL :]
    axes.text(centre.real, centre.imag - _RADIUS, f"{name}\n{detail}", ha="center", va="top", size=7, parse_math=False)
