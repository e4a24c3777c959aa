"""One file's numbers: a NumPy `.npy` file, or text with one number a line."""

import logging
import math
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lumberyard.arrays import Array
from lumberyard.errors import InputError
from lumberyard.readers.numbers import as_numbers
from lumberyard.series import Values

Pick = Callable[[Array], Array]

_log = logging.getLogger("lumberyard")
# Taking one of these for a heading would shift every start by one.
_SPOILED_SAMPLE = re.compile(r"n/?a|null|none|missing|\w+ -?\d+\.\d+", re.IGNORECASE)


def read_numbers(path: Path, columns: int = 1) -> Array:
    """`columns` is how many numbers each line of text must have."""
    values = as_numbers(str(path), _read_file(path, columns))
    if not values.size:
        raise InputError(f"{path} holds no numbers. Give a .npy file, or text with one number a line.")
    return values


def _read_file(path: Path, columns: int = 1) -> Array:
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


class NpyView:
    """Part of a `.npy` file that is mapped only while it is read. A map holds a descriptor, and files may be many."""

    def __init__(self, path: Path, like: Values, pick: Pick, rows: range | None = None) -> None:
        self._path, self._pick, self._rows = path, pick, range(len(like)) if rows is None else rows
        self.dtype: np.dtype[Any] = like.dtype
        self.shape: tuple[int, ...] = (len(self._rows), *like.shape[1:])
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> "NpyView":
        return NpyView(self._path, self, self._pick, self._rows[rows])

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        values = self._pick(_read_file(self._path))[self._rows.start : self._rows.stop]
        if (values.shape, values.dtype) != (self.shape, self.dtype):
            raise InputError(f"{self._path} changed while it was being read. Try again once it is complete.")
        return values


def _read_npy(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, mode="r")  # this never unpickles
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        fault = "is empty" if path.stat().st_size == 0 else f"is not a whole .npy file of numbers ({error})"
        raise InputError(f"{path} {fault}. Save an array of numbers with numpy.save.") from error


def _numbers(path: Path, lines: Iterable[str], columns: int) -> Iterator[float]:
    """Blank lines are passed over, and so are comments and one heading before the first number."""
    expected = "one number" if columns == 1 else f"{columns} numbers"
    is_at_top = may_have_heading = True
    first_blank, has_warned = 0, False
    for number, line in enumerate(lines, 1):
        if line.isspace() or (is_at_top and line.startswith("# ")):
            first_blank = first_blank or (0 if is_at_top else number)
            continue
        if first_blank and not has_warned:
            _log.warning("%s: passing over blank lines from line %d. A missing sample is nan.", path, first_blank)
            has_warned = True
        # pandas writes a missing sample as "". Above the first number it may as well be a title's empty row.
        text = "nan" if line.strip() == '""' and not is_at_top else line.strip().rstrip(",;").strip('"')
        try:
            yield from [float(text)] if columns == 1 else _row(text, columns)
            is_at_top = False
        except ValueError:
            if not may_have_heading or not text[:1].isalpha() or _SPOILED_SAMPLE.fullmatch(text):
                raise InputError(
                    f"{path}, line {number}: cannot read {line.strip()[:40]!r}. Each line must hold {expected}, "
                    "with a decimal point, and nan for a missing sample."
                ) from None
            _log.warning("%s: taking line %d, %r, as a heading.", path, number, text[:40])
        may_have_heading = False


def _row(text: str, columns: int) -> list[float]:
    return [float(cell) for cell, _ in zip(text.replace(",", " ").split(), range(columns), strict=True)]
