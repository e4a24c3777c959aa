"""TASTI: the labels that queries take, and how often each guarantee holds. About five minutes on two cores.

The cardiologists' annotations label the beats of all 14 ECG records, and the class labels Fashion-MNIST. A beat is 512
z-normalised samples of lead MLII, from 360 before its annotation: a second, so that it shows the beat before.
Every query starts from a newly built index, and what it spends is counted at the labeller.
"""

import argparse
import copy
import operator
import tempfile
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import heading, row, timed, times
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import lumberyard
from lumberyard.domains.tasti.embedding import embed
from lumberyard.domains.tasti.labels import Labels, Scores
from lumberyard.domains.tasti.queries.aggregation import MeanQuery
from lumberyard.tasti import Tasti, Windows

BUILDING, ERROR, CONFIDENCE, TARGET, BUDGET, RATIO_ERROR = 500, 0.01, 0.95, 0.9, 1000, 0.03
CUTS = {"ECG": (360, 512), "ECG, 256 centred": (128, 256)}  # samples before the annotation, and in all
FOOTWEAR = (5, 7, 9)


class Population(NamedTuple):
    name: str
    points: np.ndarray  # the fitted embedding, which is the same for every seed
    truth: np.ndarray


class Annotator:
    def __init__(self, truth: np.ndarray) -> None:
        self.truth, self.times_asked = truth, np.zeros(len(truth), int)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        np.add.at(self.times_asked, rows, 1)
        assert self.times_asked[rows].max() == 1
        return self.truth[rows].tolist()

    @property
    def asked(self) -> int:
        return int(self.times_asked.sum())


def beats(data: Path, name: str) -> Population:
    (before, length), leads, starts, symbols = CUTS[name], {}, {}, []
    for path in sorted((data / "ecg").glob("*_beats.csv")):
        record = path.name.removesuffix("_beats.csv")
        leads[record] = np.load(path.with_name(f"{record}_MLII.npy"))
        notes = np.loadtxt(path, [("sample", int), ("symbol", "U1")], delimiter=",", skiprows=1)
        notes = notes[(notes["sample"] >= before) & (notes["sample"] - before + length <= len(leads[record]))]
        starts[record] = notes["sample"] - before
        symbols.append(notes["symbol"])
    with tempfile.TemporaryDirectory() as folder, lumberyard.build(Path(folder, "ecg"), leads) as index:
        return Population(name, embed(Windows(index, length, starts=starts), 48), np.concatenate(symbols))


def fashion(data: Path) -> Population:
    with np.load(data / "vectors" / "fashion_mnist.npz") as file:
        return Population("Fashion-MNIST", embed(file["base"], 48), file["base_labels"])


def asker(population: Population, seed: int, **settings: object) -> Callable:
    """Runs each query on a copy of one new index. Gives its answer, and the labels that it took."""
    annotator = Annotator(population.truth)
    built = annotator, Tasti(population.points, annotator, BUILDING, seed, **settings)
    assert annotator.asked == BUILDING

    def ask(query: str, *arguments: object, **keywords: object) -> tuple:
        annotator, tasti = copy.deepcopy(built)
        return getattr(tasti, query)(*arguments, **keywords), annotator.asked - BUILDING

    return ask


def is_label(wanted: object) -> Callable:
    return partial(operator.eq, wanted)


def model_chances(population: Population, wanted: object, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A per-query proxy: logistic regression on the same embedding, from as many labels, of random rows."""
    rows = np.random.default_rng([seed, 1]).choice(len(population.truth), BUILDING, replace=False)
    inputs, outcomes = population.points / population.points.std(), population.truth[rows] == wanted
    if not outcomes.any():
        return rows, np.zeros(len(inputs))
    return rows, LogisticRegression(C=0.3, max_iter=500).fit(inputs[rows], outcomes).predict_proba(inputs)[:, 1]


def share_with(population: Population, wanted: object, seed: int, known: np.ndarray, chances: np.ndarray) -> tuple:
    """The same bound as TASTI's, with another proxy. A flat one samples uniformly."""
    annotator, fixed = Annotator(population.truth), (chances.astype(float), chances * (1.0 - chances))
    labels = Labels(len(chances), annotator, 16)
    labels.fetch(known)
    query = MeanQuery(Scores(labels, is_label(wanted)), None, lambda values: fixed, ERROR, CONFIDENCE)
    return query.run(len(chances), np.random.default_rng(seed)), annotator.asked - len(known)


def share_costs(population: Population, classes: list, seed: int) -> np.ndarray:
    """For each class and method, the labels, and whether the estimate was within the error."""
    askers, results = [asker(population, seed), asker(population, seed, is_close=operator.eq)], []
    for wanted in classes:
        runs = [share_with(population, wanted, seed, np.empty(0, int), np.zeros(len(population.truth)))]
        runs += [ask("aggregate", is_label(wanted), (0, 1), ERROR, CONFIDENCE) for ask in askers]
        runs.append(share_with(population, wanted, seed, *model_chances(population, wanted, seed)))
        share = np.mean(population.truth == wanted)
        results.append([(spent, abs(answer.estimate - share) <= ERROR) for answer, spent in runs])
    return np.array(results)


def limit_costs(population: Population, questions: list, seed: int) -> np.ndarray:
    askers, results = [asker(population, seed), asker(population, seed, is_close=operator.eq)], []
    for wanted, count in questions:
        is_match, costs = population.truth == wanted, []
        for answer, spent in (ask("limit", is_label(wanted), count) for ask in askers):
            assert len(set(answer.ids)) == count == is_match[answer.ids].sum()
            costs.append(spent)
        known, chances = model_chances(population, wanted, seed)
        rest = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(chances)), known))
        order = np.concatenate([known, rest[np.argsort(-chances[rest], kind="stable")]])
        results.append([*costs, max(is_match[order].cumsum().searchsorted(count) + 1 - BUILDING, 0)])
    return np.array(results)


def guarantees(population: Population, seed: int) -> list:
    """For each kind of query: whether its guarantee held, and what it cost or achieved."""
    truth, ask = population.truth, asker(population, seed)
    if population.name.startswith("ECG"):
        wanted, part, whole = "V", "V", set(truth.tolist()) - {"N"}
    else:
        wanted, part, whole = seed % 10, FOOTWEAR[seed % 3], set(FOOTWEAR)
    share, share_cost = ask("aggregate", is_label(wanted), (0, 1), ERROR, CONFIDENCE)
    ratio, ratio_cost = ask("aggregate", is_label(part), (0, 1), RATIO_ERROR, CONFIDENCE, where=whole.__contains__)
    results = [
        (abs(share.estimate - np.mean(truth == wanted)) <= ERROR, share_cost),
        (abs(ratio.estimate - np.mean(truth[np.isin(truth, list(whole))] == part)) <= RATIO_ERROR, ratio_cost),
    ]
    for target, other in (("recall", "precision"), ("precision", "recall")):
        answer, spent = ask("select", is_label(wanted), budget=BUDGET, confidence=CONFIDENCE, **{target: TARGET})
        assert spent <= BUDGET
        hits = np.sum(truth[answer.ids] == wanted)
        reached = {"recall": hits / np.sum(truth == wanted), "precision": hits / len(answer.ids)}
        results.append((reached[target] >= TARGET, reached[other]))
    return results


@cache
def workers() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=one_thread)


def one_thread() -> None:
    threadpool_limits(1)


def over_seeds(count: int, work: Callable, *arguments: object) -> np.ndarray:
    return np.array(list(workers().map(partial(work, *arguments), range(count), chunksize=-(-count // 10))))


def report_shares(populations: list[Population], seeds: int) -> None:
    print(
        f"\nMean labels at query time, over {seeds} seeds. All but uniform sampling first spend {BUILDING} on building."
    )
    heading(
        "share within 0.01", "uniform", "TASTI", "with triplets", "per-query model", "TASTI, building too", "within"
    )
    for population in populations:
        classes = ["V"] if population.name in CUTS else list(range(10))
        results = over_seeds(seeds, share_costs, population, classes)
        costs = results[..., 0].mean(axis=0)
        ranked = np.argsort(costs[:, 0] / costs[:, 1])
        # Of an even number, the lower of the middle two.
        shown = {"worst": ranked[0], "median": ranked[(len(ranked) - 1) // 2], "best": ranked[-1]}
        for title, place in shown.items() if len(classes) > 1 else [("", 0)]:
            (uniform, *others), held = costs[place], results[:, place, :, 1]
            cells = [f"{cost:,.0f} ({times(uniform / cost)})" for cost in [*others, others[0] + BUILDING]]
            name = f"{population.name}: {f'{title} class, ' if title else ''}{classes[place]}"
            row(name, f"{uniform:,.0f}", *cells, f"{held.sum()}/{held.size}")


def report_limits(populations: list[Population], seeds: int) -> None:
    print("\nMatches among the labels from building are free. Uniform sampling's figure is its expectation.")
    heading("find", "uniform", "TASTI", "its worst seed", "with triplets", "per-query model", "TASTI, building too")
    questions = [("A", 10), ("F", 10), ("A", 100), ("F", 100)]
    for population in populations:
        results = over_seeds(seeds, limit_costs, population, questions)
        for (wanted, count), costs in zip(questions, results.swapaxes(0, 1), strict=True):
            uniform = count * (len(population.truth) + 1) / (np.sum(population.truth == wanted) + 1)
            means = [*costs.mean(axis=0), costs[:, 0].mean() + BUILDING]
            first, *others = (f"{cost:,.1f} ({times(uniform / cost)})" if cost else "0" for cost in means)
            row(f"{population.name}: {count} {wanted}", f"{uniform:,.0f}", first, costs[:, 0].max(), *others)


def report_guarantees(populations: list[Population], seeds: int) -> None:
    print(
        f"\nSeeds of {seeds} in which each guarantee held, at confidence {CONFIDENCE}, and the mean cost or yield. "
        "For ECG the class is V, and the predicate is 'not N'. For Fashion-MNIST, seeds take the classes in turn, and "
        f"the predicate is footwear. A selection has {BUDGET:,} labels. The useless embedding is noise."
    )
    heading("data", "embedding", "share within 0.01", "under a predicate, 0.03", "recall 0.9", "precision 0.9")
    for population in populations:
        noise = np.random.default_rng(0).standard_normal((len(population.truth), 4))
        for title, one in (("fitted", population), ("useless", population._replace(points=noise))):
            results = over_seeds(seeds, guarantees, one)
            held, means = results[..., 0].sum(axis=0), results[..., 1].mean(axis=0)
            forms = "{:,.0f} labels", "{:,.0f} labels", "precision {:.2f}", "recall {:.2f}"
            row(one.name, title, *(f"{a:.0f}; {form.format(b)}" for a, b, form in zip(held, means, forms, strict=True)))


def report_times() -> None:
    print("\nSeconds with a labeller that takes none, on random walks of 256 samples, and the peak memory they add.")
    heading("records", "build", "aggregate", "select", "limit 100", "MB")
    for count in (100, 35_000, 350_000):
        walks = np.random.default_rng(0).standard_normal((count, 256), np.float32).cumsum(axis=1)
        truth = walks[:, 200] - walks[:, 100] > 15
        tracemalloc.start()
        tasti, building = timed(partial(Tasti, walks, truth.__getitem__))
        queries = [
            partial(tasti.limit, bool, 100),
            partial(tasti.select, bool, recall=TARGET),
            partial(tasti.aggregate, bool),
        ]
        seconds = [timed(query)[1] for query in queries][::-1]
        row(f"{count:,}", *(f"{one:.2f}" for one in (building, *seconds)), tracemalloc.get_traced_memory()[1] // 10**6)
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--seeds", type=int, default=200, help="for the guarantees; costs take a tenth as many")
    parts = ["shares", "limits", "guarantees", "times"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    ecg, centred, images = *(beats(options.data, name) for name in CUTS), fashion(options.data)
    Tasti(np.eye(4), list).proxy(bool)  # compiles, before the workers all would
    if "shares" in options.parts:
        report_shares([ecg, centred, images], -(-options.seeds // 10))
    if "limits" in options.parts:
        report_limits([ecg, centred], -(-options.seeds // 10))
    if "guarantees" in options.parts:
        report_guarantees([ecg, images], options.seeds)
    if "times" in options.parts:
        report_times()


if __name__ == "__main__":
    main()
