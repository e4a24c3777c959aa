"""Where machine code is kept, and when it is out of date.

Numba watches only the file that defines a kernel, and not those of the helpers and constants that were compiled into
it. So each module's machine code goes in a folder that is named after all of those files, found from its imports.
The name depends on their text and not on where they lie, so installs of one version share their machine code.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import xxhash
from llvmlite import binding

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"\nfrom (lumberyard[\w.]*) import (\([^)]*\)|.*)")


@cache
def kernel_folders(module: str) -> list[Path]:
    """Return the folders that may hold the machine code of a module's kernels. Only the last can be writable.

    It is called as the module is imported, since an upgrade may replace the files before a kernel first runs.
    """
    return _folders_for(kernel_sources(module))


@cache
def warmup_folders(module: str) -> list[Path]:
    """Return such folders, whose name changes whenever any kernel that a module imports must be compiled again."""
    imported = _closure(_file_of(module), lambda path, name: True)
    kernel_files = filter(_has_kernels, imported)
    return _folders_for({source for path in kernel_files for source in _closure(path, _is_compiled_in)})


def kernel_sources(module: str) -> set[Path]:
    """Return the files whose contents may be compiled into a module's kernels."""
    return _closure(_file_of(module), _is_compiled_in)


def _is_compiled_in(path: Path, name: str) -> bool:
    """Return whether a name imported from a file may be a helper, a constant, a tuple's layout or a whole module."""
    is_module = name == path.stem or path.stem == "__init__"
    return is_module or name.isupper() or _has_kernels(path) or f"class {name}(NamedTuple)" in _text(path)


def _has_kernels(path: Path) -> bool:
    return path.parent.name == "compiled" or "lumberyard.compiled.jit" in _text(path)


def _closure(start: Path, is_followed: Callable[[Path, str], bool]) -> set[Path]:
    """Return a file and all that it imports, directly or not, through the imports that `is_followed` accepts."""
    files = {start}
    pending = [start]
    while pending:
        for path, name in _imports(pending.pop()):
            if path not in files and is_followed(path, name):
                files.add(path)
                pending.append(path)
    return files


@cache
def _imports(path: Path) -> list[tuple[Path, str]]:
    """Return each name that a file imports from this package at its top level, with the file that it comes from."""
    imports = []
    for module, names in _IMPORT.findall(_text(path)):
        module_file = _file_of(module)
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            is_submodule = module_file.stem == "__init__" and _file_of(f"{module}.{name}").exists()
            imports.append((_file_of(f"{module}.{name}") if is_submodule else module_file, name))
    return imports


@cache
def _file_of(module: str) -> Path:
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@cache
def _stamp(path: Path) -> str:
    return f"{path.relative_to(_PACKAGE).as_posix()} {xxhash.xxh3_64_hexdigest(_text(path).encode())}"


@cache
def _platform() -> str:
    processor = binding.get_process_triple(), binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    target = numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.ENABLE_AVX, numba.config.BOUNDSCHECK
    return repr((processor, target, numba.__version__, sys.version))


def _folders_for(sources: Iterable[Path]) -> list[Path]:
    name = xxhash.xxh3_64_hexdigest(repr((sorted(map(_stamp, sources)), _platform())).encode())
    user_cache = os.getenv("XDG_CACHE_HOME") or os.getenv("LOCALAPPDATA") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folders = []
    for parent in filter(None, (numba.config.CACHE_DIR, user_cache, _PACKAGE / "__pycache__")):
        folder = Path(parent, "lumberyard", name)
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            folders.append(folder)
            if os.access(folder, os.W_OK):
                break
    return folders
