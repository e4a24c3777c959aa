"""Finding a table among a file's first lines, and what the lines around it say."""
