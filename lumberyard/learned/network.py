"""A small ReLU network held as arrays. Running it needs only NumPy."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lumberyard.errors import InputError
from lumberyard.learned.saving import Arrays, Saved


class Network(Saved):
    """Layers `x @ weights + biases`, with a ReLU after each but the last. One layer alone is a linear model.

    The last bits of an output depend on the processor and on the size of the batch. So nothing exact may rest on it.
    """

    def __init__(self, weights: Sequence[NDArray[Any]], biases: Sequence[NDArray[Any]]) -> None:
        self.weights = list(weights)
        self.biases = list(biases)
        if not (
            self.weights
            and all(layer.ndim == 2 for layer in self.weights)
            and [layer.shape[1:] for layer in self.weights] == [bias.shape for bias in self.biases]
            and all(first.shape[1] == second.shape[0] for first, second in pairwise(self.weights))
        ):
            raise InputError(
                f"Weights {[layer.shape for layer in weights]} and biases {[bias.shape for bias in biases]} make no "
                "network. Give each layer (inputs, outputs) weights and a bias for each output."
            )

    @classmethod
    def from_sklearn(cls, mlp: Any) -> Self:
        """Copy a fitted `MLPRegressor` or `MLPClassifier`. A classifier's outputs become logits."""
        if not hasattr(mlp, "coefs_") or mlp.activation != "relu":
            raise InputError('Only a fitted MLP with activation="relu" can be copied. Set that, then call its fit.')
        return cls([np.array(layer) for layer in mlp.coefs_], [np.array(bias) for bias in mlp.intercepts_])

    def __call__(self, inputs: ArrayLike) -> NDArray[Any]:
        """Return (n, outputs) values for (n, inputs), in the precision of the weights."""
        values = np.asarray(inputs, self.weights[0].dtype)
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            if depth:
                np.maximum(values, 0, out=values)
            values = values @ weights
            values += biases
        return values

    @property
    def widths(self) -> tuple[int, ...]:
        """The widths of the input, of each hidden layer, and of the output."""
        return (len(self.weights[0]), *map(len, self.biases))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.weights, *self.biases))

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {}
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            arrays |= {f"weights{depth}": weights, f"biases{depth}": biases}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        depths = range(sum(name.startswith("weights") for name in arrays))
        return cls([arrays[f"weights{depth}"] for depth in depths], [arrays[f"biases{depth}"] for depth in depths])
