"""Imports run one way, between the package's folders and within `search/`."""

import ast
from importlib.util import resolve_name

import pytest
from helpers import ROOT

# The members of each package, in order. A member may import only those before it.
LAYERS = {
    "lumberyard": [
        "errors",
        "_util",
        "tags",
        "series",
        "compiled",
        "numerics",
        "encoding",
        "store",
        "matches",
        "reports",
        "learned",
        "timing",
        "readers",
        "tree",
        "global_index",
        "snapshot",
        "write",
        "search",
        "questions",
        "discovery",
        "detection",
        "correlation",
        "accelerate",
        "standing",
        "index",
        "workers",
        "client",
        "__init__",  # what `import lumberyard` gives: the functions of `index` and `client`
        "display",
        "plotting",
        "watching",
        "toolkit",
        "domains",
        "tasti",
        "service",
        "spark",
        "cli",
        "__main__",
    ],
    "lumberyard.search": [
        "__init__",
        "scope",
        "request",
        "execution",
        "engines",
        "planner",
        "global_planner",
        "global_batches",
        "pipeline",
        "distribution",
        "searcher",
    ],
}

# A result prints and plots itself, and an index shows its page. Only these imports, inside those methods, go upwards.
UPWARDS = {
    "lumberyard/_util/shown.py": {"display", "plotting"},
    "lumberyard/index/stored.py": {"service"},
}


def imported_names(path, root):
    """Yield the line and the full dotted name of all that a file imports, also inside functions."""
    package = ".".join(path.parent.relative_to(root).parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def faults(root, package, order):
    """Return a sentence for each wrong-way import in a package, or for each member that `order` gets wrong."""
    folder = root.joinpath(*package.split("."))
    member_of = {path: path.relative_to(folder).parts[0].removesuffix(".py") for path in sorted(folder.rglob("*.py"))}
    members = set(member_of.values())
    if members != set(order):
        unlisted = [f"{name} is not listed" for name in sorted(members - set(order))]
        return unlisted + [f"{name} does not exist" for name in order if name not in members]

    sentences = []
    for path, importer in member_of.items():
        for line, name in imported_names(path, root):
            if not f"{name}.".startswith(f"{package}."):
                continue
            first_part = name.removeprefix(package).lstrip(".").partition(".")[0]
            imported = first_part if first_part in members else "__init__"
            is_allowed = imported in UPWARDS.get(path.relative_to(root).as_posix(), ())
            if order.index(imported) > order.index(importer) and not is_allowed:
                sentences.append(f"{path.relative_to(folder)}:{line} imports {imported}")
    return sentences


@pytest.mark.parametrize("package", LAYERS)
def test_each_folder_imports_only_from_those_before_it(package):
    assert faults(ROOT, package, LAYERS[package]) == []


MADE_UP_ORDER = ["base", "low", "__init__", "high"]


@pytest.fixture
def made_up(tmp_path):
    """The folder of a small package, `shop`, whose files are empty."""
    (tmp_path / "shop" / "low").mkdir(parents=True)
    for name in ("__init__", "base", "low/part", "high"):
        (tmp_path / "shop" / f"{name}.py").touch()
    return tmp_path / "shop"


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("import shop.high", "1 imports high"),
        ("import os, shop.high as other", "1 imports high"),
        ("from shop.high import thing", "1 imports high"),
        ("from shop import base, high", "1 imports high"),
        ("from .. import high", "1 imports high"),
        ("from ..high import thing", "1 imports high"),
        ("def later():\n    from shop import high", "2 imports high"),
        ("import shop", "1 imports __init__"),
        ("from shop import function", "1 imports __init__"),
    ],
)
def test_a_wrong_import_is_caught(made_up, source, fault):
    (made_up / "low" / "part.py").write_text(source)
    assert faults(made_up.parent, "shop", MADE_UP_ORDER) == [f"low/part.py:{fault}"]


def test_a_right_import_is_not(made_up):
    (made_up / "low" / "part.py").write_text("import shopping.high\nfrom shop import base\nfrom . import high")
    (made_up / "high.py").write_text("import shop\nfrom shop.low.part import thing")
    assert faults(made_up.parent, "shop", MADE_UP_ORDER) == []


def test_the_list_must_name_every_module_and_folder_and_no_other(made_up):
    (made_up / "base.py").rename(made_up / "loose.py")
    (made_up / "low").rename(made_up / "new")
    expected = ["loose is not listed", "new is not listed", "base does not exist", "low does not exist"]
    assert faults(made_up.parent, "shop", MADE_UP_ORDER) == expected
