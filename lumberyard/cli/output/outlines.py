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


def step_text(seconds: Fraction, is_regular: bool) -> str:
    return duration_text(seconds * SECOND) if is_regular else f"irregular, {duration_text(seconds * SECOND)}"


def _cells(one: Outline) -> tuple[str, ...]:
    name = one.name if one.series == 1 else f"{one.name} x {one.series:,}"
    step = step_text(one.step, one.is_regular) if one.step else ""
    ends = time_cells([one.first, one.last])
    return name, f"{one.samples:,}", f"{one.missing:,}", f"{one.gaps:,}", step, *ends
