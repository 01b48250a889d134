"""One module per report section: its computation and its findings."""
