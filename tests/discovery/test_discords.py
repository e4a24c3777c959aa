"""What users meet in discords and profiles besides exactness: peers' answers, budgets, progress and refusals."""

import math
import time
from importlib.util import find_spec

import numba
import numpy as np
import pytest
import signals
from helpers import need, python
from naive_pairs import AllPairs

import lumberyard
from lumberyard import InputError
from lumberyard.discovery import discords, flats, join, tape
from lumberyard.discovery.searching import NeighborSearch
from lumberyard.snapshot.samples import read_ranges


def beats(random, size=4000):
    return np.sin(np.arange(size) * 2 * np.pi / 50) + random.normal(0, 0.03, size)


def greedy_discords(distances, length, k):
    left = np.where(np.isfinite(distances), distances, -1)
    starts = []
    for _ in range(k):
        starts.append(int(left.argmax()))
        left[max(starts[-1] - length + 1, 0) : starts[-1] + length] = -1
    return starts


STUMP = """
import sys, numpy, stumpy
values, other = numpy.load(sys.argv[1])
own = stumpy.stump(values, 20)
numpy.save(sys.argv[1], [own.P_, own.I_, own.left_I_, stumpy.stump(other, 20, values, ignore_trivial=False).P_])
"""


@pytest.mark.slow
def test_the_profile_is_stumpys(random, tmp_path):
    """STUMPY runs uncompiled, which on so little data is much quicker than compiling it."""
    values, other = signals.walk(random, 300), signals.walk(random, 300)
    values[200:240] = values[200]
    values[270] = np.nan
    np.save(tmp_path / "data.npy", [values, other])
    python(STUMP, tmp_path / "data.npy", NUMBA_DISABLE_JIT="1")
    distances, neighbors, earlier, between = np.load(tmp_path / "data.npy")

    index = lumberyard.build(None, {"a": values, "b": other})
    found = index.profile(20, series="a")
    np.testing.assert_allclose(found.distances, distances, atol=1e-5)
    is_untied = (distances > 1e-5) & ~np.isclose(distances, math.sqrt(20))
    np.testing.assert_array_equal(found.neighbor_starts[is_untied], neighbors[is_untied])
    np.testing.assert_array_equal(index.profile(20, series="a", past_only=True).neighbor_starts[:180], earlier[:180])
    np.testing.assert_allclose(index.profile(20, series="b", against="a").distances, between, atol=1e-5)


@pytest.mark.parametrize("kind", [signals.walk, signals.noise])
def test_more_data_than_the_oracle_can_take_agrees_with_scamp(random, kind):
    need(find_spec("pyscamp"), "pyscamp, which pip builds with CMake and a C++ compiler,")
    import pyscamp

    values = kind(random, 30_000).astype(np.float64)
    distances, _ = pyscamp.selfjoin(values, 100, threads=1)
    index = lumberyard.build(None, values, windows=[100])
    exclusion = 24  # SCAMP allows a neighbour a quarter window away
    np.testing.assert_allclose(index.profile(100, exclusion=exclusion).distances, distances, rtol=1e-4)
    assert index.discords(100, k=6, exclusion=exclusion).starts.tolist() == greedy_discords(distances, 100, 6)


def test_discords_need_few_searches(random, monkeypatch):
    searched = []
    nearest = NeighborSearch.nearest

    def counting(self, tape, positions, *arguments):
        searched.extend(positions)
        return nearest(self, tape, positions, *arguments)

    monkeypatch.setattr(NeighborSearch, "nearest", counting)
    index = lumberyard.build(None, signals.walk(random, 60_000), windows=[])
    found = index.discords(128, k=5)
    assert 5 <= len(searched) < 200
    assert found.starts.tolist() == greedy_discords(index.profile(128).distances, 128, 5)


def test_any_store_gives_the_same_answers(build, random, store_type):
    values = signals.walk(random, 1200)
    index = build({"a": values}, windows=[32], store_type=store_type, segment_samples=500)
    oracle = AllPairs({0: values}, 32)
    oracle.check_profile(index.profile(32))
    oracle.check_discords(index.discords(32, k=3, time_budget=1000), 3)


def test_flat_stretches_and_holes_do_not_hide_the_anomaly(random):
    values = beats(random)
    values[:500] = 0  # a flat neighbour would cap every distance at sqrt(50)
    values[:500:499] = np.nan
    values[1000:1200] = np.nan
    values[3000:3050] = random.normal(size=50)
    found = lumberyard.build(None, values).discords(50, k=1)
    assert abs(found.starts[0] - 3000) < 25
    assert found.distances[0] > math.sqrt(50)


@pytest.mark.parametrize("channels", [None, ["b", "a"]])
def test_flatlines_are_noted_and_can_be_skipped(random, channels):
    values = beats(random)
    values[3000:3015] += 0.7
    flatlines = [range(500, 520), range(1210, 1500), range(2033, 2093)]
    for stretch in flatlines:
        values[stretch] = 2
    data = {"a": values, "b": beats(random)}
    index = lumberyard.build(None, data)
    chosen = {"channels": channels} if channels else {"series": "a"}
    found = index.discords(50, k=3, **chosen)
    assert not 2950 < found.starts[0] < 3015
    assert "--skip-flatlines" in found.notes[-1]

    # Skipping them is the same as their being missing, with a margin of a quarter window.
    for stretch in flatlines:
        values[stretch.start - 12 : stretch.stop + 12] = np.nan
    with_holes = lumberyard.build(None, data)
    for question in ("motifs", "discords"):
        found = getattr(index, question)(50, k=3, skip_flatlines=True, **chosen)
        assert list(found) == list(getattr(with_holes, question)(50, k=3, **chosen))
    assert 2950 < found.starts[0] < 3015


@pytest.mark.parametrize("start", [1000 - 47, 1200 + 5])
def test_a_result_that_barely_touches_a_flatline_or_its_margin_is_noted(random, start):
    values = beats(random)
    values[1000:1200] = 2
    found = lumberyard.build(None, values).discords(50, since=start, until=start + 50)
    assert found.starts.tolist() == [start]
    assert "--skip-flatlines" in found.notes[-1]


def test_flat_stretches_that_are_usual_for_a_series_are_no_flatlines(random):
    peaks = np.minimum(beats(random), 0.5)
    nights = np.maximum(np.sin(np.arange(4000) / 100) + random.normal(0, 0.003, 4000), 0)
    dropouts = beats(random)
    dropouts[2000:2016] = 0  # as long as a clipped peak
    index = lumberyard.build(None, {"peaks": peaks, "nights": np.tile(nights[:3770], 4), "dropouts": dropouts})
    for name in ("peaks", "nights"):
        plain = index.discords(50, series=name, past_only=True)
        assert list(index.discords(50, series=name, past_only=True, skip_flatlines=True)) == list(plain)
        assert not plain.notes
    first, skipped = (
        index.discords(50, 1, past_only=True, since=1500, skip_flatlines=skip)[0] for skip in (False, True)
    )
    assert first.series == "dropouts" != skipped.series


def test_an_anomaly_that_occurs_twice_is_a_discord_only_against_the_past(random):
    values = beats(random)
    values[1000:1020] = values[3000:3020] = random.normal(size=20)
    values[2000:2010] += 0.5
    index = lumberyard.build(None, values)
    assert abs(index.discords(50, k=1).starts[0] - 2000) < 50
    assert abs(index.discords(50, k=1, since=200, past_only=True).starts[0] - 1000) < 50


def test_a_series_too_short_for_a_neighbour_has_no_discord(random):
    index = lumberyard.build(None, signals.walk(random, 50))
    found = index.discords(40)
    assert not len(found)
    assert "No window has a possible neighbour" in found.notes[-1]
    profile = index.profile(40)
    assert profile.distances.tolist() == [math.inf] * 11
    assert profile.neighbor_starts.tolist() == [-1] * 11
    assert len(index.discords(30, k=5)) == 1


def test_with_no_time_discords_say_what_was_proved(random):
    values = signals.walk(random, 1500)
    found = lumberyard.build(None, values).discords(32, k=3, time_budget=0)
    nearest = AllPairs({0: values}, 32).distances.min(axis=1)
    assert not found.exact
    assert len(found) == 3
    np.testing.assert_allclose(found.distances, nearest[found.starts])
    assert nearest.max() <= max(found.unseen_bound, found.distances[0] + 1e-9)


def test_a_time_budget_ends_long_work_with_bounds(random):
    index = lumberyard.build(None, signals.noise(random, 600_000), windows=[])
    index.discords(64, until=1000, time_budget=100)  # compiles
    lumberyard.build(None, signals.noise(random, 1000)).profile(64)
    began = time.process_time()
    found = index.discords(64, k=2, time_budget=0.3)
    profile = index.profile(64, time_budget=0.3)
    assert time.process_time() - began < 6  # all of it takes about 25 s of one core
    assert not found.exact and not profile.exact
    assert found.distances[0] <= found.unseen_bound
    for start in np.flatnonzero(profile.neighbor_starts >= 0)[:3]:
        best = index.profile(64, since=int(start), until=int(start) + 64).distances[0]
        assert best <= profile.distances[start] < math.inf


def test_compiling_is_not_charged_to_the_time_budget(random, monkeypatch):
    def identity(value):
        return value

    identity.__module__ = "lumberyard.unseen"
    compiled_on_first_use = numba.njit(identity)
    efforts = []
    discords_of = discords.discords_of

    def compiling(searcher, pairs, k, effort):
        efforts.append(effort if compiled_on_first_use.signatures else effort._replace(deadline=0))
        return discords_of(searcher, pairs, compiled_on_first_use(k), efforts[-1])

    monkeypatch.setattr(discords, "discords_of", compiling)
    assert lumberyard.build(None, signals.walk(random, 1500)).discords(32, time_budget=1000).exact
    assert [effort.is_spent for effort in efforts] == [True, False]


@pytest.mark.parametrize("question", ["profile", "discords"])
def test_progress_rises_to_one_and_can_interrupt(random, question):
    ask = getattr(lumberyard.build(None, signals.walk(random, 30_000), windows=[]), question)
    shares = []
    whole = ask(64, progress=shares.append)
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] == 1

    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ask(64, progress=interrupt)
    np.testing.assert_array_equal(ask(64).distances, whole.distances)


def test_only_a_few_blocks_are_in_memory_at_once(random, monkeypatch):
    sizes = []

    def counting(*arguments):
        values = read_ranges(*arguments)
        sizes.append(len(values))
        return values

    monkeypatch.setattr(tape, "read_ranges", counting)
    for module in (discords, flats, join):
        monkeypatch.setattr(module, "_BLOCK_SAMPLES", 4000)
    index = lumberyard.build(None, signals.walk(random, 30_000), windows=[])
    assert index.discords(32, k=3).starts.tolist() == greedy_discords(index.profile(32).distances, 32, 3)
    assert 4000 < max(sizes) < 9000


@pytest.mark.parametrize(
    ("question", "length", "options", "message"),
    [
        ("discords", 3, {}, "length must be a whole number from 4"),
        ("discords", 301, {}, "the longest series asked about has 300 samples"),
        ("discords", 200, {"series": "b"}, "the longest series asked about has 100 samples"),
        ("discords", 200, {"against": "b"}, "the longest series to compare with has 100 samples"),
        ("discords", 16, {"k": 0}, "k must be a whole number"),
        ("discords", 16, {"k": 10**6}, "k must be a whole number from 1 to 100,000"),
        ("discords", 16, {"against": "b", "past_only": True}, "cannot go with against"),
        ("discords", 16, {"against": "c"}, "No series' name fits"),
        ("profile", 16, {}, "A profile is that of one series, but 2 are chosen"),
    ],
)
def test_what_cannot_be_served_is_refused(random, question, length, options, message):
    index = lumberyard.build(None, {"a": signals.walk(random, 300), "b": signals.walk(random, 100)})
    with pytest.raises(InputError, match=message):
        getattr(index, question)(length, **options)


def test_a_duration_of_too_few_samples_is_refused_as_a_duration(random):
    with pytest.raises(InputError, match="duration is under 4 samples"):
        lumberyard.build(None, signals.walk(random, 300), rate=1).discords("2s")


@pytest.mark.parametrize(("question", "argument"), [("anomalies", 1), ("regimes", "a"), ("discords", 4)])
def test_a_series_too_short_for_any_window_is_not_told_to_use_a_shorter_one(question, argument):
    with pytest.raises(InputError, match=r"has only 3\. Append more"):
        getattr(lumberyard.build(None, {"a": [1.0, 3, 2]}), question)(argument)


def test_whole_series_have_one_length_and_no_past(random):
    index = lumberyard.build(None, random.normal(size=(20, 16)), whole=True)
    with pytest.raises(InputError, match="whole series of 16 samples"):
        index.discords(8)
    with pytest.raises(InputError, match="no past"):
        index.discords(16, past_only=True)
