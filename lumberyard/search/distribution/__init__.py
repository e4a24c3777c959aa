"""Splitting one search among processes, and joining what they find."""
