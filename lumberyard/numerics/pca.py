"""Principal component analysis."""

import numpy as np

from lumberyard._util.arrays import Array


def principal_axes(rows: Array, count: int, iterations: int = 3, random: np.random.Generator | None = None) -> Array:
    """Return, as orthonormal columns, the `count` directions in which the rows vary most, the main one first.

    Variation is measured around the origin, so centre the rows first. The last few axes are the least accurate.
    Subspace iteration takes time linear in the rows' width, where a full eigendecomposition is cubic.
    """
    random = random or np.random.default_rng(0)
    axes = random.standard_normal((rows.shape[1], count), rows.dtype)
    for _ in range(iterations):
        axes = np.linalg.qr(rows.T @ (rows @ axes)).Q
    projected = rows @ axes
    return axes @ np.linalg.eigh(projected.T @ projected).eigenvectors[:, ::-1]
