import os
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import xxhash
from click.testing import CliRunner
from copying_store import CopyingStore

import lumberyard
from lumberyard.cli import main
from lumberyard.readers import read_series
from lumberyard.store import FolderStore
from lumberyard.warmup import ensure_compiled
from lumberyard.write.build import build_index, choose_settings

pytest.register_assert_rewrite("naive")

# So small that a few thousand samples cross every kind of border.
TINY = {"page_bytes": 256, "leaf_entries": 40, "region_entries": 200, "tail_samples": 300, "catalogue_page_entries": 2}


@pytest.fixture(scope="session", autouse=True)
def _compiled():
    ensure_compiled()


@pytest.fixture
def random(request):
    """Seeded by the test's name. LUMBERYARD_SEED tries other data."""
    return np.random.default_rng(
        [xxhash.xxh32_intdigest(request.node.name.encode()), int(os.getenv("LUMBERYARD_SEED", "0"))]
    )


@pytest.fixture(params=[FolderStore, CopyingStore])
def store_type(request):
    return request.param


@pytest.fixture
def build(tmp_path):
    """Build an index with any sizes. By default it is read through the store that punishes unrequested reads."""
    folders = (tmp_path / f"index{number}" for number in count())

    def build(
        data,
        windows=None,
        whole=False,
        basis="fitted",
        store_type=CopyingStore,
        rate=None,
        start=None,
        bandpass=None,
        **sizes,
    ):
        store, series = store_type(next(folders)), read_series(data, whole)
        build_index(
            store, series, replace(choose_settings(series, windows, whole, basis, rate, bandpass), **sizes), start
        )
        return lumberyard.open(store)

    return build


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.getenv("CI") else pytest.skip)("the real data in ../shared/data is not here")
    return folder
