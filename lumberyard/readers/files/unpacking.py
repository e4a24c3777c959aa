"""Temporary plain copies of compressed files, zip archives and pipes."""

import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from lumberyard.errors import InputError
from lumberyard.readers.files.paths import COMPRESSED, STANDARD_INPUT
from lumberyard.readers.files.temporary import temporary_file, temporary_folder
from lumberyard.readers.source import Budget, Source

# A file may unpack to the larger of these. Real data shrinks by 20 times or less.
MAX_EXPANSION = 200
ALWAYS_UNPACKED = 1 << 28
MAX_NESTING = 8  # of archives in archives
_FILE_BYTES = 4096  # that even an empty file takes on a disk


def with_budget(source: Source) -> Source:
    """Return the source with a budget for unpacking. A file inside another keeps that of the outermost file."""
    if source.budget:
        return source
    size = max(ALWAYS_UNPACKED, MAX_EXPANSION * source.path.stat().st_size)
    return replace(source, budget=Budget(source.label, size))


def spend(source: Source, size: int, remedy: str = "If that is right, unpack it yourself.") -> None:
    """Take `size` bytes from the source's budget, or refuse the file if they are not left."""
    assert source.budget
    source.budget.bytes_left -= size
    if source.budget.bytes_left < 0:
        raise InputError(f"{source.budget.label}: it unpacks to over {MAX_EXPANSION} times its size. {remedy}")


@contextmanager
def as_plain_file(source: Source, name: str) -> Iterator[Source]:
    """Yield the source itself or, if it is remote, compressed or a pipe, a temporary copy. Failures become errors."""
    try:
        if source.remote:
            with source.remote.downloaded() as path:
                copy = replace(source, path=path, remote=None, is_temporary=True)
                with as_plain_file(copy, name) as plain:
                    yield plain
        elif str(source.path) == STANDARD_INPUT:
            with _copied(source, _blocks(sys.stdin.buffer)) as copy, as_plain_file(copy, ".gz") as plain:
                yield plain
        elif source.path.is_fifo() or source.path.is_char_device():
            with source.path.open("rb") as stream, _copied(source, _blocks(stream)) as copy:
                yield copy
        elif name.lower().endswith(COMPRESSED):
            source = with_budget(source)
            with _copied(source, _decompressed(source)) as copy:
                yield copy
        else:
            yield source
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {source.label}: {cause}. Check the path, and that the file is whole.") from error


@contextmanager
def as_folder(source: Source) -> Iterator[Source]:
    """Yield a source whose path is a temporary folder with the files of a zip archive."""
    source = with_budget(source)
    if source.nesting == MAX_NESTING:
        raise source.error(f"it is inside {MAX_NESTING} other archives. Unpack them yourself.")
    with zipfile.ZipFile(source.path) as archive, temporary_folder() as folder:
        entries = archive.infolist()
        if any(entry.flag_bits & 1 for entry in entries):
            raise source.error("it has a password. Unpack it yourself.")
        if len({entry.filename for entry in entries}) < len(entries):
            raise source.error("it has several files of one name. Unpack it yourself, and rename them.")
        spend(source, sum(entry.file_size + _FILE_BYTES * (1 + entry.filename.count("/")) for entry in entries))
        archive.extractall(folder)
        yield replace(source, path=Path(folder), is_temporary=True, nesting=source.nesting + 1)


@contextmanager
def _copied(source: Source, blocks: Iterable[bytes]) -> Iterator[Source]:
    with temporary_file(blocks) as path:
        yield replace(source, path=path, is_temporary=True)


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, 1 << 22), b"")


def _decompressed(source: Source) -> Iterator[bytes]:
    from xopen import xopen

    with source.path.open("rb") as packed:
        try:
            for block in _blocks(xopen(packed, "rb", threads=0)):
                spend(source, len(block))
                yield block
        except InputError:
            raise
        except Exception as error:  # each compression library has its own
            raise OSError(str(error)) from error
