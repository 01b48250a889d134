"""The saved schema: frozen aggregates. This package imports no computation."""
