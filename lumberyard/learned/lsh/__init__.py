"""Neural LSH: space cut into equal bins that keep neighbours together, and a network that names a vector's bins."""

from lumberyard.learned.lsh.model import NeuralLSH

__all__ = ["NeuralLSH"]
