"""The classifier, as a scikit-learn estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from lumberyard._util.arrays import Array, Floats, Ints
from lumberyard._util.checks import is_whole_number
from lumberyard.domains.classifier.bands import candidate_bands, errors_by_band
from lumberyard.domains.classifier.neighbors import NeighborSearch, in_parts
from lumberyard.domains.classifier.reduction import reduce_rows
from lumberyard.domains.classifier.training_set import TrainingSet
from lumberyard.errors import InputError, LumberyardError
from lumberyard.search.execution.metric import MAX_WARPED_LENGTH

_FLOATS = (np.float64, np.float32)


class UnfittedError(LumberyardError, NotFittedError):
    """A classifier was asked before it was fitted."""


class NearestNeighborClassifier(ClassifierMixin, BaseEstimator):
    """Gives each series the class of the nearest training series. Ties go to the first training row.

    Parameters
    ----------
    dtw : None, int, "full" or "learn"
        How many samples apart DTW may pair two samples. None and 0 are Euclidean. "learn" takes the narrowest band
        with the fewest leave-one-out errors.
    normalize : bool
        Whether each series is z-normalised first.
    keep : None, int or float
        Reduce the training set to this many rows, or to this share of them. A learned band widens as it shrinks.

    Attributes
    ----------
    classes_ : the distinct labels, sorted.
    dtw_ : the band in use.
    dtw_errors_ : with dtw="learn", the leave-one-out error rate of each band that was tried; otherwise empty.
    kept_ : the numbers of the training rows in use.
    """

    def __init__(
        self,
        *,
        dtw: int | Literal["full", "learn"] | None = None,
        normalize: bool = True,
        keep: int | float | None = None,
    ) -> None:
        self.dtw = dtw
        self.normalize = normalize
        self.keep = keep

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from `X`, which has one series in each row, and `y`, which has a label for each."""
        with _as_input_errors():
            values, labels = validate_data(self, _without_channels(X), y, dtype=_FLOATS)
            check_classification_targets(labels)
        if not isinstance(self.normalize, bool | np.bool_):
            raise InputError(f"normalize must be True or False, not {self.normalize!r}.")
        names, classes = np.unique(labels, return_inverse=True)
        bands = self._bands(values.shape[1])
        keep = self._rows_to_keep(len(values), len(names))
        training = TrainingSet(values, bool(self.normalize))
        kept = np.arange(len(values))
        errors = {}
        if self.dtw == "learn":
            errors = dict(zip(bands, errors_by_band(training, classes, bands), strict=True))
            bands = bands[bands.index(min(errors, key=errors.__getitem__)) :]
        band = bands[0]
        if keep < len(values):
            kept, band = reduce_rows(training, classes, keep, bands)
            training = TrainingSet(values[kept], bool(self.normalize))
        self.classes_ = names
        self.dtw_ = band
        self.dtw_errors_ = errors
        self.kept_ = kept
        self._training = training
        self._classes = classes[kept]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the label of each series' nearest training row."""
        values = self._queries(X)

        def search(part: slice) -> Ints:
            return self._search_for(values[part]).nearest(self.dtw_)

        rows = np.concatenate(in_parts(search, self._training, len(values), self.dtw_))
        return self.classes_[self._classes[rows]]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return 1 for the neighbour's class and 0 for the others, in the order of `classes_`."""
        return (self.predict(X)[:, None] == self.classes_).astype(np.float64)

    def nearest(self, X: ArrayLike) -> tuple[Floats, Ints]:
        """Return each series' distance to its neighbour, and that neighbour's row in the `X` that was fitted."""
        values = self._queries(X)

        def search(part: slice) -> tuple[Ints, Floats]:
            return self._search_for(values[part]).nearest_with_distances(self.dtw_)

        rows, distances = zip(*in_parts(search, self._training, len(values), self.dtw_), strict=True)
        return np.concatenate(distances), self.kept_[np.concatenate(rows)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The tag is about points with two features. Z-normalised, those are all (1, -1) or (-1, 1).
        tags.classifier_tags.poor_score = bool(self.normalize)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_training")

    def _queries(self, series: ArrayLike) -> Array:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError("This classifier is not fitted yet. Call fit with labelled series first.")
        if type(series) is np.ndarray and self._needs_no_change(series):
            return series
        with _as_input_errors():
            return validate_data(self, _without_channels(series), dtype=_FLOATS, reset=False)

    def _needs_no_change(self, series: Array) -> bool:
        """Return whether to skip scikit-learn's validation, which takes as long as predicting a small set."""
        fits = series.shape[1:] == (self._training.length,) and len(series) > 0 and series.dtype in _FLOATS
        with np.errstate(over="ignore", invalid="ignore"):
            return fits and not hasattr(self, "feature_names_in_") and bool(np.isfinite(series.sum()))

    def _search_for(self, values: Array) -> NeighborSearch:
        return NeighborSearch(self._training, self._training.prepare(values))

    def _bands(self, length: int) -> list[int]:
        """Return the bands to choose from, which is one unless `dtw` is "learn"."""
        dtw = 0 if self.dtw is None else self.dtw
        is_band = is_whole_number(dtw) and int(dtw) >= 0
        if not (is_band or (isinstance(dtw, str) and dtw in ("full", "learn"))):
            raise InputError(f"dtw must be a whole number of samples, 0 or more, or 'full' or 'learn'; not {dtw!r}.")
        if dtw and length > MAX_WARPED_LENGTH:
            raise InputError(f"DTW takes series of up to {MAX_WARPED_LENGTH:,} samples. Shorten or resample these.")
        if dtw == "learn":
            return candidate_bands(length)
        return [length - 1 if dtw == "full" else min(int(dtw), length - 1)]

    def _rows_to_keep(self, rows: int, classes: int) -> int:
        keep = 1.0 if self.keep is None else self.keep
        if is_whole_number(keep):
            if int(keep) < classes:
                raise InputError(f"keep={keep} leaves no row for some of the {classes} classes. Keep more.")
            return int(keep)
        if isinstance(keep, bool) or not (isinstance(keep, Real) and 0 < float(keep) <= 1):
            raise InputError(f"keep must be a number of rows, or a share of them above 0 and up to 1; not {keep!r}.")
        return max(round(float(keep) * rows), classes)


def _without_channels(series: ArrayLike) -> ArrayLike:
    """Return the series without the axis that aeon and tslearn give even to a single channel."""
    if not (isinstance(series, np.ndarray) and series.ndim == 3):
        return series
    if 1 not in series.shape[1:]:
        raise InputError(f"Shape {series.shape} has several channels. Choose one, or join them end to end.")
    return series.reshape(len(series), -1)


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
