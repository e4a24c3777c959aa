"""Writing each kind of blob: segments with their trees, the catalogue, and tables of time anchors."""
