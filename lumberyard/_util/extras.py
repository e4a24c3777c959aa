"""Optional dependencies, imported when a feature needs them."""

import importlib
import sys
from types import ModuleType

from lumberyard._util.system import system
from lumberyard.errors import MissingExtraError

_WITHOUT_WINDOWS_WHEEL = {"genome": "edlib", "learned": "pymetis"}


def import_extra(module: str, extra: str) -> ModuleType:
    """Return an optional module, or raise an error that says how to install the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"Run: {_install_command(extra)}"
        if sys.platform == "win32" and extra in _WITHOUT_WINDOWS_WHEEL:
            package = _WITHOUT_WINDOWS_WHEEL[extra]
            remedy = f"{package} has no wheel for Windows. Use WSL, or install a C++ compiler first. {remedy}"
        raise MissingExtraError(f"This needs the '{extra}' extra ({error}). {remedy}") from error


def _install_command(extra: str) -> str:
    """Return a command that installs the extra's packages by name, since Lumberyard itself is not on PyPI."""
    from importlib import metadata

    try:
        installed = metadata.distribution("lumberyard")
    except metadata.PackageNotFoundError:  # imported straight from a clone
        return f"pip install '.[{extra}]', in Lumberyard's source folder"
    for_this_system = (line for line in installed.requires or () if f"!= '{sys.platform}'" not in line)
    requirements = (line.partition(";") for line in for_this_system)
    packages = [package for package, _, marker in requirements if f"'{extra}'" in marker]
    if (installed.read_text("INSTALLER") or "").strip() == "uv":  # uv's environments have no pip
        return system.join_command(["uv", "pip", "install", "--python", sys.executable, *packages])
    return system.join_command([sys.executable, "-m", "pip", "install", *packages])
