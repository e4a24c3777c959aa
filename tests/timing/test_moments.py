"""One rule for times and sample numbers, in every call, command and route."""

import re
import tracemalloc
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars
import pytest
import signals
from serving import serving

import lumberyard
from lumberyard import InputError
from lumberyard.domains.oscillations import find_oscillations
from lumberyard.service.limits import Config
from lumberyard.watching import Watcher

PATTERN = np.array([0, 1, 3, 1.0])
MIDNIGHTS_IN_TOKYO = [
    "2026-03-02", "24", "2026-03-02 00:00", "2026-03-01T15:00Z", "2026-03-02T00:00+09:00", "sample:24", 24,
    date(2026, 3, 2), datetime(2026, 3, 2), datetime(2026, 3, 1, 15, tzinfo=UTC), pd.Timestamp("2026-03-02"),
    np.datetime64("2026-03-01T15:00"), np.int32(24),
]  # fmt: skip
AMBIGUOUS = {
    20260302: "2026-03-02",
    2026030215: "2026-03-02T15:00:00",
    202603021530: "2026-03-02T15:30:00",
    20260302153045: "2026-03-02T15:30:45",
    **{1772323500 * unit: "2026-03-01T00:05:00Z" for unit in (1, 10**3, 10**6, 10**9)},
}


def starts(index, **options):
    return sorted(index.search(PATTERN, k=9999, exclusion=0, **options).starts.tolist())


def names(index, **options):
    return {match.series for match in index.search(PATTERN, k=9999, exclusion=0, **options)}


def with_long_hole(random):
    """Two seconds at 1 ms, and two more a month later: over 2.5 billion sample numbers."""
    steps = np.concatenate([np.arange(2000), np.arange(2000) + 30 * 86_400_000])
    return polars.DataFrame({"time": np.datetime64("2026-03-01", "ms") + steps, "long": signals.walk(random, 4000)})


@pytest.fixture(scope="module")
def tokyo(tmp_path_factory):
    """One index, opened directly and through a service."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("tokyo") / "index"
    index = lumberyard.build(
        folder, {"a": signals.walk(random, 99)}, rate="1/3600", start="2026-03-01", zone="Asia/Tokyo"
    )
    index.append(with_long_hole(random), zone="UTC")
    with serving(folder, "--writable") as served, lumberyard.open(served.url) as client:
        yield {"direct": index, "client": client, "served": served}


@pytest.fixture(params=["direct", "client"])
def either(tokyo, request):
    return tokyo[request.param]


@pytest.mark.parametrize("midnight", MIDNIGHTS_IN_TOKYO, ids=repr)
def test_every_call_reads_a_moment_alike(either, midnight):
    assert either.stretch("a", midnight, "+256") == range(24, 280)
    assert either.stretch("a", midnight, "+2h") == range(24, 26)
    assert len(either.read("a", None, midnight)) == 24
    assert either.envelope("a", midnight).edges[0] == 24
    assert starts(either, series="a", since=midnight) == list(range(24, 96))
    assert starts(either, series="a", until=midnight) == list(range(21))
    assert starts(either, series="a", since=midnight, every="7h") == list(range(24, 96, 7))
    assert starts(either, series="a", since=midnight, every=7) == list(range(24, 96, 7))
    assert np.array_equal(either.search_like("a", midnight, "+8").pattern, either.read("a", 24, 32))


@pytest.mark.parametrize("midnight", MIDNIGHTS_IN_TOKYO, ids=repr)
def test_a_removal_reads_it_alike(build, midnight):
    index = build({"a": np.arange(99)}, rate="1/3600", start="2026-03-01", zone="Asia/Tokyo")
    assert index.remove(before=midnight).samples == -24


def test_a_datetime64_is_utc_even_where_it_equals_a_datetime(either, build):
    local = datetime(2026, 3, 2)
    assert [starts(either, series="a", since=one)[0] for one in (local, np.datetime64(local))] == [24, 33]
    match = either.search(PATTERN, series="a")[0]
    assert either.stretch("a", match.time).start == match.start
    index = build(np.arange(9), rate=1, start=match.time, zone="Asia/Tokyo")
    assert next(index.series()).timeline.time_of(0) == match.time


def test_the_service_appends_in_the_zone_of_the_index(tokyo):
    listed = {"values": [1, 2], "times": ["2026-03-01T09:00", "2026-03-01T00:01Z"]}
    body = {"series": {"listed": listed, "begun": {"values": [1, 2], "rate": "1/60", "start": "2026-03-01T09:00"}}}
    assert tokyo["served"].call("/append", body, Content_Type="application/json")[0] == 200
    for name in body["series"]:
        assert tokyo["client"].series_info(name).timeline.time_of(0) == np.datetime64("2026-03-01T00:00")


@pytest.mark.parametrize("series", ["a", "long"])
@pytest.mark.parametrize(("number", "time"), AMBIGUOUS.items())
def test_a_number_that_could_be_a_time_is_refused_with_both_spellings(either, series, number, time):
    for limit in ("since", "until"):
        with pytest.raises(InputError, match=re.escape(f"Write {time} for the time, or sample:{number} for")):
            either.search(PATTERN, series=series, **{limit: number})
    all_starts = np.array(starts(either, series=series))
    assert starts(either, series=series, since=f"sample:{number}") == all_starts[all_starts >= number].tolist()
    first = either.stretch(series, time).start
    assert starts(either, series=series, since=time) == all_starts[all_starts >= first].tolist()


def test_digits_mean_the_same_as_text_and_as_a_number(either, tokyo):
    for limit in ("since", "until"):
        with pytest.raises(InputError, match="Write 2026-03-02 for the time, or sample:20260302 for"):
            either.search(PATTERN, series="a", **{limit: "20260302"})
    with pytest.raises(InputError, match="sample:20260302"):
        tokyo["direct"].remove(before="20260302")
    assert either.stretch("long", "20260302", "+8") == range(20260302, 20260310)


@pytest.mark.parametrize("number", [2026, 202603, 12_345_678, 20_000_000, 20_261_399, 10**9, 2_592_000_500])
def test_a_long_recording_keeps_its_other_sample_numbers(either, number):
    assert starts(either, series="long", since=number)[0] == max(number, 2_592_000_000)


@pytest.mark.parametrize("number", [2026, 202603, 19991231, *AMBIGUOUS])
def test_the_commands_refuse_such_numbers_and_remove_nothing(run, random, number):
    index = lumberyard.build("index", with_long_hole(random))
    assert f"sample:{number}" in run("remove", "index", "--before", number, fails=True).stderr
    if number in AMBIGUOUS:
        for command in (["query", "index", "--like", "sample:0..sample:9"], ["oscillations", "index"]):
            assert f"sample:{number}" in run(*command, "--until", number, fails=True).stderr
    assert not index.refresh()
    run("remove", "index", "--before", f"sample:{number}")
    assert index.refresh()


def test_series_without_dates_take_any_number(build):
    assert starts(build(np.arange(9) % 4, rate=1), until=20260301) == list(range(6))


def test_a_watch_passes_sample_numbers_that_look_like_dates(build, random):
    index = build({"a": signals.walk(random, 99)}, rate=1000, start="2026-03-01")
    index.append({"a": np.zeros(4)}, start=np.datetime64("2026-03-01", "ms") + 20260300)
    watcher = Watcher(index, PATTERN, radius=0.01)
    index.append({"a": [*PATTERN, 7]})
    assert [match.start for match in watcher.poll()] == [20260304]


@pytest.fixture
def mixed(build, random):
    index = build({"ecg": signals.walk(random, 3600)}, rate=360, zone="Asia/Tokyo")
    index.append({"dated": signals.walk(random, 99)}, rate=1, start="2019-12-31T23:59")
    return index


def test_a_date_and_an_elapsed_time_each_apply_to_their_own_series(mixed):
    assert names(mixed, until="2020-01-01") == {"dated"}
    assert names(mixed, since="00:00:05") == {"ecg"}
    assert names(mixed, since="sample:5") == {"ecg", "dated"}
    assert "Left out 1 series, such as 'ecg'" in mixed.search(PATTERN, until="2020-01-01").notes[0]
    assert mixed.stretch("ecg", "1970-01-01T00:00:05", "25:00:00") == range(1800, 25 * 3600 * 360)
    match = mixed.search(PATTERN, series="ecg")[0]
    assert starts(mixed, series="ecg", since=match.time)[0] == match.start

    removal = mixed.remove(before="2020-01-01")
    assert (removal.series, removal.skipped_series) == ({"dated": 60}, ["ecg"])
    assert mixed.remove(before="00:00:01").series == {"ecg": 360}
    assert mixed.remove(older_than="1d").series == {"dated": 39}


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda index: index.remove("ecg", before="2020-01-01"), "'ecg' has no dates"),
        (lambda index: index.remove("ecg", "dated", before="2020-01-01"), "'ecg' has no dates"),
        (lambda index: index.remove("ecg", before="1970-06-01"), "'ecg' has no dates"),
        (lambda index: index.remove("ecg", since="1960-01-01"), "'ecg' has no dates"),
        (lambda index: index.remove("dated", since="00:00:01"), "have dates"),
        (lambda index: index.search(PATTERN, series="ecg", until="2020-01-01"), "'ecg' has no dates"),
        (lambda index: index.search(PATTERN, since="00:00:01", until="2020-01-01"), "Write them alike"),
        (lambda index: index.envelope("ecg", None, "2020-01-01"), "'ecg' has no dates"),
        (lambda index: find_oscillations(index, series="ecg", until="2020-01-01"), "'ecg' has no dates"),
    ],
)
def test_a_time_of_the_other_kind_is_refused(mixed, ask, cause):
    with pytest.raises(InputError, match=cause):
        ask(mixed)
    assert mixed.info().samples == 3699


@pytest.mark.parametrize("first", [-0.5, 0, 300_000])
def test_a_column_of_elapsed_times_has_no_dates(build, first):
    index = build(polars.DataFrame({"Time [s]": first + np.arange(9.0), "scope": np.arange(9) % 4}))
    index.append({"dated": np.arange(9)}, rate=1, start="2019-01-01")
    assert index.remove(before="2020-01-01").series == {"dated": 9}


def test_years_of_elapsed_time_are_no_dates_but_a_start_in_1970_is(build):
    days = {"a": np.arange(30_000) % 7}
    assert build(days, rate="1/86400", start="1970-01-01").remove(before="1980-01-01").samples == -3652
    with pytest.raises(InputError, match="no dates"):
        build(days, rate="1/86400").remove(before="1980-01-01")


def test_oscillations_take_the_zone_of_a_file_and_of_an_index(build, random):
    values = {"a": np.sin(np.arange(6000) * 0.3) * (np.arange(6000) // 1000 == 3) + random.normal(0, 0.02, 6000)}
    reading = {"rate": 30, "start": "2026-03-01T09:00", "zone": "Asia/Tokyo"}
    for data, options in ((values, reading), (build(values, **reading), {})):
        assert find_oscillations(data, since="2026-03-01T09:00:10", **options)
        assert not find_oscillations(data, until="2026-03-01T09:01", **options)


def test_a_read_of_several_answers_keeps_its_length(tokyo):
    length = Config.max_samples + 500
    np.testing.assert_array_equal(
        tokyo["client"].read("long", 5, f"+{length}"), tokyo["direct"].read("long", 5, length + 5)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "ask",
    [
        lambda index: index.search_like("long", 0, "+3d"),
        lambda index: index.read("long", 0, "+3d"),
        lambda index: index.envelope("long", 0, "+3d", columns=10**9),
    ],
)
def test_a_stretch_over_a_long_hole_is_refused_in_little_memory(either, ask):
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            ask(either)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
