"""Real recordings: against STUMPY itself, and the jobs in the manual."""

import shlex

import numpy as np
import polars
import pytest
import stumpy
from helpers import blocks
from scipy.signal import butter, sosfilt

import lumberyard


@pytest.fixture(scope="module", params=["ecg", "seismic", "band-passed"])
def recording(request, shared_data, tmp_path_factory):
    if request.param == "ecg":
        values = np.load(shared_data / "ecg" / "208_MLII.npy")
    else:
        values = np.load(shared_data / "seismic" / "YA.UV05.00.HHZ.2010-09-01.npy")[2_400_000:3_050_000]
    if request.param == "band-passed":
        values = sosfilt(butter(4, [2, 15], "bandpass", fs=100, output="sos"), values)
    stored, held_out = values[:600_000], values[600_000:]
    return lumberyard.build(tmp_path_factory.mktemp("index"), stored, [128, 256]), stored.astype(float), held_out


@pytest.mark.parametrize("length", [50, 128, 256, 700, 2048])
def test_stumpy_finds_the_same(recording, random, length):
    index, stored, held_out = recording
    for start in random.integers(len(held_out) - length, size=2):
        pattern = held_out[start : start + length].astype(float)
        distances, starts = stumpy.match(pattern, stored, max_distance=np.inf, max_matches=10).T
        matches = index.search(pattern)
        assert matches.starts.tolist() == starts.tolist()
        assert matches.distances == pytest.approx(distances.astype(float), abs=1e-5)


def test_the_three_jobs(run, shared_data, tmp_path):
    for name in ("119_MLII.npy", "YA.UV05.00.HHZ.2010-09-01.npy", "nyc_taxi.csv"):
        (tmp_path / name).symlink_to(next(shared_data.rglob(name)))
    beats, repeats, days = (
        [run(*shlex.split(line)[1:]).stdout for line in block.splitlines()][-1]
        for block in blocks("docs/jobs.md", "sh")
    )
    ventricular = polars.read_csv(shared_data / "ecg" / "119_beats.csv").filter(symbol="V")["sample"].to_numpy()
    peaks = np.sort(polars.read_csv(beats.encode())["start"].to_numpy()) + 103
    np.testing.assert_allclose(peaks, ventricular[1:], atol=20)
    assert "T07:00:31" in repeats.splitlines()[2]
    assert [line.split()[3][:10] for line in days.splitlines()[2:]] == ["2014-09-01", "2014-11-27", "2014-07-06"]
