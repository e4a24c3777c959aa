"""Building what speeds up an index but can be derived from it, and so dropped."""
