"""Models on disk: one .npz file of plain numeric arrays. Loading one never runs code."""

import os
import secrets
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lumberyard.errors import InputError

Arrays = dict[str, NDArray[Any]]

_KIND = "__kind__"
_NUMERIC = "biuf"
# What NumPy and zipfile raise on spoiled bytes. A wrong length in a header can ask for any amount of memory.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError, MemoryError)


class Saved(ABC):
    """Gives `save` and `load` to a structure that can be taken apart into arrays."""

    @abstractmethod
    def to_arrays(self) -> Arrays:
        """Return everything that `from_arrays` needs, as arrays of booleans, integers or floats."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return the structure that `to_arrays` took apart. Raise KeyError or ValueError for unfit arrays."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the structure to exactly this path. An existing file is replaced only once the new one is whole."""
        arrays: dict[str, Any] = {**self.to_arrays(), _KIND: np.frombuffer(type(self).__name__.encode(), np.uint8)}
        for name, array in arrays.items():
            if array.dtype.kind not in _NUMERIC:
                raise TypeError(f"{type(self).__name__}.to_arrays gave {name} as {array.dtype}, which is not numeric")
        temporary = Path(f"{os.fspath(path)}.{secrets.token_hex(4)}.tmp")
        try:
            file = temporary.open("xb")
            try:
                with file:
                    np.savez(file, **arrays)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Name a file in a writable folder.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the structure that `save` wrote to this path."""
        arrays = _read(path)
        kind = arrays.pop(_KIND).tobytes().decode(errors="replace")
        if kind != cls.__name__:
            raise InputError(f"{path} holds a saved {kind}, not a {cls.__name__}. Use {kind}.load.")
        try:
            return cls.from_arrays(arrays)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged or was saved by another version ({error!r}). Train the {kind} and save it again."
            ) from error


def nest(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """Return a part's arrays with a prefix on their names, so that they can be saved among its owner's."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """Return the arrays that `nest` put under this prefix, if there are any."""
    return {name[len(prefix) + 1 :]: array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def _read(path: str | os.PathLike[str]) -> Arrays:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a file that `save` wrote.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            if archive.testzip() is not None:  # before NumPy trusts any header
                raise zipfile.BadZipFile("a checksum differs")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except _UNREADABLE as error:
        raise InputError(f"{path} is damaged or is no saved model ({error}). Save the model again.") from error
    if _KIND not in arrays or any(array.dtype.kind not in _NUMERIC for array in arrays.values()):
        raise InputError(f"{path} holds arrays, but no saved model. Name a file that `save` wrote.")
    return {name: array.astype(array.dtype.newbyteorder("="), copy=False) for name, array in arrays.items()}
