"""The coordinates that the networks see: centred, of unit size, and along the main axes if there are many."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from lumberyard.arrays import Array, Floats, Singles
from lumberyard.learned.saving import Arrays
from lumberyard.numerics.pca import principal_axes

_MOST_AXES = 128
_SPARE_AXES = 32  # finding these too makes the others accurate
_REACH = 3  # in radii. Outliers are drawn in to here, or their gradients would drown all others.
_SAMPLE = 4096


@dataclass(frozen=True)
class Frame:
    centre: Floats
    radius: float  # nine points in ten lie within it
    axes: Singles  # (dimensions, inputs of a network)

    @classmethod
    def fit(cls, vectors: Array) -> Self:
        sample = vectors[:: -(-len(vectors) // _SAMPLE)].astype(np.float64)
        centre, axes = np.median(sample, axis=0), np.eye(vectors.shape[1], dtype=np.float32)
        lengths = _lengths(sample - centre)
        radius = float(np.quantile(lengths, 0.9) or lengths.max() or 1)
        if len(axes) > _MOST_AXES:
            points = cls(centre, radius, axes).scaled(sample)
            axes = principal_axes(points, _MOST_AXES + _SPARE_AXES)[:, :_MOST_AXES]
        return cls(centre, radius, np.ascontiguousarray(axes * axes.shape[1] ** 0.5))

    def scaled(self, vectors: Array) -> Singles:
        """In all their dimensions, with the radius as the unit."""
        offsets = vectors - self.centre
        offsets /= np.maximum(_lengths(offsets) / _REACH, self.radius)[:, None]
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
    """Without squaring 1e200 or 1e-200."""
    largest = np.maximum(np.abs(offsets).max(axis=1), np.finfo(np.float64).tiny)
    shrunk = offsets / largest[:, None]
    return largest * np.sqrt(np.einsum("ij,ij->i", shrunk, shrunk))
