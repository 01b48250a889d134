"""Standard errors, intervals, bands and tests."""
