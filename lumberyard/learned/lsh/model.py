"""The public object: it fits the model, says which bins to probe for a vector, and lists the rows in them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lumberyard._util.arrays import Array, Ints, Singles
from lumberyard._util.checks import whole_number
from lumberyard.errors import InputError
from lumberyard.learned.lsh.graph import neighbour_graph
from lumberyard.learned.lsh.inputs import InputTransform
from lumberyard.learned.lsh.training import TrainingSettings, train_levels
from lumberyard.learned.network import Network
from lumberyard.learned.saving import Arrays, Saved, nest, unnest

_BATCH = 2048  # rows at a time, which bounds the memory for any number of them
_setting = partial(whole_number, most=2**63 - 1)  # settings are saved as int64
_SETTINGS = ("seed", "hidden", "neighbours", "cuts", "epochs", "sample")


class NeuralLSH(Saved):
    """Learns bins of equal size that keep Euclidean neighbours together. Answers are candidates, never proofs.

    bins: their number, or one number for each level of a hierarchy: (16, 16) cuts each of 16 bins into 16.
    hidden: the widths of a network's hidden layers. With none, this is Regression LSH.
    neighbours: of each point, in the graph that is cut and in its soft label.
    cuts: attempts to cut the graph, of which the best is kept. Above 16 bins a level, proportionally fewer.
    sample: the most vectors to learn from. Finding their neighbours takes time by the square of it.
    """

    def __init__(
        self,
        bins: int | Sequence[int] = 16,
        seed: int = 0,
        *,
        hidden: Sequence[int] = (512,),
        neighbours: int = 20,
        cuts: int = 64,
        epochs: int = 60,
        sample: int = 30_000,
    ) -> None:
        levels = _whole_numbers("bins", bins) or (1,)
        widths = _whole_numbers("hidden", hidden)
        cuts = _setting("cuts", cuts)
        epochs = _setting("epochs", epochs)
        self._settings = TrainingSettings(levels, widths, cuts, epochs, _setting("seed", seed, least=0))
        self._neighbours = _setting("neighbours", neighbours)
        self._sample = _setting("sample", sample)
        self.bins = math.prod(levels)
        self._transform: InputTransform | None = None
        self._levels: list[list[Network]] = []
        self._rows: tuple[Ints, Ints] | None = None  # in the order of their bins, and where each bin starts among them

    def fit(self, vectors: ArrayLike) -> Self:
        """Learn the bins from (n, dimensions) vectors, and put each row in its likeliest one."""
        matrix = _as_matrix(vectors)
        if min(len(matrix), self._sample) < self.bins:
            raise InputError(
                f"{self.bins} bins need at least as many vectors, but there are {len(matrix)} and sample is "
                f"{self._sample}. Choose fewer bins."
            )
        random = np.random.default_rng(self._settings.seed)
        sample = matrix[random.choice(len(matrix), min(self._sample, len(matrix)), replace=False)]
        transform = InputTransform.fit(sample)
        points = np.concatenate([transform.scaled(batch) for batch in _batches(sample)])
        self._levels = train_levels(points @ transform.axes, neighbour_graph(points, self._neighbours), self._settings)
        self._transform = transform
        self._set_rows(self.assign(matrix))
        return self

    def bin_scores(self, vectors: ArrayLike) -> Singles:
        """Return (n, bins) probabilities: the share of each vector's neighbours that is expected in each bin."""
        return np.exp(np.concatenate(list(self._log_scores(vectors))))

    def assign(self, vectors: ArrayLike) -> Ints:
        """Return the likeliest bin of each vector."""
        return np.concatenate([scores.argmax(axis=1) for scores in self._log_scores(vectors)])

    def candidates(self, vector: ArrayLike, probes: int = 1) -> Ints:
        """Return the row numbers in the vector's `probes` likeliest bins, likeliest bin first."""
        if np.ndim(vector) != 1:
            raise InputError(f"candidates takes one vector, not an array of shape {np.shape(vector)}. Loop over rows.")
        rows, starts = self._rows_by_bin()
        scores = next(self._log_scores(np.asarray(vector)[None]))[0]
        probed = np.argsort(-scores, kind="stable")[: whole_number("probes", probes)]
        return np.concatenate([rows[starts[number] : starts[number + 1]] for number in probed])

    @property
    def assignments(self) -> Ints:
        """The bin of each row that was fitted."""
        rows, starts = self._rows_by_bin()
        assignments = np.empty_like(rows)
        assignments[rows] = np.repeat(np.arange(self.bins), np.diff(starts))
        return assignments

    @property
    def nbytes(self) -> int:
        """The size of the model alone. The rows take eight more bytes each."""
        return self._fitted_transform().nbytes + sum(network.nbytes for level in self._levels for network in level)

    def without_rows(self) -> Self:
        """Return the model alone, to keep or to save. It scores and assigns, but has no candidates."""
        return self.from_arrays({name: array for name, array in self.to_arrays().items() if name != "assignments"})

    def to_arrays(self) -> Arrays:
        settings = self._settings._asdict() | {"neighbours": self._neighbours, "sample": self._sample}
        arrays = {name: np.array(value, np.int64) for name, value in settings.items()}
        arrays |= nest("frame", self._fitted_transform().to_arrays())
        for depth, level in enumerate(self._levels):
            for parent, network in enumerate(level):
                arrays |= nest(f"network{depth}.{parent}", network.to_arrays())
        if self._rows is not None:
            arrays["assignments"] = self.assignments.astype(np.min_scalar_type(self.bins - 1))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        levels = arrays["levels"].tolist()
        self = cls(levels, **{name: arrays[name].tolist() for name in _SETTINGS})
        self._transform = InputTransform.from_arrays(unnest("frame", arrays))
        for depth, bins in enumerate(levels):
            parents = range(math.prod(levels[:depth]))
            level = [Network.from_arrays(unnest(f"network{depth}.{parent}", arrays)) for parent in parents]
            inputs = self._transform.axes.shape[1]
            if any((network.widths[0], network.widths[-1]) != (inputs, bins) for network in level):
                raise ValueError("a network does not fit its level")
            self._levels.append(level)
        if "assignments" in arrays:
            if arrays["assignments"].max() >= self.bins:
                raise ValueError("a row is in no bin")
            self._set_rows(arrays["assignments"])
        return self

    def _log_scores(self, vectors: ArrayLike) -> Iterator[Singles]:
        """Yield each batch's log probabilities, which keep the order of bins whose probabilities round to 0."""
        transform = self._fitted_transform()
        matrix = _as_matrix(vectors)
        dimensions = len(transform.centre)
        if matrix.shape[1] != dimensions:
            raise InputError(f"The model has {dimensions} dimensions, not {matrix.shape[1]}. Give that many.")
        for inputs in map(transform, _batches(matrix)):
            scores = np.zeros((len(inputs), 1), np.float32)
            for level in self._levels:
                scores = np.hstack([scores[:, [at]] + _log_softmax(model(inputs)) for at, model in enumerate(level)])
            yield scores

    def _set_rows(self, assignments: Array) -> None:
        sizes = np.bincount(assignments, minlength=self.bins)
        self._rows = np.argsort(assignments, kind="stable"), np.append(0, sizes.cumsum())

    def _fitted_transform(self) -> InputTransform:
        if self._transform is None:
            raise InputError("This NeuralLSH has learned nothing yet. Call fit(vectors) first.")
        return self._transform

    def _rows_by_bin(self) -> tuple[Ints, Ints]:
        self._fitted_transform()
        if self._rows is None:
            raise InputError("This NeuralLSH was kept without its rows. Use bin_scores or assign, or fit it again.")
        return self._rows


def _log_softmax(logits: Singles) -> Singles:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _batches(matrix: Array) -> Iterator[Array]:
    """Yield the rows in batches. A matrix of no rows gives one empty batch."""
    return (matrix[start : start + _BATCH] for start in range(0, max(len(matrix), 1), _BATCH))


def _as_matrix(vectors: ArrayLike) -> Array:
    try:
        matrix = np.asarray(vectors)
    except ValueError as error:
        raise InputError("The vectors differ in length. Give an (n, dimensions) array.") from error
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(f"Give vectors as (n, dimensions) numbers, not as {matrix.dtype} of shape {matrix.shape}.")
    not_finite = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if len(not_finite):
        raise InputError(f"Vector {not_finite[0]} holds NaN or infinity. Fill those values or drop the vector.")
    return matrix


def _whole_numbers(name: str, values: Any) -> tuple[int, ...]:
    return tuple(_setting(name, value) for value in (values if np.iterable(values) else [values]))
