"""Saving and loading a kernel's machine code, in place of Numba's own cache.

Numba's loads the whole compiler, and SciPy with it, which takes as long as all else in a cold query. It also numbers a
kernel's files through one index, so two processes that compile at once can file code under each other's signatures.
"""

import pickle
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_CHECKSUM_BYTES = 8


class MachineCode(NullCache):
    """A file for each signature of a kernel. One that is missing, damaged or unwritable only costs a compilation."""

    def __init__(self, function: Callable[..., Any], folders: Sequence[Path]) -> None:
        """Code is sought in all the folders, and saved in the last."""
        assert not function.__closure__, "kernels of one name would share their machine code"
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        self._folders = folders

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders:
            with suppress(OSError):
                stored = (folder / self._file_name(signature)).read_bytes()
                content = stored[_CHECKSUM_BYTES:]
                if xxhash.xxh3_64_digest(content) == stored[:_CHECKSUM_BYTES]:
                    rtsys.initialize(context)  # the allocator is all that compiled code needs of the compiler
                    return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._folders or compiled.library.has_dynamic_globals:  # those are addresses in this process
            return
        content = dumps(compiled._reduce())
        draft = self._folders[-1] / f"{secrets.token_hex(8)}.draft"
        with suppress(OSError):
            try:
                draft.write_bytes(xxhash.xxh3_64_digest(content) + content)
                draft.replace(draft.with_name(self._file_name(signature)))
            finally:
                draft.unlink(missing_ok=True)

    def _file_name(self, signature: Any) -> str:
        return f"{self._name}-{xxhash.xxh3_64_hexdigest(repr(signature).encode())}.code"
