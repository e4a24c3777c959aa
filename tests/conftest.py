import logging
import os
import shutil
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import xxhash
from click.testing import CliRunner
from copying_store import CopyingStore
from hbase_server import HBase
from helpers import ROOT, need

import lumberyard
from lumberyard.cli import main
from lumberyard.index.warmup import ensure_compiled
from lumberyard.readers import ReadOptions, read_series
from lumberyard.store import FolderStore
from lumberyard.write.build import build_index, choose_settings

pytest.register_assert_rewrite("naive")

# A test gets a marker if it uses one of these fixtures.
MARKER_OF_FIXTURE = {"hbase": "hbase", "spark": "spark", "site": "browser", "shared_data": "slow"}
# These need more than the `test-anywhere` extra.
ONLY_WITH_ALL_EXTRAS = ["workers", "spark", "test_page*", "test_genome*", "test_urls.py", "test_servers.py"]


def pytest_addoption(parser):
    parser.addoption(
        "--anywhere",
        action="store_true",
        default=sys.platform != "linux",
        help="leave out what needs servers, browsers or extras that lack a wheel somewhere (the default beyond Linux)",
    )
    parser.addoption(
        "--quick",
        action="store_true",
        help="leave out HBase, Spark, the browser and slow tests, and run one case of each other test",
    )


def pytest_ignore_collect(collection_path, config):
    return (config.getoption("anywhere") and any(map(collection_path.match, ONLY_WITH_ALL_EXTRAS))) or None


@pytest.hookimpl(tryfirst=True)  # before -m selects by the markers
def pytest_collection_modifyitems(config, items):
    for item in items:
        for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKER_OF_FIXTURE[fixture])
        # A fixture that is parametrised by store starts HBase only for the parameter "hbase".
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(isinstance(value, str) and value == "hbase" for value in parameters):
            item.add_marker("hbase")
    left_out = {"hbase", "spark", "ray", "browser"} if config.getoption("anywhere") else set()
    if sys.platform == "win32":
        left_out.add("posix")
    wanted = [item for item in items if not any(map(item.get_closest_marker, left_out))]
    chosen = quick_selection(wanted) if config.getoption("quick") else set(wanted)
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def quick_selection(items):
    """Return the first case of each test that needs no server and is not slow."""
    first_cases = {}
    for item in items:
        if not any(item.get_closest_marker(marker) for marker in MARKER_OF_FIXTURE.values()):
            first_cases.setdefault((item.path, item.originalname), item)
    return set(first_cases.values())


@pytest.fixture(scope="session", autouse=True)
def _compiled():
    ensure_compiled()
    logging.getLogger("lumberyard.compiling").disabled = True  # which test compiles a question is a matter of order


@pytest.fixture
def random(request):
    """Seeded by the test's name. LUMBERYARD_SEED tries other data."""
    return np.random.default_rng(
        [xxhash.xxh32_intdigest(request.node.name.encode()), int(os.getenv("LUMBERYARD_SEED", "0"))]
    )


@pytest.fixture(scope="session")
def hbase(tmp_path_factory):
    """A real server, of this test run's own."""
    need(shutil.which("java") and shutil.which("mvn"), "Java with Maven, which HBase needs,")
    server = HBase(tmp_path_factory.mktemp("hbase"))
    server.run("start")
    yield server
    server.run("stop")


@pytest.fixture(params=["folder", "copying", "hbase"])
def store_type(request):
    """Makes a store for a path. The same path gives the same index."""
    if request.param == "hbase":
        return request.getfixturevalue("hbase").store
    return FolderStore if request.param == "folder" else CopyingStore


@pytest.fixture
def usual_store():
    return CopyingStore


@pytest.fixture
def build(tmp_path, usual_store):
    """Build an index with any sizes. By default it is read through the store that punishes unrequested reads."""
    folders = (tmp_path / f"index{number}" for number in count())

    def build(
        data,
        windows=None,
        whole=False,
        basis="fitted",
        store_type=usual_store,
        bandpass=None,
        **options,
    ):
        reading = {name: options.pop(name) for name in list(options) if hasattr(ReadOptions, name)}
        store, surveyed = store_type(next(folders)), read_series(data, whole, ReadOptions(**reading))
        build_index(store, surveyed, replace(choose_settings(surveyed, windows, whole, basis, bandpass), **options))
        return lumberyard.open(store)

    return build


@pytest.fixture
def small_batches(monkeypatch):
    """Reading goes a few rows at a time, and keeps nothing in memory."""
    import lumberyard.readers.formats.delimited
    import lumberyard.readers.formats.frames
    import lumberyard.readers.tables.text

    sizes = {"CHUNK": 13, "BATCH_CELLS": 20, "_HELD_BYTES": 0, "_BUCKET_ROWS": 50}
    for module in (lumberyard.readers.formats.delimited, lumberyard.readers.tables.text):
        monkeypatch.setattr(module, "_BLOCK", 300)  # elsewhere that name is part of the format, or of a kernel
    for module in [module for name, module in sys.modules.items() if name.startswith("lumberyard.")]:
        for name in sizes.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, sizes[name])


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False, stdin=None):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], stdin, catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    need(folder.is_dir(), "the real data in ../shared/data")
    return folder
