"""Imports run one way."""

import re
from pathlib import Path

import lumberyard

LAYERS = [
    "compiled",
    "numerics",
    "encoding",
    "store",
    "learned",
    "timing",
    "readers",
    "tree",
    "snapshot",
    "write",
    "search",
    "accelerate",
    "index",
    "client",
    "toolkit",
    "domains",
    "tasti",
    "service",
    "spark",
    "cli",
]


def test_each_folder_imports_only_from_those_before_it():
    package = Path(lumberyard.__file__).parent
    for number, layer in enumerate(LAYERS):
        for path in [*package.glob(f"{layer}/**/*.py"), *package.glob(f"{layer}.py")]:
            imported = set(re.findall(r"^\s*(?:from|import) lumberyard\.(\w+)", path.read_text(), re.MULTILINE))
            assert not imported & set(LAYERS[number + 1 :]), path
