"""Errors that blame some rows of a series, so that a writer of live data can store the other rows."""

from typing import NamedTuple

from lumberyard._util.arrays import Ints
from lumberyard.errors import InputError


class RefusedRowsError(InputError):
    """The rows at `times` cannot be stored, but the series' other rows may be."""

    def __init__(self, message: str, times: Ints) -> None:
        super().__init__(message, times)  # both, so that it can be pickled on its way out of a Spark task
        self.times = times

    def __str__(self) -> str:
        return self.args[0]


class RefusedRows(NamedTuple):
    name: str
    times: Ints
    reason: str
