"""`anomalies` finds what was planted, whatever its kind and length, and is not distracted by outages."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import lumberyard
from lumberyard import InputError
from lumberyard.discovery.anomalies.rankings import Ranking
from lumberyard.discovery.anomalies.scoring import DEFAULT_SCALE, scores_of

CYCLE = 50


def beats(random, size=5000, cycle=CYCLE):
    phase = 2 * np.pi * np.arange(size) / cycle
    return np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.05 * random.standard_normal(size)


def plant(values, kind, start, random):
    """Change some samples, and return their range."""
    part = values[start : start + {"spike": 1, "slow cycles": 200, "no noise": 100}.get(kind, CYCLE)]
    phase = 2 * np.pi * np.arange(start, start + len(part)) / CYCLE
    part[:] = {
        "reversed": part[::-1],
        "spike": part + 1.5,
        "noise": part + 0.3 * random.standard_normal(len(part)),
        "no noise": np.sin(phase) + 0.5 * np.sin(2 * phase),
        "large": 1.6 * part,
        "slow cycles": beats(random, len(part), 2 * CYCLE),
    }[kind]
    return range(start, start + len(part))


def is_at(row, planted):
    return planted.start - CYCLE // 2 <= row.start + row.length // 2 < planted.stop + CYCLE // 2


@pytest.mark.parametrize("kind", ["reversed", "spike", "noise", "no noise", "large", "slow cycles"])
def test_each_kind_comes_first_with_a_clear_score(random, kind):
    values = beats(random)
    planted = plant(values, kind, 3000, random)
    found = lumberyard.build(None, values).anomalies()
    assert is_at(found[0], planted)
    assert found.scores[0] > 1.5
    assert list(found.scores) == sorted(found.scores, reverse=True)
    assert found.lengths_tried == [8, 16, 32, 64, 128, 256]


def test_clean_data_score_low(random):
    for values in (beats(random), random.standard_normal(5000), random.standard_normal(5000).cumsum()):
        assert lumberyard.build(None, values).anomalies(1).scores[0] < 1.5
    assert not lumberyard.build(None, np.zeros(500)).anomalies()
    assert not lumberyard.build(None, np.arange(2000) % 20).anomalies()


def test_several_do_not_hide_each_other_or_overlap(random):
    values = beats(random, 8000)
    kinds = {1000: "spike", 2510: "spike", 4020: "spike", 5500: "reversed", 7000: "large"}
    planted = [plant(values, kind, start, random) for start, kind in kinds.items()]
    rows = sorted(lumberyard.build(None, values).anomalies(5), key=lambda row: row.start)
    assert all(is_at(row, one) for row, one in zip(rows, planted, strict=True))


@pytest.mark.parametrize("distraction", ["flat", "hole", "offset", "huge values"])
def test_outages_and_magnitudes_do_not_crowd_it_out(build, random, distraction):
    values = beats(random)
    planted = plant(values, "reversed", 3000, random)
    if distraction in ("flat", "hole"):
        values[1013:1400] = 7 if distraction == "flat" else np.nan
    values = {"offset": values + 1e9, "huge values": values * 1e100}.get(distraction, values)
    found = build(values, []).anomalies(2)
    assert is_at(found[0], planted)
    assert found.scores[1] < 1.5
    assert any("samples 1013 up to 1400" in note for note in found.notes) == (distraction == "flat")


@pytest.mark.parametrize("level", [0, 1.5])
def test_brief_flatlines_take_one_place_between_them(random, level):
    values = beats(random)
    planted = plant(values, "reversed", 3000, random)
    for start, size in ((400, 15), (1100, 130), (1822, 50), (4000, 30)):
        values[start : start + size] = level
    index = lumberyard.build(None, values)
    anomaly, flatline, rest = index.anomalies(3)
    assert is_at(anomaly, planted)
    assert (flatline.start, flatline.length, flatline.aspect) == (1100, 130, "flatline")
    assert rest.score < 1.5
    assert index.anomalies(1, since=3500).starts.tolist() == [4000]


def test_a_spike_in_a_series_that_is_mostly_flat(random):
    values = np.zeros(4000)
    values[random.choice(4000, 40)] = 1
    values[2222] = 30
    assert is_at(lumberyard.build(None, values).anomalies(1)[0], range(2222, 2223))


def test_filters_choose_what_is_asked_about(random):
    data = {"a": beats(random), "b": 100 * beats(random), "c": beats(random)}
    early = plant(data["a"], "slow cycles", 1000, random)
    late = plant(data["a"], "reversed", 4900, random)
    index = lumberyard.build(None, data, rate=10)
    assert is_at(index.anomalies(1, series="a", until=3000)[0], early)
    assert is_at(index.anomalies(1, series="a", against="c", since=3000)[0], late)
    assert is_at(index.anomalies(1, channels=["c", "a"], since=3000)[0], late)
    assert index.anomalies(series="c", past_only=True).scores[0] < 1.5  # though its first cycle is like nothing before
    last_cycles = index.anomalies(series="a", since=4850)  # too few to tell what is usual by themselves
    assert is_at(last_cycles[0], late)
    assert last_cycles.scores[0] > 1.5
    assert last_cycles.starts.min() >= 4850
    assert index.anomalies(series="a", min_length="2s", max_length=100).lengths_tried == [20, 40, 80, 100]


def test_an_odd_whole_series(random):
    rows = beats(random, 200 * CYCLE).reshape(200, CYCLE)
    rows[77] = rows[77, ::-1].copy()
    found = lumberyard.build(None, rows, whole=True).anomalies(1)
    assert (found.ids[0], found.starts[0], found.lengths[0]) == (77, 0, CYCLE)


def test_limits_progress_and_the_time_budget(random):
    index = lumberyard.build(None, beats(random))
    for keywords, cause in [
        ({"min_length": 64, "max_length": 32}, "Swap them"),
        ({"max_length": 9000}, "shorter length"),
        ({"min_length": 2}, "length must be"),
        ({"k": 10**6}, "k must be"),
    ]:
        with pytest.raises(InputError, match=cause):
            index.anomalies(**keywords)
    shares = []
    assert index.anomalies(progress=shares.append).exact
    assert (shares[0] < 0.2, shares[-1], shares) == (True, 1, sorted(shares))
    hurried = index.anomalies(time_budget=0)
    assert not hurried.exact
    assert "Time ran out" in hurried.notes[-1]


def test_the_score_is_the_ratio_that_the_manual_gives(random):
    def scores(aspect, *measures):
        ranking = Ranking(aspect, 8, np.arange(len(measures)), np.array(measures, float), np.ones(len(measures), bool))
        return scores_of(ranking, DEFAULT_SCALE)

    np.testing.assert_allclose(scores("shape", 6, 2, 2), [3, 1])
    np.testing.assert_allclose(scores("values", 8, 2, 2), [2, 1])
    np.testing.assert_allclose(scores("shape", 6, 6, 2), [3**0.5] * 2)

    # Rounding of an earlier spike must not reach the roughness of later windows.
    values = random.standard_normal(3000)
    values[100] = 1e18
    values[2000:2032] *= 0.01
    found = lumberyard.build(None, values).anomalies(5, min_length=32, max_length=32)
    roughness = sliding_window_view(abs(np.diff(values, 2)), 30).mean(axis=1)
    assert list(found.starts[found.aspects == "smoothness"][:1]) == [roughness.argmin()]
