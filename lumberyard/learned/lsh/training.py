"""From a graph of neighbours to the networks that send a vector to the bins of its neighbours."""

from typing import Any, NamedTuple

import numpy as np

from lumberyard._util.arrays import Ints, Singles
from lumberyard._util.extras import import_extra
from lumberyard.learned.lsh.graph import balanced_parts
from lumberyard.learned.network import Network

_JITTER = 0.6  # of the distance to a point's neighbours
_MOST_AVERAGED = 30  # epochs
_BALANCING_STEPS = 60


class TrainingSettings(NamedTuple):
    levels: tuple[int, ...]  # the bins that each level cuts a bin into
    hidden: tuple[int, ...]
    cuts: int
    epochs: int
    seed: int


def train_levels(inputs: Singles, graph: Any, settings: TrainingSettings) -> list[list[Network]]:
    """Return, for each level of the hierarchy, a network for each bin of the level above."""
    random = np.random.default_rng(settings.seed)
    jitters = _JITTER * _spacings(inputs, graph)
    assignments = np.zeros(len(inputs), np.int64)
    parent_count = 1
    levels = []
    for bins in settings.levels:
        networks = []
        children = assignments * bins
        for parent in range(parent_count):
            members = np.flatnonzero(assignments == parent)
            links = graph[:, members]
            parts = balanced_parts(links[members], bins, settings.cuts, int(random.integers(2**31)))
            # Points of other bins that have neighbours here are examples too, since queries near them will probe here.
            examples = np.flatnonzero(links.sum(axis=1))
            votes = links[examples] @ np.equal.outer(parts, np.arange(bins)).astype(np.float32)
            network = _train(inputs[examples], jitters[examples], votes, settings, random)
            children[members] += _balance(network, inputs[members])
            networks.append(network)
        assignments = children
        parent_count *= bins
        levels.append(networks)
    return levels


def _spacings(inputs: Singles, graph: Any) -> Singles:
    """Return the root mean square difference, in one coordinate, between each point and its neighbours."""
    nearest = graph.indices.reshape(len(inputs), -1)
    return np.sqrt(np.mean([np.square(inputs - inputs[column]).mean(axis=1) for column in nearest.T], axis=0))


def _train(
    inputs: Singles, jitters: Singles, votes: Singles, settings: TrainingSettings, random: np.random.Generator
) -> Network:
    """Return a network whose softmax predicts a point's soft label: the share of its neighbours in each bin.

    scikit-learn's classifier takes no soft labels. Poisson regression does, and its best outputs are the same logits.
    """
    count, bins = votes.shape
    if count < 2 or bins == 1:
        return Network([np.zeros((inputs.shape[1], bins), np.float32)], [np.zeros(bins, np.float32)])
    mlp = import_extra("sklearn.neural_network", "learned").MLPRegressor(
        loss="poisson",
        hidden_layer_sizes=settings.hidden,
        batch_size=min(max(count // 32, 32), 256, count),
        # The loss is exponential: larger steps, or a longer memory of gradients, let one spike spoil a wide network.
        learning_rate_init=0.045 / sum(settings.hidden, 2) ** 0.5,
        beta_2=0.99,
        random_state=np.random.RandomState(random.integers(2**31)),
    )
    totals = votes.sum(axis=1)
    labels = votes / totals[:, None] * max(bins / 16, 1)  # nearer the 1 that untrained outputs give
    checkpoints = []
    for epoch in range(settings.epochs):
        # Queries fall between the points, so each epoch sees the points moved a little.
        jittered = inputs + jitters[:, None] * random.standard_normal(inputs.shape, np.float32)
        with np.errstate(all="ignore"):  # the loss that it reports divides by tiny outputs, but its gradient does not
            mlp.partial_fit(jittered, labels, sample_weight=totals / totals.mean())
        if epoch >= max(settings.epochs // 2, settings.epochs - _MOST_AVERAGED):
            checkpoints.append(Network.from_sklearn(mlp))
    return _averaged(checkpoints)


def _averaged(networks: list[Network]) -> Network:
    """Return the network with the mean of these weights, which is free of the noise of single steps."""
    return Network(
        [np.mean(layers, axis=0) for layers in zip(*(network.weights for network in networks), strict=True)],
        [np.mean(layers, axis=0) for layers in zip(*(network.biases for network in networks), strict=True)],
    )


def _balance(network: Network, inputs: Singles) -> Ints:
    """Shift the last biases until equally many inputs choose each bin, and return each input's choice."""
    logits = network(inputs)
    bins = network.widths[-1]
    shifts = np.zeros(bins, np.float32)
    steps = np.full(bins, 0.05)
    last = np.zeros(bins)
    for _ in range(_BALANCING_STEPS):
        counts = np.bincount((logits + shifts).argmax(axis=1), minlength=bins)
        excess = np.sign(counts - len(inputs) / bins)
        # A bin's step grows until it overshoots, and then halves, so it suits logits of any scale.
        # Without a least step, a border would close in on one input, whose bin would then depend on rounding.
        steps = (steps * np.select([excess * last > 0, excess * last < 0], [1.2, 0.5], 1)).clip(1e-3, 0.5)
        shifts -= steps * excess
        last = excess
    network.biases[-1] += shifts
    return (logits + shifts).argmax(axis=1)
