"""Searching the global index. Its estimates suggest where to look, and prove nothing."""
