"""Columns that could be read in two ways: dates among times of day, and positions that differ between files."""

import numpy as np
import pytest

import lumberyard
from lumberyard import InputError


def values_in(data, **options):
    return {one.name: np.asarray(one.values).tolist() for one in lumberyard.survey(data, **options).series}


def write_day(folder, day, heading, numbers):
    rows = [f"2026-03-0{day} 0{hour}:00,{number},{day}.{hour}" for hour, number in enumerate(numbers)]
    path = folder / f"{day}.csv"
    path.write_text("\n".join([f"time,{heading},temp", *rows]))
    return path


@pytest.mark.parametrize("times", [("2026-03-01 10:00", "10:01", "10:02"), ("23:58", "23:59", "2026-03-02")])
def test_dates_among_times_of_day(tmp_path, times):
    path = tmp_path / "a.csv"
    path.write_text("time,flow\n" + "".join(f"{time},{number}.5\n" for number, time in enumerate(times)))
    with pytest.raises(InputError, match=r"only a time of day.*--time-column none"):
        values_in(path)
    assert [*values_in(path, time_column="none").values()] == [[0.5, 1.5, 2.5]]


@pytest.mark.parametrize("heading", ["depth", "Height (m)", "lat", "level_no"])
def test_files_of_different_positions(tmp_path, heading):
    write_day(tmp_path, 1, heading, [5] * 3)
    write_day(tmp_path, 2, heading, [10] * 3)
    with pytest.raises(InputError, match=r"is '10' in every row, but '5' in another file.*--series-column"):
        values_in(tmp_path)
    assert values_in(tmp_path, series_column=heading) == {"5": [1, 1.1, 1.2], "10": [2, 2.1, 2.2]}
    assert values_in(tmp_path, series_column="none")[heading] == [5, 5, 5, 10, 10, 10]


@pytest.mark.parametrize(
    ("heading", "days"),
    [
        ("setpoint", [[5] * 3, [10] * 3]),
        ("snow_depth", [[5] * 3, [10] * 3]),
        ("depth", [[5] * 3, [5] * 3]),
        ("depth", [[5], [10]]),
        ("depth", [[5] * 3, [10] * 3, [10, 11, 12]]),
    ],
)
def test_constant_measurements_are_joined(tmp_path, heading, days):
    for day, numbers in enumerate(days, 1):
        write_day(tmp_path, day, heading, numbers)
    assert values_in(tmp_path)[heading] == [number for numbers in days for number in numbers]


def test_an_append_from_another_position(tmp_path):
    index = lumberyard.build(tmp_path / "index", write_day(tmp_path, 1, "depth", [5] * 3), [])
    index.append(write_day(tmp_path, 2, "depth", [5] * 3))
    deeper = write_day(tmp_path, 3, "depth", [10] * 3)
    with pytest.raises(InputError, match="but '5' in another file"):
        index.append(deeper)
    index.append(deeper, series_column="none")
    assert index.read("depth")[-1] == 10
