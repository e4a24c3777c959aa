"""One published state of an index, opened for reading. Pages are read when first needed."""
