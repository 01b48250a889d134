"""Parsers for numbers, dates and durations, and column type inference."""
