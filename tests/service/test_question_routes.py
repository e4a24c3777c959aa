"""The routes of questions: their formats, and the limits on their size and time."""

import io

import numpy as np
import pytest
from serving import serving

import lumberyard


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    random = np.random.default_rng(0)
    data = {"=short": random.standard_normal(500), "long": random.standard_normal(600_000)}
    lumberyard.build(folder, data, [], rate=10, start="2026-03-01")
    with serving(folder, "--max-seconds", 0.5, "--max-matches", 50) as served:
        served.call("/discords", {"length": 20, "series": "=short"})  # loading its code may take all of that time
        yield served


def test_json_csv_and_npz_hold_one_answer(served):
    body = {"length": "2s", "k": 2, "series": "=short"}
    status, answer = served.call("/discords", body)
    assert (status, answer["length"], answer["exact"]) == (200, 20, True)
    starts = [row["start"] for row in answer["rows"]]
    lines = served.call("/discords", body | {"format": "csv"})[1].decode().splitlines()
    assert [line.split(",")[:2] for line in lines] == [["series", "start"], *(["'=short", str(one)] for one in starts)]
    assert np.load(io.BytesIO(served.call("/discords", body | {"format": "npz"})[1]))["starts"].tolist() == starts


def test_what_is_too_large_or_too_slow_is_refused(served):
    for path, body, status, cause in [
        ("/discords", {"length": 20, "k": 51}, 422, "--max-matches"),
        ("/motifs", {"length": 20, "dtw": 2}, 422, "dtw: Extra inputs"),
        ("/regimes", {}, 422, "name: Field required"),
        ("/discords", {"length": 10**7}, 400, "length must be"),
        ("/profile", {"length": 20, "series": "long"}, 422, "give it a time_budget"),
    ]:
        refusal = served.call(path, body)
        assert (refusal[0], cause in refusal[1]["error"]) == (status, True), refusal
    status, answer = served.call("/discords", {"length": 20, "series": "long", "time_budget": 0.1})
    assert (status, answer["exact"]) == (200, False)
    assert "Time ran out" in answer["notes"][0]
