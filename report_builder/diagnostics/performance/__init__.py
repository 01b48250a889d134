"""The average effect and the quality of the ranking, which the other diagnostics build on."""
