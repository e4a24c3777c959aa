"""The ways to screen windows."""
