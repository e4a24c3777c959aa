"""From what users name (files, folders, globs, archives, standard input) to plain local files."""

import glob
import os
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from lumberyard.errors import InputError
from lumberyard.readers.formats import is_known
from lumberyard.readers.source import Source

FilePath = str | os.PathLike[str]

STANDARD_INPUT = "-"
# A file may unpack to the larger of these. Real data shrinks by 20 times or less.
MAX_EXPANSION, ALWAYS_UNPACKED = 200, 1 << 28
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_WFDB_PARTS = (".dat", ".atr", ".xws")


class Found(NamedTuple):
    path: Path
    name: str  # with its suffixes, and the folders below the one that was named
    is_named: bool  # not just met in a folder

    @property
    def label(self) -> str:
        return self.name if str(self.path) == STANDARD_INPUT else str(self.path)


def find_files(given: Iterable[FilePath]) -> list[Found]:
    found = []
    for text in (os.fspath(one) for one in given):
        is_literal = text == STANDARD_INPUT or os.path.lexists(text) or not set(text) & set("*?[")
        matches = [text] if is_literal else sorted(glob.glob(text, recursive=True))  # noqa: PTH207
        if not matches:
            raise InputError(f"No file fits {text}. Check the path.")
        for path in map(Path, matches):
            if os.path.isdir(path):  # noqa: PTH112
                inside = ((one, one.relative_to(path).as_posix()) for one in sorted(path.rglob("*")) if one.is_file())
                found += [Found(one, name, False) for one, name in inside if not _is_hidden(name)]
            else:
                found.append(Found(path, "stdin" if text == STANDARD_INPUT else path.name, True))
    return list({os.path.realpath(one.path): one for one in map(_with_header, found)}.values())


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in name.split("/"))


def _with_header(file: Found) -> Found:
    """A WFDB record is several files, and is read through its header."""
    if file.path.suffix in _WFDB_PARTS and (header := file.path.with_suffix(".hea")).exists():
        return Found(header, str(PurePosixPath(file.name).with_suffix(".hea")), file.is_named)
    return file


def split_name(name: str) -> tuple[str, str]:
    """The stem, and the suffix that tells the format: "a.csv.gz" is ("a", ".csv")."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122
    if suffix.lower() in _COMPRESSED:
        stem, suffix = os.path.splitext(stem)  # noqa: PTH122
    return (stem, suffix.lower()) if is_known(suffix.lower()) or suffix[1:].isalpha() else (stem + suffix, "")


def members(source: Source) -> Iterator[tuple[Source, str]]:
    """Each file in a zip archive, and its name there. It exists until the next is asked for."""
    with zipfile.ZipFile(source.path) as archive:
        if any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise source.error("it has a password. Unpack it yourself.")
        check_expansion(source, sum(entry.file_size for entry in archive.infolist()))
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
            if not entry.is_dir() and not _is_hidden(entry.filename):
                member = replace(source, label=f"{source.label}: {entry.filename}")
                with archive.open(entry) as content, _copied(member, _blocks(content)) as copy:
                    yield copy, entry.filename


@contextmanager
def as_plain_file(source: Source, name: str) -> Iterator[Source]:
    """The source itself or, if it is compressed or a pipe, a temporary copy. Failures to read become our errors."""
    try:
        if str(source.path) == STANDARD_INPUT:
            with _copied(source, _blocks(sys.stdin.buffer)) as copy, as_plain_file(copy, ".gz") as plain:
                yield plain
        elif source.path.is_fifo() or source.path.is_char_device():
            with source.path.open("rb") as stream, _copied(source, _blocks(stream)) as copy:
                yield copy
        elif name.lower().endswith(_COMPRESSED):
            with _copied(source, _unpacked(source)) as copy:
                yield copy
        else:
            yield source
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {source.label}: {cause}. Check the path, and that the file is whole.") from error


@contextmanager
def _copied(source: Source, blocks: Iterable[bytes]) -> Iterator[Source]:
    with tempfile.NamedTemporaryFile() as copy:
        copy.writelines(blocks)
        copy.flush()
        yield replace(source, path=Path(copy.name), is_temporary=True)


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(stream.read, 1 << 22), b"")


def _unpacked(source: Source) -> Iterator[bytes]:
    from xopen import xopen

    size = 0
    with source.path.open("rb") as packed:
        try:
            for block in _blocks(xopen(packed, "rb", threads=0)):
                size += len(block)
                check_expansion(source, size)
                yield block
        except InputError:
            raise
        except Exception as error:  # each compression library has its own
            raise OSError(str(error)) from error


def check_expansion(source: Source, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MAX_EXPANSION * source.path.stat().st_size):
        raise source.error(f"it unpacks to over {MAX_EXPANSION} times its size. If that is right, unpack it yourself.")
