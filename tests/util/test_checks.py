"""The checks of numbers that all settings share."""

import numpy as np
import pytest

from lumberyard import InputError
from lumberyard._util.checks import real_number, whole_number


@pytest.mark.parametrize("value", [3, np.int8(3), np.uint64(3)])
def test_a_whole_number_becomes_a_plain_int(value):
    checked = whole_number("k", value, 3, 3)
    assert (checked, type(checked)) == (3, int)


@pytest.mark.parametrize("value", [0, 2.0, True, np.True_, np.timedelta64(2, "s"), "2", None])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(InputError, match="k must be a whole number, 1 or more, not"):
        whole_number("k", value)


def test_an_upper_limit_is_named():
    with pytest.raises(InputError, match="from 0 to 1,000, not 1001"):
        whole_number("k", 1001, 0, 1000)


@pytest.mark.parametrize("value", [0.4, 10**400, np.nan, True, "1"], ids=lambda value: str(value)[:5])
def test_a_real_number_must_lie_within_its_limits(value):
    assert real_number("scale", np.float32(0.5), 0.5, 2) == 0.5
    with pytest.raises(InputError, match=r"scale must be a number from 0\.5 to 2"):
        real_number("scale", value, 0.5, 2)
