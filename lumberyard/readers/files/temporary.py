"""Temporary files that are opened again by their names."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def temporary_folder() -> "tempfile.TemporaryDirectory[str]":
    """Return a folder for a `with` block. On Windows an error can keep a file in it open, and must not be hidden."""
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


@contextmanager
def temporary_file(blocks: Iterable[bytes | memoryview]) -> Iterator[Path]:
    """Yield the path of a file with this content. It is closed, or on Windows nothing else could open it."""
    with temporary_folder() as folder:
        path = Path(folder, "copy")
        with path.open("xb") as file:
            file.writelines(blocks)
        yield path
