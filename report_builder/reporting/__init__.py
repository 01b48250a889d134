"""Rendering of results. To add an output format, see `formats`."""
