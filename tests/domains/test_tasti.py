"""TASTI. The oracle is the array of true labels, which the fast path sees only through the labeller."""

import copy
import json
import operator
import runpy
import shlex
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from helpers import ROOT
from scipy.stats import binom

import lumberyard
from lumberyard import InputError, LocationError
from lumberyard.domains.tasti.labels import Labels, Scores
from lumberyard.domains.tasti.queries.aggregation import MeanQuery
from lumberyard.domains.tasti.queries.sampling import draw
from lumberyard.tasti import Tasti, Windows

# So low that a guarantee which is a few times too weak shows in few runs.
CONFIDENCE, RUNS = 0.8, 40


class Annotator:
    def __init__(self, truth):
        self.truth, self.asked, self.largest = truth, [], 0

    def __call__(self, rows):
        assert len(rows)
        assert len({*self.asked, *rows.tolist()}) == len(self.asked) + len(rows)
        self.asked += rows.tolist()
        self.largest = max(self.largest, len(rows))
        return [self.truth[row] for row in rows]


def clusters(random, size=2000, shares=(0.7, 0.2, 0.1)):
    truth = random.choice(len(shares), size, p=shares)
    return random.standard_normal((size, 4)) + 6 * np.eye(len(shares), 4)[truth], truth


def population(kind, random):
    """Records, and which of them match."""
    points, classes = clusters(random, 1200)
    is_match = classes == 1
    if kind == "useless":
        return random.standard_normal(points.shape), is_match
    if kind == "identical":
        return np.ones(points.shape), is_match
    if kind == "rare":
        return points, random.random(len(points)) < 0.01
    # Treacherous: just over a tenth of the matches hide among the others, and as many others among the matches.
    for side in (classes == 0, classes == 1):
        is_match[random.choice(np.flatnonzero(side), int(0.11 * np.sum(classes == 1)), replace=False)] ^= True
    return points, is_match


def assert_holds(outcomes):
    assert len(outcomes) - sum(outcomes) <= binom.ppf(0.99, len(outcomes), 1 - CONFIDENCE)


KINDS = pytest.mark.parametrize("kind", ["useless", "identical", "rare", "treacherous"])


@pytest.mark.slow
@KINDS
def test_guarantees_hold_whatever_the_embedding(kind, random):
    points, is_match = population(kind, random)
    values, outcomes = random.uniform(-3, 5, len(points)) ** 2, []
    labels = list(zip(is_match.tolist(), values.tolist(), strict=True))
    match, value = operator.itemgetter(0), operator.itemgetter(1)
    for seed in range(RUNS):
        built = Tasti(points, lambda rows: [labels[row] for row in rows], 30, seed, batch=64)
        share = copy.deepcopy(built).aggregate(match, error=0.02, confidence=CONFIDENCE)
        mean = copy.deepcopy(built).aggregate(value, (0, 25), 3, CONFIDENCE, where=match)
        wide = is_match[copy.deepcopy(built).select(match, recall=0.9, budget=200, confidence=CONFIDENCE).ids]
        narrow = is_match[built.select(match, precision=0.93, budget=100, confidence=CONFIDENCE).ids]
        assert share.estimate - 0.02 - 1e-9 <= share.low <= share.estimate <= share.high <= share.estimate + 0.02 + 1e-9
        outcomes.append(
            [
                share.low - 1e-9 <= is_match.mean() <= share.high + 1e-9,
                abs(mean.estimate - values[is_match].mean()) <= 3,
                wide.sum() >= 0.9 * is_match.sum(),
                narrow.sum() >= 0.93 * len(narrow),
            ]
        )
    for of_one_query in zip(*outcomes, strict=True):
        assert_holds(of_one_query)


@pytest.mark.parametrize("hidden", [0.011, 0.03, -0.011])
def test_a_proxy_that_is_sure_and_wrong_does_not_break_the_bound(hidden, random):
    """Its few errors are all one way, so a sample's variance is mostly 0, and a normal approximation stops at once."""
    size, outcomes = 4000, []
    believed = np.arange(size) < size // 2
    truth = np.arange(size) < size * (0.5 + hidden)
    for _ in range(RUNS):
        labels = Labels(size, truth.__getitem__, 64)
        labels.fetch(np.r_[:50, size - 50 : size])
        query = MeanQuery(Scores(labels, float), None, lambda _: (believed * 1.0, np.zeros(size)), 0.01, CONFIDENCE)
        outcomes.append(abs(query.run(size, random).estimate - truth.mean()) <= 0.01)
    assert_holds(outcomes)


def test_every_draw_estimates_the_total_without_bias(random):
    values, guesses, weights = np.array([[1, 0, 0.5, 1, 0], [0, 1, 0.2, 0.9, 0.4], [0.5, 3, 1, 1, 2]])
    runs = (draw(weights, 4, random) for _ in range(4000))
    estimates = np.array([one.totals(guesses.sum(), (values - guesses)[one.picks])[1] for one in runs])
    assert (np.abs(estimates.mean(axis=0) - values.sum()) < 4 * estimates.std(axis=0) / 4000**0.5).all()


def test_a_good_embedding_saves_labels(random):
    points, truth = clusters(random, 10_000)
    good, useless = (Tasti(records, Annotator(truth), 100) for records in (points, random.permutation(points)))
    assert 3 * good.aggregate(lambda label: label == 1).spent < useless.aggregate(lambda label: label == 1).spent
    for target in ("recall", "precision"):
        chosen = truth[good.select(lambda label: label == 2, budget=800, **{target: 0.9}).ids] == 2
        assert chosen.mean() > 0.8
        assert chosen.sum() > 0.9 * np.sum(truth == 2)


def test_proxy_scores_are_weighted_means_of_the_nearest_labels(random):
    points, values = random.standard_normal((1100, 5)), random.random(1100)
    tasti = Tasti(points, Annotator(values), 150)
    tasti.aggregate(float, error=0.05)
    known = np.array(list(tasti.labels))
    assert len(known) > 150
    expected = values.copy()
    for row in np.setdiff1d(np.arange(len(points)), known):
        distances = np.linalg.norm(points[known] - points[row], axis=1)
        nearest = distances.argsort()[:16]
        expected[row] = np.average(values[known[nearest]], weights=distances[nearest] ** -4)
    np.testing.assert_allclose(tasti.proxy(float), expected, atol=0.01)


def test_representatives_reach_a_lone_record_among_wide_ones(random):
    points = random.standard_normal((3000, 3)) @ random.standard_normal((3, 200))
    points[1234] *= 1e200
    assert 1234 in Tasti(points, list, 20, dimensions=5).labels


def test_triplets_find_the_axis_that_matters(random):
    points = random.standard_normal((2000, 10)) * [0.3, *[1] * 9]
    truth = points[:, 0] > 0
    plain, trained = (Tasti(points, Annotator(truth), 200, is_close=rule) for rule in (None, operator.eq))
    assert len(trained.labels) == 200
    assert 2 * np.mean((trained.proxy(bool) - truth) ** 2) < np.mean((plain.proxy(bool) - truth) ** 2)


@pytest.mark.parametrize("rule", [operator.eq, lambda *_: True, lambda *_: False])
@pytest.mark.parametrize("representatives", [0, 1, 500])
@pytest.mark.parametrize("size", [1, 2, 40])
def test_answers_are_exact_once_everything_is_labelled(size, representatives, rule, random):
    truth = np.arange(size) % 3
    matches = np.flatnonzero(truth == 0).tolist()

    def built():
        return Tasti(random.random((size, 2, 2)), Annotator(truth), representatives, is_close=rule)

    assert built().aggregate(int, (-1, 2), 0)[:3] == pytest.approx([truth.mean()] * 3)
    assert built().aggregate(int, (0, 2), 0, where=lambda x: x != 1).estimate == pytest.approx(truth[truth != 1].mean())
    assert sorted(built().limit(operator.not_, 100).ids) == matches
    for target in ({"recall": 0.5}, {"precision": 0.5}, {"recall": 1}, {"precision": 1}):
        assert sorted(built().select(operator.not_, **target).ids) == matches


def test_a_limit_query_follows_its_finds(random):
    points, truth = clusters(random, 5000, (0.98, 0.01, 0.01))
    annotator = Annotator(truth)
    tasti = Tasti(points, annotator, 0, batch=500)
    found = tasti.limit(lambda label: label == 2, 20)
    assert len(set(found.ids)) == np.sum(truth[found.ids] == 2) == 20
    assert found.spent == len(annotator.asked) < 100
    assert tasti.limit(lambda label: label == 2, 20).spent == 0


def test_budgets_and_batches_are_kept_and_seeds_repeat(random):
    points, truth = population("useless", random)

    def session():
        annotator = Annotator(truth)
        tasti = Tasti(points, annotator, 50, 7, batch=5)
        for query in (
            lambda budget: tasti.aggregate(bool, budget=budget),
            lambda budget: tasti.select(bool, recall=0.9, budget=budget),
            lambda budget: tasti.select(bool, precision=0.9, budget=budget),
            lambda budget: tasti.limit(bool, 999, budget=budget),
        ):
            for budget in (0, 1, 37):
                before = len(annotator.asked)
                assert query(budget).spent == len(annotator.asked) - before == budget
        assert annotator.largest == 5
        assert list(tasti.labels) == annotator.asked
        return annotator.asked

    assert session() == session()


def test_a_class_that_does_not_occur(random):
    tasti = Tasti(random.random((3000, 2)), lambda rows: ["N"] * len(rows), 20)
    assert tasti.aggregate("V".__eq__).estimate == 0
    assert len(tasti.select("V".__eq__, precision=0.9, budget=50).ids) == 0
    assert len(tasti.limit("V".__eq__, 1).ids) == 0
    assert len(tasti.labels) == 3000
    with pytest.raises(InputError, match="No record satisfies"):
        tasti.aggregate(len, where="V".__eq__)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda tasti: tasti.aggregate(lambda label: 2), "widen the bounds"),
        (lambda tasti: tasti.aggregate(lambda label: np.nan), "not a number"),
        (lambda tasti: tasti.aggregate(str), "not a number"),
        (lambda tasti: tasti.aggregate(bool, bounds=(1, 0)), "bounds must"),
        (lambda tasti: tasti.aggregate(bool, error=-1), "error must"),
        (lambda tasti: tasti.aggregate(bool, confidence=95), "confidence must"),
        (lambda tasti: tasti.select(bool), "either recall or precision"),
        (lambda tasti: tasti.select(bool, recall=90), "recall must"),
        (lambda tasti: tasti.limit(bool, 2.5), "count must"),
        (lambda _: Tasti([[1, 2], [3, np.nan]], list), "Record 1 holds NaN"),
        (lambda _: Tasti([], list), "no records"),
        (lambda _: Tasti(["a"], list), "Convert them"),
        (lambda _: Tasti(np.eye(3), lambda rows: [1]), "only 1 labels for 3"),
        (lambda _: Tasti(np.eye(3), lambda rows: iter(range(9))), "too many"),
        (lambda _: Tasti(np.eye(3), lambda rows: "abc"), "returned a str"),
        (lambda _: Tasti(np.eye(3), [1, 2, 3]), "must be a function of row numbers"),
        (lambda _: Tasti([np.eye(2), np.eye(3)], list), "rows of one length"),
        (lambda tasti: tasti.limit("V", 1), "predicate must be a function"),
        (lambda tasti: tasti.aggregate("V"), "score must be a function"),
        (lambda tasti: tasti.aggregate(lambda label: np.ones(2)), "not a number"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(Tasti(np.eye(9), list, 3))


def test_a_tables_column_names_are_not_taken_for_labels():
    table = pytest.importorskip("pandas").DataFrame({"kind": list("NVN")})
    with pytest.raises(InputError, match="returned a DataFrame"):
        Tasti(np.eye(3), lambda rows: table.iloc[rows], batch=1)


def test_a_list_of_images_is_flattened(random):
    images = random.random((40, 3, 3))
    assert Tasti(list(images), list, 9).labels == Tasti(images.reshape(40, 9), list, 9).labels


def test_labels_outlive_a_labeller_that_raises(tmp_path, random):
    (points, truth), path = clusters(random), tmp_path / "labels"
    annotator = Annotator(truth)

    def failing(rows):
        for row in rows:
            if len(annotator.asked) == 57:
                raise ConnectionError
            yield from annotator(row[None])

    with pytest.raises(ConnectionError):
        Tasti(points, failing, 100, path=path)
    first, second = (Tasti(points, annotator, 100, path=path) for _ in range(2))
    assert len(annotator.asked) == 100
    first.aggregate(bool, error=0.1)
    second.aggregate(bool, error=0.1)
    assert second.labels == {row: truth[row] for row in annotator.asked}


@pytest.mark.parametrize("spoil", [lambda rows: rows[1:], lambda rows: [-1, *rows]])
def test_labels_that_may_belong_to_other_rows_are_not_kept(tmp_path, spoil):
    spoilers = [list, spoil, list, list]
    tasti = Tasti(np.eye(12), lambda rows: iter(spoilers.pop(0)(rows)), 4, path=tmp_path / "labels", batch=4)
    with pytest.raises(InputError, match="for 4 rows"):
        tasti.aggregate(bool, error=0)
    assert Tasti(np.eye(12), None, 0, path=tmp_path / "labels").labels == tasti.labels
    tasti.aggregate(bool, error=0)
    assert tasti.labels == {row: row for row in range(12)}


@pytest.mark.slow
@pytest.mark.posix
def test_labels_outlive_a_killed_process(tmp_path):
    script = """
import os, signal, sys, numpy as np
from lumberyard.tasti import Tasti
def labeler(rows):
    yield from rows[:5]
    os.kill(os.getpid(), signal.SIGKILL)
Tasti(np.eye(30), labeler, path=sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "labels"], timeout=100).returncode == -9
    labels = Tasti(np.eye(30), None, 0, path=tmp_path / "labels").labels
    assert len(labels) == 5
    assert all(row == label for row, label in labels.items())


def test_saved_labels_come_back_as_they_were(tmp_path):
    given = [np.str_("é"), np.int8(3), np.float32(0.5), np.True_, None, 2**80, {"cars": [np.arange(2)]}]
    Tasti(np.eye(7), Annotator(given), path=tmp_path / "labels")
    labels = Tasti(np.eye(7, dtype=np.uint8), None, path=tmp_path / "labels").labels
    assert labels == dict(enumerate(["é", 3, 0.5, True, None, 2**80, {"cars": [[0, 1]]}]))
    with pytest.raises(InputError, match="cannot be saved"):
        Tasti([1], lambda rows: [(1, 2)], path=tmp_path / "tuples")


def test_other_files_are_refused_and_left_alone(tmp_path):
    Tasti(np.eye(3), list, path=tmp_path / "labels")
    (tmp_path / "text").write_text("row,label\n" * 100)
    with closing(sqlite3.connect(tmp_path / "foreign")) as database:
        database.execute("CREATE TABLE labels (name)")
    for name, message in {"labels": "other records", "text": "not a database", "foreign": "not one of labels"}.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(LocationError, match=message):
            Tasti(np.eye(3)[::-1], None, path=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_windows_are_those_that_a_search_could_match(build, random):
    series = {"a": random.standard_normal(100), "b": random.standard_normal(57), "short": np.arange(5.0)}
    series["a"][41], series["b"][:30] = np.nan, 1
    index = build(series, [8])
    windows = Windows(index, 10, stride=4)
    expected = [
        (name, start)
        for name, values in series.items()
        for start in range(0, len(values) - 9, 4)
        if np.isfinite(values[start : start + 10]).all()
    ]
    assert [windows.where(row) for row in range(len(windows))] == expected
    np.testing.assert_array_equal(windows[:], [series[name][start : start + 10] for name, start in expected])
    assert len(Tasti(windows, list).labels) == len(expected)
    np.testing.assert_array_equal(Windows(index, 10, starts={"b": [47], "a": [3]})[1], series["a"][3:13])
    for start in (-1, 32, 91, 2**62):
        with pytest.raises(InputError, match=f"window at {start} in 'a'"):
            Windows(index, 10, starts={"a": [0, start]})
    with pytest.raises(InputError, match="no windows"):
        Windows(index, 1000)


def test_no_window_spans_a_gap(build, random):
    pandas = pytest.importorskip("pandas")
    seconds = np.cumsum(random.uniform(1, 2, 40)) + 1000 * (np.arange(40) >= 25)
    windows = Windows(build(pandas.Series(random.random(40), pandas.to_datetime(seconds, unit="s")), [8]), 10)
    assert [windows.where(row)[1] for row in range(len(windows))] == [0, 10, 30]


def test_whole_series_are_records(build, random):
    rows = random.standard_normal((9, 16))
    index = build(rows, whole=True)
    index.remove("4")
    windows = Windows(index)
    np.testing.assert_array_equal(windows[:], np.delete(rows, 4, axis=0))
    assert windows.where(4) == ("5", 0)


def program(script):
    return shlex.join([sys.executable, "-S", "-c", f"import sys\nfor line in sys.stdin:\n {script}"])


@pytest.mark.slow
def test_the_commands(run, random):
    np.save("points.npy", np.sort(random.random(300)))
    judge = program("print(int(line), int(int(line) < 60))")
    shared = "points.npy", "--labels", "db", "--labeler", judge, "--representatives", 30, "--batch", 30
    for question in (["--is", 1], ["--mean", 0, 1, "--train"]):
        answer = json.loads(run("tasti", "aggregate", *shared, *question, "--error", 0.1, "--format", "json").stdout)
        assert answer["low"] <= 0.2 <= answer["high"]
    assert "budget ran out" in run("tasti", "aggregate", *shared, "--is", 1, "--budget", 0).stderr
    assert [line.split()[1] for line in run("tasti", "limit", *shared, "--is", 1, "-k", 2).stdout.splitlines()] == [
        "label",
        "1",
        "1",
    ]
    found = json.loads(run("tasti", "select", *shared, "--is", 1, "--recall", 0.9, "--format", "json").stdout)
    assert found["records"] == [{"row": row, "label": "1"} for row in range(60)]
    assert "No record has the label 'V'" in run("tasti", "limit", *shared, "--is", "V").stderr


def test_a_person_labels_an_indexs_windows(run, random):
    lumberyard.build("index", {"lead": random.standard_normal(60)})
    command = "tasti", "limit", "index", "--window", 20, "--labels", "db", "--is", "odd one"
    assert "series lead, start" in run(*command, stdin="usual\n", fails=True).stderr
    assert run(*command, stdin=" \nodd one\nusual\n").stdout.count("odd one") == 1
    answer = run(*command[:6], "other", "--is", "lead 40", "--labeler", program("print(*line.split())")).stdout
    assert answer.split() == ["row", "series", "start", "label", "2", "lead", "40", "lead", "40"]


@pytest.mark.parametrize(
    ("labeler", "message", "kept"),
    [
        (program("print(int(line), 'a'); print(int(input()), 'ventri', end=''); sys.exit(3)"), "status 3", 1),
        (program("print('Loading the model')"), "'Loading the model' where", 0),
        (program("print(int(line), 'a'); break"), "only 1 labels for 4", 1),
        ("./absent", "Cannot run", 0),
        ("'unclosed", "Check its quotes", 0),
    ],
)
def test_a_faulty_program_is_named_and_its_whole_labels_are_kept(labeler, message, kept, run):
    np.save("points.npy", np.eye(4))
    result = run("tasti", "limit", "points.npy", "--is", "a", "--labels", "db", "--labeler", labeler, fails=True)
    assert message in result.stderr
    assert list(Tasti(np.eye(4), None, 0, path="db").labels.values()) == ["a"] * kept


def test_the_example(shared_data, tmp_path, monkeypatch):
    script, picture = str(ROOT / "examples" / "tasti.py"), tmp_path / "tasti.png"
    monkeypatch.setattr(sys, "argv", [script, str(shared_data / "ecg"), "--out", str(picture)])
    names = runpy.run_path(script)
    assert abs(names["share"].estimate - np.mean(names["symbols"] == "V")) <= 0.01
    assert names["share"].spent < 1500
    assert names["symbols"][names["fusions"].ids].tolist() == ["F"] * 10
    assert picture.stat().st_size > 10_000
