"""Optional dependencies, imported when a feature needs them."""

import importlib
from types import ModuleType

from lumberyard.errors import MissingExtraError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which is not installed. "
            f'In Lumberyard\'s source folder, run: pip install ".[{extra}]"'
        ) from error
