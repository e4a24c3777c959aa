"""Selecting the windows that may match. Engines see only these, so every filter works with every engine."""
