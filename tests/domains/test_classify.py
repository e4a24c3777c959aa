"""The nearest-neighbour classifier, against a brute force."""

import csv
import json
import math
import pickle
import runpy
import sys
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from lumberyard import LumberyardError
from lumberyard.domains import NearestNeighborClassifier
from lumberyard.domains.classifier import bands, neighbors, read_labelled
from lumberyard.domains.classifier.training_set import TrainingSet


def all_distances(queries, train, band, normalize=True):
    if normalize:
        queries, train = naive.znormalize(queries), naive.znormalize(train)
    train, queries = np.asarray(train, np.float64), np.asarray(queries, np.float64)
    pairs = np.tile(train, (len(queries), 1)), queries.repeat(len(train), axis=0).T
    distances = np.sqrt(naive.warped_squares(*pairs, band)).reshape(len(queries), len(train))
    return distances.round(10) if normalize else distances


def left_out_distances(train, band):
    return all_distances(train, train, band) + np.diag(np.full(len(train), np.inf))


def check(train, queries, band, normalize):
    classifier = NearestNeighborClassifier(dtw=band, normalize=normalize).fit(train, np.arange(len(train)) % 3)
    expected = all_distances(queries, train, band, normalize)
    distances, rows = classifier.nearest(queries)
    np.testing.assert_array_equal(rows, expected.argmin(axis=1))
    np.testing.assert_allclose(distances, expected.min(axis=1), 1e-9, 1e-9 * normalize)
    np.testing.assert_array_equal(classifier.predict(queries), rows % 3)


def walks(random, count, length):
    return random.standard_normal((count, length)).cumsum(axis=1)


def bumps(random, count, length=30, noise=0.25):
    """A bump or a dip before a step, anywhere in the first half, so that warping helps."""
    labels, time = np.arange(count) % 2, np.arange(length)
    shapes = np.exp(-((time - random.uniform(2, length / 2, (count, 1))) ** 2) / 3) * (2 * labels[:, None] - 1)
    return shapes + (time > 0.8 * length) + noise * random.standard_normal((count, length)), labels


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("band", [0, 1, 5, 100])
@pytest.mark.parametrize(
    ("rows", "queries", "length"), [(1, 3, 1), (3, 70, 4), (33, 5, 16), (150, 21, 37), (700, 1, 17)]
)
def test_the_neighbour_is_the_brute_forces(random, rows, queries, length, band, normalize):
    check(walks(random, rows, length), walks(random, queries, length), band, normalize)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("band", [0, 3])
class TestHardInput:
    def test_rows_that_float32_cannot_tell_apart(self, random, band, normalize):
        shape = walks(random, 1, 24)
        train = shape + 1e-6 * random.standard_normal((90, 24))
        train[7] = 50 * walks(random, 1, 24)
        check(train, np.vstack([walks(random, 9, 24), shape + 1e-6 * walks(random, 9, 24)]), band, normalize)

    def test_copies_and_flat_rows_tie(self, random, band, normalize):
        train = np.vstack([walks(random, 20, 12), np.full((1, 12), 0.1), np.zeros((1, 12))])[
            random.integers(22, size=200)
        ]
        check(train, np.vstack([train[::7], walks(random, 9, 12), np.full((1, 12), 7.0)]), band, normalize)

    def test_a_flat_query_is_as_far_from_all(self, random, band, normalize):
        check(walks(random, 70, 13), np.ones((2, 13)), band, normalize)

    @pytest.mark.parametrize(("offset", "scale"), [(1e12, 1), (0, 1e-100), (0, 1e100)])
    def test_offsets_and_scales(self, random, band, normalize, offset, scale):
        check(offset + scale * walks(random, 50, 20), offset + scale * walks(random, 9, 20), band, normalize)

    def test_spikes_and_far_queries(self, random, band, normalize):
        train, queries = walks(random, 50, 20), walks(random, 9, 20)
        check(train, queries * 1e7, band, normalize)
        train[3, 5] = 1e40
        check(train, queries, band, normalize)

    @pytest.mark.parametrize("dtype", ["i2", "f4", ">f8"])
    def test_other_types_and_layouts(self, random, band, normalize, dtype):
        train, queries = ((100 * walks(random, 20, count)).astype(dtype).T for count in (40, 9))
        check(train, queries[::-1], band, normalize)

    def test_many_parts_on_all_cores(self, random, monkeypatch, band, normalize):
        monkeypatch.setattr(neighbors, "_MOST_PAIRS", 200)
        monkeypatch.setattr(neighbors, "_LEAST_SHARED_WORK", 0)
        check(walks(random, 40, 20), walks(random, 101, 20), band, normalize)


def test_scaled_copies_tie_once_normalised(random):
    shape = walks(random, 1, 50)
    train = shape * random.uniform(0.1, 9, (40, 1)) + random.standard_normal((40, 1))
    _, rows = NearestNeighborClassifier(dtw=2).fit(train, np.zeros(40)).nearest(walks(random, 20, 50))
    assert not rows.any()


@pytest.mark.parametrize(
    "settings", [{}, {"normalize": False}, {"dtw": 1}, {"dtw": "full", "normalize": False}, {"dtw": "learn"}], ids=str
)
def test_scikit_learns_checks(settings, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one check is skipped
    assert {result["status"] for result in check_estimator(NearestNeighborClassifier(**settings))} == {"passed"}


def test_pipelines_grids_pickles_and_other_libraries_arrays(random):
    series, labels = bumps(random, 30, noise=0.1)
    pipeline = make_pipeline(FunctionTransformer(np.negative), NearestNeighborClassifier())
    grid, split = {"nearestneighborclassifier__dtw": [0, 12]}, [(np.arange(4), np.arange(4, 30))]
    search = GridSearchCV(pipeline, grid, cv=split).fit(series, labels)
    expected = [np.mean(labels[all_distances(series[4:], series[:4], x).argmin(axis=1)] == labels[4:]) for x in (0, 12)]
    assert search.cv_results_["mean_test_score"].tolist() == expected
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(series), np.eye(2)[labels])
    assert NearestNeighborClassifier().fit(series[:, None], labels).score(series[:, :, None], labels) == 1


def test_the_learned_band_is_the_narrowest_with_fewest_errors(random):
    series, labels = bumps(random, 40, 24, noise=0.4)
    series[30:] = series[1:11]  # ties, between classes
    expected = [np.mean(labels[left_out_distances(series, band).argmin(axis=1)] != labels) for band in range(24)]
    classifier = NearestNeighborClassifier(dtw="learn").fit(series, labels)
    assert classifier.dtw_errors_ == dict(enumerate(expected))
    assert classifier.dtw_ == np.argmin(expected)


def test_ever_narrower_bands_reuse_only_true_bounds(random):
    series = walks(random, 90, 20)
    search = neighbors.NeighborSearch.leaving_out(TrainingSet(series, True), np.arange(90))
    for band in (19, 6, 5, 1, 0):
        np.testing.assert_array_equal(search.nearest(band), left_out_distances(series, band).argmin(axis=1))


def test_a_large_set_leaves_out_only_some_rows(random, monkeypatch):
    monkeypatch.setattr(bands, "_MOST_LEFT_OUT", 10)
    errors = NearestNeighborClassifier(dtw="learn").fit(walks(random, 97, 9), np.arange(97) % 5).dtw_errors_
    assert {*errors.values()} <= {count / 10 for count in range(1, 11)}


def naive_reduction(series, labels, keep, band, widest):
    distances = {one: left_out_distances(series, one) for one in range(band, widest + 1)}
    kept = list(range(len(series)))

    def nearest(band):
        return np.array(kept)[distances[band][:, kept].argmin(axis=1)]

    def merit(row):
        served = np.flatnonzero(nearest(band) == row)
        return sum(np.where(labels[served] == labels[row], 1, -2)), sum(distances[band][served, row] ** -2.0)

    while len(kept) > keep:
        kept.remove(min((row for row in kept if sum(labels[kept] == labels[row]) > 1), key=merit))
        if band < widest and sum(labels[nearest(band + 1)] != labels) < sum(labels[nearest(band)] != labels):
            band += 1
    return kept, band


@pytest.mark.parametrize("keep", [2, 9])
@pytest.mark.parametrize("dtw", [0, 3, "learn"])
def test_reduction_removes_the_lowest_ranks(random, dtw, keep):
    series, labels = bumps(random, 36, 20)
    first = NearestNeighborClassifier(dtw=dtw).fit(series, labels).dtw_
    kept, band = naive_reduction(series, labels, keep, first, 19 if dtw == "learn" else first)
    classifier = NearestNeighborClassifier(dtw=dtw, keep=keep).fit(series, labels)
    assert (classifier.kept_.tolist(), classifier.dtw_) == (kept, band)
    expected = np.array(kept)[all_distances(series, series[kept], band).argmin(axis=1)]
    np.testing.assert_array_equal(classifier.nearest(series)[1], expected)
    np.testing.assert_array_equal(classifier.predict(series), labels[expected])


def test_reduction_removes_copies_first_and_no_whole_class(random):
    series, labels = bumps(random, 20)

    def kept(series, labels, keep):
        return NearestNeighborClassifier(keep=keep).fit(series, labels).kept_.tolist()

    doubled = np.tile(series, (2, 1)), np.tile(labels, 2)
    assert kept(*doubled, 22) == list(range(22))
    assert kept(*doubled, 5) == kept(series, labels, 0.25)
    assert sorted(labels[kept(series, labels, 0.001)]) == [0, 1]
    assert len(kept(series, np.zeros(20), 1)) == 1


@pytest.mark.parametrize(
    "settings",
    [{"dtw": -1}, {"dtw": 0.1}, {"dtw": True}, {"dtw": "auto"}, {"keep": 1}, {"keep": 1.5}, {"normalize": "no"}],
    ids=str,
)
def test_a_bad_setting_is_named(random, settings):
    with pytest.raises(LumberyardError, match=next(iter(settings))):
        NearestNeighborClassifier(**settings).fit(*bumps(random, 6))


def test_bad_data_is_refused(random):
    series, labels = bumps(random, 6)
    classifier = NearestNeighborClassifier(normalize=False)
    with pytest.raises(NotFittedError) as caught:
        classifier.predict(series)
    assert isinstance(caught.value, LumberyardError)
    classifier.fit(series, labels)
    spoiled = {"NaN": series * np.nan, "29 features": series[:, 1:], "Scale them": series * 1e200}
    for cause, queries in (spoiled | {"channels": series.reshape(3, 2, -1), "infinity": series + np.inf}).items():
        with pytest.raises(LumberyardError, match=cause):
            classifier.predict(queries)
    with pytest.raises(LumberyardError, match="65,536"):
        NearestNeighborClassifier(dtw=1).fit(np.zeros((2, 70_000)), [0, 1])


def save(form, stem, series, labels=None):
    """Returns the file's name, and the flags that it needs."""
    frame, name = pd.DataFrame(series).add_prefix("t"), f"{stem}.{form.split()[0]}"
    if labels is not None:
        frame.insert(len(frame.columns) if "named" in form else 0, "kind", labels)
    if form == "ts":
        ends = [""] * len(series) if labels is None else [f":{label}" for label in labels]
        lines = [",".join(map(str, row)) + end for row, end in zip(series, ends, strict=True)]
        Path(name).write_text("\n".join(["@problemName x", f"@classLabel {labels is not None}", "@data", *lines]))
    elif form == "npy":
        np.save(name, frame.to_numpy(float))
    elif form == "txt":
        np.savetxt(name, frame.to_numpy(float), "%16.7e")
    elif form == "parquet":
        frame.to_parquet(name)
    elif form == "csv named":
        frame.to_csv(name)
    elif form == "csv.gz":
        frame.to_csv(name, sep=";", decimal=",", index=False)
    else:
        frame.to_csv(name, sep="\t", header=False, index=False)
    return name, ["--label-column", "kind"] * ("named" in form)


@pytest.mark.parametrize(
    ("form", "names"),
    [(form, ["-1", "10"]) for form in ("tsv", "ts", "npy", "txt", "parquet", "csv named", "csv.gz")]
    + [(form, ["up/left", "dôwn"]) for form in ("tsv", "ts", "csv named")],
)
@pytest.mark.parametrize("digits", [0, 4])
def test_the_command_reads_files_with_and_without_labels(run, random, form, names, digits):
    (train, labels), (test, truth), names = bumps(random, 24, 12), bumps(random, 9, 12), np.array(names)
    train, test = ((100 * one).round(digits).astype(float if digits else int) for one in (train, test))
    rows = all_distances(test, train, 2).argmin(axis=1)
    train_file, flags = save(form, "a_TRAIN", train, names[labels])
    for given, rate in (names[truth], np.mean(labels[rows] != truth)), (None, None):
        test_file, _ = save(form, "a_TEST", test, given)
        answer = json.loads(run("classify", train_file, test_file, "--dtw", 2, "--format", "json", *flags).stdout)
        assert [one["neighbor"] for one in answer["predictions"]] == rows.tolist()
        assert [one["predicted"] for one in answer["predictions"]] == names[labels[rows]].tolist()
        assert answer["error_rate"] == rate


def test_rows_keep_their_order_and_labels_across_batches(tmp_path, random, small_batches):
    series, labels = walks(random, 80, 5), random.choice(["b", "a", "c"], 80)
    found = read_labelled(save("csv named", tmp_path / "train", series, labels)[0], "kind")
    np.testing.assert_array_equal(found[0], series)
    np.testing.assert_array_equal(found[1], labels)


def test_the_commands_table_and_csv(run, random):
    series, labels = bumps(random, 10)
    name, _ = save("tsv", "train", series, np.array(["-1", "=A1\x1b"])[labels])
    result = run("classify", name, name)
    assert result.stdout.splitlines()[2].split() == ["1", "=A1\\x1b", "=A1\\x1b", "1", "0"]
    assert "Error rate: 0.0000 (0 of 10 wrong)" in result.stderr
    result = run("classify", name, name, "--format", "csv", "--dtw", "learn", "--keep", "40%", "--raw")
    assert [one["label"] for one in csv.DictReader(result.stdout.splitlines())][:2] == ["-1", "'=A1\\x1b"]
    assert "Kept 4 of 10" in result.stderr and "Learned a band" in result.stderr


def test_the_commands_messages(run, random):
    series, labels = bumps(random, 30)
    good, holed = save("tsv", "good", series, labels)[0], series.copy()
    holed[4, -3:] = np.nan
    mistakes = {
        "series 4": (save("tsv", "holed", holed, labels)[0], good),
        "looks like a sample": (save("tsv", "bare", series)[0], good),
        "no class labels": (save("ts", "bare", series)[0], good),
        "only count the rows": (save("tsv", "counted", series, np.arange(30))[0], good),
        "have no label": (good, save("tsv", "partly", series, ["1", ""] * 15)[0]),
        "have 20 samples": (good, save("tsv", "short", series[:, :20], labels)[0]),
        f"have {series.shape[1] - 1} samples": (good, save("tsv", "one short", series[:, 1:], labels)[0]),
        "Check the path": (good, "absent.tsv"),
        "no column 'kind'": (good, good, "--label-column", "kind"),
        "whole number of samples": (good, good, "--dtw", "5%"),
        "Keep more": (good, good, "--keep", "1"),
    }
    for message, arguments in mistakes.items():
        assert message in run("classify", *arguments, fails=True).stderr


def test_samples_that_look_like_classes_are_still_samples(run, random):
    series, labels = bumps(random, 30)
    series[:, 0] = labels
    train, test = save("tsv", "train", series, labels)[0], save("tsv", "test", series)[0]
    assert "has no labels" in run("classify", train, test).stderr


def test_the_archives_published_error_rates(shared_data):
    entries = list(csv.DictReader((shared_data / "ucr" / "published.csv").read_text().splitlines()))
    assert len(entries) == 11
    for entry in entries:
        name, band = entry["name"], math.ceil(int(entry["dtw_learned_window_percent"]) * int(entry["length"]) / 100)
        train, test = (read_labelled(shared_data / "ucr" / name / f"{name}_{part}.tsv") for part in ("TRAIN", "TEST"))
        for column, dtw in {"euclidean_error": None, "dtw_learned_error": band, "dtw_w100_error": "full"}.items():
            error = 1 - NearestNeighborClassifier(dtw=dtw).fit(*train).score(*test)
            assert f"{error:.4f}" == entry[column], (name, column)
        assert NearestNeighborClassifier(dtw="learn").fit(*train).dtw_ == band, name


def test_the_example(shared_data, tmp_path, monkeypatch, capsys):
    files = [str(shared_data / "ucr" / "Trace" / f"Trace_{part}.tsv") for part in ("TRAIN", "TEST")]
    monkeypatch.setattr(sys, "argv", ["classify.py", *files, "--out", str(tmp_path / "out.png")])
    runpy.run_path(str(ROOT / "examples" / "classify.py"))
    assert "band of 9 samples: error rate 0.0100" in capsys.readouterr().out
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
