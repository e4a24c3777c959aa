"""Files and processes on Linux and macOS."""

import ctypes
import fcntl
import mmap
import os
import resource
import shlex
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

assert sys.platform != "win32"

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_LIBC.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_LIBC.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_MOST_BYTES_A_CALL = 1 << 30


def open_file(path: str | Path, flags: int) -> int:
    """Return a descriptor of a file, which others can still `delete`. It serves as the `opener` of `open`."""
    return os.open(path, flags, 0o666)


def delete(path: Path) -> None:
    """Remove a file's name, if it is there. Whoever has it open or mapped keeps its content."""
    path.unlink(missing_ok=True)


def replace(draft: Path, path: Path) -> None:
    """Give a file another's name in one step, though others may be reading that one."""
    draft.replace(path)


def sync(descriptor: int) -> None:
    """Make a file durable, with all files of its disk that `os.fsync` has flushed before."""
    if sys.platform == "darwin":  # there, fsync leaves the data in the drive's own cache
        with suppress(OSError):  # network file systems refuse it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def try_lock_alone(descriptor: int) -> bool:
    """Take an exclusive lock on a file if nobody has any, and return whether it was taken."""
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def lock_with_others(descriptor: int) -> None:
    """Wait for a shared lock on a file. Closing the file releases any lock, and so does the end of the process."""
    fcntl.flock(descriptor, fcntl.LOCK_SH)


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


class _Mapping:
    """A file's bytes for NumPy. Before Python 3.13, its own `mmap` would keep a descriptor open for each file."""

    def __init__(self, descriptor: int, size: int) -> None:
        address = _LIBC.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, _LIBC.munmap, address, size).atexit = False  # other threads may still be reading
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}


def map_file(descriptor: int, size: int) -> Any:
    """Return a file's bytes in a form that `np.asarray` takes without a copy. The descriptor may then be closed."""
    return _Mapping(descriptor, size)


def disk_faults() -> int:
    """Return how many of this process's page faults have had to read a disk."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


def read_ahead(address: int, size: int) -> None:
    """Have the disk begin to read some bytes of a mapped file, and do not wait for them."""
    _advise(address, size, mmap.MADV_WILLNEED)


def read_sparingly(address: int, size: int) -> None:
    """Have a page fault in some bytes of a mapped file read only what is touched, and nothing around it."""
    _advise(address, size, mmap.MADV_RANDOM)


def _advise(address: int, size: int, advice: int) -> None:
    before = address % mmap.PAGESIZE
    _LIBC.madvise(address - before, size + before, advice)


def read_at(descriptor: int, buffer: memoryview, offset: int) -> None:
    """Fill a buffer from a place in a file. Several threads may do so at once."""
    for first in range(0, len(buffer), _MOST_BYTES_A_CALL):
        os.preadv(descriptor, [buffer[first : first + _MOST_BYTES_A_CALL]], offset + first)


def write_at(descriptor: int, content: bytes | memoryview, offset: int) -> None:
    """Write all of the content to a place in a file. Several threads may do so at once."""
    written = 0
    while written < len(content):
        written += os.pwrite(descriptor, content[written : written + _MOST_BYTES_A_CALL], offset + written)


def allow_open_files(wanted: int) -> int:
    """Raise the limit on open files towards this number, and return how many of them are allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return wanted
    with suppress(ValueError, OSError):
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def start_apart(command: Sequence[str], for_event_loop: bool, **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process that does not hear this terminal's Ctrl-C. Its pipes are files, or for an event loop to serve."""
    return subprocess.Popen(command, start_new_session=True, **options)


def lower_priority() -> None:
    """Let this process run only while others leave a core free."""
    os.nice(19)


def join_command(words: Sequence[str]) -> str:
    """Return a command as a user would type it."""
    return shlex.join(words)


def split_command(command: str) -> list[str]:
    """Return the words of a command that a user has typed."""
    return shlex.split(command)
