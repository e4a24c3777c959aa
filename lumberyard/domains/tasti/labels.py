"""The labels so far, and a query's scores of them. Only this module calls the labeller."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set, Sized
from itertools import islice
from typing import Any

import numpy as np

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard.domains.tasti.store import LabelStore
from lumberyard.errors import InputError

Labeler = Callable[[Ints], Iterable[Any]]


class Labels:
    """All labels so far, in the order that they came. No row is asked for twice."""

    def __init__(self, size: int, labeler: Labeler, batch: int, store: LabelStore | None = None) -> None:
        self.batch = batch
        self.by_row: dict[int, Any] = {}
        self.is_labelled: Array = np.zeros(size, bool)
        self._labeler = labeler
        self._store = store
        self.refresh()

    def __len__(self) -> int:
        return len(self.by_row)

    @property
    def unlabelled_count(self) -> int:
        return len(self.is_labelled) - len(self)

    def since(self, count: int) -> Ints:
        """Return the rows that were labelled after the first `count`."""
        return np.fromiter(islice(reversed(self.by_row), len(self) - count), np.int64)[::-1]

    def unlabelled(self) -> Ints:
        return np.flatnonzero(~self.is_labelled)

    def highest_unlabelled(self, scores: Floats, count: int) -> Ints:
        """Return up to `count` unlabelled rows that have a positive score, highest first."""
        rows = np.flatnonzero((scores > 0) & ~self.is_labelled)
        return rows[np.argsort(-scores[rows], kind="stable")[:count]]

    def batches(self, rows: Ints) -> Iterator[Ints]:
        return (rows[first : first + self.batch] for first in range(0, len(rows), self.batch))

    def fetch(self, rows: Ints) -> None:
        """Label those of these distinct rows that have no label."""
        for batch in self.batches(rows[~self.is_labelled[rows]]):
            self._ask(batch)

    def refresh(self) -> None:
        """Read the labels that other processes have saved. Never call this within a query: it would bias its sample."""
        if self._store:
            self._remember(self._store.read_new())

    def _ask(self, batch: Ints) -> None:
        if not callable(self._labeler):
            raise InputError("The labeller must be a function of row numbers, such as lambda rows: labels[rows].")
        rows = batch.tolist()
        answer = self._labeler(batch.copy())
        is_table = hasattr(answer, "columns")  # a DataFrame yields its columns' names
        if is_table or isinstance(answer, Mapping | str | bytes | Set) or not np.iterable(answer):
            raise InputError(f"The labeller returned a {type(answer).__name__}. Return a list with each row's label.")
        if isinstance(answer, Sized):
            _check_count(len(labels := list(answer)), rows)
            self._save(dict(zip(rows, labels, strict=True)))
            return
        count = 0
        for count, label in enumerate(answer, 1):  # saved one by one, in case the labeller dies midway
            if count > len(rows):
                break
            self._save({rows[count - 1]: label})
        if count != len(rows):  # it may have skipped any row, so the labels may be those of others
            self._forget(rows[:count])
        _check_count(count, rows)

    def _save(self, labels: dict[int, Any]) -> None:
        if self._store:
            labels = self._store.save(labels)
        self._remember(labels)

    def _forget(self, rows: list[int]) -> None:
        if self._store:
            self._store.remove(rows)
        for row in rows:
            del self.by_row[row]
        self.is_labelled[rows] = False

    def _remember(self, labels: dict[int, Any]) -> None:
        self.by_row.update(labels)
        self.is_labelled[list(labels)] = True


def _check_count(count: int, rows: list[int]) -> None:
    if count != len(rows):
        given = "too many" if count > len(rows) else f"only {count}"
        raise InputError(f"The labeller gave {given} labels for {len(rows)} rows. Give one for each, in their order.")


class Scores:
    """One query's number for each labelled row, and 0 for the others."""

    def __init__(self, labels: Labels, score: Callable[[Any], float]) -> None:
        self.labels = labels
        self._score = score
        self.values: Floats = np.zeros(len(labels.is_labelled))
        self._score_rows(labels.since(0))

    def ask(self, rows: Ints) -> Floats:
        """Return the scores of these rows, after having those labelled that are not yet."""
        self.labels.fetch(rows)
        self._score_rows(rows)
        return self.values[rows]

    def _score_rows(self, rows: Ints) -> None:
        self.values[rows] = [self._score(self.labels.by_row[row]) for row in rows.tolist()]
