"""Optional dependencies, imported when a feature needs them."""

import importlib
import shlex
import sys
from types import ModuleType

from lumberyard.errors import MissingExtraError


def import_extra(module: str, extra: str) -> ModuleType:
    """Return an optional module, or raise an error that says how to install the extra that provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(f"This needs the '{extra}' extra ({error}). Run: {_install_command(extra)}") from error


def _install_command(extra: str) -> str:
    """Return a command that installs the extra's packages by name, since Lumberyard itself is not on PyPI."""
    from importlib import metadata

    try:
        installed = metadata.distribution("lumberyard")
    except metadata.PackageNotFoundError:  # imported straight from a clone
        return f"pip install '.[{extra}]', in Lumberyard's source folder"
    requirements = (line.partition(";") for line in installed.requires or ())
    packages = [package for package, _, marker in requirements if f"'{extra}'" in marker]
    if (installed.read_text("INSTALLER") or "").strip() == "uv":  # uv's environments have no pip
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
