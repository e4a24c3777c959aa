"""Sorted maps of numbers under an RMI: the packed array and the gapped array."""
