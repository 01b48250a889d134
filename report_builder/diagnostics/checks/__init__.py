"""Diagnostics that have no report section and only yield findings."""
