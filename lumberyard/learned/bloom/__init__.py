"""A Bloom filter that spends its bits on the keys that a classifier cannot tell from non-keys."""

from lumberyard.learned.bloom.filter import LearnedBloom

__all__ = ["LearnedBloom"]
