"""Small files that a writer replaces while others read them, and what deleting a file can leave behind."""

import re
from contextlib import suppress
from pathlib import Path

from lumberyard._util.system import system

_DELETED_NAME = re.compile(r"\.[0-9a-f]{16}\.deleted")


def read_file(path: Path) -> bytes:
    with open(path, "rb", buffering=0, opener=system.open_file) as file:
        return file.read()


def write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        system.sync(file.fileno())


def is_deleted(path: Path) -> bool:
    """Return whether this is a file that was deleted on Windows. It has this name until nobody has it open."""
    return bool(_DELETED_NAME.fullmatch(path.name))


def clear_deleted(folder: Path) -> None:
    """Remove the deleted files that a power cut has kept from vanishing."""
    for path in filter(is_deleted, folder.iterdir()):
        with suppress(OSError):  # it is still open, and will vanish by itself
            path.unlink()
