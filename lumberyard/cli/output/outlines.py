"""Printing what files were understood to hold."""

from fractions import Fraction

import click

from lumberyard._util.times import SECOND, duration_text
from lumberyard.cli.output.terminal import counted, table
from lumberyard.cli.output.times import time_cells
from lumberyard.readers.survey import Outline

_LISTED = 20
_LISTED_IN_DRY_RUN = 1000


def print_outlines(outlines: list[Outline], is_the_result: bool = False) -> None:
    """Print a table of the series, to standard error or, if it `is_the_result` of a dry run, to standard output."""
    most = _LISTED_IN_DRY_RUN if is_the_result else _LISTED
    rows = [("series", "samples", "missing", "gaps", "step", "from", "to"), *map(_cells, outlines[:most])]
    width = 7 if any(outline.step for outline in outlines[:most]) else 3
    lines = [table([row[:width] for row in rows], "<>>>><<"[:width])]
    if len(outlines) > most:
        lines.append(f"... and {len(outlines) - most:,} more")
    if len(outlines) > 1:
        series, samples, missing, gaps = (
            sum(getattr(outline, name) for outline in outlines) for name in ("series", "samples", "missing", "gaps")
        )
        lines.append(
            f"In all: {series:,} series, {counted(samples, 'sample')}, {missing:,} missing, {counted(gaps, 'gap')}"
        )
    click.echo("\n".join(lines), err=not is_the_result)


def step_text(seconds: Fraction, is_regular: bool, earlier_steps: tuple[Fraction, ...]) -> str:
    """Return a series' latest step as text, with the step before it if it has changed."""
    text = duration_text(seconds * SECOND)
    if not is_regular:
        text = f"irregular, {text}"
    if not earlier_steps:
        return text
    how_often = f"{len(earlier_steps):,} times, last " if len(earlier_steps) > 1 else ""
    return f"{text} (changed {how_often}from {duration_text(earlier_steps[-1] * SECOND)})"


def _cells(outline: Outline) -> tuple[str, ...]:
    name = outline.name if outline.series == 1 else f"{outline.name} x {outline.series:,}"
    step = step_text(outline.step, outline.is_regular, outline.earlier_steps) if outline.step else ""
    ends = time_cells([outline.first, outline.last])
    return name, f"{outline.samples:,}", f"{outline.missing:,}", f"{outline.gaps:,}", step, *ends
