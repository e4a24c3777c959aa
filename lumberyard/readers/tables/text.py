"""Text files: UTF-8 unless the user names another encoding."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TextIO

import polars as pl

from lumberyard.errors import InputError
from lumberyard.readers.files.temporary import temporary_file
from lumberyard.readers.source import Source

MAX_LINE = 1 << 24  # letters
_BLOCK = 1 << 22
_HEAD_LINES = 1000


def not_text(source: Source) -> InputError:
    encoding = source.options.encoding or "UTF-8"
    return source.error(
        f"it is not {encoding} text. Name its encoding, as in --encoding cp1252 (Western Windows) or --encoding utf-16."
    )


@contextmanager
def open_text(source: Source, path: Path | None = None) -> Iterator[TextIO]:
    """Yield the source's file as text or, given the `path` of a copy in UTF-8, that copy."""
    encoding = "utf-8-sig" if path or not source.options.encoding else source.options.encoding
    try:
        file = (path or source.path).open(encoding=encoding)
    except LookupError as error:
        raise InputError(f"There is no text encoding {encoding!r}. Name one such as cp1252 or utf-16.") from error
    with file:
        try:
            yield file
        except UnicodeError as error:
            raise not_text(source) from error


def head_of(source: Source, path: Path) -> str:
    """Return the lines that a layout is judged on: the first, up to a good way below any `header_row`."""
    lines: list[str] = []
    size = 0
    skipped = source.options.header_row or 0
    with open_text(source, path) as file:
        while len(lines) < skipped + _HEAD_LINES and (size < _BLOCK or len(lines) < skipped + 8):
            line = _next_line(source, file)
            if not line:
                break
            lines.append(line)
            size += len(line)
    if "\0" in "".join(lines[:1]):
        raise not_text(source)
    return "".join(lines)


@contextmanager
def as_utf8(source: Source) -> Iterator[Path]:
    """Yield the path of the file as Polars needs it: in UTF-8, and with a line feed at the end of each line."""
    with source.path.open("rb") as file:
        has_lone_returns = re.search(rb"\r[^\n]", file.read(1 << 16))
    if source.options.encoding or has_lone_returns:
        with rewritten(source, None, str) as path:
            yield path
    else:
        yield source.path


def rewritten(source: Source, path: Path | None, change: Callable[[str], str]) -> AbstractContextManager[Path]:
    """Give the path of a temporary copy in UTF-8, in which each block of whole lines has gone through `change`."""
    return temporary_file(change(block).encode() for block in _blocks(source, path))


def line_batches(source: Source, path: Path | None = None) -> Iterator[pl.DataFrame]:
    """Yield batches with the `line` number and the `text` of each line that is neither empty nor a comment."""
    line = 1
    for block in _blocks(source, path):
        texts = pl.Series("text", [block.removesuffix("\n")]).str.split("\n")[0].str.strip_chars()
        batch = texts.alias("text").to_frame().with_row_index("line", line)
        yield batch.filter(pl.col("text") != "", ~pl.col("text").str.starts_with("#"))
        line += len(texts)


def _blocks(source: Source, path: Path | None) -> Iterator[str]:
    """Yield whole lines, a few million letters at a time."""
    with open_text(source, path) as file:
        while block := file.read(_BLOCK):
            yield block + _next_line(source, file)


def _next_line(source: Source, file: TextIO) -> str:
    line = file.readline(MAX_LINE + 1)
    if len(line) > MAX_LINE:
        raise source.error(f"a line has over {MAX_LINE:,} letters. Put one sample on each line, or save it as .npy.")
    return line
