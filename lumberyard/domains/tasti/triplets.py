"""Training an embedding by triplet loss, so that records with close labels lie close."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit

from lumberyard._util.arrays import Floats, Ints, Singles

Closeness = Callable[[Any, Any], bool]

_SEARCHED = 300  # an anchor's nearest records, whose labels are compared with its own
_CLOSE, _FAR = 4, 12  # of those, the nearest with a close label and with another, which make its triplets
_MARGIN = 0.3
_SHARPNESS = 4.0
_REGULARIZATION = 0.01  # pulls towards the embedding as it was, since labels are few


def train(points: Singles, labels: Sequence[Any], is_close: Closeness) -> Singles:
    """Return the linear map with the least triplet loss on these labelled points.

    The loss is a smooth hinge on the logarithm of the ratio of an anchor's squared distances to a close record and a
    far one. A ratio weighs tight and loose clusters alike.
    """
    inputs = points.astype(np.float64)
    identity = np.eye(points.shape[1])
    triplets = _triplets(inputs, labels, is_close)
    if not len(triplets):
        return identity.astype(np.float32)
    ends = np.concatenate([triplets[:, [0, 1]], triplets[:, [0, 2]]])
    pairs, pair_numbers = np.unique(ends, axis=0, return_inverse=True)
    close, far = pair_numbers.reshape(2, -1)
    differences = inputs[pairs[:, 0]] - inputs[pairs[:, 1]]

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        matrix = flat.reshape(identity.shape)
        mapped = differences @ matrix
        squares = np.einsum("ij,ij->i", mapped, mapped) + 1e-12
        excess = _SHARPNESS * (np.log(squares[close] / squares[far]) + _MARGIN)
        slopes = expit(excess) * _SHARPNESS / len(excess)
        pulls = (np.bincount(close, slopes, len(pairs)) - np.bincount(far, slopes, len(pairs))) / squares
        loss = np.logaddexp(0, excess).mean() + _REGULARIZATION * np.square(matrix - identity).sum()
        return loss, 2 * (differences.T @ (pulls[:, None] * mapped) + _REGULARIZATION * (matrix - identity)).ravel()

    best = minimize(loss_and_gradient, identity.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 40})
    return best.x.reshape(identity.shape).astype(np.float32)


def _triplets(points: Floats, labels: Sequence[Any], is_close: Closeness) -> Ints:
    """Return rows of (anchor, close, far), all near each other, since only near records sway a proxy score."""
    triplets = []
    for anchor, label in enumerate(labels):
        nearest = cdist(points[anchor, None], points)[0].argsort()[:_SEARCHED]
        others = nearest[nearest != anchor]
        are_close = np.array([is_close(label, labels[other]) for other in others.tolist()], bool)
        triplets += [(anchor, close, far) for close in others[are_close][:_CLOSE] for far in others[~are_close][:_FAR]]
    return np.array(triplets, np.int64)
