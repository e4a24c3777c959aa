import gc

import pytest

import lumberyard
from lumberyard._util.garbage import only_young_collections


def test_full_collections_are_put_off_only_while_work_lasts():
    thresholds = gc.get_threshold()
    with only_young_collections():
        lumberyard.build(None, [1.0, 2.0])
        assert gc.get_threshold()[:2] == thresholds[:2]
        assert gc.get_threshold()[2] > 10**6
    with pytest.raises(lumberyard.InputError):
        lumberyard.build(None, [])
    assert gc.get_threshold() == thresholds
