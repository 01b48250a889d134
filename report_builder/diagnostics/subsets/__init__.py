"""Defining, describing and comparing subsets of rows, for the diagnostics that report on them."""
