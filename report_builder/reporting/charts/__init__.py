"""Altair charts built from `Results`. Every module except `colours` imports Altair."""
