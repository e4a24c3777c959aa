"""A file that is read again with decimal commas gets no notes from the reading that split its numbers."""

import pytest

import lumberyard

CELLS = ["40", "41", "12,25", "13,5", "7", "8,75", "9,5"]


@pytest.mark.parametrize("decimal", [None, ","])
def test_whole_numbers_above_decimal_commas_are_not_said_to_be_passed_over(tmp_path, caplog, decimal):
    path = tmp_path / "pressure.csv"
    path.write_text("\n".join(["Druck", *CELLS]))
    index = lumberyard.build(tmp_path / "index", path, decimal=decimal)
    assert index.read("pressure").tolist() == [40, 41, 12.25, 13.5, 7, 8.75, 9.5]
    assert "passed over" not in caplog.text
