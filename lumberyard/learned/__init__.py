"""Learned structures, each usable alone. Training a network or cutting a graph needs the `learned` extra.

Each folder holds one structure. The files beside the folders are what the structures share.
"""

from lumberyard.learned.arrays.gapped import GappedArray
from lumberyard.learned.arrays.packed import PackedArray
from lumberyard.learned.bloom import LearnedBloom
from lumberyard.learned.hashmap.map import LearnedHashMap
from lumberyard.learned.lsh import NeuralLSH
from lumberyard.learned.rmi import RMI

__all__ = ["RMI", "GappedArray", "LearnedBloom", "LearnedHashMap", "NeuralLSH", "PackedArray"]
