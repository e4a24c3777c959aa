"""The learned hash map and its two hash functions."""
