"""Training learned structures for each region of each tree, and keeping those that help on held-out queries."""
