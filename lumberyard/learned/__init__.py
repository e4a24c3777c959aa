"""Learned structures, each usable alone."""
