"""Algorithms on a matrix with a point in each row: nearest neighbours and principal axes."""
