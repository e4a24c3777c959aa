"""From a pattern to its matches.

Engines only *screen*: they give a lower bound for the windows that may match. `verify` then measures those from
the stored samples, and `Best` chooses among them. So an engine can be slow, but cannot be wrong unless its bound is.
"""
