"""A build's resample, fill and max_gap are the defaults of later appends."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from serving import serving

import lumberyard
from lumberyard import InputError

JSON = {"Content_Type": "application/json"}


def rows(count=400):
    return pd.Series(np.arange(count) ** 2.0, pd.date_range("2026-03-01", periods=count, freq="15s"))


def means(count=400):
    return rows(count).resample("1min").mean().tolist()


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    """One resampled index, opened directly and through a service."""
    folder = tmp_path_factory.mktemp("resampled") / "index"
    names = [f"{way} {case}" for way in ("direct", "client") for case in ("same", "bare", "off")] + ["json", "put"]
    index = lumberyard.build(folder, dict.fromkeys(names, rows()[:200]), resample=timedelta(minutes=1), fill=2)
    with serving(folder, "--writable") as served, lumberyard.open(served.url) as client:
        yield {"direct": index, "client": client, "served": served}


@pytest.mark.parametrize("way", ["direct", "client"])
def test_appends_are_resampled_and_filled_as_the_build_was(ways, way):
    index = ways[way]
    name = f"{way} same"
    index.append({name: rows()[200:302]})
    index.append({name: rows()[300:]})  # completes the last step
    assert index.read(name).tolist() == means()
    index.append({name: rows(408)[404:]})
    assert index.read(name)[100] == (means(408)[99] + means(408)[101]) / 2
    assert not index.series_info(name).timeline.clock.earlier


@pytest.mark.parametrize("way", ["direct", "client"])
def test_samples_without_times_keep_the_stored_step(ways, way):
    index = ways[way]
    name = f"{way} bare"
    index.append({name: [1, 2]})
    index.append({name: [3, 4]}, start="2026-03-01T00:52")
    assert index.read(name)[50:].tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="other values stored"):
        index.append({name: [5]}, start="2026-03-01T00:53")
    with pytest.raises(InputError, match="no times to resample by"):
        index.append({name: [5]}, resample="1min")


@pytest.mark.parametrize("way", ["direct", "client"])
def test_none_switches_a_default_off(ways, way):
    index = ways[way]
    later = rows()[200:].copy()
    later.iloc[100] = np.nan
    index.append({f"{way} off": later}, resample="none", fill="none")
    assert np.array_equal(index.read(f"{way} off")[50:], later, equal_nan=True)


def test_the_service_resamples_the_rows_of_a_plain_request(ways):
    later = rows()[200:]
    body = {"series": {"json": {"values": later.tolist(), "times": [time.isoformat() for time in later.index]}}}
    assert ways["served"].call("/append", body, **JSON)[0] == 200
    assert ways["client"].read("json").tolist() == means()


def test_single_points_are_stored_as_they_are(ways):
    later = rows()[200:220]
    for time, value in later.items():
        point = {"metric": "put", "timestamp": time.timestamp(), "value": value}
        assert ways["served"].call("/api/put", point, **JSON)[0] == 204
    assert ways["client"].read("put").tolist() == means(200) + later.tolist()


def test_a_new_irregular_series_gets_the_builds_max_gap(build, random):
    times = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(1, 100, 99).cumsum(), "s")
    uneven = pd.Series(random.random(99), times)
    index = build({"a": uneven}, max_gap="2h")
    index.append({"b": uneven})
    index.append({"c": uneven}, max_gap="3h")
    assert [series.timeline.clock.max_gap / 3600e9 for series in index.series()] == [2, 2, 3]


def test_the_commands_remember_it_too(run):
    for name, part in (("first.csv", rows()[:200]), ("second.csv", rows()[200:])):
        part.rename("load").rename_axis("time").to_csv(name)
    run("build", "index", "first.csv", "--resample", "1min")
    run("append", "index", "second.csv")
    assert lumberyard.open("index").read("load").tolist() == means()
