"""Text for a terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from lumberyard._util.text import printable


def say(message: str) -> None:
    """Print a message for the user, to standard error."""
    click.echo(printable(message), err=True)


def table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    """Return the rows as text in aligned columns. `alignments` has a `<` or `>` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in cells)


def byte_size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1,024 samples"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. A bar appears on a terminal once the work has taken half a second."""
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% |{bar:30}| {elapsed}, {remaining} left"
    with tqdm(desc=label, total=1000, bar_format=layout, delay=0.5, leave=False, disable=None) as bar:

        def show(share: float) -> None:
            bar.update(int(1000 * share) - bar.n)

        yield show
