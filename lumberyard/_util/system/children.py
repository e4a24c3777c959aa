"""Python processes that work for this one, and talk with it through their standard input and output."""

import os
import subprocess
import sys
from typing import BinaryIO

from lumberyard._util.system import system


def start_module(
    module: str, *arguments: str, for_event_loop: bool = False, is_quiet: bool = False
) -> "subprocess.Popen[bytes]":
    """Run a module in a new process that imports what this one would. Ctrl-C is left to this one."""
    return system.start_apart(
        [sys.executable, "-P", "-m", module, *arguments],
        for_event_loop,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if is_quiet else None,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


def pipes_to_parent() -> tuple[BinaryIO, BinaryIO]:
    """Return a child's pipes from and to its parent, and put them out of the reach of all other code.

    Whatever is printed then goes to standard error. On Windows, loading a library would also hang while another thread
    waits on standard input.
    """
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    return pipes
