"""The commands that build, change, search and serve an index."""
