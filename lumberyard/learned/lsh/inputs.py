"""From vectors to a network's inputs: centred, scaled to a unit radius and, if wide, reduced to principal axes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from lumberyard._util.arrays import Array, Floats, Singles
from lumberyard.learned.saving import Arrays
from lumberyard.numerics.pca import principal_axes

_MOST_AXES = 128
_SPARE_AXES = 32  # finding these too makes the others accurate
_MOST_RADII = 3  # outliers are shortened to this, or their gradients would drown all others.
_SAMPLE = 4096


@dataclass(frozen=True)
class InputTransform:
    centre: Floats
    radius: float  # nine points in ten lie within it
    axes: Singles  # (dimensions, inputs of a network)

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        sample = vectors[:: -(-len(vectors) // _SAMPLE)].astype(np.float64)
        centre = np.median(sample, axis=0)
        axes = np.eye(vectors.shape[1], dtype=np.float32)
        lengths = _lengths(sample - centre)
        radius = float(np.quantile(lengths, 0.9) or lengths.max() or 1)
        if len(axes) > _MOST_AXES:
            points = cls(centre, radius, axes).scaled(sample)
            axes = principal_axes(points, _MOST_AXES + _SPARE_AXES)[:, :_MOST_AXES]
        return cls(centre, radius, np.ascontiguousarray(axes * axes.shape[1] ** 0.5))

    def scaled(self, vectors: Array) -> Singles:
        """Return the vectors centred, with the radius as their unit, but still in all their dimensions."""
        offsets = vectors - self.centre
        offsets /= np.maximum(_lengths(offsets) / _MOST_RADII, self.radius)[:, None]
        return offsets.astype(np.float32)

    def __call__(self, vectors: Array) -> Singles:
        return self.scaled(vectors) @ self.axes

    @property
    def nbytes(self) -> int:
        return self.centre.nbytes + 8 + self.axes.nbytes

    def to_arrays(self) -> Arrays:
        return {"centre": self.centre, "radius": np.array(self.radius), "axes": self.axes}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        if arrays["axes"].ndim != 2 or arrays["centre"].shape != arrays["axes"].shape[:1]:
            raise ValueError("the centre and the axes differ in dimensions")
        return cls(arrays["centre"], float(arrays["radius"]), arrays["axes"])


def _lengths(offsets: Floats) -> Floats:
    """Return each row's Euclidean length, even where its squares would overflow or underflow."""
    largest = np.maximum(np.abs(offsets).max(axis=1), np.finfo(np.float64).tiny)
    shrunk = offsets / largest[:, None]
    return largest * np.sqrt(np.einsum("ij,ij->i", shrunk, shrunk))
