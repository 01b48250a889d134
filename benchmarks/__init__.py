"""Benchmarks and the simulation study. Run each as `python -m benchmarks.NAME`."""
