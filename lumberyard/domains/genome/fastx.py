"""FASTA and FASTQ files, which dnaio parses."""

import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from xopen import xopen

from lumberyard._util.addresses import check_is_no_login
from lumberyard._util.extras import import_extra
from lumberyard.domains.genome.alphabets import as_letters
from lumberyard.errors import InputError
from lumberyard.readers.files.paths import FilePath

_BLOCK = 1 << 16  # characters


class Record(NamedTuple):
    name: str  # the header, up to its first space
    letters: bytes


class _Entry(NamedTuple):
    """dnaio's own record refuses a header that is not ASCII, such as that of a β-lactamase."""

    name: str
    sequence: str
    qualities: None


class _Stream(io.RawIOBase):
    """Blocks of bytes, none of them empty, as the file that dnaio needs."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._block.readinto(buffer):
            return count
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.readinto(buffer)


def read_records(path: FilePath) -> Iterator[Record]:
    """Yield the records of a FASTA or FASTQ file, which may be compressed, one at a time. `-` is standard input."""
    check_is_no_login(path)
    for number, (header, sequence) in enumerate(_entries(path), 1):
        name = next(iter(header.split(maxsplit=1)), f"unnamed{number}")
        yield Record(name, as_letters(sequence, f"{path}: record {name!r}"))


def _entries(path: FilePath) -> Iterator[tuple[str, str]]:
    dnaio = import_extra("dnaio", "genome")
    try:
        with (
            xopen(path, "rt", encoding="utf-8-sig", threads=0) as text,
            dnaio.open(io.BufferedReader(_Stream(_trimmed(text)))) as reader,
        ):
            if isinstance(reader, dnaio.FastaReader):
                reader.sequence_class = _Entry
            for entry in reader:
                yield entry.name, entry.sequence
    except dnaio.UnknownFileFormat as error:
        raise InputError(
            f"{path} is neither FASTA nor FASTQ, whose first character is > or @. Add a header such as >name, or "
            "remove what comes before it."
        ) from error
    except dnaio.FileFormatError as error:
        raise InputError(
            f"{path}: {str(error).rstrip('.')}. Give plain FASTA, or FASTQ with four lines a record and no "
            "empty lines between records."
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}). Save it as plain text in UTF-8.") from error
    except MemoryError:
        raise
    except Exception as error:  # each compression library has its own
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path, and that the file is whole.") from error


def _trimmed(text: IO[str]) -> Iterator[bytes]:
    """Yield the text in blocks, without the trailing spaces and the empty lines at either end that dnaio refuses."""
    space = ""
    lines = 0
    while block := text.read(_BLOCK):
        block = space + block if lines else block.lstrip()
        body = block.rstrip()
        space = block[len(body) :]
        if " \n" in body or "\t\n" in body:
            body = "\n".join(line.rstrip() for line in body.split("\n"))
        if body:
            lines = (lines or 1) + body.count("\n")
            yield body.encode()
    if lines:
        yield b"\n" * (1 + -lines % 4)  # in FASTQ, the fourth line of an empty read is empty
