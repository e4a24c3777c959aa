"""Text files that a logger is still writing. It writes in blocks, so such a file mostly ends in the middle of a line.

Many finished files also lack their last line end, so a last line is left out only if it shows that it was cut short.
A cut in a last value, as of 934 to 9, does not show. The next append mends that: see `write/ingest/late.py`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from lumberyard.readers.files.temporary import temporary_file
from lumberyard.readers.source import Source
from lumberyard.readers.tables.cells import Kind, kind_of
from lumberyard.readers.tables.columns import text_column
from lumberyard.readers.tables.times.dates import shape_of
from lumberyard.series import Series

_BLOCK = 1 << 20
_FEWEST_LINES = 4  # that a last line is compared with
_MOST_LINES = 200


def read_whole_lines(
    source: Source, path: Path, delimiter: str, read: Callable[[Path], Iterable[Series]]
) -> Iterator[Series]:
    """Yield what `read` finds in a UTF-8 file as it is now, without a last line that was cut short."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.seek(max(size - _BLOCK, 0))
        *lines, last = file.read(size - start).rsplit(b"\n", 2 * _MOST_LINES)
    # The earlier half may hold the header, or begin inside a line.
    if last.strip() and _is_cut_short(last, lines[(len(lines) + 1) // 2 :], delimiter):
        source.warn(
            f"left out the last line, {last.decode(errors='replace')[:60]!r}, which seems to be only partly written. "
            "If it is whole, put a line end after it."
        )
        size -= len(last)
    else:
        series = list(read(path))
        if path.stat().st_size == size:  # otherwise it may have read up to another cut
            yield from series
            return
    with temporary_file(_first_bytes(path, size)) as copy:
        yield from read(copy)


def _is_cut_short(line: bytes, earlier: list[bytes], delimiter: str) -> bool:
    """Return whether a line has fewer cells than all the earlier ones, or ends with a part of a time or a name."""
    rows = [cells for cells in (_cells(one, delimiter) for one in earlier) if cells]
    cells = _cells(line, delimiter)
    if not cells or len(rows) < _FEWEST_LINES:
        return False
    if len(cells) < min(map(len, rows)) or (line.count(b'"') % 2 and not any(one.count(b'"') % 2 for one in earlier)):
        return True
    above = text_column(0, "", [row[len(cells) - 1] for row in rows if len(row) >= len(cells)])
    if above.is_numeric and not (above.is_epoch or above.is_compact_date) and kind_of(cells[-1]) is not Kind.TEXT:
        return False  # values may have any number of digits
    shapes = set(map(shape_of, above.cells))
    shape = shape_of(cells[-1])
    return shape not in shapes and any(other.startswith(shape) for other in shapes)


def _cells(line: bytes, delimiter: str) -> list[str]:
    """Return the cells of a line, or none if it is empty or a comment."""
    text = line.decode(errors="replace").strip("\r ")
    if not text or text.startswith("#"):
        return []
    text = re.sub(r'"[^"]*"', lambda quoted: quoted[0][1:-1].replace(delimiter, "_"), text)
    cells = text.split() if delimiter == " " else text.split(delimiter)
    return [*map(str.strip, cells)]


def _first_bytes(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        for start in range(0, size, _BLOCK):
            yield file.read(min(_BLOCK, size - start))
