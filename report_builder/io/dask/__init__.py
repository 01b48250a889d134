"""Dask frames and clusters."""
