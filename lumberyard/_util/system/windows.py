"""Files and processes on Windows, made to behave as `posix.py` describes."""

import _winapi
import ctypes
import mmap
import msvcrt
import os
import secrets
import shlex
import subprocess
import sys
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import wintypes
from pathlib import Path
from typing import Any, TypeVar

assert sys.platform == "win32"

Result = TypeVar("Result")

_SHARE_ALL = 7  # others may read, write and delete the file
_OPEN_ALWAYS = 4
_BACKUP_SEMANTICS = 0x0200_0000  # needed to open a folder
_FAIL_IMMEDIATELY = 1
_EXCLUSIVE = 2
_LOCK_VIOLATION = 33
_LOCKED_BYTE = 1 << 62  # a lock keeps others from the bytes that it covers, so it lies far past the file's end
_ATTEMPTS = 1000  # some seconds' worth. They are counted, since a deadline would pass while the machine sleeps.
_YIELDS = 25  # how many attempts a reader lets a writer make before it

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
_KERNEL.LockFileEx.argtypes = [wintypes.HANDLE, *[wintypes.DWORD] * 4, ctypes.c_void_p]
_KERNEL.UnlockFileEx.argtypes = [wintypes.HANDLE, *[wintypes.DWORD] * 3, ctypes.c_void_p]
_seeking = threading.Lock()


def open_file(path: str | Path, flags: int) -> int:
    for _ in range(_YIELDS):
        if not os.path.lexists(_request_for(Path(path))):
            break
        time.sleep(0.002)
    access = _winapi.GENERIC_READ | (_winapi.GENERIC_WRITE if flags & os.O_RDWR else 0)
    creation = _OPEN_ALWAYS if flags & os.O_CREAT else _winapi.OPEN_EXISTING
    return _patiently(lambda: _open(path, access, creation))


def delete(path: Path) -> None:
    """A mapped file cannot be deleted. It can be renamed, and marked to vanish when the last process closes it."""
    hidden = path.with_name(f".{secrets.token_hex(8)}.deleted")
    with suppress(FileNotFoundError):
        _patiently(lambda: path.rename(hidden))
        os.close(_patiently(lambda: os.open(hidden, os.O_RDONLY | os.O_TEMPORARY)))


def replace(draft: Path, path: Path) -> None:
    """An open file cannot be replaced. Busy readers might never leave a gap, so they are asked to hold back."""
    with suppress(PermissionError):
        draft.replace(path)
        return
    request = _patiently(lambda: os.open(_request_for(path), os.O_RDWR | os.O_CREAT | os.O_TEMPORARY))
    try:
        _patiently(lambda: draft.replace(path))
    finally:
        os.close(request)


def sync(descriptor: int) -> None:
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # only some file systems can flush a folder
        descriptor = _open(folder, _winapi.GENERIC_WRITE, _winapi.OPEN_EXISTING, _BACKUP_SEMANTICS)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def try_lock_alone(descriptor: int) -> bool:
    return _lock(descriptor, _EXCLUSIVE | _FAIL_IMMEDIATELY)


def lock_with_others(descriptor: int) -> None:
    _lock(descriptor, 0)


def unlock(descriptor: int) -> None:
    _KERNEL.UnlockFileEx(msvcrt.get_osfhandle(descriptor), 0, 1, 0, _overlapped())


def map_file(descriptor: int, size: int) -> Any:
    """The map keeps a handle of the file, so `delete` leaves the content until the map has gone."""
    return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)


def disk_faults() -> int:
    """A page fault reads only a few pages here, so little is read in vain, and the next two have nothing to do."""
    return 0


def read_ahead(address: int, size: int) -> None:
    pass


def read_sparingly(address: int, size: int) -> None:
    pass


def read_at(descriptor: int, buffer: memoryview, offset: int) -> None:
    with _seeking, open(descriptor, "rb", closefd=False) as file:
        file.seek(offset)
        file.readinto(buffer)


def write_at(descriptor: int, content: bytes | memoryview, offset: int) -> None:
    with _seeking, open(descriptor, "wb", closefd=False) as file:
        file.seek(offset)
        file.write(content)


def allow_open_files(wanted: int) -> int:
    """Sockets and mapped files count towards no limit."""
    return wanted


def start_apart(command: Sequence[str], for_event_loop: bool, **options: Any) -> "subprocess.Popen[bytes]":
    from asyncio import windows_utils

    start = windows_utils.Popen if for_event_loop else subprocess.Popen
    return start(command, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options)


def lower_priority() -> None:
    _KERNEL.SetPriorityClass(wintypes.HANDLE(_winapi.GetCurrentProcess()), subprocess.IDLE_PRIORITY_CLASS)


def join_command(words: Sequence[str]) -> str:
    """Quote also what the shell would take for a redirection, as in a package's lowest version."""
    return " ".join(f'"{word}"' if set(word) & set(" <>&|^(),;") else word for word in words)


def split_command(command: str) -> list[str]:
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    words.commenters = words.escape = ""  # a backslash separates folders
    return list(words)


def _open(path: str | Path, access: int, creation: int, flags: int = 0) -> int:
    handle = _winapi.CreateFile(str(path), access, _SHARE_ALL, _winapi.NULL, creation, flags, _winapi.NULL)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def _request_for(path: Path) -> Path:
    """Return the file that exists while `replace` waits for this one. Like a deleted file, it goes with its process."""
    return path.with_name(f".{zlib.crc32(path.name.encode()):016x}.deleted")


def _lock(descriptor: int, flags: int) -> bool:
    if _KERNEL.LockFileEx(msvcrt.get_osfhandle(descriptor), flags, 0, 1, 0, _overlapped()):
        return True
    if ctypes.get_last_error() != _LOCK_VIOLATION:
        raise ctypes.WinError(ctypes.get_last_error())
    return False


def _overlapped() -> Any:
    """Return the OVERLAPPED structure that says where a lock lies. Its third word is the offset."""
    return (ctypes.c_uint64 * 4)(0, 0, _LOCKED_BYTE, 0)


def _patiently(action: Callable[[], Result]) -> Result:
    """Repeat an action while it is refused, as it is for the moment that a reader or virus scanner has the file."""
    for _ in range(_ATTEMPTS):
        with suppress(PermissionError):
            return action()
        time.sleep(0.002)
    return action()
