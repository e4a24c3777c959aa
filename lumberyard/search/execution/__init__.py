"""A search while it runs: each pattern's state, the verification of candidates, and the ranking of matches."""
