"""Units and headings keep different things apart, and are never read as samples."""

import numpy as np
import pytest

import lumberyard
from lumberyard import InputError


def write_day(folder, day, sensors, heading, unit="", units_row=None):
    """Write a long table of six hours, and return its path."""
    lines = [f"time,sensor_id,{heading}", *([f",,{units_row}"] if units_row else [])]
    lines += [f"2026-03-0{day} 0{hour}:00,{sensor},{hour}.5{unit}" for hour in range(6) for sensor in sensors]
    path = folder / f"{heading}_{sensors}_{day}.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


def lengths(survey):
    return {series.name: len(series.values) for series in survey.series}


def samples_in(tmp_path, text, **options):
    (tmp_path / "table.csv").write_text(text)
    return np.asarray(lumberyard.survey(tmp_path / "table.csv", **options).series[0].values)


@pytest.mark.parametrize("options", [{}, {"header_row": 1}])
@pytest.mark.parametrize("unit", ["-", "bar", "[-]", "nA", "%", "mm", "psi"])
def test_a_unit_below_a_lone_heading_is_no_sample(tmp_path, unit, options):
    assert samples_in(tmp_path, f"pressure\n{unit}\n1.5\n2.5\n3.5\n4.5\n", **options).tolist() == [1.5, 2.5, 3.5, 4.5]


@pytest.mark.parametrize(
    ("text", "options"),
    [("p\n-\n1.5\n-\n2.5\n", {}), ("p\nNaN\n1.5\n2\n2.5\n", {}), ("p\n-\n1.5\n2\n2.5\n", {"missing": "-"})],
)
def test_a_first_sample_may_still_be_missing(tmp_path, text, options):
    samples = samples_in(tmp_path, text, **options)
    assert len(samples) == 4 and np.isnan(samples[0])


@pytest.mark.parametrize("files", [["a", "b"], ["ab"]])
def test_two_quantities_of_one_sensor_are_two_series(tmp_path, files):
    for sensors in files:
        write_day(tmp_path, 1, sensors, "temperature")
        write_day(tmp_path, 2, sensors, "humidity")
    names = ["a/temperature", "a/humidity", "b/temperature", "b/humidity"]
    assert lengths(lumberyard.survey(tmp_path)) == dict.fromkeys(names, 6)


@pytest.mark.parametrize(
    ("built_of", "appended", "name"),
    [
        (["temperature"], "temperature", "a"),
        (["temperature"], "humidity", "a/humidity"),
        (["temperature", "humidity"], "humidity", "a/humidity"),
    ],
)
def test_an_append_continues_only_the_same_quantity(tmp_path, built_of, appended, name):
    index = lumberyard.build(tmp_path / "index", [write_day(tmp_path, 1, "ab", heading) for heading in built_of], [4])
    assert lengths(index.survey(write_day(tmp_path, 2, "a", appended))) == {name: 6}


@pytest.mark.parametrize("where", ["unit", "units_row"])
def test_files_in_different_units_are_not_joined(tmp_path, where):
    paths = [write_day(tmp_path, day, "a", "power", **{where: unit}) for day, unit in enumerate(["W", "W", "kW"], 1)]
    assert lengths(lumberyard.survey(paths[:2])) == {"power": 12}
    with pytest.raises(InputError, match=r"'power' is in 'W' in .* but in 'kW' in .*--name-by-file"):
        lumberyard.survey(paths)
    assert len(lumberyard.survey(paths, name_by_file=True).series) == 3
