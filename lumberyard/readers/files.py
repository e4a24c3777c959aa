"""One file's numbers: a NumPy `.npy` file, or text with one number a line."""

import logging
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lumberyard.arrays import Array
from lumberyard.errors import InputError

_log = logging.getLogger("lumberyard")


def read_file(path: Path, columns: int = 1) -> Array:
    try:
        if path.suffix.lower() == ".npy":
            return _read_npy(path)
        with path.open(encoding="utf-8-sig") as lines:
            values = np.fromiter(_numbers(path, lines, columns), np.float64)
        return values if columns == 1 else values.reshape(-1, columns)
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder. Name the files in it.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, or as a .npy file.") from error


def _read_npy(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # this never unpickles
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        fault = "is empty" if path.stat().st_size == 0 else f"is not a whole .npy file of numbers ({error})"
        raise InputError(f"{path} {fault}. Save an array of numbers with numpy.save.") from error


def _numbers(path: Path, lines: Iterable[str], columns: int) -> Iterator[float]:
    """Blank lines are passed over, and so is a heading: a first line that starts like a name."""
    is_first, expected = True, "one number" if columns == 1 else f"{columns} numbers"
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        text = line.strip().strip('"')
        try:
            yield from [float(text)] if columns == 1 else _row(text, columns)
        except ValueError:
            if not is_first or not (text[:1].isalpha() or text.startswith("#")):
                raise InputError(
                    f"{path}, line {number}: cannot read {text[:40]!r}. Each line must hold {expected}, "
                    "with a decimal point, and nan for a missing sample."
                ) from None
            _log.warning("%s: taking line %d, %r, as a heading.", path, number, text[:40])
        is_first = False


def _row(text: str, columns: int) -> list[float]:
    return [float(cell) for cell, _ in zip(text.replace(",", " ").split(), range(columns), strict=True)]
