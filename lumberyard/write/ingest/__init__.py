"""Deciding where incoming samples go: new series, extensions of stored ones, late points and changes of step."""
