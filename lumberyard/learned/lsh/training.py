"""From a graph of neighbours to the networks that send a vector to the bins of its neighbours."""

from typing import Any, NamedTuple

import numpy as np

from lumberyard.arrays import Ints, Singles
from lumberyard.extras import import_extra
from lumberyard.learned.lsh.graph import balanced_parts
from lumberyard.learned.network import Network

_JITTER = 0.6  # of the distance to a point's neighbours
_MOST_AVERAGED = 30  # epochs
_BALANCING_STEPS = 60


class Recipe(NamedTuple):
    levels: tuple[int, ...]  # the bins that each level cuts a bin into
    hidden: tuple[int, ...]
    cuts: int
    epochs: int
    seed: int


def train_levels(inputs: Singles, graph: Any, recipe: Recipe) -> list[list[Network]]:
    """For each level, a network for each bin of the level above."""
    random = np.random.default_rng(recipe.seed)
    jitters = _JITTER * _spacings(inputs, graph)
    homes, parent_count, levels = np.zeros(len(inputs), np.int64), 1, []
    for bins in recipe.levels:
        networks, children = [], homes * bins
        for parent in range(parent_count):
            members = np.flatnonzero(homes == parent)
            links = graph[:, members]
            parts = balanced_parts(links[members], bins, recipe.cuts, int(random.integers(2**31)))
            # Points in other bins teach too if they have neighbours here, since queries near them will probe here.
            teachers = np.flatnonzero(links.sum(axis=1))
            votes = links[teachers] @ np.equal.outer(parts, np.arange(bins)).astype(np.float32)
            network = _train(inputs[teachers], jitters[teachers], votes, recipe, random)
            children[members] += _balance(network, inputs[members])
            networks.append(network)
        homes, parent_count = children, parent_count * bins
        levels.append(networks)
    return levels


def _spacings(inputs: Singles, graph: Any) -> Singles:
    """The root mean square difference, in one coordinate, between each point and its neighbours."""
    nearest = graph.indices.reshape(len(inputs), -1)
    return np.sqrt(np.mean([np.square(inputs - inputs[column]).mean(axis=1) for column in nearest.T], axis=0))


def _train(inputs: Singles, jitters: Singles, votes: Singles, recipe: Recipe, random: np.random.Generator) -> Network:
    """A network whose softmax is the share of a point's neighbours in each bin: its soft label.

    scikit-learn's classifier takes no soft labels. Poisson regression does, and its best outputs are the same logits.
    """
    count, bins = votes.shape
    if count < 2 or bins == 1:
        return Network([np.zeros((inputs.shape[1], bins), np.float32)], [np.zeros(bins, np.float32)])
    mlp = import_extra("sklearn.neural_network", "learned").MLPRegressor(
        loss="poisson",
        hidden_layer_sizes=recipe.hidden,
        batch_size=min(max(count // 32, 32), 256, count),
        # The loss is exponential: larger steps, or a longer memory of gradients, let one spike spoil a wide network.
        learning_rate_init=0.045 / sum(recipe.hidden, 2) ** 0.5,
        beta_2=0.99,
        random_state=np.random.RandomState(random.integers(2**31)),
    )
    totals = votes.sum(axis=1)
    labels = votes / totals[:, None] * max(bins / 16, 1)  # nearer the 1 that untrained outputs give
    snapshots = []
    for epoch in range(recipe.epochs):
        # Queries fall between the points, so each epoch sees them in slightly other places.
        shaken = inputs + jitters[:, None] * random.standard_normal(inputs.shape, np.float32)
        with np.errstate(all="ignore"):  # the loss that it reports divides by tiny outputs, but its gradient does not
            mlp.partial_fit(shaken, labels, sample_weight=totals / totals.mean())
        if epoch >= max(recipe.epochs // 2, recipe.epochs - _MOST_AVERAGED):
            snapshots.append(Network.from_sklearn(mlp))
    return _averaged(snapshots)


def _averaged(networks: list[Network]) -> Network:
    """The mean of the last epochs' weights is free of the noise of single steps."""
    return Network(
        [np.mean(layers, axis=0) for layers in zip(*(network.weights for network in networks), strict=True)],
        [np.mean(layers, axis=0) for layers in zip(*(network.biases for network in networks), strict=True)],
    )


def _balance(network: Network, inputs: Singles) -> Ints:
    """Shift the last biases until each bin is the first choice of equally many inputs. Returns those choices."""
    logits, bins = network(inputs), network.widths[-1]
    shifts, steps, last = np.zeros(bins, np.float32), np.full(bins, 0.05), np.zeros(bins)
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
