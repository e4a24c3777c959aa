"""Choosing series by their tags, wherever the tags came from."""

import fnmatch
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import TINY

import lumberyard
from lumberyard import InputError
from lumberyard.search.request.options import Options
from lumberyard.search.request.pattern import Pattern
from lumberyard.search.scope import selection
from lumberyard.search.searcher import Searcher
from lumberyard.snapshot.catalogue import schema, tags
from lumberyard.tags import Where, metric_name, tags_in_name
from lumberyard.write.ingest.points import Point

PATTERN = np.array([0.0, 1, 3, 2])
HOSTS = [("d1", "web1"), ("d1", "web10"), ("d1", "db/1"), ("d2", "web1"), ("d2", "db/1")]


def found(index, where, **options):
    """Return the names of the series that a search looks at."""
    return {match.series for match in index.search(PATTERN, radius=np.inf, where=where, **options)}


def long_table(day="2026-03-01"):
    times = pd.date_range(day, periods=8, freq="min")
    values = np.arange(8.0) ** 2
    parts = [pd.DataFrame({"dc": dc, "host": host, "time": times, "cpu": values, "mem": -values}) for dc, host in HOSTS]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture
def metrics(tmp_path):
    names = [f"{metric}{{dc={dc},host={host}}}" for metric in ("cpu", "mem") for dc, host in HOSTS]
    return lumberyard.build(tmp_path / "index", dict.fromkeys([*names, "plain"], np.arange(8.0) ** 2), [], rate=1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cpu{dc=d1,host=a}", {"__name__": "cpu", "dc": "d1", "host": "a"}),
        ('up{job="node", path="/a,b"}', {"__name__": "up", "job": "node", "path": "/a,b"}),
        ("get{path=/users/{id},query=a=b}", {"__name__": "get", "path": "/users/{id}", "query": "a=b"}),
        (r'get{query="a,b=\"c\"",to="x"}', {"__name__": "get", "query": 'a,b="c"', "to": "x"}),
        ("cpu", {}),
        ("set{a,b}", {}),
        ("cpu{dc=d1} (2)", {}),
    ],
)
def test_tags_are_read_from_names(name, expected):
    assert dict(tags_in_name(name)) == expected


def test_any_tags_are_read_back_from_their_name(random):
    def text():
        return "".join(random.choice([*'ab,="\\{} \né'], random.integers(6)))

    for _ in range(3000):
        metric = text()
        tags = {text(): text() for _ in range(random.integers(1, 4))}
        assert dict(tags_in_name(metric_name(metric, tags))) == {"__name__": metric, **tags}
    assert metric_name("get", {"path": "/a,b", "query": "a=b"}) == "get{path=/a,b,query=a=b}"


def test_any_value_can_be_asked_for_in_text(random):
    def text():
        return "".join(random.choice([*'ab,="\\ \n', " and "], random.integers(6)))

    for _ in range(3000):
        where = Where.of({key: [text() for _ in range(random.integers(1, 3))] for key in ("dc", "host")})
        assert Where.of(str(where)) == where
    assert Where.of('query="a,b=c",host=web1') == {"query": ("a,b=c",), "host": ("web1",)}


def test_put_lines_are_named_as_other_points_are(tmp_path):
    (tmp_path / "points.txt").write_text("put m 1700000000 1 a=1,b=2\nput m 1700000000 2 b=2 a=1\n")
    index = lumberyard.build(None, tmp_path / "points.txt", [])
    assert {info.name for info in index.series()} == {'m{a="1,b=2"}', "m{a=1,b=2}"}
    assert [info.name for info in index.series(where={"a": "1,b=2"})] == ['m{a="1,b=2"}']


@pytest.mark.parametrize(
    "conditions",
    [
        {"dc": "d1", "host": {"web*", "7"}},
        {"host": (7, "web*"), "dc": np.str_("d1")},
        "dc=d1 and host=web*,7",
        'dc="d1",host=7, web*',
        ["dc = d1", "host=7,web*"],
    ],
)
def test_every_way_to_write_conditions_means_the_same(conditions):
    where = Where.of(conditions)
    assert where == {"dc": ("d1",), "host": ("7", "web*")}
    assert {where, Where.of(where), Where.of(str(where)), pickle.loads(pickle.dumps(where))} == {where}


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("dc", "as dc=d1"),
        ("dc!=d1", "as dc=d1"),
        ("dc=~d.*", "as dc=d1"),
        (["dc=d1", "dc=d2"], "dc=a,b"),
        (7, "must be a mapping"),
        ({"dc": None}, "must be a value"),
        ({7: "a"}, "names of tags"),
        ({"region": "d1"}, "No series has region=d1. For example, .* dc=d1 and host=web1"),
        ({"dc": "d3"}, "No series has dc=d3"),
        ({"dc": []}, "No series has dc="),
        ({"dc": "d2", "host": "web10"}, "No series has dc=d2 and host=web10"),
    ],
)
def test_bad_conditions_are_refused(metrics, where, words):
    with pytest.raises(InputError, match=words):
        found(metrics, where)


def test_equality_takes_no_longer_value(metrics):
    assert found(metrics, {"__name__": "cpu", "host": "web1"}) == {"cpu{dc=d1,host=web1}", "cpu{dc=d2,host=web1}"}


def test_conditions_combine_with_other_filters(metrics):
    assert found(metrics, "dc=d2", series="mem*", since=2) == {"mem{dc=d2,host=web1}", "mem{dc=d2,host=db/1}"}
    assert len(found(metrics, {})) == 11
    with pytest.raises(InputError, match="of those names"):
        found(metrics, "dc=d2", series="plain")


def test_a_value_that_looks_like_a_pattern_is_taken_as_it_is(tmp_path):
    index = lumberyard.build(tmp_path, dict.fromkeys(["get{path=/api/*}", "get{path=/api/x}"], PATTERN), [])
    assert found(index, {"path": "/api/*"}) == {"get{path=/api/*}"}
    assert len(found(index, {"path": "/api*"})) == 2


@pytest.mark.parametrize("reading", [{}, {"resample": "2min"}])
def test_the_naming_columns_of_a_long_table_are_tags(tmp_path, reading):
    lumberyard.build(tmp_path, long_table(), [], **reading).append(long_table("2026-03-02"))
    index = lumberyard.open(tmp_path)
    assert found(index, {"host": "db/1", "dc": "d2"}) == {"d2/db/1/cpu", "d2/db/1/mem"}
    assert found(index, {"host": "web1", "__name__": "mem"}) == {"d1/web1/mem", "d2/web1/mem"}


def test_partitions_are_tags_beside_the_columns(tmp_path):
    for dc, rows in long_table().groupby("dc"):
        folder = tmp_path / "lake" / f"dc={dc}" / "date=2026-03-01"
        folder.mkdir(parents=True)
        rows.drop(columns="dc").to_parquet(folder / "part-0.parquet", index=False)
    index = lumberyard.build(tmp_path / "index", tmp_path / "lake" / "dc=d1", [])
    index.append(tmp_path / "lake" / "dc=d2")
    assert found(index, "dc=d2 and host=web*") == {"d2/web1/cpu", "d2/web1/mem"}
    with pytest.raises(InputError, match="No series has date="):
        found(index, "date=2026-03-01")


def test_lookups_equal_a_scan_of_the_names_as_series_come_and_go(build, random, monkeypatch):
    monkeypatch.setattr(tags, "_BLOCK", 16)
    words = ["a", "ab", "b", "", "é", "a value that is longer than a key holds", "a value that is longer than that"]
    patterns = [*words, "a*", "*b", "?", "*", "a value that is longer than a*", "[bé]", "c*"]
    serials = iter(range(10**6))

    def new_series(count):
        chosen = [{key: str(random.choice(words)) for key in "xyz" if random.random() < 0.8} for _ in range(count)]
        return {metric_name(f"m{next(serials)}", own): PATTERN for own in chosen}

    def passes(name, where):
        own = dict(pair.split("=") for pair in name.partition("{")[2][:-1].split(",") if pair)
        return all(key in own and any(fnmatch.fnmatchcase(own[key], one) for one in where[key]) for key in where)

    index = build(new_series(60), [], **TINY)
    for turn in range(12):
        index.append(new_series(random.integers(1, 9)))
        index.remove(random.choice([series.name for series in index.series()], 4, replace=False))
        if turn == 8:
            index.compact()
        names = [series.name for series in index.series()]
        for _ in range(8):
            keys = random.choice(list("xyz"), random.integers(1, 3), replace=False)
            where = {str(key): list(random.choice(patterns, random.integers(1, 3))) for key in keys}
            if expected := {name for name in names if passes(name, where)}:
                assert found(index, where) == expected
            else:
                with pytest.raises(InputError, match="No series has"):
                    found(index, where)


def test_a_search_by_tags_reads_only_the_names_that_it_finds(tmp_path, monkeypatch):
    names = [f"cpu{{dc=d{number % 10},host=web{number}}}" for number in range(3000)]
    lumberyard.build(tmp_path, dict.fromkeys(names, PATTERN), [])
    read = []
    listings_in = schema.listings_in
    monkeypatch.setattr(schema, "listings_in", lambda *rows: read.extend(new := listings_in(*rows)) or new)
    assert len(found(lumberyard.open(tmp_path), "dc=d7 and host=web12*", series="cpu*")) == 11
    assert len(read) == 11
    matches = lumberyard.open(tmp_path).search(PATTERN, radius=np.inf, where="dc=d7")
    assert matches.ids.tolist() == list(range(7, 3000, 10))


@pytest.mark.parametrize("where", [None, {"dc": "d1"}])
def test_times_are_chosen_in_many_series_as_in_few(random, monkeypatch, where):
    start = np.datetime64("2026-01-01", "s")
    index = lumberyard.build(None, {f"m{{dc=d1,undated={n}}}": random.random(30) for n in range(2)}, [])
    for kind, steps in enumerate([[1] * 30, [1] * 20, [2] * 30, random.integers(1, 4, 30), [1] * 20 + [60] * 20]):
        times = start + kind + np.cumsum(steps)
        index.append({f"m{{dc=d{n},kind={kind}}}": pd.Series(random.random(len(times)), times) for n in range(3)})
    options = Options(radius=99, exclusion=0, since=start + 9, until=start + 25, where=where, resample_pattern=False)
    answers = []
    for few in (256, 0):
        monkeypatch.setattr(selection, "_FEW_SERIES", few)
        (matches,) = Searcher(index.snapshot).search([Pattern(np.arange(4.0))], options)
        answers.append((list(matches), matches.notes))
    assert answers[0] == answers[1]
    assert len(answers[0][0]) > 30
    assert any("Left out 2 series" in note for note in answers[0][1])


def test_points_that_are_put_have_tags(metrics):
    metrics.append_points([Point("cpu{dc=d3,host=new}", second * 10**9, second**2) for second in range(8)])
    assert found(metrics, "dc=d3") == {"cpu{dc=d3,host=new}"}


def test_remove_takes_only_the_series_with_the_tags(metrics):
    assert len(metrics.remove(where={"host": "web1"}, dry_run=True).dropped) == 4
    assert set(metrics.remove("cpu*", where="host=web1", until=2).series.values()) == {2}
    assert sorted(metrics.remove(where={"dc": "d1", "host": "web1"}).dropped) == [
        "cpu{dc=d1,host=web1}",
        "mem{dc=d1,host=web1}",
    ]
    assert found(metrics, "dc=d1 and host=web*") == {"cpu{dc=d1,host=web10}", "mem{dc=d1,host=web10}"}
    for nothing in ({}, [], {"dc": []}):
        with pytest.raises(InputError):
            metrics.remove(where=nothing, until=5)
    assert metrics.info().samples == 9 * 8 - 2


def test_the_commands_take_conditions(metrics, run, tmp_path):
    np.save(tmp_path / "pattern.npy", PATTERN)
    conditions = ["--where", "host=web1,db/1", "--where", "dc=d2"]
    listed = run("query", tmp_path / "index", tmp_path / "pattern.npy", *conditions).stdout
    assert "dc=d2" in listed
    assert "dc=d1" not in listed
    assert "from 4 series" in run("remove", tmp_path / "index", *conditions).stderr
    assert "No series has" in run("remove", tmp_path / "index", *conditions, fails=True).stderr
