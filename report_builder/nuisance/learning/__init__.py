"""Regressions and trees, and how they are cross-fitted."""
