"""Which series a table's rows and columns belong to, and what those are called."""
