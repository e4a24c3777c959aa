"""The interface for applications."""

import re
from pathlib import Path

import numpy as np
import pytest

import lumberyard
from lumberyard import InputError, LocationError, toolkit


def test_attached_arrays_come_back_in_parts_and_whole(tmp_path, random, store_type):
    store, labels = store_type(tmp_path), np.arange(100_000)
    arrays = {"labels": np.array_split(labels, 7), "small": [toolkit.pack({"a": labels[:3]})]}
    series = {"x": random.standard_normal(500), "y": random.standard_normal(500)}
    toolkit.build_with_attachment(store, series, [32], kind="labelled", details={"n": 2}, arrays=arrays)
    index = lumberyard.open(store)
    attached = toolkit.Attached(index, "labelled")
    array = attached.array("labels", np.int64)
    array.fetch(np.array([511, 99_000]), np.array([513, 100_000]))
    assert [*array.values[511:513], *array.values[99_000:]] == [511, 512, *range(99_000, 100_000)]
    array.fetch_all()
    assert array.is_fetched and np.array_equal(array.values, labels)
    assert toolkit.unpack(attached.read("small"))["a"].tolist() == [0, 1, 2]
    assert (attached.details, attached.series_name(1), attached.is_current()) == ({"n": 2}, "y", True)
    assert index.check() == []
    with pytest.raises(LocationError, match="holds no genome"):
        toolkit.Attached(index, "genome")
    with pytest.raises(LocationError, match="already holds"):
        toolkit.check_vacant(store, overwrite=False)


def test_chunks_cover_a_series_and_skip_a_long_hole(tmp_path):
    index = lumberyard.build(tmp_path, {"a": np.arange(250.0)}, rate=1, start="2000-01-01")
    index.append({"a": np.arange(250.0, 500)}, rate=1, start="2020-01-01")
    chunks = list(toolkit.read_chunks(index, "a", start=10, size=100_000))
    assert len(chunks) < 50
    numbers = np.concatenate([first + np.flatnonzero(~np.isnan(chunk)) for first, chunk in chunks])
    values = np.concatenate([chunk[~np.isnan(chunk)] for _, chunk in chunks])
    assert values.tolist() == list(range(10, 500))
    assert numbers.tolist() == [*range(10, 250), *range(7305 * 86400, 7305 * 86400 + 250)]
    with pytest.raises(InputError, match="size"):
        next(toolkit.read_chunks(index, "a", size=0))


def test_an_exclusive_append_sees_other_writers(tmp_path):
    index = lumberyard.build(tmp_path, {"0": np.arange(9)})
    lumberyard.open(tmp_path).append({"1": np.arange(9)})
    toolkit.append_exclusively(index, lambda: {str(len(list(index.series()))): np.arange(9)})
    toolkit.append_exclusively(index, dict)
    assert [one.name for one in index.series()] == ["0", "1", "2"]


@pytest.mark.parametrize("application", ["genome", "oscillations", "shapes"])
def test_applications_import_no_storage_internals(application):
    paths = list((Path(lumberyard.__file__).parent / "domains" / application).glob("*.py"))
    assert paths
    assert [
        path.name for path in paths if re.search(r"lumberyard\.(write|snapshot|store)\b", path.read_text("utf-8"))
    ] == []
