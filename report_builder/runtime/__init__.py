"""Threads, progress display and atomic file output."""
