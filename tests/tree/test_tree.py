"""The tree is a real iSAX tree."""

import numpy as np
import pytest
import signals
from helpers import TINY

from lumberyard.encoding import isax
from lumberyard.store import Traffic
from lumberyard.tree.layout import LEAF


def children_of(nodes):
    path, children = [], {}
    for number, node in enumerate(nodes):
        del path[node.depth :]
        if path:
            children.setdefault(path[-1], []).append(node)
        path.append(number)
    return children


@pytest.mark.parametrize("basis", ["fitted", "paa"])
def test_a_split_refines_one_symbol(build, random, basis):
    nodes = list(build({"a": signals.walk(random, 20_000)}, [64], basis=basis, **TINY).nodes())
    assert nodes[0].entries == (20_000 - 57) // 8 + 1
    assert max(node.entries for node in nodes if node.is_leaf) <= TINY["leaf_entries"]
    for parent, (low, high) in children_of(nodes).items():
        assert low.entries + high.entries == nodes[parent].entries
        assert nodes[parent].word.contains(low.word) & nodes[parent].word.contains(high.word)
        assert np.count_nonzero(low.word.cardinalities != nodes[parent].word.cardinalities) == 1
        assert sorted(high.word.symbols - low.word.symbols) == [0] * 15 + [1]


@pytest.mark.parametrize("length", [64, 75])
def test_classic_nodes_hold_the_series_with_their_word(build, random, length):
    rows = signals.walk(random, 1000 * length).reshape(-1, length)
    words = isax(rows, 16)
    for node in build(rows, whole=True, basis="paa", **TINY).nodes():
        assert node.word.contains(words).sum() == node.entries


@pytest.mark.parametrize("bits", [1, 3, 8])
def test_a_walk_reaches_every_leaf_that_holds_a_prefix(build, random, bits):
    rows = signals.walk(random, 1000 * 32).reshape(-1, 32)
    rows[:200] = rows[0]  # these fill the leaves of a paged node
    tree = build(rows, whole=True, **TINY).snapshot.segments[0].trees[32]
    routes = tree.leaf_directory(Traffic()).routes
    nodes = tree.nodes()
    words = nodes.symbols[nodes.letters == LEAF]  # of one entry in each leaf
    for word, own_leaf in zip(words, routes.leaves_of(words), strict=True):
        reached = routes.leaves_with_prefix(word, bits).tolist()
        has_prefix = (words >> 8 - bits == word >> 8 - bits).all(axis=1)
        assert {own_leaf, *np.flatnonzero(has_prefix)} <= set(reached)
        assert reached == sorted(set(reached))
        assert len(reached) < len(words)


def test_identical_words_are_paged(build, random):
    rows = np.tile(signals.walk(random, 32), (3000, 1))
    leaves = [node for node in build(rows, whole=True).nodes() if node.is_leaf]
    assert sorted(node.entries for node in leaves) == [440] + [512] * 5
    assert len({node.word for node in leaves}) == 1


@pytest.mark.parametrize("kind", [signals.walk, signals.steps, signals.periodic])
def test_regions_are_even_on_skewed_data_too(build, random, kind):
    leaves = [node for node in build({"a": kind(random, 160_000)}, [64], region_entries=2500).nodes() if node.is_leaf]
    weights = np.bincount([node.region for node in leaves], [node.entries for node in leaves])
    assert len(weights) == 8
    assert weights.max() < 1.3 * weights.mean()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [signals.walk, signals.noise, signals.steps])
def test_one_window_costs_under_six_bytes_a_sample(build, random, kind):
    assert build({"a": kind(random, 1_000_000)}).info().index_bytes < 6_000_000
