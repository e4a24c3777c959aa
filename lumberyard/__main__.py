"""The `lumberyard` program: the commands, in a process that is set up for them."""

import atexit
import gc
import io
import sys

from lumberyard.cli import main

_BRIEF_COMMANDS = ("query", "info", "demo")


def run() -> None:
    # Importing Numba makes a great many objects, and no garbage. Each search for garbage would visit them all.
    atexit.register(gc.freeze)
    if any(command in sys.argv[1:2] for command in _BRIEF_COMMANDS):
        gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)  # on Windows it would be a legacy code page
    main(prog_name="lumberyard", windows_expand_args=False)  # readers expand globs, and --series '2*' names no files


if __name__ == "__main__":
    run()
