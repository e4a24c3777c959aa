"""Learned structures, each usable alone. Training a network or cutting a graph needs the `learned` extra."""

from lumberyard.learned.bloom import LearnedBloom
from lumberyard.learned.gapped import GappedArray
from lumberyard.learned.hashmap import LearnedHashMap
from lumberyard.learned.lsh import NeuralLSH
from lumberyard.learned.packed import PackedArray
from lumberyard.learned.rmi import RMI

__all__ = ["RMI", "GappedArray", "LearnedBloom", "LearnedHashMap", "NeuralLSH", "PackedArray"]
