"""An external program as the labeller."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator

from lumberyard._util.arrays import Ints
from lumberyard._util.system import system
from lumberyard.errors import InputError


class Program:
    """Runs a command, with no shell, for each batch. It reads a line for each row, and prints `ROW LABEL` for each.

    Each label is yielded as soon as its line is complete. The row number keeps a stray line from being taken for one.
    """

    def __init__(self, command: str, describe: Callable[[int], str] = str) -> None:
        try:
            self._arguments = system.split_command(command)
            self._describe = describe
        except ValueError as error:
            raise InputError(f"Cannot read the labeller's command: {error}. Check its quotes.") from error
        if not self._arguments:
            raise InputError("The labeller's command is empty. Name a program, such as 'python label.py'.")

    def __call__(self, rows: Ints) -> Iterator[str]:
        waiting = rows.tolist()[::-1]
        with self._start("".join(f"{self._describe(row)}\n" for row in rows.tolist())) as process:
            try:
                for line in process.stdout or ():
                    # A program that died may have left half a line.
                    if line.strip() and (line.endswith("\n") or process.wait() == 0):
                        yield _label_in(line.strip(), waiting.pop() if waiting else None)
                if status := process.wait():
                    raise InputError(
                        f"The labeller failed with status {status}. Fix it and run again: labels are kept."
                    )
                if waiting:
                    raise InputError(
                        f"The labeller gave only {len(rows) - len(waiting)} labels for {len(rows)} rows. "
                        "Have it print a line for each, and run again: labels are kept."
                    )
            finally:
                process.kill()

    def _start(self, lines: str) -> "subprocess.Popen[str]":
        with tempfile.TemporaryFile("w+", encoding="utf-8") as request:  # a pipe could fill up, and block both sides
            request.write(lines)
            request.seek(0)
            try:
                return subprocess.Popen(
                    self._arguments, stdin=request, stdout=subprocess.PIPE, encoding="utf-8", errors="surrogateescape"
                )
            except OSError as error:
                raise InputError(
                    f"Cannot run the labeller {self._arguments[0]!r}: {error.strerror}. Check its path and permissions."
                ) from error


def _label_in(line: str, row: int | None) -> str:
    if row is not None and (found := re.fullmatch(rf"{row}\s+(.+)", line)):
        return found[1]
    expected = "no more" if row is None else f"'{row} LABEL'"
    raise InputError(
        f"The labeller printed {line[:200]!r} where {expected} was expected. Have it print each row's number, a space "
        "and its label, in the order given, and all else to standard error."
    )
