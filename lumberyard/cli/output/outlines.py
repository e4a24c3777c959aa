"""Printing what files were understood to hold."""

from fractions import Fraction

import click

from lumberyard._util.times import SECOND, duration_text
from lumberyard.cli.output.terminal import counted, table
from lumberyard.cli.output.times import time_cells
from lumberyard.readers.survey import Outline

_LISTED, _LISTED_IN_DRY_RUN = 20, 1000


def print_outlines(outlines: list[Outline], is_the_result: bool = False) -> None:
    """In a dry run this is the result, and goes to standard output."""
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


def _cells(one: Outline) -> tuple[str, ...]:
    name = one.name if one.series == 1 else f"{one.name} x {one.series:,}"
    step = step_text(one.step, one.is_regular, one.earlier_steps) if one.step else ""
    ends = time_cells([one.first, one.last])
    return name, f"{one.samples:,}", f"{one.missing:,}", f"{one.gaps:,}", step, *ends
