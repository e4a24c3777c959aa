"""What only an index on a store does."""

import numpy as np
import pandas as pd
import pytest

import lumberyard
from lumberyard import InputError, LumberyardError


def test_options_that_a_survey_was_not_read_with_are_refused(tmp_path):
    surveyed = lumberyard.survey(np.arange(50.0), rate=2)
    with pytest.raises(InputError, match="rate= cannot apply"):
        lumberyard.build(tmp_path, surveyed, rate=3)
    with pytest.raises(TypeError, match="window"):
        lumberyard.build(tmp_path, surveyed, window=[8])
    index = lumberyard.build(tmp_path, surveyed, rate=2)
    with pytest.raises(InputError, match="name= cannot apply"):
        index.append(surveyed, name="other")


def test_an_append_that_is_published_is_reported_though_the_index_was_closed_meanwhile(tmp_path):
    index = lumberyard.build(tmp_path, {"a": np.arange(50.0)})
    assert index.append({"a": np.ones(5)}, progress=lambda done: index.close()).samples == 5
    with pytest.raises(LumberyardError, match="was closed"):
        index.read("a")
    assert len(lumberyard.open(tmp_path).read("a")) == 55


def test_text_is_no_switch(build):
    with pytest.raises(InputError, match="True or False"):
        build(np.arange(50.0)).search(np.arange(8), normalize="false")


def test_a_change_of_step_is_not_called_a_hole(build, random):
    seconds = np.append(np.arange(60) * 60, 3600 + np.arange(60) * 15)
    series = pd.Series(random.standard_normal(120), pd.Timestamp("2026-03-01") + pd.to_timedelta(seconds, "s"))
    matches = build({"a": series}).search(series.to_numpy()[:50])
    assert (matches[0].start, matches.notes) == (0, ())
